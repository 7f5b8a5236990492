"""Receiving a body into a spool, and taking a multipart form apart."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.api import telemetry
from app.api.operations import Operation
from app.errors import Cancelled, InvalidInput, Stalled, UnsupportedFormat, quote
from app.settings import Settings
from app.tables.formats import JSON, LIGHT_BYTES
from app.tables.source import MEMORY_BYTES, Scratch, Source, Spool

if TYPE_CHECKING:
    from python_multipart.multipart import MultipartCallbacks

_BATCH_BYTES = 4 << 20
_FIELD_BYTES = 16 << 20  # of all a form's options together


async def receive_body(
    request: Request, operation: Operation, settings: Settings, scratch: Scratch, when_large: Callable[[], None]
) -> Spool:
    if operation.body is None:
        return scratch.spool()
    if (coding := request.headers.get("content-encoding", "identity").lower()) not in ("identity", "gzip", "x-gzip"):
        raise UnsupportedFormat(
            "unsupported_format", f"The Content-Encoding {quote(coding)} is not read. Use gzip, or none."
        )
    is_json = operation.body == "options" or (
        operation.body == "table" and content_type(request)[0] in JSON.media_types
    )

    def admit(size: int) -> None:
        settings.check("max_upload_bytes", size, "The body")
        if is_json:
            settings.check("max_json_bytes", size, "The JSON body", "Send the table as CSV, JSON Lines or Parquet")
        if size > LIGHT_BYTES:
            when_large()

    declared = int(request.headers.get("content-length", 0))
    admit(declared)
    started, spool, size = time.perf_counter(), scratch.spool(), 0
    if declared > MEMORY_BYTES:
        spool.move_to_disk()
    batch: list[bytes] = []
    while True:
        try:
            async with asyncio.timeout(settings.body_timeout_seconds):
                message = await request.receive()
        except TimeoutError:
            detail = "The body stalled for longer than PCA_BODY_TIMEOUT_SECONDS. Send it again."
            raise Stalled("body_stalled", detail) from None
        if message["type"] == "http.disconnect":
            raise Cancelled("client_gone", "The client went away.")
        batch.append(message["body"])
        if (size := size + len(batch[-1])) > declared:
            admit(size)
        more = message.get("more_body", False)
        if max(size, declared) <= MEMORY_BYTES:
            spool.write(batch.pop())
        elif size - spool.size >= _BATCH_BYTES or not more:
            await asyncio.to_thread(spool.write, *batch)  # a disk can stall
            batch = []
        if not more:
            telemetry.record_timing(request.scope, "receive", since=started)
            return spool


def content_type(request: Request) -> tuple[str, dict[str, str]]:
    return _parse_header(request.headers.get("content-type", ""))


@dataclass
class Part:
    content: Spool
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return _parse_header(self.headers.get("content-disposition", ""))[1].get("name", "")

    @property
    def content_type(self) -> tuple[str, dict[str, str]]:
        return _parse_header(self.headers.get("content-type", ""))


def split_form(body: Source, boundary: str, scratch: Scratch) -> tuple[Part, list[tuple[str, str]]]:
    """A multipart form's `file`, and its other fields."""
    form = _Form(scratch)
    try:
        parser = MultipartParser(boundary.encode("latin-1"), form.callbacks())
        for chunk in body.chunks():
            parser.write(chunk)
    except FormParserError:
        form.ended = False
    if not form.ended:
        raise InvalidInput(
            "invalid_form", "The multipart form is malformed or cut short. Let the client set its boundary."
        )
    if not form.file:
        raise InvalidInput(
            "invalid_form", "The form has no field 'file'. Send the table in it: curl -F file=@table.csv"
        )
    return form.file, form.fields


class _Form:
    def __init__(self, scratch: Scratch) -> None:
        self.file: Part | None = None
        self.fields: list[tuple[str, str]] = []
        self.ended = False
        self._scratch = scratch
        self._field_bytes = 0
        self._header = [b"", b""]

    def callbacks(self) -> "MultipartCallbacks":
        def header_text(side: int, data: bytes, start: int, end: int) -> None:
            self._header[side] += data[start:end]

        return {
            "on_part_begin": self._begin,
            "on_header_field": partial(header_text, 0),
            "on_header_value": partial(header_text, 1),
            "on_header_end": self._end_header,
            "on_part_data": self._add,
            "on_part_end": self._end_part,
            "on_end": partial(setattr, self, "ended", True),
        }

    def _begin(self) -> None:
        self._part = Part(self._scratch.spool())

    def _end_header(self) -> None:
        name, value = (text.decode("latin-1") for text in self._header)
        self._part.headers[name.lower()], self._header = value, [b"", b""]

    def _add(self, data: bytes, start: int, end: int) -> None:
        self._part.content.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        part = self._part
        self._field_bytes += 100 + (0 if part.name == "file" else part.content.size)
        if self._field_bytes > _FIELD_BYTES:
            raise InvalidInput("invalid_form", "The form's options are too large. Send the table in the field 'file'.")
        if part.name != "file":
            self.fields.append((part.name, part.content.read(0, part.content.size).decode(errors="replace")))
        elif self.file:
            raise InvalidInput("invalid_form", "The form has several fields named 'file'. Send one table at a time.")
        else:
            self.file = part


def _parse_header(value: str) -> tuple[str, dict[str, str]]:
    if ";" not in value:
        return value.strip().lower(), {}
    kind, parameters = parse_options_header(value)
    return kind.decode("latin-1").lower(), {
        key.decode("latin-1").lower(): item.decode("latin-1") for key, item in parameters.items()
    }
