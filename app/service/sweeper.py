"""Removing, in the background, what nothing can use: expired models, old idempotency keys and what a kill left.

Every process has a sweeper, and any number may work at once. A model is deleted only under the store's lock, which
moving an alias and finishing an import also take.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from app.cancellation import check_cancelled, stop_signal
from app.errors import Cancelled
from app.logs import log, log_change
from app.service.failures import explained
from app.store.aliases import Aliases
from app.store.blobs import Blobs
from app.store.idempotency import sweep_keys
from app.store.models import Models

T = TypeVar("T")

ABANDONED_SECONDS = 3600  # until then, a file without a record may belong to a model that is being written
_SWEEPS_PER_SEARCH = 60
_LAST_SEARCH = "swept"  # the key that says when any replica last searched the whole store
_TURN_SECONDS = 0.5


class Sweeper:
    def __init__(self, blobs: Blobs, models: Models, aliases: Aliases) -> None:
        self._blobs, self._models, self._aliases = blobs, models, aliases

    @contextlib.contextmanager
    def running(self, seconds: float) -> Iterator[None]:
        """Sweep at this interval, the first time after one has passed."""
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=[seconds, stop], name="sweeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()  # or it might leave the lock behind

    def remove_expired(self, model_ids: Iterable[str]) -> None:
        """Delete those of these models that have expired and that no alias names."""
        if not (waiting := list(model_ids)):
            return
        named = self._aliases.named()
        waiting = [model_id for model_id in waiting if model_id not in named and self._models.has_expired(model_id)]

        def remove(turn: Iterator[str]) -> None:
            named = self._aliases.named()
            for model_id in turn:
                if model_id not in named and self._models.has_expired(model_id):
                    self._models.delete(model_id)
                    log_change("model_deleted", model_id=model_id, reason="expired")

        self._in_turns(waiting, remove)

    def remove_leftovers(self, before: float) -> None:
        """Delete the files and index entries of every id that has no record, and had none written since `before`."""

        def remove(turn: Iterator[tuple[str, list[str]]]) -> None:
            for model_id, keys in turn:
                is_old = all((self._blobs.modified(key) or 0) < before for key in keys)
                if is_old and not self._models.exists(model_id):
                    for key in keys:
                        self._blobs.delete(key)
                    log("leftovers_deleted", model_id=model_id, count=len(keys))

        self._in_turns(list(self._models.keys_without_record().items()), remove)
        self._blobs.remove_drafts(before)

    def _run(self, seconds: float, stop: threading.Event) -> None:
        stop_signal.set(stop)
        steps: list[Callable[[], None]] = [
            lambda: self.remove_expired(self._models.due()),
            lambda: self._search(seconds * _SWEEPS_PER_SEARCH),
        ]
        while not stop.wait(seconds):
            for step in steps:
                try:
                    step()
                except Cancelled:
                    return
                except Exception as error:  # the next sweep may work
                    explained(error)

    def _search(self, seconds: float) -> None:
        """This lists the whole store, so one replica does it for all, and only once in so many seconds."""
        if time.time() - (self._blobs.modified(_LAST_SEARCH) or 0) >= seconds:
            self._blobs.put(_LAST_SEARCH, b"")
            self.remove_leftovers(before=time.time() - ABANDONED_SECONDS)
            sweep_keys(self._blobs)

    def _in_turns(self, items: list[T], work: Callable[[Iterator[T]], None]) -> None:
        """Work on as many items as fit in a short hold of the lock, then pause for the requests that want it."""

        def turn() -> Iterator[T]:
            deadline = time.monotonic() + _TURN_SECONDS
            while items and time.monotonic() < deadline:
                yield items.pop()

        while items:
            check_cancelled()
            with self._blobs.lock():
                work(turn())
            time.sleep(_TURN_SECONDS / 2 * bool(items))
