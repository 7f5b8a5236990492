"""One request's way to its handler: check the key, receive the body, read the options, and pick a thread."""

import asyncio
import hashlib
import time
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

import orjson
from fastapi import Request, Response
from starlette.types import Message, Receive, Scope, Send

from app.api.http.access import require_full_key
from app.api.http.answers import respond, usable_remedies
from app.api.http.body import declared_size, media_type_of, next_message, receive_body
from app.api.http.intake import take_in
from app.api.http.operations import Call, Operation, Shortcut
from app.api.http.slots import Slot, load_model
from app.api.http.telemetry import record_timing
from app.cancellation import check_cancelled
from app.errors import InvalidInput, NotFound, ServiceError, Stalled
from app.service.catalog import cached_model, find_light_model, find_model, once
from app.store.idempotency import LEASE_SECONDS, Key, KeyInUse
from app.tables.formats import LIGHT_BYTES
from app.tables.source import StartAgain
from app.tables.upload import is_light

_LIGHT_CELLS = 20_000
_LIGHT_PRODUCTS = 1_000_000
_LONGEST_KEY = 255
_KEY_WAIT_SECONDS = 2 * LEASE_SECONDS  # so that a retry outwaits a holder that was killed
_KEY_POLL_SECONDS = 0.2
_SHORTCUT_HEADERS = (b"content-type", b"application/json"), (b"vary", b"Accept")


@dataclass(frozen=True)
class Endpoint:
    path: str
    operation: Operation

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self.operation.access == "full":
            require_full_key(scope)
        shortcut = self.operation.shortcut
        if unread := await _try_shortcut(shortcut, scope, receive, send) if shortcut else receive:
            request = Request(scope, unread)
            await _serve(Call(self.operation, scope["state"]["service"], scope["path_params"], request), send)


async def _try_shortcut(shortcut: Shortcut, scope: Scope, receive: Receive, send: Send) -> Receive | None:
    """Answer a few rows of plain JSON for a cached model. If it cannot, it gives a `receive` that starts afresh."""
    headers, service = scope["state"]["headers"], scope["state"]["service"]
    most_bytes = min(LIGHT_BYTES, service.settings.max_json_bytes, service.settings.max_upload_bytes)
    is_plain = (
        not scope["query_string"]
        and headers.get(b"content-type") == b"application/json"
        and headers.get(b"accept") in (None, b"*/*", b"application/json")
        and b"content-encoding" not in headers
        and 0 < declared_size(headers) <= most_bytes
    )
    if not (is_plain and (model := cached_model(service, scope["path_params"]["model"]))):
        return receive
    started = time.perf_counter()
    message = await next_message(scope, receive)
    record_timing(scope, "receive", since=started)
    if not message.get("more_body") and (content := shortcut(model, message["body"])):
        own = (b"pca-model-id", model.id.encode()), (b"content-length", b"%d" % len(content))
        await send({"type": "http.response.start", "status": 200, "headers": own + _SHORTCUT_HEADERS})
        await send({"type": "http.response.body", "body": content})
        return None
    unread = [message]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


async def _serve(call: Call[Any], send: Send) -> None:
    scope, slot = call.request.scope, Slot(call.service.capacity)

    async def send_in_time(message: Message) -> None:
        """A client that stops reading must not hold its spools for ever."""
        try:
            await asyncio.wait_for(send(message), call.service.settings.body_timeout_seconds)
        except TimeoutError:
            raise Stalled("body_stalled", "The client stopped reading the answer.") from None

    try:
        try:
            await _before_the_body(call)
            await receive_body(call, slot.take)
            response = await _answer(call, slot)
        finally:
            slot.leave()
        if len(call.operation.formats) > 1:
            response.raw_headers.append((b"vary", b"Accept"))
        if (root := scope.get("root_path")) and "location" in response.headers:
            response.headers["location"] = root + response.headers["location"]
        await response(scope, call.request.receive, send_in_time if slot.taken else send)
    except ServiceError as error:
        error.remedies = usable_remedies(call, error.remedies)
        raise
    finally:
        if slot.taken:
            await asyncio.to_thread(call.scratch.close)  # freeing a large file takes a while
        else:
            call.scratch.close()


async def _before_the_body(call: Call[Any]) -> None:
    """Refuse an unknown model before the upload, unless this may be a retry that has outlived its parent."""
    if call.operation.replay:
        call.idempotency_key = call.request.headers.get("idempotency-key", "")
    if not call.operation.loads_model:
        return
    service, name = call.service, call.path["model"]
    if not call.operation.replay:
        call.model = cached_model(service, name) or await load_model(service, name)
    elif not call.idempotency_key and media_type_of(call) != "multipart/form-data":  # which may hold a key
        await asyncio.to_thread(find_light_model, service, name, fresh=True)


