"""The OpenAPI document, written from the operations in a form that SDK generators handle without patches.

The server accepts more than this shows: each operation lists one request type and one kind of answer.
"""

import inspect
import re
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from pydantic import TypeAdapter

from app import __version__
from app.api import messages, schemas
from app.api.http.operations import KEY_FIELD, Operation, Router
from app.report.scene import MODEL_PLOTS, ROW_PLOTS
from app.tables.formats import FORMATS, READ

Schema = dict[str, Any]

_TEXT = {"type": "string"}
_TEXTS = {"type": "array", "items": _TEXT}
_NULL = {"type": "null"}
_BINARY = {"type": "string", "format": "binary"}
_MATRIX = {"type": "array", "items": {"type": "array", "items": {"type": "number", "format": "double"}}}
_TABLE_MEMBERS = {
    "data": _MATRIX | {"description": "The rows."},
    "columns": _TEXTS | {"description": "The columns' names. Without them, columns go by position."},
    "labels": {"type": "object", "additionalProperties": _TEXTS, "description": "Columns of text to carry along."},
}
_SAMPLES = "A sample sheet. Its first column matches the table's row names, and its others become labels."
_FILES = {"file": _BINARY | {"description": "The table."}, "samples": _BINARY | {"description": _SAMPLES}}
_SOURCE_MODEL = {"model_id": _TEXT | {"description": "The model that gave the scores, to be checked."}}
_FILE_OPTIONS = {name for kind in FORMATS for name in kind.options}  # of no use to a table that is sent as JSON
_FILE_HEADERS = {
    "PCA-Model-Id": {"description": "The model's id.", "schema": _TEXT},
    "PCA-Warning-Details": {"description": "The warnings as a JSON list, if that is short.", "schema": _TEXT},
    "PCA-Warnings": {"description": "The codes of any warnings, separated by commas.", "schema": _TEXT},
}
_PARAMETERS = {  # of paths, and then headers
    "model": "A model's id, or an alias.",
    "name": "The alias.",
    "id": "The job's id.",
    "kind": "Which plot.",
    "Idempotency-Key": "Any text of your own. For a day, the same request under it gets the first one's result.",
    "If-Match": "Act only if the alias still has this ETag, which is its model's id in quotes. Otherwise a 412.",
    "If-None-Match": "With *, act only if the alias does not exist. Otherwise a 412.",
}
_ALIAS_HEADERS = {"ETag": {"description": "The model's id in quotes, for If-Match.", "schema": _TEXT}}
_KEYS = {"public": "It needs no key.", "read": "A read-only key is enough.", "full": "It needs a full key."}
_RAW_BODIES = (
    f"With or without `/file`, the path also takes the table as a raw body ({READ}), and the options in the query "
    "string."
)
# SDKs send defaults, and they refuse an answer that a later release has made wider than its enum or its bounds.
_ANSWER_KEYWORDS = {"$ref", "type", "description", "items", "properties", "additionalProperties", "required"}
_REQUEST_KEYWORDS = _ANSWER_KEYWORDS | {"enum", "minLength", "maxLength", "minItems", "maxItems", "pattern"}
_REQUEST_KEYWORDS |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}


def describe(routers: Sequence[Router]) -> Schema:
    named = _definitions(messages.Notice)  # first, since these are what `errors.Notice` and its remedies are sent as
    paths: dict[str, Schema] = {}
    for router in routers:
        for operation in router.operations:
            for path in operation.paths if operation.documented else ():
                entry = _Entry(operation, path, named).describe()
                paths.setdefault(path, {})[operation.method.lower()] = {"tags": [router.tag], **entry}
    api_key = {"type": "http", "scheme": "bearer", "description": "Needed if the service has keys."}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "pca-service",
            "version": __version__,
            "description": "Principal component analysis over HTTP: fit a table, keep the model, and apply it.",
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "security": [{"apiKey": []}, {}],
        "paths": paths,
        "components": {"schemas": dict(sorted(named.items())), "securitySchemes": {"apiKey": api_key}},
    }


