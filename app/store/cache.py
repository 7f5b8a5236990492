"""A bounded cache whose entries are trusted for half a second, so that every process soon sees a change."""

import threading
import time
from typing import Generic, TypeVar

T = TypeVar("T")

_TRUST_SECONDS = 0.5


class Cache(Generic[T]):
    def __init__(self, capacity: int) -> None:
        self._capacity = self._room = capacity
        self._entries: dict[str, tuple[T, int, float]] = {}  # value, size, when it was checked; oldest first
        self._changed = 0.0
        self._lock = threading.Lock()

    def fresh(self, key: str) -> T | None:
        """The value, if it was checked against the store a moment ago and this process has changed nothing since."""
        entry = self._entries.get(key)
        return entry[0] if entry and entry[2] > max(time.monotonic() - _TRUST_SECONDS, self._changed) else None

    def stale(self, key: str) -> T | None:
        entry = self._entries.get(key)
        return entry[0] if entry else None

    def put(self, key: str, value: T, *, size: int, checked: float) -> None:
        """`checked` is the monotonic time just before the store was read."""
        with self._lock:
            self._drop(key)
            if size <= self._capacity:
                self._entries[key] = value, size, checked
                self._room -= size
            while self._room < 0:
                self._drop(next(iter(self._entries)))

    def forget(self, key: str) -> None:
        with self._lock:
            self._drop(key)
            self._changed = time.monotonic()  # a read that began before now may bring the old value back

    def _drop(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self._room += entry[1]