async def _answer(call: Call[Any], slot: Slot) -> Response:
    deadline = 0.0
    while True:
        try:
            return await _dispatch(call, slot)
        except KeyInUse:  # wait for the request that holds the key, without holding a thread
            deadline = deadline or time.monotonic() + _KEY_WAIT_SECONDS
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(_KEY_POLL_SECONDS)
        except StartAgain:
            call.is_read = False
        finally:
            if call.receiving:
                await call.receiving  # a client hears nothing until it has sent all, and a body's fault comes first


async def _dispatch(call: Call[Any], slot: Slot) -> Response:
    """Do the work where it costs least: on the event loop, on a thread at once, or in its turn."""
    body = call.body
    if body.size <= LIGHT_BYTES and is_light(body.read(0, body.size), media_type_of(call)):
        take_in(call)
        work = call.operation.work
        if work == "instant" or (work == "by_size" and _is_light_work(call)):
            return _work(call)
        if work == "quick":
            return await asyncio.to_thread(_work, call)
    return await slot.run(_work, call)


def _work(call: Call[Any]) -> Response:
    take_in(call)
    if call.idempotency_key and getattr(call.options, "store", True):
        return _handle_once(call)
    return _handle(call)


def _handle(call: Call[Any]) -> Response:
    """If the alias is moved and its old model deleted while the handler runs, start again with the new one."""
    operation = call.operation
    if operation.loads_model and operation.replay:
        call.model = find_model(call.service, call.path["model"], fresh=True)
    while True:
        try:
            return respond(call, operation.handler(call))
        except NotFound as error:
            if not operation.loads_model or error.code != "model_not_found":
                raise
            old, call.model = call.model, find_model(call.service, call.path["model"], fresh=True)
            if call.model.id == old.id:
                raise


def _handle_once(call: Call[Any]) -> Response:
    """Under an Idempotency-Key, the same request again gets what the first one made."""
    if len(call.idempotency_key) > _LONGEST_KEY:
        detail = f"The Idempotency-Key has over {_LONGEST_KEY} characters. Send a shorter one, such as a UUID."
        raise InvalidInput("invalid_idempotency_key", detail)

    def make() -> tuple[Response, int]:
        response = _handle(call)
        return response, response.status_code

    def replay(made: str, status: int | None) -> Response:
        assert call.operation.replay
        call.status, call.response_headers = status, {"Idempotent-Replayed": "true"}
        return respond(call, call.operation.replay(call, made))

    key = Key(call.service.blobs, call.request.scope["state"].get("key_digest", b""), call.idempotency_key)
    with ThreadPoolExecutor(1, "digest") as thread:  # beside the work, since a large body may still be arriving
        digest = thread.submit(copy_context().run, _digest, call).result
        keeps_id = bool(call.operation.schema)
        return once(call.service, key, digest, make, replay, keeps_id=keeps_id, is_arriving=not call.body.is_whole)


def _digest(call: Call[Any]) -> str:
    """Of the route, the options and the tables themselves: not of how they were wrapped, as in a form or in gzip."""
    if not call.digest:
        request = [call.operation.id, call.path, call.format, call.sent_options]
        digest = hashlib.sha256(orjson.dumps(request, option=orjson.OPT_SORT_KEYS))
        sources = [call.body] if call.operation.body == "document" else []
        if call.operation.body == "table":
            sources = [upload.source for upload in (call.upload, call.upload.samples) if upload]
        for source in sources:
            for chunk in source.chunks():
                check_cancelled()
                digest.update(chunk)
        call.digest = digest.hexdigest()
    return call.digest


def _is_light_work(call: Call[Any]) -> bool:
    """Whether applying the model takes less time than handing it to a thread. Each row has a bracket or a line end."""
    if call.format not in ("json", "jsonl", "csv", "npy") or call.options.transpose:
        return False
    # An estimate inverts a matrix as wide as the model, however few the rows.
    if (call.options.missing or call.model.spec.missing) == "estimate":
        return False
    rows = call.body.size - len(call.body.read(0, call.body.size).translate(None, b"[{\r\n")) + 1
    count, width = call.model.pca.components.shape
    return bool(rows * width <= _LIGHT_CELLS and rows * width * count <= _LIGHT_PRODUCTS)
