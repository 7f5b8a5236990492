"""Idempotency keys in the store, where every replica sees them. Each is one blob, changed by compare-and-swap."""

import hashlib
import threading
import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from pydantic import BaseModel, ValidationError

from app.errors import Conflict
from app.store.blobs import Blobs, nonce

LIFETIME_SECONDS = 24 * 3600
LEASE_SECONDS = 4.0  # a holder that is silent for this long is taken to be dead

current_holder: ContextVar["Holder | None"] = ContextVar("current_holder", default=None)


class KeyInUse(Conflict):
    def __init__(self) -> None:
        super().__init__("request_in_progress", "A request with this Idempotency-Key is running. Try again shortly.")


class Entry(BaseModel):
    request: str = ""  # a digest of the request
    made: str | None = None  # the id of its model or job, which may not be stored unless the entry is final
    until: float = 0.0  # when the holder's lease runs out, in seconds since 1970
    is_final: bool = False
    status: int | None = None  # of the first answer, if one was given
    alias: str | None = None  # that the request moves to its model, once that is stored
    nonce: str = ""


class Key:
    def __init__(self, blobs: Blobs, owner: bytes, name: str) -> None:
        digest = hashlib.sha256(owner + b"\n" + name.encode()).hexdigest()
        # The last name is where earlier releases left a request's outcome, so their keys still count.
        self.blobs, self.path = blobs, f"idempotency/{digest[:2]}/{digest[2:40]}/000000002"


class Holder:
    """A request's hold on a key. Its first write claims the key, and no write succeeds after another request's."""

    def __init__(self, key: Key, request: Callable[[], str], *, keeps_id: bool) -> None:
        self._stored = key.blobs.snapshot(key.path)
        self.found, self._entry = _parsed(self._stored.content), Entry()
        self.made: str | None = None
        self.alias: str | None = None
        self._request, self.keeps_id = request, keeps_id
        self._lock = threading.Lock()

    def write(self, **changes: Any) -> None:
        """Change the entry and renew the lease, or raise KeyInUse."""
        with self._lock:
            renewed = {"request": self._request(), "until": time.time() + LEASE_SECONDS, "nonce": nonce()}
            entry = self._entry.model_copy(update=renewed | changes)
            if not (stored := self._stored.replace(entry.model_dump_json().encode())):
                raise KeyInUse
            self._stored, self._entry = stored, entry

    def renew(self, seconds: float = LEASE_SECONDS) -> None:
        if self._entry.request:  # it has claimed the key
            self.write(until=time.time() + seconds)

    def finish(self, status: int) -> None:
        try:
            self.write(is_final=True, status=status, made=self.made)
        except KeyInUse:  # which does no harm if the other request has only given out what this one made
            if _parsed(self._stored.blobs.get(self._stored.key)).made != self.made:
                raise


def bind(identifier: str) -> None:
    """Name a new model or job in the request's key, if it has one. Call it before the record is written.

    A kill then leaves either no record, or one that the key leads to. A job's own model comes second, and is not bound.
    """
    if (holder := current_holder.get()) and not holder.made:
        holder.made = identifier
        # An id that the request names may hold another model, which must not pass for its own.
        holder.write(made=None if holder.keeps_id else identifier, alias=holder.alias)


def rebind(alias: str) -> None:
    """The request's next model replaces any that it has made so far, and counts only once this alias has named it."""
    if holder := current_holder.get():
        holder.made, holder.alias = None, alias


def sweep_keys(blobs: Blobs) -> None:
    """Delete the keys that are over a day old. Each is read first, since it may have been claimed since the listing."""
    before = time.time() - LIFETIME_SECONDS
    for item in blobs.listing("idempotency"):
        if item.modified < before and _parsed(blobs.get(item.key)).until < before:
            blobs.delete(item.key)


def _parsed(content: bytes | None) -> Entry:
    """A key that was never used, or whose entry is damaged, reads as one whose lease has run out."""
    try:
        return Entry.model_validate_json(content or b"{}")
    except ValidationError:
        return Entry()
