"""Threads: those that share one table's blocks, and the bound on how much heavy work is taken on."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextvars import copy_context
from itertools import chain, islice
from typing import Any, TypeVar

from app import memory
from app.cancellation import check_cancelled
from app.errors import Unavailable

T = TypeVar("T")


class Workers(ThreadPoolExecutor):
    def __init__(self, threads: int) -> None:
        super().__init__(threads, "block")
        self._window = threads + 1

    def in_order(self, tasks: Iterable[Callable[[], T]]) -> Iterator[T]:
        """The tasks' results in order, with only a few under way, so that memory does not grow with their number."""
        tasks = iter(tasks)
        first = list(islice(tasks, 2))
        if len(first) < 2:
            yield from (task() for task in first)
            return
        running: deque[tuple[Future[T], Callable[[], T]]] = deque()
        try:
            for task in chain(first, tasks):
                check_cancelled()
                running.append((self.submit(copy_context().run, task), task))
                if len(running) > self._window:
                    yield _next_result(running)
            while running:
                yield _next_result(running)
        finally:
            wait([future for future, _ in running if not future.cancel()])  # their spools are about to be closed


def _next_result(running: deque[tuple[Future[T], Callable[[], T]]]) -> T:
    """The pool's threads may all be waiting for the memory that this request holds. Then its own thread works."""
    future, task = running.popleft()
    while not (memory.is_contended() and future.cancel()):
        if wait([future], 0.1).done:
            return future.result()
    return task()


class Capacity(ThreadPoolExecutor):
    """Runs `active` pieces of heavy work at once, lets `queue` more upload or wait, and turns the rest away."""

    def __init__(self, active: int, queue: int) -> None:
        super().__init__(active, "request")
        self._places = threading.BoundedSemaphore(active + queue)
        self._active = active
        self._unfinished: set[Future[Any]] = set()

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(work, *args, **kwargs)
        self._unfinished.add(future)
        future.add_done_callback(self._unfinished.discard)
        return future

    def has_queue(self) -> bool:
        """Whether any work is waiting for its turn."""
        return len(self._unfinished) > self._active

    def admit(self) -> None:
        if not self._places.acquire(blocking=False):
            detail = "The service has all the work that PCA_MAX_QUEUE allows. Try again shortly."
            raise Unavailable("overloaded", detail)

    def leave(self) -> None:
        self._places.release()
