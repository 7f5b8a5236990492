"""From a request to a call: its table, its options wherever they were sent, and the format that it wants back."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from fastapi import Request

from app.api.http.answers import MEDIA_TYPES
from app.api.http.body import content_type, parse_header
from app.api.http.form import split_form
from app.api.http.operations import KEY_FIELD, Call, Operation
from app.api.http.options import Texts, missing_option, options_in, read_options, shown
from app.core.arrays import Matrix
from app.errors import InvalidInput, listing
from app.tables.formats import LIGHT_BYTES
from app.tables.readers.json_document import JsonMatrix, parse_object
from app.tables.source import Source
from app.tables.upload import Upload, inflated, is_known, is_light, recognise


def is_light_body(request: Request, operation: Operation, body: Source) -> bool:
    media_type = content_type(request)[0] if operation.body == "table" else "application/json"
    return body.size <= LIGHT_BYTES and is_light(body.read(0, body.size), media_type)


def take_in(operation: Operation, body: Source, call: Call[Any]) -> None:
    """Fill in the call's upload or document, its options and its format, unless that is done."""
    if call.is_read:
        return
    request, limits, scratch = call.request, call.service.settings, call.scratch
    # A public route has no options, and links and probes add parameters of their own.
    query = request.query_params.multi_items() if operation.access != "public" and request.scope["query_string"] else []
    fields: Texts = []
    members: dict[str, Any] = {}
    if operation.body == "table":
        call.upload, fields = _upload(call, body, query)
        if operation.replay:
            call.idempotency_key = call.idempotency_key or dict(fields).get(KEY_FIELD, "")
            fields = [field for field in fields if field[0] != KEY_FIELD]
        members = options_in(call.upload)
    elif operation.body:
        body = inflated(body, scratch, limits)
        if operation.body == "document":
            call.document = parse_object(body, tuple(operation.matrices))
            if not operation.schema:
                members = call.document
                call.document = {name: _matrix(name, members.pop(name, None)) for name in operation.matrices}
        elif body.size:
            limits.check("max_json_bytes", body.size, "The JSON body")
            members = parse_object(body)

    member = members.pop("format", None)
    call.format = _choose_format(operation.formats, _last("format", [*fields, *query]) or member, request)
    call.options = read_options(operation.options, query, members, fields)
    call.is_read = True


def _upload(call: Call[Any], body: Source, query: Texts) -> tuple[Upload, Texts]:
    """The table, and the other fields if it came in a form."""
    limits, scratch = call.service.settings, call.scratch
    media_type, parameters = content_type(call.request)
    if media_type != "multipart/form-data":
        return recognise(body, scratch, limits, media_type, _last("encoding", query) or parameters.get("charset")), []
    file, samples, fields = split_form(inflated(body, scratch, limits), parameters.get("boundary", ""), scratch)

    def opened(content: Source, declared: str) -> Upload:
        media_type, parameters = parse_header(declared)
        media_type = media_type if is_known(media_type) else ""  # clients guess it from the file's name
        encoding = _last("encoding", [*fields, *query]) or parameters.get("charset")
        return recognise(content, scratch, limits, media_type, encoding)

    return replace(opened(*file), samples=opened(*samples) if samples else None), fields


def _last(option: str, texts: Texts) -> str | None:
    return next((value for name, value in reversed(texts) if name == option and value), None)


def _matrix(name: str, value: Any) -> Matrix:
    if value is None:
        raise missing_option(name)
    if isinstance(value, JsonMatrix) and np.isfinite(value.values).all():
        return value.values
    rows = value if isinstance(value, list) and all(isinstance(row, list) for row in value) else []
    if len(set(map(len, rows))) != 1 or not rows[0] or {type(cell) for row in rows for cell in row} - {int, float}:
        raise InvalidInput("invalid_option", f"{name} must be a list of equally long lists of numbers.")
    return np.array(rows, dtype=np.float64)


def _choose_format(offered: Sequence[str], asked: Any, request: Request) -> str:
    """The `format` option, else the best of what Accept lists, else the default. Never a 406."""
    if asked in (None, "", []):
        return _accepted(tuple(offered), request.headers.get("accept", "")[:1000])
    if asked not in offered:
        raise InvalidInput("invalid_option", f"format cannot be {shown(asked)} here. Send one of {listing(offered)}.")
    return str(asked)


@lru_cache(maxsize=256)
def _accepted(offered: tuple[str, ...], accept: str) -> str:
    """RFC 9110, 12.5.1: a type has the quality of the most specific range that matches it, and q=0 rules it out."""
    qualities: dict[str, float] = {}
    for item in accept.lower().split(","):
        found = re.search(r";\s*q=([01]?\.\d+|[01])", item)
        qualities.setdefault(item.partition(";")[0].strip(), float(found[1]) if found else 1.0)

    def rank(name: str) -> tuple[float, ...]:
        """A tie goes to the more specific range, and then to the one listed first."""
        media_type = MEDIA_TYPES[name].partition(";")[0]
        for breadth, match in enumerate([media_type, media_type.partition("/")[0] + "/*", "*/*"]):
            if match in qualities:
                return (qualities[match], -breadth, -list(qualities).index(match)) if qualities[match] else (-1,)
        return (0,)

    return max(offered, key=rank)
