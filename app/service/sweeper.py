"""Removing, in the background, what nothing can use: expired models, old keys and jobs, and what a kill left.

Every process has a sweeper, and any number may work at once.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial

from app.cancellation import check_cancelled, stop_signal
from app.errors import Cancelled, Conflict, NotFound
from app.logs import log, log_change
from app.model.identity import has_passed
from app.service.failures import explained
from app.store import jobs
from app.store.aliases import Aliases
from app.store.blobs import Blobs
from app.store.idempotency import sweep_keys
from app.store.models import Models

ABANDONED_SECONDS = 3600  # until then, a file without a record may belong to a model that is being written
_SWEEPS_PER_SEARCH = 60
_LAST_SEARCH = "swept"  # the key that says when any replica last searched the whole store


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
            thread.join()

    def remove_expired(self, model_ids: Iterable[str]) -> None:
        """Delete those of these models that have expired and that no alias names."""
        # This may be stale, since an alias that names a model later has pinned it.
        named = cache(lambda: set(self._aliases.named()))

        def check(model_id: str, pins: Sequence[str], expires_at: str | None) -> None:
            if not has_passed(expires_at) or self._aliases.naming(model_id, pins):
                raise Conflict("model_in_use", f"Model {model_id} is still in use.")

        for model_id in model_ids:
            check_cancelled()
            if model_id not in named():
                with contextlib.suppress(NotFound, Conflict):
                    self._models.delete(model_id, partial(check, model_id))
                    log_change("model_deleted", model_id=model_id, reason="expired")

    def remove_leftovers(self, before: float) -> None:
        """Delete what was written before this time for an id that has no record."""
        for model_id, keys in self._models.keys_without_record(before).items():
            check_cancelled()
            if not self._models.exists(model_id):
                self._models.discard(model_id, keys)
                log("leftovers_deleted", model_id=model_id, count=len(keys))
        self._blobs.remove_debris(before)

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
        if time.time() - float(self._blobs.get(_LAST_SEARCH) or 0) >= seconds:
            self._blobs.put(_LAST_SEARCH, b"%f" % time.time())
            self.remove_leftovers(before=time.time() - ABANDONED_SECONDS)
            sweep_keys(self._blobs)
            for folder in jobs.FOLDERS:
                self._blobs.remove_older(folder, time.time() - jobs.LIFETIME_SECONDS)
