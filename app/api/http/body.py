"""Receiving a body into a spool."""

import asyncio
import time
from collections.abc import Callable

from fastapi import Request
from python_multipart.multipart import parse_options_header

from app.api.http import telemetry
from app.api.http.operations import Operation
from app.errors import Cancelled, Stalled, UnsupportedFormat, quote
from app.settings import Settings
from app.tables.readers.formats import JSON, LIGHT_BYTES
from app.tables.source import MEMORY_BYTES, Scratch, Spool

_BATCH_BYTES = 4 << 20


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
    return parse_header(request.headers.get("content-type", ""))


def parse_header(value: str) -> tuple[str, dict[str, str]]:
    if ";" not in value:
        return value.strip().lower(), {}
    kind, parameters = parse_options_header(value)
    return kind.decode("latin-1").lower(), {
        key.decode("latin-1").lower(): item.decode("latin-1") for key, item in parameters.items()
    }
