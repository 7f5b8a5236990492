"""One request's way to its handler: check the key, receive the body, read the options, and pick a thread."""

import asyncio
import time
from asyncio import Task
from typing import Any

from fastapi import Request, Response
from starlette.types import Message, Receive, Scope, Send

from app.api.http.access import require_full_key
from app.api.http.answers import respond
from app.api.http.body import content_type, expect_body, receive_body
from app.api.http.idempotency import answer_once, request_digest
from app.api.http.intake import is_light_body, is_plain_json, take_in
from app.api.http.operations import Call, Handler, Operation
from app.api.http.slots import Slot, load_model
from app.errors import NotFound, Stalled
from app.service.catalog import cached_model, find_light_model, find_model
from app.service.context import Service
from app.service.idempotency import KeyInUse
from app.settings import Settings
from app.store.idempotency import LEASE_SECONDS
from app.tables.arriving import Arriving, StartAgain
from app.tables.source import MEMORY_BYTES, Scratch, Source, Spool

_LIGHT_CELLS = 20_000
_LIGHT_PRODUCTS = 1_000_000
_KEY_WAIT_SECONDS = 2 * LEASE_SECONDS  # so that a retry outwaits a holder that was killed


class Endpoint:
    def __init__(self, path: str, operation: Operation, handler: Handler) -> None:
        self.path = path
        self._operation = operation
        self._handler = handler
        self._loads_model = operation.loads_model and "{model}" in operation.path

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service: Service = scope["state"]["service"]
        if self._operation.access == "full":
            require_full_key(scope)
        call: Call[Any] = Call(service, scope["path_params"], Scratch(), Request(scope, receive))
        slot = Slot(service)
        try:
            try:
                response = await (self._make if self._operation.replay else self._answer)(call.request, call, slot)
            finally:
                slot.leave()
            if len(self._operation.formats) > 1:
                response.raw_headers.append((b"vary", b"Accept"))
            if (root := scope.get("root_path")) and "location" in response.headers:
                response.headers["location"] = root + response.headers["location"]
            await response(scope, receive, _impatient(send, service.settings) if slot.taken else send)
        finally:
            if slot.taken:
                await asyncio.to_thread(call.scratch.close)  # freeing a large file takes a while
            else:
                call.scratch.close()

    async def _answer(self, request: Request, call: Call[Any], slot: Slot) -> Response:
        operation, service = self._operation, call.service
        if self._loads_model:
            name = call.path["model"]
            call.model = cached_model(service, name) or await load_model(service, name)
        body = await receive_body(request, operation, service.settings, call.scratch, slot.take)
        if operation.shortcut and is_plain_json(request, body):
            content = operation.shortcut(call.model, body.read(0, body.size))
            if content:
                return respond(content, model=call.model)

        if not is_light_body(request, operation, body):

            def take_in_and_handle() -> Response:
                take_in(request, operation, body, call)
                return self._handle(call)

            return await slot.run(take_in_and_handle, request)
        take_in(request, operation, body, call)
        if operation.work == "quick":
            return await asyncio.to_thread(self._handle, call)
        if operation.work == "instant" or (operation.work == "by_size" and _is_light_work(call, body)):
            return self._handle(call)
        return await slot.run(lambda: self._handle(call), request)

    async def _make(self, request: Request, call: Call[Any], slot: Slot) -> Response:
        """Make a model or a job. With a key, wait a while for a request that holds it, without holding a thread."""
        operation, service = self._operation, call.service
        call.idempotency_key = request.headers.get("idempotency-key", "")
        # Refuse an unknown model before the upload, unless this may be a retry that has outlived its parent.
        if self._loads_model and not call.idempotency_key and content_type(request)[0] != "multipart/form-data":
            await asyncio.to_thread(find_light_model, service, call.path["model"], fresh=True)
        body, receiving = await self._start_body(request, call, slot)

        def handle() -> Response:
            if self._loads_model:
                call.model = find_model(service, call.path["model"], fresh=True)
            return self._handle(call)

        is_light, digest = is_light_body(request, operation, body), ""
        if is_light:
            take_in(request, operation, body, call)

        def attempt() -> Response:
            nonlocal digest
            if not (is_light or digest):
                take_in(request, operation, body, call)
            if not (call.idempotency_key and getattr(call.options, "store", True)):
                return handle()
            digest = digest or request_digest(operation, call, body)
            return answer_once(operation, call, digest, handle)

        is_quick, deadline = is_light and operation.work == "quick", None
        while True:
            try:
                return await (asyncio.to_thread(attempt) if is_quick else slot.run(attempt, request, receiving))
            except StartAgain:
                continue
            except KeyInUse:
                deadline = deadline or time.monotonic() + _KEY_WAIT_SECONDS
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(0.2)
            finally:
                if receiving:
                    await receiving  # a client hears nothing until it has sent all, and a body's fault comes first

    async def _start_body(self, request: Request, call: Call[Any], slot: Slot) -> tuple[Source, Task[None] | None]:
        """The body and, if it is a table worth reading while it arrives, the task that receives it."""
        spool, size, filling = expect_body(request, self._operation, call.service.settings, call.scratch, slot.take)
        if self._operation.body == "table" and size > MEMORY_BYTES:
            return Arriving(spool, size, call.service.capacity.has_queue), asyncio.create_task(filling)
        await filling
        return spool, None

    def _handle(self, call: Call[Any]) -> Response:
        """If the alias is moved and its old model deleted while the handler runs, start again with the new one."""
        while True:
            try:
                return self._handler(call)
            except NotFound as error:
                if not self._loads_model or error.code != "model_not_found":
                    raise
                old, call.model = call.model, find_model(call.service, call.path["model"], fresh=True)
                if call.model.id == old.id:
                    raise


def _impatient(send: Send, settings: Settings) -> Send:
    """A client that stops reading must not hold its spools for ever."""

    async def send_in_time(message: Message) -> None:
        try:
            await asyncio.wait_for(send(message), settings.body_timeout_seconds)
        except TimeoutError:
            raise Stalled("body_stalled", "The client stopped reading the answer.") from None

    return send_in_time


def _is_light_work(call: Call[Any], body: Spool) -> bool:
    """Whether applying the model takes less time than handing it to a thread. Each row has a bracket or a line end."""
    if call.format not in ("json", "jsonl", "csv", "npy") or call.options.transpose:
        return False
    # An estimate inverts a matrix as wide as the model, however few the rows.
    if (call.options.missing or call.model.spec.missing) == "estimate":
        return False
    rows = body.size - len(body.read(0, body.size).translate(None, b"[{\r\n")) + 1
    count, width = call.model.pca.components.shape
    return bool(rows * width <= _LIGHT_CELLS and rows * width * count <= _LIGHT_PRODUCTS)
