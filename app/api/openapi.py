"""The OpenAPI document, written from the operations in a form that SDK generators handle without patches.

The server accepts more than this shows: each operation lists one request type and one kind of answer.
"""

import inspect
import re
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from pydantic import TypeAdapter

from app import __version__
from app.api import schemas
from app.api.operations import Handler, Operation, Router
from app.tables.options import MarkerOptions, ReadOptions

Schema = dict[str, Any]

_STRINGS = {"type": "array", "items": {"type": "string"}}
_BINARY = {"type": "string", "format": "binary"}
_TABLE_MEMBERS = {
    "data": {
        "type": "array",
        "items": {"type": "array", "items": {"type": "number", "format": "double"}},
        "description": "The rows.",
    },
    "columns": _STRINGS | {"description": "The columns' names. Without them, columns go by position."},
    "labels": {"type": "object", "additionalProperties": _STRINGS, "description": "Columns of text to carry along."},
}
_SOURCE_MODEL = {"model_id": {"type": "string", "description": "The model that gave the scores, to be checked."}}
_FILE_OPTIONS = ReadOptions.model_fields.keys() - MarkerOptions.model_fields.keys()
_PATH_PARAMETERS = {
    "model": "A model's id, or an alias.",
    "name": "The alias.",
    "id": "The job's id.",
    "kind": "Which plot.",
}
_RAW_BODIES = (
    "Both this path and its twin also take the table as a raw body (JSON, CSV, TSV, JSON Lines, Parquet, Arrow IPC or "
    ".npy, plain or gzipped), with the options in the query string."
)


def describe(routers: Sequence[Router]) -> Schema:
    components: dict[str, Schema] = {}
    paths: dict[str, Schema] = {}
    for router in routers:
        for operation, handler in router.routes:
            for path in operation.paths if operation.documented else ():
                entry = _operation(operation, handler, path != operation.path, components)
                paths.setdefault(path, {})[operation.method.lower()] = {"tags": [router.tag], **entry}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "pca-service",
            "version": __version__,
            "description": "Principal component analysis over HTTP: fit a table, keep the model, and apply it.",
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "tags": [{"name": tag} for tag in dict.fromkeys(router.tag for router in routers if router.routes)],
        "security": [{"apiKey": []}, {}],
        "paths": paths,
        "components": {
            "schemas": dict(sorted(components.items())),
            "securitySchemes": {
                "apiKey": {"type": "http", "scheme": "bearer", "description": "Needed if the service has keys."}
            },
        },
    }


def _operation(operation: Operation, handler: Handler, is_file: bool, components: dict[str, Schema]) -> Schema:
    operation_id = operation.id + "File" * is_file
    summary, _, description = (inspect.getdoc(handler) or "").partition("\n\n")
    description = f"{description}\n\n{_RAW_BODIES}" if operation.body == "table" else description
    entry: Schema = {
        "operationId": operation_id,
        "summary": summary.rstrip(".") + " (file)" * is_file,
        "description": description.strip() or summary,
    }
    if operation.access == "public":
        entry["security"] = []

    options = _tidy(operation.options.model_json_schema(), is_request=True)
    properties, required = options["properties"], options.get("required", [])
    answers_file = operation.answer is bytes or (is_file and len(operation.formats) > 1)
    if answers_file and len(operation.formats) > 1:
        description = f"The answer's format. {operation.formats[0]} if neither this nor Accept says."
        properties["format"] = {"type": "string", "enum": list(operation.formats), "description": description}

    parameters = [
        {
            "name": name,
            "in": "path",
            "required": True,
            "description": _PATH_PARAMETERS[name],
            "schema": {"type": "string"},
        }
        for name in re.findall(r"\{(\w+)\}", operation.path)
    ]
    if operation.body is None:
        parameters += [
            {"name": name, "in": "query", "description": schema.pop("description"), "schema": schema}
            for name, schema in properties.items()
        ]
    else:
        entry["requestBody"] = {
            "required": True,
            "content": _body(operation, operation_id, is_file, properties, required, components),
        }
    if parameters:
        entry["parameters"] = parameters

    content: Schema = {}
    if answers_file:
        content = {"content": {"application/octet-stream": {"schema": _BINARY}}}
    elif operation.answer:
        content = {"content": {"application/json": {"schema": _reference(operation.answer, components)}}}
    problem = {"application/problem+json": {"schema": _reference(schemas.Problem, components)}}
    entry["responses"] = {
        str(status): {"description": HTTPStatus(status).phrase, **content} for status in operation.statuses
    }
    entry["responses"]["4XX"] = {"description": "The request cannot be served as it is.", "content": problem}
    entry["responses"]["5XX"] = {"description": "The service cannot serve it now.", "content": problem}
    return entry


def _body(
    operation: Operation,
    operation_id: str,
    is_file: bool,
    properties: Schema,
    required: list[str],
    components: dict[str, Schema],
) -> Schema:
    if operation.body == "export":
        return {"application/json": {"schema": _reference(schemas.ModelExport, components)}}
    if is_file:
        properties, required = {"file": _BINARY | {"description": "The table."}} | properties, ["file"]
    elif operation.body == "table":
        members = _TABLE_MEMBERS | (_SOURCE_MODEL if operation.id == "inverseTransform" else {})
        properties, required = (
            members | {name: item for name, item in properties.items() if name not in _FILE_OPTIONS},
            ["data"],
        )
    name = f"{operation_id[0].upper()}{operation_id[1:]}Request"
    components[name] = {"type": "object", "properties": properties} | ({"required": required} if required else {})
    media: Schema = {"schema": {"$ref": f"#/components/schemas/{name}"}}
    if not is_file:
        return {"application/json": media}
    # Without this, some generators join a list with commas in place of repeating the field.
    lists = {name: {"style": "form", "explode": True} for name, item in properties.items() if item["type"] == "array"}
    return {"multipart/form-data": media | {"encoding": lists}}


def _reference(kind: type, components: dict[str, Schema]) -> Schema:
    if kind.__name__ not in components:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        for name, definition in (schema.pop("$defs", {}) | {kind.__name__: schema}).items():
            components[name] = _tidy(definition, is_request=False)
    return {"$ref": f"#/components/schemas/{kind.__name__}"}


def _tidy(schema: Schema, *, is_request: bool) -> Schema:
    """No defaults, which SDKs would send; sized numbers; and answers that leave room for later releases."""
    left_out = ("title", "default") if is_request else ("title", "default", "enum", "pattern", "exclusiveMaximum")
    schema = {key: value for key, value in schema.items() if key not in left_out}
    if options := schema.pop("anyOf", None):
        value = _tidy(next(option for option in options if option != {"type": "null"}), is_request=is_request)
        if is_request:
            return value | schema
        return (
            value | {"type": [value["type"], "null"]} if "type" in value else {"anyOf": [value, {"type": "null"}]}
        ) | schema
    if schema.get("type") in ("number", "integer"):
        schema["format"] = "double" if schema["type"] == "number" else "int64"
    for key in "items", "additionalProperties":
        if isinstance(schema.get(key), dict):
            schema[key] = _tidy(schema[key], is_request=is_request)
    if "properties" in schema:
        schema["properties"] = {name: _tidy(item, is_request=is_request) for name, item in schema["properties"].items()}
        schema["additionalProperties"] = True
    return schema