class _Entry:
    """An operation at one of its paths. The schemas that it refers to are added to `named`."""

    def __init__(self, operation: Operation, path: str, named: dict[str, Schema]) -> None:
        self._operation = operation
        self._named = named
        self._takes_file = path != operation.path
        self._gives_file = operation.answer is bytes or (self._takes_file and len(operation.formats) > 1)
        self._id = operation.id + "File" * self._takes_file
        options = _tidy(operation.options.model_json_schema(), is_request=True)
        self._options: Schema = options["properties"]
        self._required: list[str] = options.get("required", [])
        if self._gives_file:
            description = f"The answer's format. {operation.formats[0]} if neither this nor Accept says."
            self._options["format"] = _TEXT | {"enum": list(operation.formats), "description": description}

    def describe(self) -> Schema:
        summary, _, details = (inspect.getdoc(self._operation.handler) or "").partition("\n\n")
        paragraphs = details, _RAW_BODIES * (self._operation.body == "table"), _KEYS[self._operation.access]
        entry: Schema = {
            "operationId": self._id,
            "summary": summary.rstrip(".") + " (file)" * self._takes_file,
            "description": "\n\n".join(filter(None, paragraphs)),
        }
        if self._operation.access == "public":
            entry["security"] = []
        if parameters := list(self._parameters()):
            entry["parameters"] = parameters
        if self._operation.body:
            entry["requestBody"] = {"required": True, "content": self._body()}
        return entry | {"responses": self._responses()}

    def _is_in_query(self, option: Schema) -> bool:
        # The generated Python client raises a TypeError on a float in a form, but sends one in the query string.
        return not self._operation.body or (self._takes_file and option["type"] == "number")

    def _parameters(self) -> Iterator[Schema]:
        operation = self._operation
        kinds = _TEXT | {"enum": list(ROW_PLOTS if operation.body else MODEL_PLOTS)}
        for name in re.findall(r"\{(\w+)\}", operation.path):
            schema = kinds if name == "kind" else _TEXT
            yield {"name": name, "in": "path", "required": True, "description": _PARAMETERS[name], "schema": schema}
        for name, option in self._options.items():
            if self._is_in_query(option):
                yield {"name": name, "in": "query", "description": option.pop("description", ""), "schema": option}
        for name in [*operation.headers, *(["Idempotency-Key"] if operation.replay and not self._takes_file else [])]:
            yield {"name": name, "in": "header", "description": _PARAMETERS[name], "schema": _TEXT}

    def _body(self) -> Schema:
        if schema := self._operation.schema:
            return {"application/json": {"schema": self._answer(schema)}}
        options = {name: option for name, option in self._options.items() if not self._is_in_query(option)}
        if self._takes_file:
            return {"multipart/form-data": self._form(options)}
        return {"application/json": self._json(options)}

    def _form(self, options: Schema) -> Schema:
        if self._operation.replay:
            options[KEY_FIELD] = _TEXT | {"description": f"As the header. {_PARAMETERS['Idempotency-Key']}"}
        fields = {name: option | {"examples": [_blank(option)]} for name, option in options.items()}
        # Without this, some generators join a list with commas in place of repeating the field.
        lists = {name: {"style": "form", "explode": True} for name in fields if fields[name]["type"] == "array"}
        return {"schema": self._request(_FILES | fields, ["file", *self._required]), "encoding": lists}

    def _json(self, options: Schema) -> Schema:
        least = {name: _blank(options[name]) for name in self._required}
        if self._operation.body == "table":
            members = _TABLE_MEMBERS | (_SOURCE_MODEL if self._id == "inverseTransform" else {})
            options = members | {name: option for name, option in options.items() if name not in _FILE_OPTIONS}
            least["data"] = [[1.5, 2.0], [2.5, 4.5], [4.0, 3.5]]
        for name, description in self._operation.matrices.items():
            options, least[name] = options | {name: _MATRIX | {"description": description}}, []
        return {"schema": self._request(options, list(least)), "example": least}

    def _responses(self) -> Schema:
        success: Schema = {}
        if self._gives_file:
            success = {"headers": _FILE_HEADERS, "content": {"application/octet-stream": {"schema": _BINARY}}}
        elif self._operation.answer:
            success = {"content": {"application/json": {"schema": self._answer(self._operation.answer)}}}
        if self._operation.answer is schemas.Alias:
            success["headers"] = _ALIAS_HEADERS
        problem = {"application/problem+json": {"schema": self._answer(schemas.Problem)}}
        return {
            **{str(code): {"description": HTTPStatus(code).phrase, **success} for code in self._operation.statuses},
            "4XX": {"description": "The request cannot be served as it is.", "content": problem},
            "5XX": {"description": "The service cannot serve it now.", "content": problem},
        }

    def _request(self, properties: Schema, required: list[str]) -> Schema:
        name = f"{self._id[0].upper()}{self._id[1:]}Request"
        self._named[name] = {"type": "object", "properties": properties} | ({"required": required} if required else {})
        return {"$ref": f"#/components/schemas/{name}"}

    def _answer(self, kind: type) -> Schema:
        if kind.__name__ not in self._named:
            self._named |= _definitions(kind) | self._named
        return {"$ref": f"#/components/schemas/{kind.__name__}"}


def _definitions(kind: type) -> dict[str, Schema]:
    """The schema of an answer, and those that it refers to."""
    schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
    found = schema.pop("$defs", {}) | {kind.__name__: schema}
    return {name: _tidy(definition, is_request=False) for name, definition in found.items()}


def _blank(option: Schema) -> object:
    """An example that means "not given". With no example, /docs makes up a value for every option and sends them."""
    return [] if option["type"] == "array" else ""


def _tidy(schema: Schema, *, is_request: bool) -> Schema:
    """Pydantic's schema with only the keywords that suit generators, sized numbers, and room for more members."""
    keywords = _REQUEST_KEYWORDS if is_request else _ANSWER_KEYWORDS
    tidy = {key: value for key, value in schema.items() if key in keywords}
    if "const" in schema and is_request:
        tidy["enum"] = [schema["const"]]
    if choices := schema.get("anyOf"):
        value = _widest([_tidy(choice, is_request=is_request) for choice in choices if choice != _NULL])
        if _NULL in choices and not is_request:
            value = value | {"type": [value["type"], "null"]} if "type" in value else {"anyOf": [value, _NULL]}
        return value | tidy
    if tidy.get("type") in ("number", "integer"):
        tidy["format"] = "double" if tidy["type"] == "number" else "int64"
    for key in "items", "additionalProperties":
        if isinstance(tidy.get(key), dict):
            tidy[key] = _tidy(tidy[key], is_request=is_request)
    if "properties" in tidy:
        tidy["properties"] = {name: _tidy(item, is_request=is_request) for name, item in tidy["properties"].items()}
        tidy["additionalProperties"] = True
    return tidy


def _widest(choices: list[Schema]) -> Schema:
    """One schema to stand for a union: its list, its fraction or else its first member, with all that type's enums."""
    widest = max(choices, key=lambda choice: (choice.get("type") == "array", choice.get("type") == "number"))
    enums = [choice.get("enum", []) for choice in choices if choice.get("type") == widest.get("type")]
    if all(enums):
        return widest | {"enum": [item for enum in enums for item in enum]}
    return {key: value for key, value in widest.items() if key != "enum"}
