"""Waiting for work at a terminal: show how far it has come, and stop it on Ctrl-C."""

import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from typing import IO, TypeVar

from app.cancellation import stop_signal
from app.tables.source import FileSource

T = TypeVar("T")

_TICK_SECONDS = 0.25
_STOP_SECONDS = 2  # a decomposition cannot be interrupted, and is not waited for


class Progress:
    def __init__(self) -> None:
        self.stage = "Reading"
        self.share = 0.0  # of the file, in the pass that is under way

    def run(self, work: Callable[[], T]) -> T:
        """On a thread, since Python handles no signal while its main thread is in a library."""
        stop, started, thread = threading.Event(), time.monotonic(), ThreadPoolExecutor(1)
        stop_signal.set(stop)
        for number in signal.SIGTERM, signal.SIGHUP:
            if signal.getsignal(number) is signal.SIG_DFL:  # and not ignored, as under nohup
                signal.signal(number, signal.default_int_handler)
        future = thread.submit(copy_context().run, work)
        try:
            while not wait([future], _TICK_SECONDS).done:
                bar = "#" * int(20 * self.share)
                _show(f"{self.stage} [{bar:20}] {self.share:.0%}, {time.monotonic() - started:.0f} s")
            return future.result()
        finally:
            stop.set()
            wait([future], _STOP_SECONDS)
            _show("")


class WatchedFile(FileSource):
    def __init__(self, file: IO[bytes], progress: Progress) -> None:
        super().__init__(file)
        self._progress = progress

    def read(self, offset: int, length: int) -> bytes:
        self._progress.share = min(offset / max(self.size, 1), 1)
        return super().read(offset, length)


def _show(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
