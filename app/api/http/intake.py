"""From a request to a call: its table, its options wherever they were sent, and the format that it wants back."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from app.api.http.answers import MEDIA_TYPES
from app.api.http.body import parse_header
from app.api.http.operations import KEY_FIELD, Call
from app.api.http.options import Texts, missing_option, options_in, read_options, shown
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import InvalidInput, listing
from app.tables.readers.json_document import JsonMatrix, parse_object
from app.tables.source import CHUNK_BYTES, Scratch, Source, Window
from app.tables.upload import Upload, inflated, is_known, recognise

_FIELD_BYTES = 16 << 20  # of all a form's options together, with their headers; each counts as at least 100
_HEAD_BYTES = 4096  # of one part
_HEADER = re.compile(r"\r\n([\w-]+):[ \t]*([^\r\n]*)")
_FILE_NAME = re.compile(rb"[\w ./~-]{1,900}\.[a-z]{2,7}")
_MALFORMED = "The multipart form is malformed or cut short. Let the client set its boundary."

File = tuple[Source, str]  # a part's content, and its Content-Type


def take_in(call: Call[Any]) -> None:
    """Fill in the call's upload or document, its options and its format, unless that is done."""
    if call.is_read:
        return
    operation, request, limits = call.operation, call.request, call.service.settings
    # A public route has no options, and links and probes add parameters of their own.
    query = request.query_params.multi_items() if operation.access != "public" and request.scope["query_string"] else []
    fields: Texts = []
    members: dict[str, Any] = {}
    if operation.body == "table":
        upload, fields = _upload(call, query)
        call.upload = replace(upload, in_order=call.service.workers.in_order)
        if operation.replay:
            call.idempotency_key = call.idempotency_key or dict(fields).get(KEY_FIELD, "")
            fields = [field for field in fields if field[0] != KEY_FIELD]
        members = options_in(call.upload)
    elif operation.body:
        body = inflated(call.body, call.scratch, limits)
        if operation.body == "document":
            call.document = parse_object(body, tuple(operation.matrices))
            if not operation.schema:
                members = call.document
                call.document = {name: _matrix(name, members.pop(name, None)) for name in operation.matrices}
        elif body.size:
            limits.check("max_json_bytes", body.size, "The JSON body")
            members = parse_object(body)

    member = members.pop("format", None)
    call.format = _choose_format(call, _last("format", [*fields, *query]) or member)
    call.options = read_options(operation.options, query, members, fields)
    call.is_read = True


def _upload(call: Call[Any], query: Texts) -> tuple[Upload, Texts]:
    """The table, and the other fields if it came in a form."""
    body, limits, scratch = call.body, call.service.settings, call.scratch
    media_type, parameters = parse_header(call.request.headers.get("content-type", ""))
    if media_type != "multipart/form-data":
        return recognise(body, scratch, limits, media_type, _last("encoding", query) or parameters.get("charset")), []
    file, samples, fields = split_form(inflated(body, scratch, limits), parameters.get("boundary", ""), scratch)

    def opened(content: Source, declared: str) -> Upload:
        media_type, parameters = parse_header(declared)
        media_type = media_type if is_known(media_type) else ""  # clients guess it from the file's name
        encoding = _last("encoding", [*fields, *query]) or parameters.get("charset")
        return recognise(content, scratch, limits, media_type, encoding)

    return replace(opened(*file), samples=opened(*samples) if samples else None), fields


def split_form(body: Source, boundary: str, scratch: Scratch) -> tuple[File, File | None, list[tuple[str, str]]]:
    """A form's `file`, any `samples`, and its other fields (RFC 7578). A library's parser would copy the files."""
    files: dict[str, File] = {}
    fields, field_bytes = [], 0
    delimiter = f"\r\n--{boundary}".encode("latin-1")
    for before, stop in pairwise(_delimiters(body, delimiter)):
        start = before + len(delimiter)
        head, blank_line, _ = body.read(start, min(stop - start + 2, _HEAD_BYTES)).partition(b"\r\n\r\n")
        if not blank_line:
            raise _bad_form(_MALFORMED)
        headers = {name.lower(): value for name, value in _HEADER.findall(head.decode("latin-1"))}
        name = parse_header(headers.get("content-disposition", ""))[1].get("name", "")
        content = Window(body, first := start + len(head) + 4, max(stop - first, 0), scratch)
        if name in files:
            raise _bad_form(f"The form has several fields named '{name}'. Send one table at a time.")
        if name in ("file", "samples"):
            if _FILE_NAME.fullmatch(content.read(0, 1000)):
                raise _bad_form(f"The field '{name}' holds a file's name, not its content. Add an @: -F {name}=@a.csv")
            files[name] = content, headers.get("content-type", "")
        elif (field_bytes := field_bytes + max(stop - before, 100)) > _FIELD_BYTES:
            raise _bad_form("The form's options are too large. Send the table in the field 'file'.")
        else:
            fields.append((name, content.read(0, content.size).decode(errors="replace")))
    if "file" not in files:
        raise _bad_form("The form has no field 'file'. Send the table in it: curl -F file=@table.csv")
    samples = files.get("samples")  # which a browser sends empty if it is unused
    return files["file"], samples if samples and samples[0].size else None, fields


def _delimiters(body: Source, delimiter: bytes) -> Iterator[int]:
    """Where each begins, up to the closing one. The first may lack its line end, and so begin at −2."""
    line = re.compile(re.escape(delimiter) + rb"(--|\r\n)")
    for offset in range(-2, body.size, CHUNK_BYTES):
        check_cancelled()
        length = CHUNK_BYTES + len(delimiter) + 1  # which holds whole every delimiter that begins in this chunk
        chunk = body.read(offset, length) if offset > 0 else b"\r\n" + body.read(0, length - 2)
        place = -1
        while (place := chunk.find(delimiter, place + 1)) >= 0:  # several times quicker than line.search
            if found := line.match(chunk, place):
                yield offset + place
                if found[1] == b"--":
                    return
    raise _bad_form(_MALFORMED)


def _bad_form(detail: str) -> InvalidInput:
    return InvalidInput("invalid_form", detail)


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


def _choose_format(call: Call[Any], asked: Any) -> str:
    """The `format` option, else the best of what Accept lists, else the default. Never a 406."""
    offered = call.operation.formats
    if asked in (None, "", []):
        return _accepted(offered, call.request.headers.get("accept", "")[:1000])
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
