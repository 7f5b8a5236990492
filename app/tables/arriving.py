"""An upload that is read while it arrives."""

import mmap
import time
from collections.abc import Callable

from app.cancellation import check_cancelled
from app.tables.source import Source, Spool

_POLL_SECONDS = 0.003


class StartAgain(Exception):
    """The work on an arriving upload is given up, to be done afresh once the upload is whole."""


class Arriving(Source):
    """The `size` bytes that another thread is writing to a spool. A read waits for them, unless it `must_give_way`."""

    is_spooled = True

    def __init__(self, spool: Spool, size: int, must_give_way: Callable[[], bool]) -> None:
        self._spool, self.size, self._must_give_way = spool, size, must_give_way

    @property
    def is_whole(self) -> bool:
        return self._spool.size >= self.size

    def wait_for(self, stop: int) -> None:
        while self._spool.size < min(stop, self.size):
            check_cancelled()
            if self._must_give_way():
                raise StartAgain
            time.sleep(_POLL_SECONDS)

    def read(self, offset: int, length: int) -> bytes:
        self.wait_for(offset + length)
        return self._spool.read(offset, length)

    def view(self) -> bytes | mmap.mmap:
        self.wait_for(self.size)
        return self._spool.view()
