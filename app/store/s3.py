"""Blobs in an S3 bucket, which must list keys in order and honour conditional writes, as S3 itself does."""

import contextlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from obstore.exceptions import AlreadyExistsError, PreconditionError
from obstore.store import S3Store

from app.errors import Unavailable
from app.model.identity import new_id
from app.store.blobs import patient
from app.store.s3_client import Client
from app.store.s3_listing import list_objects

if TYPE_CHECKING:
    from obstore import ObjectMeta

_LEASE = timedelta(seconds=60)  # after which a lock is taken to be a dead process's
_LOCK_WAIT_SECONDS = 10
_BUSY = "Another process is changing aliases or deleting a model. Try again shortly."
_CREATE_ATTEMPTS = 6
_PART_BYTES = 16 << 20


class S3Blobs:
    def __init__(self, url: str, *, instance_role: bool) -> None:
        if not (instance_role or (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))):
            # With no keys obstore would ask the cloud's metadata address, which must be the operator's own choice.
            detail = "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else PCA_S3_INSTANCE_ROLE=true."
            raise Unavailable("no_credentials", detail)
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._client = Client(bucket)
        self._turn = threading.Lock()
        self._creating: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()

    def get(self, key: str) -> bytes | None:
        return self._client.call(lambda store: bytes(store.get(self._prefix + key).bytes()), ignore=[FileNotFoundError])

    def get_range(self, key: str, offset: int, length: int, etag: str | None) -> bytes | None:
        """None if the key is gone, or no longer has this ETag."""

        def read(store: S3Store) -> bytes:
            result = store.get(
                self._prefix + key, options={"range": (offset, offset + length), "if_match": etag or "*"}
            )
            return bytes(result.bytes())

        return self._client.call(read, ignore=[FileNotFoundError, PreconditionError])

    def head(self, key: str) -> "ObjectMeta | None":
        return self._client.call(lambda store: store.head(self._prefix + key), ignore=[FileNotFoundError])

    def modified(self, key: str) -> float | None:
        return found["last_modified"].timestamp() if (found := self.head(key)) else None

    def put(self, key: str, content: bytes) -> None:
        self._client.call(lambda store: store.put(self._prefix + key, content), sends=len(content))

    def create(self, key: str, content: bytes) -> bool:
        # SeaweedFS makes racing writes of one key wait seconds each, so a crowd of them would pass for an outage.
        with self._creating.setdefault(key, threading.Lock()):
            return self._create(key, content)

    def _create(self, key: str, content: bytes) -> bool:
        # obstore has one error for a 412 (the key exists) and a 409 (a write raced this one: AWS says to retry).
        for attempt in range(_CREATE_ATTEMPTS):
            if self._client.call(
                lambda store: store.put(self._prefix + key, content, mode="create"),
                ignore=[AlreadyExistsError],
                sends=len(content),
            ):
                return True
            if (present := self.get(key)) is not None:
                return present == content
            time.sleep(random.uniform(0, 0.05 * 2**attempt))
        raise Unavailable("store_busy", "The object store keeps reporting a conflicting write. Try again shortly.")

    def create_from(self, key: str, chunks: Callable[[], Iterable[bytes]]) -> bool:
        """Write a blob that may not fit in memory, if the key is free, and say whether it was.

        obstore has no conditional upload in parts, so the look and the write are two steps.
        """
        if is_free := self.head(key) is None:
            self._client.call(
                lambda store: store.put(self._prefix + key, iter(chunks()), chunk_size=_PART_BYTES, max_concurrency=2),
                sends=_PART_BYTES,
            )
        return is_free

    def delete(self, key: str) -> None:
        self._client.call(partial(self._delete, key), ignore=[FileNotFoundError])

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        return (item["path"] for item in self.objects(folder, after))

    def objects(self, folder: str = "", after: str = "") -> Iterator["ObjectMeta"]:
        for item in list_objects(self._client, self._prefix + folder, self._prefix + after if after else None):
            item["path"] = item["path"].removeprefix(self._prefix)
            yield item

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        if not self._turn.acquire(timeout=_LOCK_WAIT_SECONDS):  # so that only processes compete in the bucket
            raise Unavailable("store_busy", _BUSY)
        try:
            yield from self._lock_in_bucket(deadline)
        finally:
            self._turn.release()

    def _lock_in_bucket(self, deadline: float) -> Iterator[None]:
        """Announce, then look: of two that announce at once, at least one sees the other and steps back."""
        while time.monotonic() < deadline:
            key = f"locks/{new_id('l')}"
            self._client.fail_if_away()
            token = patient.set(False)  # patience could outlast the lease
            try:
                self.put(key, b"held")
                if self._is_alone(key):
                    yield
                    return
            finally:  # tried even just after a failure, since a lock left behind stands for its whole lease
                patient.reset(token)
                self._client.insist(partial(self._delete, key), ignore=[FileNotFoundError])
            time.sleep(random.uniform(0.005, 0.1))
        raise Unavailable("store_busy", _BUSY)

    def remove_drafts(self, before: float) -> None:
        """An unfinished upload has no key. A lifecycle rule of the bucket's can remove its parts."""

    def check(self) -> None:
        next(self.keys("locks"), None)  # a listing, unlike a read, tells a missing bucket from a missing key

    def _delete(self, key: str, store: S3Store) -> None:
        store.delete(self._prefix + key)

    def _is_alone(self, key: str) -> bool:
        times = {item["path"]: item["last_modified"] for item in self.objects("locks")}
        own = times.pop(key)  # ages are by the store's clock, so ours may be wrong
        for other in [other for other, written in times.items() if own - written > _LEASE]:
            self.delete(other)
            del times[other]
        return not times
