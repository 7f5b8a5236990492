"""The interface between what is stored and where.

There are no locks. A key that several processes may change is read as a `Snapshot` and changed by compare-and-swap.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import Unavailable

# True in a job, which waits out a slow or failing store. A request would rather be told at once.
retry_for_long: ContextVar[bool] = ContextVar("retry_for_long", default=False)

Version = str | bytes  # an ETag, or on disk the content itself

_TOMBSTONE = b'{"deleted":"'


class Refused(Unavailable):
    """The store answered, and will answer the same until its keys, its region or its bucket are put right."""


class Listed(NamedTuple):
    key: str
    size: int
    modified: float  # seconds since 1970
    etag: str | None = None


class Blobs(ABC):
    """Keys are paths with slashes. A write is atomic, and durable once it returns."""

    @abstractmethod
    def read(self, key: str) -> tuple[bytes, Version] | None:
        """The content and its version, which depends on the content alone."""

    @abstractmethod
    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        """Content that may not fit in memory is given as a function that yields it."""

    @abstractmethod
    def move(self, key: str, to: str) -> None: ...

    @abstractmethod
    def swap(self, key: str, content: bytes, version: Version | None) -> bool:
        """Write only if the key has this version or, for None, is free, and say whether it was written."""

    @abstractmethod
    def delete(self, key: str) -> None:
        """A key that is not there is no error."""

    @abstractmethod
    def listing(self, folder: str, after: str = "") -> Iterator[Listed]:
        """What is under a folder and sorts after `after`, in order, fetched as it is needed."""

    @abstractmethod
    def check(self) -> None:
        """Raise Unavailable if the store cannot be used."""

    def get(self, key: str) -> bytes | None:
        return found[0] if (found := self.read(key)) else None

    def create(self, key: str, content: bytes) -> bool:
        return self.swap(key, content, None)

    def snapshot(self, key: str) -> "Snapshot":
        content, version = self.read(key) or (None, None)
        return Snapshot(self, key, None if content and content.startswith(_TOMBSTONE) else content, version)

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        """Without the tombstones, which their size gives away."""
        return (item.key for item in self.listing(folder, after) if item.size != _TOMBSTONE_BYTES)

    def remove_older(self, folder: str, before: float) -> None:
        for item in self.listing(folder):
            if item.modified < before:
                self.delete(item.key)

    def remove_debris(self, before: float) -> None:
        """Delete the records' tombstones, and whatever else this kind of store leaves, from before this time."""
        for item in self.listing("records"):
            if item.size == _TOMBSTONE_BYTES and item.modified < before and self.snapshot(item.key).content is None:
                self.delete(item.key)


@dataclass(frozen=True)
class Snapshot:
    """A key as it was read. `content` is None if the key is free or holds a tombstone."""

    blobs: Blobs
    key: str
    content: bytes | None = None
    version: Version | None = None

    def replace(self, content: bytes | None) -> bool:
        """Write, or for None delete, unless the key has changed since.

        Content must never repeat, so give it a nonce: a write that timed out may still arrive, and must not find its
        version again. For the same reason a deletion leaves a tombstone.
        """
        return self.blobs.swap(self.key, tombstone() if content is None else content, self.version)


def nonce() -> str:
    return secrets.token_hex(8)


def tombstone() -> bytes:
    return _TOMBSTONE + nonce().encode() + b'"}'


_TOMBSTONE_BYTES = len(tombstone())
