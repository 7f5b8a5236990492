"""Heavy work: a request's slot among it, and the loading of a large model."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from typing import Any

from fastapi import Response

from app.api.http import telemetry
from app.api.http.body import client_gone
from app.api.http.operations import Call
from app.cancellation import stop_signal
from app.model.model import Model
from app.pipeline.threads import Capacity
from app.service.catalog import find_light_model, find_model
from app.service.context import Service

_loads: dict[tuple[Capacity, str], asyncio.Future[Model]] = {}  # under way, by the name that was asked for


class Slot:
    """A request's slot among the heavy work, taken when it first proves heavy."""

    def __init__(self, capacity: Capacity) -> None:
        self._capacity = capacity
        self.taken = False

    def take(self) -> None:
        if not self.taken:
            self._capacity.admit()
            self.taken = True
            telemetry.HEAVY.inc()

    def leave(self) -> None:
        if self.taken:
            self._capacity.leave()
            telemetry.HEAVY.dec()

    async def run(self, work: Callable[[Call[Any]], Response], call: Call[Any]) -> Response:
        """Do the work in its turn, and stop it if the client goes away or a body that is still arriving fails."""
        self.take()
        stop, queued = threading.Event(), time.perf_counter()

        def start() -> Response:
            stop_signal.set(stop)
            telemetry.record_timing(call.request.scope, "queue", since=queued)
            with call.service.memory.lease():
                return work(call)

        future: Future[Response] = self._capacity.submit(copy_context().run, start)
        done, gone = asyncio.wrap_future(future), asyncio.create_task(_disconnection(call))
        try:
            either: list[asyncio.Future[Any]] = [done, gone]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if done.done():
                return done.result()
        finally:
            gone.cancel()
            stop.set()
        if not future.cancel():
            with contextlib.suppress(Exception):
                await done  # its spools must outlive it
        raise client_gone()


async def _disconnection(call: Call[Any]) -> None:
    if call.receiving:
        await asyncio.wait([call.receiving])
        if call.receiving.exception():
            return
    while (await call.request.receive())["type"] != "http.disconnect":
        pass


async def load_model(service: Service, name: str) -> Model:
    """Reading a large model's files is heavy work, which requests that want it at the same time share."""
    key = service.capacity, name
    if earlier := _loads.get(key):
        await asyncio.wait([earlier])  # only to fill the cache, since it may have read an alias that has moved since
    if model := await asyncio.to_thread(find_light_model, service, name):
        return model
    if not (load := _loads.get(key)):
        slot = Slot(service.capacity)
        slot.take()
        future = service.capacity.submit(copy_context().run, service.memory.lease()(find_model), service, name)
        load = _loads[key] = asyncio.wrap_future(future)
        load.add_done_callback(lambda _: _loads.pop(key))
        load.add_done_callback(lambda _: slot.leave())
    return await asyncio.shield(load)
