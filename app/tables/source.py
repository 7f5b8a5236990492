"""Bytes that can be read again, from any place and on any thread."""

import contextlib
import io
import mmap
import os
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import IO, Any

from app.cancellation import check_cancelled

CHUNK_BYTES = 1 << 20
MEMORY_BYTES = 24 << 20
_READ_BYTES = 1 << 30
_POLL_SECONDS = 0.003


class Source(ABC):
    size: int
    is_spooled = False  # so that `view` copies nothing, and no other program can shorten what it maps

    @abstractmethod
    def read(self, offset: int, length: int) -> bytes:
        """Up to `length` bytes; fewer only at the end."""

    @property
    def is_whole(self) -> bool:
        """False of an upload that is still arriving."""
        return True

    def wait_for(self, stop: int) -> None:  # noqa: B027  (most sources never wait)
        """Return once the bytes before `stop` have arrived. Call it before handing their block to a shared thread."""

    def view(self) -> bytes | mmap.mmap:
        """All the bytes, as a map where that saves memory."""
        return self.read(0, self.size)

    def chunks(self, start: int = 0, stop: int | None = None) -> Iterator[bytes]:
        stop = self.size if stop is None else stop
        for offset in range(start, stop, CHUNK_BYTES):
            yield self.read(offset, min(CHUNK_BYTES, stop - offset))

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Cursor(self), 1 << 16)


class FileSource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.size = os.fstat(file.fileno()).st_size

    def read(self, offset: int, length: int) -> bytes:
        pieces, stop = [], min(offset + length, self.size)
        # One call gives at most 2 GiB on Linux, and macOS refuses to be asked for more.
        while offset < stop and (piece := os.pread(self._file.fileno(), min(stop - offset, _READ_BYTES), offset)):
            pieces.append(piece)
            offset += len(piece)
        return b"".join(pieces)

    def view(self) -> bytes | mmap.mmap:
        return mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)


class Spool(FileSource):
    """Written once and then read: in memory while small, in an unnamed temporary file when large."""

    is_spooled = True

    def __init__(self, content: bytes = b"") -> None:
        self._memory: io.BytesIO | None = io.BytesIO(content)
        self._memory.seek(0, io.SEEK_END)
        self.size = len(content)

    def write(self, *chunks: bytes | memoryview) -> int:
        added = sum(map(len, chunks))
        if self._memory and self.size + added > MEMORY_BYTES:
            self.move_to_disk()
        if self._memory:
            self._memory.writelines(chunks)
        else:
            self._file.writelines(chunks)
            self._file.flush()
        self.size += added
        return added

    def move_to_disk(self) -> None:
        if memory := self._memory:
            self._file, self._memory = tempfile.TemporaryFile(), None  # noqa: SIM115  (closed by `close`)
            self._file.write(memory.getvalue())
            self._file.flush()

    def read(self, offset: int, length: int) -> bytes:
        return self._memory.getvalue()[offset : offset + length] if self._memory else super().read(offset, length)

    def view(self) -> bytes | mmap.mmap:
        return self._memory.getvalue() if self._memory else super().view()

    def close(self) -> None:
        (self._memory or self._file).close()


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


def release_pages(view: bytes | mmap.mmap) -> None:
    """Pages of a map that have been read need not stay resident. One that is needed again comes back by itself."""
    if isinstance(view, mmap.mmap):
        view.madvise(mmap.MADV_DONTNEED)


class Scratch:
    """The spools of one piece of work, freed together however it ends."""

    def __init__(self) -> None:
        self._spools: list[Spool] = []

    def spool(self, content: bytes = b"") -> Spool:
        self._spools.append(Spool(content))
        return self._spools[-1]

    def copy(self, chunks: Iterable[bytes]) -> Spool:
        spool = self.spool()
        for chunk in chunks:
            spool.write(chunk)
        return spool

    def close(self) -> None:
        while self._spools:
            with contextlib.suppress(OSError):  # on a full disk the last buffer is not flushed, but the file closes
                self._spools.pop().close()


class Window(Source):
    """A stretch of another source."""

    def __init__(self, whole: Source, start: int, size: int, scratch: Scratch) -> None:
        self._whole, self._start, self.size, self._scratch = whole, start, size, scratch

    def read(self, offset: int, length: int) -> bytes:
        return self._whole.read(self._start + offset, max(min(length, self.size - offset), 0))

    def view(self) -> bytes | mmap.mmap:
        return self._copy.view()  # since a map must start on a page

    @cached_property
    def _copy(self) -> Spool:
        return self._scratch.copy(self.chunks())


class _Cursor(io.RawIOBase):
    """A source as a file, for the libraries that want one."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._source.size)[whence], 0)
        return self._position

    def read(self, size: int = -1) -> bytes:
        data = self._source.read(self._position, self._source.size if size < 0 else size)
        self._position += len(data)
        return data

    def readinto(self, buffer: Any) -> int:
        data = self.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)
