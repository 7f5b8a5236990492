"""The interface between what is stored and where, and the store on disk.

There are no locks. A key that several processes may change is read as a `Snapshot` and changed by compare-and-swap.
"""

import contextlib
import fcntl
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple, Protocol

from app.errors import InvalidInput, Unavailable

# True in a job, which waits out a slow or failing store. A request would rather be told at once.
retry_for_long: ContextVar[bool] = ContextVar("retry_for_long", default=False)

Version = str | bytes  # an ETag, or on disk the content itself

MIRROR = str.maketrans("0123456789abcdef", "fedcba9876543210")  # puts the newest id first in a store's ascending order
_WRITE_ATTEMPTS = 10
_TOMBSTONE = b'{"deleted":"'


class Refused(Unavailable):
    """The store answered, and will answer the same until its keys, its region or its bucket are put right."""


class Listed(NamedTuple):
    key: str
    size: int
    modified: float  # seconds since 1970
    etag: str | None = None


class Blobs(Protocol):
    """Keys are paths with slashes. A write is atomic, and durable once it returns."""

    def read(self, key: str) -> tuple[bytes, Version] | None:
        """The content and its version, which depends on the content alone."""

    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        """Content that may not fit in memory is given as a function that yields it."""

    def move(self, key: str, to: str) -> None: ...

    def swap(self, key: str, content: bytes, version: Version | None) -> Version | None:
        """Write only if the key has this version or, for None, is free. Return the new version, if it was written."""

    def delete(self, key: str) -> None:
        """A key that is not there is no error."""

    def listing(self, folder: str, after: str = "") -> Iterator[Listed]:
        """What is under a folder and sorts after `after`, in order, fetched as it is needed."""

    def check(self) -> None:
        """Raise Unavailable if the store cannot be used."""

    def get(self, key: str) -> bytes | None:
        return found[0] if (found := self.read(key)) else None

    def snapshot(self, key: str) -> "Snapshot":
        content, version = self.read(key) or (None, None)
        return Snapshot(self, key, None if content and content.startswith(_TOMBSTONE) else content, version)

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        """Without the tombstones, which their size gives away."""
        return (item.key for item in self.listing(folder, after) if item.size != _TOMBSTONE_BYTES)

    def remove_debris(self, before: float) -> None:
        """Delete the records' tombstones, and whatever else this kind of store leaves, from before this time."""
        for item in self.listing("records"):
            if item.size == _TOMBSTONE_BYTES and item.modified < before and self.snapshot(item.key).content is None:
                self.delete(item.key)


class Snapshot(NamedTuple):
    """A key as it was read. `content` is None if the key is free or holds a tombstone."""

    blobs: Blobs
    key: str
    content: bytes | None = None
    version: Version | None = None

    def replace(self, content: bytes | None) -> "Snapshot | None":
        """Write, or for None delete, and return the key as it then is; or None if it has changed since it was read.

        Content must never repeat, so give it a nonce: a write that timed out may still arrive, and must not find its
        version again. For the same reason a deletion leaves a tombstone.
        """
        version = self.blobs.swap(self.key, tombstone() if content is None else content, self.version)
        return None if version is None else Snapshot(self.blobs, self.key, content, version)


class RecordIndex:
    """Small JSON records by id. Subfolders of 13 days, 4 minutes and 1 second keep each directory short."""

    def __init__(self, blobs: Blobs, folder: str, prefix: str) -> None:
        self._blobs, self._folder, self._prefix = blobs, folder, prefix
        self._is_id = re.compile(rf"{prefix}_[0-9a-f]{{24}}").fullmatch

    def key(self, identifier: str) -> str:
        digits = identifier[2:].translate(MIRROR)
        return f"{self._folder}/{digits[:4]}/{digits[4:7]}/{digits[7:9]}/{digits[9:]}.json"

    def read(self, identifier: str) -> Snapshot:
        key = self.key(identifier)
        return self._blobs.snapshot(key) if self._is_id(identifier) else Snapshot(self._blobs, key)

    def check_cursor(self, cursor: str | None) -> None:
        if cursor and not self._is_id(cursor):
            raise InvalidInput("invalid_option", "cursor is not one that this list gave. Use its next_cursor as it is.")

    def ids(self, cursor: str | None) -> Iterator[str]:
        """Newest first, starting after the cursor."""
        self.check_cursor(cursor)
        for key in self._blobs.keys(self._folder, self.key(cursor) if cursor else ""):
            digits = key.removeprefix(self._folder).removesuffix(".json").replace("/", "")
            if self._is_id(identifier := f"{self._prefix}_{digits.translate(MIRROR)}"):
                yield identifier


