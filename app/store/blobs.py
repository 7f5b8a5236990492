"""The interface between what is stored and where."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol


class Blobs(Protocol):
    """Keys are paths with slashes. A write is atomic, and durable once it returns."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, content: bytes) -> None: ...

    def create(self, key: str, content: bytes) -> bool:
        """Write only if the key is free, and say whether it was."""

    def delete(self, key: str) -> None:
        """A key that is not there is no error."""

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        """The keys under a folder that sort after `after`, in order, fetched as they are needed."""

    def lock(self) -> AbstractContextManager[None]:
        """Shut out every other holder of this lock, in any process, for a short while."""

    def check(self) -> None:
        """Raise Unavailable if the store cannot be reached."""
