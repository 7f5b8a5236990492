"""Blobs in an S3 bucket, which must list keys in order and honour conditional writes, as S3 itself does."""

import contextlib
import os
import random
import time
from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache

from obstore.exceptions import AlreadyExistsError, BaseError
from obstore.store import S3Store

from app.errors import Unavailable
from app.logs import log
from app.store.ids import new_id

_LEASE = timedelta(seconds=60)  # after which a lock is taken to be a dead process's
_LOCK_WAIT_SECONDS = 10
_SMALL_BYTES = 1 << 20
_AWAY = "The object store did not answer, or refused. Try again; if it lasts, check the bucket and its keys."


class S3Blobs:
    def __init__(self, url: str, *, instance_role: bool) -> None:
        if not (instance_role or (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))):
            # With no keys obstore would ask the cloud's metadata address, which must be the operator's own choice.
            detail = "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else PCA_S3_INSTANCE_ROLE=true."
            raise Unavailable("no_credentials", detail)
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._store, self._patient_store = _client(bucket, 3), _client(bucket, 600)
        self._away_until = 0.0

    def get(self, key: str) -> bytes | None:
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            return bytes(self._store.get(self._prefix + key).bytes())
        return None

    def get_range(self, key: str, offset: int, length: int) -> bytes:
        with self._reaching():
            return bytes(self._store.get_range(self._prefix + key, start=offset, length=length))

    def size(self, key: str) -> int:
        """0 if the key is not there."""
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            return self._store.head(self._prefix + key)["size"]
        return 0

    def put(self, key: str, content: bytes) -> None:
        with self._reaching():
            self._writer(content).put(self._prefix + key, content)

    def create(self, key: str, content: bytes) -> bool:
        with self._reaching():
            try:
                self._writer(content).put(self._prefix + key, content, mode="create")
            except AlreadyExistsError:
                return False
        return True

    def delete(self, key: str) -> None:
        with self._reaching(), contextlib.suppress(FileNotFoundError):
            self._store.delete(self._prefix + key)

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        return (key for key, _ in self.sizes(folder, after))

    def sizes(self, folder: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        with self._reaching():
            for chunk in self._store.list(self._prefix + folder, offset=self._prefix + after if after else None):
                yield from ((item["path"].removeprefix(self._prefix), item["size"]) for item in chunk)

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        """Announce, then look: of two that announce at once, at least one sees the other and steps back."""
        deadline = time.monotonic() + _LOCK_WAIT_SECONDS
        while time.monotonic() < deadline:
            key = f"locks/{new_id('l')}"
            self._fail_if_away()
            try:
                self.put(key, b"held")
                if self._is_alone(key):
                    yield
                    return
            finally:  # tried even just after a failure, since a lock left behind stands for its whole lease
                with self._trying(), contextlib.suppress(FileNotFoundError):
                    self._store.delete(self._prefix + key)
            time.sleep(random.uniform(0.005, 0.1))
        raise Unavailable("store_busy", "Another process is changing aliases or deleting a model. Try again shortly.")

    def check(self) -> None:
        next(self.keys("locks"), None)  # a listing, unlike a read, tells a missing bucket from a missing key

    def _reaching(self) -> contextlib.AbstractContextManager[None]:
        self._fail_if_away()
        return self._trying()

    def _fail_if_away(self) -> None:
        """After one call has waited in vain, those queued behind it fail at once."""
        if time.monotonic() < self._away_until:
            raise Unavailable("store_away", _AWAY)

    @contextlib.contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            self._away_until = time.monotonic() + 0.5
            log("store_away", "error", error=type(error).__name__)
            raise Unavailable("store_away", _AWAY) from error

    def _is_alone(self, key: str) -> bool:
        with self._reaching():
            times = {item["path"]: item["last_modified"] for item in self._store.list(self._prefix + "locks").collect()}
        own = times.pop(self._prefix + key)  # ages are by the store's clock, so ours may be wrong
        for path in [path for path, written in times.items() if own - written > _LEASE]:
            self.delete(path.removeprefix(self._prefix))
            del times[path]
        return not times

    def _writer(self, content: bytes) -> S3Store:
        """The wait for an answer includes the upload, so a large one cannot be held to the short timeout."""
        return self._store if len(content) <= _SMALL_BYTES else self._patient_store


@lru_cache(maxsize=64)
def _client(bucket: str, silence_seconds: int) -> S3Store:
    """obstore's own defaults retry for three minutes, and allow a whole body only 30 seconds."""
    return S3Store(
        bucket,
        client_options={
            "allow_http": True,  # only an http:// AWS_ENDPOINT_URL makes use of this
            "connect_timeout": timedelta(seconds=1),
            "read_timeout": timedelta(seconds=silence_seconds),
            "timeout": timedelta(hours=1),
        },
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=2)},
    )