class LocalBlobs(Blobs):
    """Blobs as files under one folder."""

    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        try:
            self._root.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            detail = f"The data folder {self._root} cannot be made: {error.strerror}. Check PCA_DATA_DIR."
            raise Unavailable("store_away", detail) from None
        self.check()

    def read(self, key: str) -> tuple[bytes, Version] | None:
        try:
            content = (self._root / key).read_bytes()
        except FileNotFoundError:
            self.check()  # with the folder gone, "not found" would be a lie
            return None
        return content, content

    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        self._write(self._root / key, content() if callable(content) else [content], os.replace)

    def move(self, key: str, to: str) -> None:
        (self._root / key).replace(self._root / to)

    def swap(self, key: str, content: bytes, version: Version | None) -> Version | None:
        def replace_if_unchanged(draft: Path, path: Path) -> None:
            with (self._root / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # released with the file, even if the process is killed
                if self.snapshot(key).version != version:
                    raise FileExistsError
                draft.replace(path)

        try:  # unlike a rename, a link never overwrites
            self._write(self._root / key, [content], os.link if version is None else replace_if_unchanged)
        except FileExistsError:
            return None
        return content

    def delete(self, key: str) -> None:
        path = self._root / key
        with contextlib.suppress(FileNotFoundError):
            path.unlink()
            flush(path.parent)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for folder in Path(key).parents[:-2]:
                (self._root / folder).rmdir()

    def listing(self, folder: str, after: str = "") -> Iterator[Listed]:
        try:
            with os.scandir(self._root / folder) as found:
                entries = {entry.name + "/" * entry.is_dir(): entry for entry in found if entry.name[0] != "."}
        except FileNotFoundError:
            self.check()
            return
        for name in sorted(entries):
            key = f"{folder}/{name}"
            if name.endswith("/") and (key > after or after.startswith(key)):
                yield from self.listing(key[:-1], after)
            elif key > after:
                with contextlib.suppress(FileNotFoundError):
                    status = entries[name].stat()
                    yield Listed(key, status.st_size, status.st_mtime)

    def remove_debris(self, before: float) -> None:
        super().remove_debris(before)
        for draft in self._root.glob(".draft-*"):
            with contextlib.suppress(FileNotFoundError):
                if draft.stat().st_mtime < before:
                    draft.unlink()
        for folder in self._root.glob("models/m_*"):  # made for a draft that was never moved into it
            with contextlib.suppress(OSError):
                folder.rmdir()

    def check(self) -> None:
        if not (os.access(self._root, os.R_OK | os.W_OK | os.X_OK) and self._root.is_dir()):
            detail = "The data folder is missing or cannot be written to. Check PCA_DATA_DIR, its mount and its owner."
            raise Unavailable("store_away", detail)

    def _write(self, path: Path, chunks: Iterable[bytes], publish: Callable[[Path, Path], None]) -> None:
        """Flush the content under a hidden name, then give it its own, then flush the folders that lead to it."""
        self.check()
        draft = self._root / f".draft-{nonce()}"
        try:
            with draft.open("xb") as file:
                file.writelines(chunks)
            flush(draft)
            for attempts_left in reversed(range(_WRITE_ATTEMPTS)):
                try:
                    with contextlib.suppress(FileExistsError):  # which `swap` would take for its key being in use
                        path.parent.mkdir(parents=True)
                    publish(draft, path)
                    break
                except FileNotFoundError:  # a deletion pruned the folder while it was still empty
                    if not attempts_left:
                        raise
            for folder in path.relative_to(self._root).parents[:-1]:
                with contextlib.suppress(FileNotFoundError):  # deleted already
                    flush(self._root / folder, fully=False)
            flush(self._root)  # which empties the drive's cache of them all
        finally:
            draft.unlink(missing_ok=True)


def flush(path: Path, *, fully: bool = True) -> None:
    """On macOS fsync leaves the data in the drive's cache: see fsync(2). Not every file system there has the remedy."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):
            if fully and hasattr(fcntl, "F_FULLFSYNC"):
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
                return
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def nonce() -> str:
    return secrets.token_hex(8)


def tombstone() -> bytes:
    return _TOMBSTONE + nonce().encode() + b'"}'


_TOMBSTONE_BYTES = len(tombstone())
