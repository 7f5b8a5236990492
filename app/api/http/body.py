"""Receiving a body into a spool."""

import asyncio
import contextlib
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from python_multipart.multipart import parse_options_header
from starlette.types import Message, Receive, Scope

from app.api.http import telemetry
from app.api.http.operations import Call
from app.api.protocol import Protocol
from app.errors import Cancelled, Stalled, UnsupportedFormat, quote
from app.tables.formats import JSON, LIGHT_BYTES
from app.tables.source import CHUNK_BYTES, MEMORY_BYTES, Arriving, Spool

_BATCH_BYTES = 4 << 20
# A thread for each large upload, so that a slow one holds up no other. PCA_MAX_QUEUE bounds how many there are.
_receivers = ThreadPoolExecutor(10_000, "receive")


async def receive_body(call: Call[Any], when_large: Callable[[], None]) -> None:
    """Refuse what the headers rule out, and spool the rest. A large table to fit goes on arriving after the return."""
    operation, settings, headers = call.operation, call.service.settings, call.request.scope["state"]["headers"]
    call.body = spool = call.scratch.spool()
    if operation.body is None and b"expect" not in headers:  # whose sender waits until its body is asked for
        return
    coding = headers.get(b"content-encoding", b"identity").decode("latin-1").lower()
    if coding not in ("identity", "gzip", "x-gzip"):
        detail = f"The Content-Encoding {quote(coding)} is not read. Use gzip, or none."
        raise UnsupportedFormat("unsupported_format", detail)
    is_json = operation.body in ("table", "options") and media_type_of(call) in JSON.media_types

    def admit(size: int) -> None:
        settings.check("max_upload_bytes", size, "The body")
        if is_json:
            settings.check("max_json_bytes", size, "The JSON body", "Send the table as CSV, JSON Lines or Parquet")
        if size > LIGHT_BYTES:
            when_large()

    admit(declared := declared_size(headers))
    if declared > MEMORY_BYTES:
        spool.move_to_disk()
    if declared > MEMORY_BYTES and operation.replay and operation.body == "table":
        call.body = Arriving(spool, declared, call.service.capacity.has_queue)
        call.receiving = asyncio.create_task(_receive(call, spool, declared, admit))
    else:
        await _receive(call, spool, declared, admit)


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


async def _receive(call: Call[Any], spool: Spool, declared: int, admit: Callable[[int], None]) -> None:
    scope, started = call.request.scope, time.perf_counter()
    connection: Protocol | None = scope["state"].get("connection")
    size, batch, more = 0, [], True
    while more:
        message = await next_message(scope, call.request.receive)
        batch.append(message["body"])
        more = message.get("more_body", False)
        if (size := size + len(batch[-1])) > declared:
            admit(size)
        if connection and declared - size > CHUNK_BYTES:
            with _network_errors(), connection.lend_socket() as link:
                link.settimeout(call.service.settings.body_timeout_seconds)
                await asyncio.wrap_future(_receivers.submit(_read_socket, link, declared - size, batch, spool))
            break
        if max(size, declared) <= MEMORY_BYTES:
            spool.write(batch.pop())
        elif size - spool.size >= _BATCH_BYTES or not more:
            await asyncio.to_thread(spool.write, *batch)  # a disk can stall
            batch = []
    telemetry.record_timing(scope, "receive", since=started)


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


def media_type_of(call: Call[Any]) -> str:
    """Only a table can be anything but JSON."""
    declared = call.request.headers.get("content-type", "")
    return parse_header(declared)[0] if call.operation.body == "table" else "application/json"


def parse_header(value: str) -> tuple[str, dict[str, str]]:
    kind, parameters = parse_options_header(value)
    decoded = {name.decode("latin-1").lower(): item.decode("latin-1") for name, item in parameters.items()}
    return kind.decode("latin-1").lower(), decoded
