"""From a request to a call: its table, its options wherever they were sent, and the format that it wants back."""

import difflib
import json
import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, TypeVar, get_args, get_origin

from fastapi import Request
from pydantic import ConfigDict, TypeAdapter, ValidationError

from app.api.http.answers import MEDIA_TYPES
from app.api.http.body import content_type
from app.api.http.form import split_form
from app.api.http.operations import Call, Operation
from app.errors import InvalidInput, clip, listing, quote
from app.options import Options
from app.service.portable import MATRICES
from app.tables.readers import formats
from app.tables.readers.json_document import parse_object
from app.tables.readers.json_rows import TABLE_MEMBERS
from app.tables.source import Source

OptionsT = TypeVar("OptionsT", bound=Options)
Texts = list[tuple[str, str]]


def is_plain_json(request: Request, body: Source) -> bool:
    """A small JSON body, with no options beside it and no wish for another format."""
    headers = dict(request.scope["headers"])
    return (
        body.size <= formats.LIGHT_BYTES
        and not request.scope["query_string"]
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept") in (None, b"*/*", b"application/json")
    )


def is_light_body(request: Request, operation: Operation, body: Source) -> bool:
    media_type = content_type(request)[0] if operation.body == "table" else "application/json"
    return body.size <= formats.LIGHT_BYTES and formats.is_light(body.read(0, body.size), media_type)


def take_in(request: Request, operation: Operation, body: Source, call: Call[Any]) -> None:
    """Fill in the call's upload or document, its options and its format."""
    limits, scratch = call.service.settings, call.scratch
    # A public route has no options, and links and probes add parameters of their own.
    texts = request.query_params.multi_items() if operation.access != "public" and request.scope["query_string"] else []
    members: dict[str, Any] = {}
    if operation.body == "table":
        media_type, parameters = content_type(request)
        if media_type == "multipart/form-data":
            file, fields = split_form(formats.inflated(body, scratch, limits), parameters.get("boundary", ""), scratch)
            body, texts, (media_type, parameters) = file.content, texts + fields, file.content_type
            media_type = media_type if formats.is_known(media_type) else ""  # clients guess it from the file's name
        encoding = next((value for name, value in texts if name == "encoding" and value), parameters.get("charset"))
        call.upload = formats.recognise(body, scratch, limits, media_type, encoding)
        members = {name: value for name, value in call.upload.members.items() if name not in TABLE_MEMBERS}
    elif operation.body:
        body = formats.inflated(body, scratch, limits)
        if operation.body == "export":
            call.document = parse_object(body.read(0, body.size), MATRICES)
        elif body.size:
            limits.check("max_json_bytes", body.size, "The JSON body")
            members = parse_object(body.read(0, body.size))

    asked = [value for name, value in texts if name == "format" and value]
    if (member := members.pop("format", None)) not in (None, "", []):
        asked.append(member)
    call.format = _choose_format(operation.formats, asked, request)
    call.options = read_options(operation.options, [text for text in texts if text[0] != "format"], members)


def read_options(kind: type[OptionsT], texts: Texts, members: dict[str, Any]) -> OptionsT:
    """Options from the query string and the form, which are text, and from JSON, where the types must be right."""
    if not texts and not members:
        return _no_options(kind)  # type: ignore[return-value]
    known = _option_types(kind)
    for name in (*dict(texts), *members):
        if name not in known:
            near = difflib.get_close_matches(name[:100], [*known, "format"], n=1)
            hint = f"Did you mean {near[0]}?" if near else f"Known here: {', '.join(known) or 'none'}."
            hint += " Rows go in data." if name in members and "delimiter" in known and not near else ""
            raise InvalidInput("unknown_option", f"{quote(name)} is not an option of this route. {hint}")

    sent: dict[str, Any] = {}
    for name, text in texts:
        if text and known[name] is list:
            sent.setdefault(name, []).append(text)
        elif text:
            _set_once(sent, name, _checked(kind, name, text, strict=False))
    sent = {
        name: _checked(kind, name, value, strict=False) if known[name] is list else value
        for name, value in sent.items()
    }
    for name, value in members.items():
        if value is not None and value != []:
            value = [value] if known[name] is list and not isinstance(value, list) else value
            if known[name] is int and isinstance(value, float) and value.is_integer():
                value = int(value)
            _set_once(sent, name, _checked(kind, name, value, strict=True))
    return _validated(kind, sent)


@cache
def _no_options(kind: type[Options]) -> Options:
    return _validated(kind, {})


@cache
def _option_types(kind: type[Options]) -> dict[str, Any]:
    """Each option's type without its None; plain `list` for any list."""
    types = {
        name: get_args(field.annotation)[0] if not field.is_required() else field.annotation
        for name, field in kind.model_fields.items()
    }
    return {name: get_origin(annotation) or annotation for name, annotation in types.items()}


def _checked(kind: type[Options], name: str, value: Any, *, strict: bool) -> Any:
    try:
        return _adapter(kind, name).validate_python(value, strict=strict)
    except ValidationError as error:
        fault = error.errors()[0]
        advice = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should")
        if name == "n_components" and fault["type"].startswith("int_"):
            advice = "It is a whole number. To keep a share of the variance, fit with variance_threshold"
        raise InvalidInput("invalid_option", f"{name} cannot be {_shown(fault['input'])}. {advice}.") from None


def _shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "an object"
    return quote(value) if isinstance(value, str) else clip(json.dumps(value))


@cache
def _adapter(kind: type[Options], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(kind.model_fields[name].rebuild_annotation(), config=ConfigDict(allow_inf_nan=False))


def _validated(kind: type[OptionsT], values: dict[str, Any]) -> OptionsT:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "missing":
            raise InvalidInput("missing_option", f"{first['loc'][0]} is required. Send it in the JSON body.") from None
        raise InvalidInput("conflicting_options", f"{first['msg'].removeprefix('Value error, ')}.") from None


def _set_once(options: dict[str, Any], name: str, value: Any) -> None:
    if options.setdefault(name, value) != value:
        raise InvalidInput("conflicting_options", f"{name} is given twice, with different values. Send it once.")


def _choose_format(offered: Sequence[str], asked: list[Any], request: Request) -> str:
    """The `format` option, else the best of what Accept lists, else the default. Never a 406."""
    if asked:
        if any(value != asked[0] for value in asked):
            raise InvalidInput("conflicting_options", "format is given twice, with different values. Send it once.")
        if asked[0] not in offered:
            raise InvalidInput(
                "invalid_option", f"format cannot be {_shown(asked[0])} here. Send one of {listing(offered)}."
            )
        return str(asked[0])
    return _accepted(tuple(offered), request.headers.get("accept", "")[:1000])


@lru_cache(maxsize=256)
def _accepted(offered: tuple[str, ...], accept: str) -> str:
    by_type = {MEDIA_TYPES[name].partition(";")[0]: name for name in offered}
    best, best_quality = offered[0], 0.0
    for item in accept.lower().split(","):
        quality = float(found[1]) if (found := re.search(r";\s*q=([01](\.\d*)?)", item)) else 1.0
        if (name := by_type.get(item.partition(";")[0].strip())) and quality > best_quality:
            best, best_quality = name, quality
    return best
