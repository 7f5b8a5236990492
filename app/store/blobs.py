"""The interface between what is stored and where."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Protocol

from app.errors import Unavailable

# True in a job, which waits out a slow or failing store. A request would rather be told at once.
patient: ContextVar[bool] = ContextVar("patient", default=False)


class Refused(Unavailable):
    """The store answered, and will answer the same until its keys, its region or its bucket are put right."""


class Blobs(Protocol):
    """Keys are paths with slashes. A write is atomic, and durable once it returns."""

    def get(self, key: str) -> bytes | None: ...

    def modified(self, key: str) -> float | None:
        """When the key was last written, in seconds since 1970."""

    def put(self, key: str, content: bytes) -> None: ...

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free, and say whether it now holds this content: a write may be sent twice."""

    def delete(self, key: str) -> None:
        """A key that is not there is no error."""

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        """The keys under a folder that sort after `after`, in order, fetched as they are needed."""

    def lock(self) -> AbstractContextManager[None]:
        """Shut out every other holder of this lock, in any process, for a short while."""

    def remove_drafts(self, before: float) -> None:
        """Remove what is left of writes that were begun before this time and never finished."""

    def check(self) -> None:
        """Raise Unavailable if the store cannot be reached."""
