"""Idempotency keys in the store, where every replica sees them.

A key's state is the last of its numbered entries. A number can be created only once, which makes each change of state
a compare-and-swap. Only the request that holds a key rewrites its entry: as a heartbeat, and to name what it is about
to store.
"""

import contextlib
import hashlib
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from app.errors import Conflict, ServiceError
from app.store.blobs import Blobs, nonce

LIFETIME_SECONDS = 24 * 3600
LEASE_SECONDS = 4.0  # a holder that is silent for this long is taken to be dead

_FOLDER = "idempotency"
_holder: ContextVar["Holder | None"] = ContextVar("holder", default=None)


class KeyInUse(Conflict):
    """Another request holds the key, or has just taken it."""

    def __init__(self) -> None:
        super().__init__("request_in_progress", "A request with this Idempotency-Key is running. Try again shortly.")


@dataclass(frozen=True)
class Entry:
    number: int
    request: str = ""  # a digest of the request
    made: str | None = None  # the id of its model or job, which may not be stored unless the entry is final
    until: float = 0.0  # when the holder's lease runs out, in seconds since 1970
    is_final: bool = False
    status: int | None = None  # of the first answer, if one was given
    alias: str | None = None  # that the request moves to its model, once that is stored
    nonce: str = field(default_factory=nonce)  # equal bytes would pass for a retried write

    def settled(self, status: int | None) -> "Entry":
        return Entry(self.number + 1, self.request, self.made, self.until, True, status)


class Key:
    def __init__(self, blobs: Blobs, owner: bytes, name: str) -> None:
        digest = hashlib.sha256(owner + b"\n" + name.encode()).hexdigest()
        self._blobs, self._folder = blobs, f"{_FOLDER}/{digest[:2]}/{digest[2:40]}"

    def last(self) -> Entry:
        """A key that was never used, or whose entry is damaged, reads as one whose lease has run out."""
        if not (path := max(self._blobs.keys(self._folder), default=None)):
            return Entry(0)
        try:
            return Entry(**orjson.loads(self._blobs.get(path) or b""))
        except (orjson.JSONDecodeError, TypeError):
            return Entry(int(path.rpartition("/")[2]))

    def create(self, entry: Entry) -> bool:
        return self._blobs.create(self._path(entry), orjson.dumps(entry))

    def rewrite(self, entry: Entry) -> None:
        self._blobs.put(self._path(entry), orjson.dumps(entry))

    def _path(self, entry: Entry) -> str:
        return f"{self._folder}/{entry.number:09}"


class Holder:
    """The request that holds a key, or that will claim it before it stores anything."""

    def __init__(self, key: Key, number: int, request: Callable[[], str], *, keeps_id: bool) -> None:
        self.entry = Entry(number)
        self.made: str | None = None
        self.alias: str | None = None
        self._key, self._request, self._keeps_id = key, request, keeps_id
        self._has_claimed = False
        self._lock = threading.Lock()

    def claim(self) -> None:
        if not self._has_claimed:
            self.entry = replace(self.entry, request=self._request(), until=time.time() + LEASE_SECONDS)
            if not self._key.create(self.entry):
                raise KeyInUse
            self._has_claimed = True

    @contextlib.contextmanager
    def holding(self) -> Iterator[None]:
        """Keep the lease alive, and end it at once on a failure."""
        ended, token = threading.Event(), _holder.set(self)
        heart = threading.Thread(target=self._beat, args=[ended], daemon=True)
        heart.start()
        try:
            yield
        except BaseException:
            ended.set()
            heart.join()
            with contextlib.suppress(ServiceError, OSError):  # then the lease runs out by itself
                self._renew(0)
            raise
        finally:
            ended.set()
            _holder.reset(token)

    def bind(self, identifier: str) -> None:
        self.claim()
        self.made = identifier
        if not self._keeps_id:  # an id that the request names may hold another model, which must not pass for its own
            self._renew(made=identifier, alias=self.alias)

    def settled(self, status: int) -> Entry:
        return replace(self.entry.settled(status), made=self.made)

    def _renew(self, seconds: float = LEASE_SECONDS, **changes: Any) -> None:
        with self._lock:
            if self._has_claimed:
                self.entry = replace(self.entry, until=time.time() + seconds, **changes)
                self._key.rewrite(self.entry)

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            with contextlib.suppress(ServiceError, OSError):  # the next beat may work
                self._renew()


def bind(identifier: str) -> None:
    """Name a new model or job in the request's key, if it has one. Call it before the record is written.

    A kill then leaves either no record, or one that the key leads to. A job's own model comes second, and is not bound.
    """
    if (holder := _holder.get()) and not holder.made:
        holder.bind(identifier)


def rebind(alias: str) -> None:
    """The request's next model replaces any that it has made so far, and counts only once this alias has named it."""
    if holder := _holder.get():
        holder.made, holder.alias = None, alias


def sweep_keys(blobs: Blobs) -> None:
    """Delete the entries that are over a day old."""
    blobs.remove_older(_FOLDER, time.time() - LIFETIME_SECONDS)
