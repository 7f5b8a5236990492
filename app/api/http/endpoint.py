"""One request's way to its handler: check the key, receive the body, read the options, and pick a thread."""

import asyncio
import time
from functools import partial
from typing import Any

from fastapi import Request, Response
from starlette.types import Message, Receive, Scope, Send

from app.api import schemas
from app.api.http.access import require_full_key
from app.api.http.answers import route_takes
from app.api.http.body import Body, content_type, receive_body
from app.api.http.idempotency import answer_once
from app.api.http.intake import is_light_body, take_in
from app.api.http.operations import Call, Handler, Operation
from app.api.http.shortcut import try_shortcut
from app.api.http.slots import Slot, load_model
from app.errors import NotFound, ServiceError, Stalled
from app.service.catalog import cached_model, find_light_model, find_model
from app.settings import Settings
from app.store.idempotency import LEASE_SECONDS, KeyInUse
from app.tables.source import Scratch, Source, StartAgain

_LIGHT_CELLS = 20_000
_LIGHT_PRODUCTS = 1_000_000
_KEY_WAIT_SECONDS = 2 * LEASE_SECONDS  # so that a retry outwaits a holder that was killed
_KEY_POLL_SECONDS = 0.2
_RECORDS = schemas.Model, schemas.Job, schemas.JobList  # their warnings' remedies are for the request that made them


class Endpoint:
    def __init__(self, path: str, operation: Operation, handler: Handler) -> None:
        self.path = path
        self._operation = operation
        self._handler = handler
        self._loads_model = operation.loads_model and "{model}" in operation.path
        self._route_takes = None if operation.answer in _RECORDS else operation.takes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if self._operation.access == "full":
            require_full_key(scope)
        shortcut = self._operation.shortcut
        if unanswered := await try_shortcut(shortcut, scope, receive, send) if shortcut else receive:
            await self._serve(scope, unanswered, send)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        route_takes.set(self._route_takes)
        call: Call[Any] = Call(scope["state"]["service"], scope["path_params"], Scratch(), Request(scope, receive))
        slot = Slot(call.service)
        try:
            try:
                response = await self._answer(call, slot)
            finally:
                slot.leave()
            if len(self._operation.formats) > 1:
                response.raw_headers.append((b"vary", b"Accept"))
            if (root := scope.get("root_path")) and "location" in response.headers:
                response.headers["location"] = root + response.headers["location"]
            await response(scope, receive, _with_deadline(send, call.service.settings) if slot.taken else send)
        except ServiceError as error:
            error.remedies = list(filter(self._operation.takes, error.remedies))
            raise
        finally:
            if slot.taken:
                await asyncio.to_thread(call.scratch.close)  # freeing a large file takes a while
            else:
                call.scratch.close()

    async def _answer(self, call: Call[Any], slot: Slot) -> Response:
        await self._before_the_body(call)
        body = await receive_body(call, self._operation, slot.take)
        deadline = 0.0
        while True:
            try:
                return await self._dispatch(call, body, slot)
            except KeyInUse:  # wait for the request that holds the key, without holding a thread
                deadline = deadline or time.monotonic() + _KEY_WAIT_SECONDS
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(_KEY_POLL_SECONDS)
            except StartAgain:
                call.is_read = False
            finally:
                if body.receiving:
                    await body.receiving  # a client hears nothing until it has sent all, and a body's fault comes first

    async def _before_the_body(self, call: Call[Any]) -> None:
        """Refuse an unknown model before the upload, unless this may be a retry that has outlived its parent."""
        service, name = call.service, call.path.get("model", "")
        if self._operation.replay:
            call.idempotency_key = call.request.headers.get("idempotency-key", "")
            may_be_retry = call.idempotency_key or content_type(call.request)[0] == "multipart/form-data"
            if self._loads_model and not may_be_retry:
                await asyncio.to_thread(find_light_model, service, name, fresh=True)
        elif self._loads_model:
            call.model = cached_model(service, name) or await load_model(service, name)

    async def _dispatch(self, call: Call[Any], body: Body, slot: Slot) -> Response:
        """Do the work where it costs least: on the event loop, on a thread at once, or in its turn."""
        work = "heavy"
        if is_light_body(call.request, self._operation, body.source):
            take_in(self._operation, body.source, call)
            work = self._operation.work
        if work == "instant" or (work == "by_size" and _is_light_work(call, body.source)):
            return self._work(call, body.source)
        if work == "quick":
            return await asyncio.to_thread(self._work, call, body.source)
        return await slot.run(partial(self._work, call, body.source), call.request, body.receiving)

    def _work(self, call: Call[Any], body: Source) -> Response:
        take_in(self._operation, body, call)
        if call.idempotency_key and getattr(call.options, "store", True):
            return answer_once(self._operation, call, body, partial(self._handle, call))
        return self._handle(call)

    def _handle(self, call: Call[Any]) -> Response:
        """If the alias is moved and its old model deleted while the handler runs, start again with the new one."""
        if self._loads_model and self._operation.replay:
            call.model = find_model(call.service, call.path["model"], fresh=True)
        while True:
            try:
                return self._handler(call)
            except NotFound as error:
                if not self._loads_model or error.code != "model_not_found":
                    raise
                old, call.model = call.model, find_model(call.service, call.path["model"], fresh=True)
                if call.model.id == old.id:
                    raise


def _with_deadline(send: Send, settings: Settings) -> Send:
    """A client that stops reading must not hold its spools for ever."""

    async def send_in_time(message: Message) -> None:
        try:
            await asyncio.wait_for(send(message), settings.body_timeout_seconds)
        except TimeoutError:
            raise Stalled("body_stalled", "The client stopped reading the answer.") from None

    return send_in_time


def _is_light_work(call: Call[Any], body: Source) -> bool:
    """Whether applying the model takes less time than handing it to a thread. Each row has a bracket or a line end."""
    if call.format not in ("json", "jsonl", "csv", "npy") or call.options.transpose:
        return False
    # An estimate inverts a matrix as wide as the model, however few the rows.
    if (call.options.missing or call.model.spec.missing) == "estimate":
        return False
    rows = body.size - len(body.read(0, body.size).translate(None, b"[{\r\n")) + 1
    count, width = call.model.pca.components.shape
    return bool(rows * width <= _LIGHT_CELLS and rows * width * count <= _LIGHT_PRODUCTS)
