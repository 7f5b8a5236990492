"""Receiving a body into a spool."""

import asyncio
import contextlib
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.types import Message, Receive, Scope

from app.api.http import telemetry
from app.api.http.operations import Call, Operation
from app.api.protocol import Protocol
from app.errors import Cancelled, Stalled, UnsupportedFormat, quote
from app.tables.formats import JSON, LIGHT_BYTES
from app.tables.source import CHUNK_BYTES, MEMORY_BYTES, Arriving, Source, Spool

_BATCH_BYTES = 4 << 20
# A thread for each large upload, so that a slow one holds up no other. PCA_MAX_QUEUE bounds how many there are.
_receivers = ThreadPoolExecutor(10_000, "receive")


@dataclass(frozen=True)
class Body:
    source: Source
    receiving: asyncio.Task[None] | None = None  # while it may still be arriving


async def receive_body(call: Call[Any], operation: Operation, when_large: Callable[[], None]) -> Body:
    """Refuse what the headers rule out, and spool the rest. A large table to fit is given while it still arrives."""
    request, settings, spool = call.request, call.service.settings, call.scratch.spool()
    headers = request.scope["state"]["headers"]
    if operation.body is None and b"expect" not in headers:  # whose sender waits until its body is asked for
        return Body(spool)
    coding = headers.get(b"content-encoding", b"identity").decode("latin-1").lower()
    if coding not in ("identity", "gzip", "x-gzip"):
        raise UnsupportedFormat(
            "unsupported_format", f"The Content-Encoding {quote(coding)} is not read. Use gzip, or none."
        )
    media_type, _ = parse_header(headers.get(b"content-type", b"").decode("latin-1"))
    is_json = operation.body == "options" or (operation.body == "table" and media_type in JSON.media_types)

    def admit(size: int) -> None:
        settings.check("max_upload_bytes", size, "The body")
        if is_json:
            settings.check("max_json_bytes", size, "The JSON body", "Send the table as CSV, JSON Lines or Parquet")
        if size > LIGHT_BYTES:
            when_large()

    async def fill() -> None:
        started = time.perf_counter()
        await _receive(request, spool, declared, admit, settings.body_timeout_seconds)
        telemetry.record_timing(request.scope, "receive", since=started)

    admit(declared := declared_size(headers))
    if declared > MEMORY_BYTES:
        spool.move_to_disk()
        if operation.replay and operation.body == "table":
            return Body(Arriving(spool, declared, call.service.capacity.has_queue), asyncio.create_task(fill()))
    await fill()
    return Body(spool)


def declared_size(headers: dict[bytes, bytes]) -> int:
    return int(headers.get(b"content-length", b"").lstrip(b"0") or 0)  # int() refuses thousands of leading zeros


async def next_message(scope: Scope, receive: Receive) -> Message:
    """The next piece of a body, under the deadline if it has not arrived yet."""
    connection: Protocol | None = scope["state"].get("connection")  # None under any other server
    if connection and connection.has_whole_body():
        message = await receive()
    else:
        with _network_errors():
            async with asyncio.timeout(scope["state"]["service"].settings.body_timeout_seconds):
                message = await receive()
    if message["type"] == "http.disconnect":
        raise client_gone()
    return message


def client_gone() -> Cancelled:
    return Cancelled("client_gone", "The client went away.")


@contextlib.contextmanager
def _network_errors() -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        detail = "The body stalled for longer than PCA_BODY_TIMEOUT_SECONDS. Send it again."
        raise Stalled("body_stalled", detail) from None
    except ConnectionError:
        raise client_gone() from None


async def _receive(request: Request, spool: Spool, declared: int, admit: Callable[[int], None], seconds: float) -> None:
    connection: Protocol | None = request.scope["state"].get("connection")
    size, batch = 0, []
    while True:
        message = await next_message(request.scope, request.receive)
        batch.append(message["body"])
        if (size := size + len(batch[-1])) > declared:
            admit(size)
        if connection and declared - size > CHUNK_BYTES:
            with _network_errors(), connection.lend_socket() as link:
                link.settimeout(seconds)
                await asyncio.wrap_future(_receivers.submit(_read_socket, link, declared - size, batch, spool))
            return
        more = message.get("more_body", False)
        if max(size, declared) <= MEMORY_BYTES:
            spool.write(batch.pop())
        elif size - spool.size >= _BATCH_BYTES or not more:
            await asyncio.to_thread(spool.write, *batch)  # a disk can stall
            batch = []
        if not more:
            return


def _read_socket(link: socket.socket, count: int, first: list[bytes], spool: Spool) -> None:
    def chunks(left: int) -> Iterator[memoryview]:
        buffer = memoryview(bytearray(CHUNK_BYTES))
        while left:
            if not (size := link.recv_into(buffer[:left])):
                raise ConnectionError
            left -= size
            yield buffer[:size]

    rest = chunks(count)
    try:
        spool.write(*first)
        for chunk in rest:
            spool.write(chunk)
    finally:
        deque(rest, maxlen=0)  # if the disk is full, a client can hear so only once it has finished sending


def content_type(request: Request) -> tuple[str, dict[str, str]]:
    return parse_header(request.headers.get("content-type", ""))


def parse_header(value: str) -> tuple[str, dict[str, str]]:
    if ";" not in value:
        return value.strip().lower(), {}
    kind, parameters = parse_options_header(value)
    return kind.decode("latin-1").lower(), {
        key.decode("latin-1").lower(): item.decode("latin-1") for key, item in parameters.items()
    }
