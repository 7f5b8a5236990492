"""Blobs in an S3 bucket, which must list keys in order and honour conditional writes, as S3 itself does."""

import os
import random
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from app.cancellation import check_cancelled
from app.errors import Unavailable
from app.logs import log
from app.store.blobs import Blobs, Listed, Refused, Version, retry_for_long

T = TypeVar("T")

_SWAP_ATTEMPTS = 6
_PART_BYTES = 16 << 20
_PROBES: dict[str, list[str | None]] = {"If-None-Match": [None, None], "If-Match": [f'"{"0" * 32}"']}
_JOB_RETRY_SECONDS = 120
_THROTTLED_RETRY_SECONDS = 10
_SMALL_BYTES = 1 << 20
_BUSY = "The object store is limiting the rate of requests. Try again shortly."
_AWAY = "The object store did not answer, or is failing. Try again; if it lasts, check it and AWS_ENDPOINT_URL."
# obstore gives most failures one type, so their status and S3's error code are to be had only from the message.
_CAUSES = {
    r"redirect without LOCATION|code: 301|<Code>AuthorizationHeaderMalformed": (
        "The bucket is in another region. Set AWS_REGION to the bucket's."
    ),
    r"code: 40[13]|<Code>(ExpiredToken|InvalidToken)": (
        "The object store denied access (403). Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, that they have not "
        "expired, and that the bucket's policy gives them permission."
    ),
    r"code: 404": "The object store has no such bucket. Check its name and AWS_ENDPOINT_URL, or create it.",
    r"code: (405|501)": "The object store does not support this request. It must have S3's conditional writes.",
    r"empty path segment|illegal character sequence": (
        "The folder holds a key that cannot be listed, such as one with two slashes in a row. Rename or delete it."
    ),
}


class S3Blobs(Blobs):
    def __init__(self, url: str, *, instance_role: bool) -> None:
        if not (instance_role or (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))):
            # With no keys obstore would ask the cloud's metadata address, which must be the operator's own choice.
            detail = "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else PCA_S3_INSTANCE_ROLE=true."
            raise Unavailable("no_credentials", detail)
        self._bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        _store(self._bucket, 3)  # so that a bad AWS_ setting stops the service from starting
        self._swapping: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._is_probed, self._away_until = False, 0.0

    def read(self, key: str, **options: Any) -> tuple[bytes, str] | None:
        """`options` are obstore's, such as `range`. An ETag other than `if_match` gives None, as a missing key does."""

        def read(store: S3Store) -> tuple[bytes, str]:
            result = store.get(self._prefix + key, options=options)  # type: ignore[arg-type]
            etag = result.meta["e_tag"] or ""
            return bytes(result.bytes()), etag

        return self._call(read, FileNotFoundError, PreconditionError)

    def head(self, key: str) -> Listed | None:
        found = self._call(lambda store: store.head(self._prefix + key), FileNotFoundError)
        return self._listed(found) if found else None

    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        def put(store: S3Store) -> object:
            chunks = iter(content()) if callable(content) else content
            return store.put(self._prefix + key, chunks, chunk_size=_PART_BYTES, max_concurrency=2)

        self._call(put, sends=_PART_BYTES if callable(content) else len(content))

    def move(self, key: str, to: str) -> None:
        self._call(lambda store: store.copy(self._prefix + key, self._prefix + to), sends=_PART_BYTES)
        self.delete(key)

    def swap(self, key: str, content: bytes, version: Version | None) -> Version | None:
        self._probe()
        doubts: list[Exception] = []
        # SeaweedFS makes racing writes of one key wait seconds each, so a crowd of them would pass for an outage.
        with self._swapping.setdefault(key, threading.Lock()):
            for attempt in range(_SWAP_ATTEMPTS):
                if (written := self._put_if(key, content, version, doubts)) is not None:
                    return written
                present, present_version = self.read(key) or (None, None)
                if present == content:  # an attempt whose answer was lost
                    return present_version
                if present_version != version:
                    if doubts:  # that attempt may have been applied before this other change
                        raise Unavailable("store_away", "The object store lost its answer to a write. Try again.")
                    return None
                time.sleep(random.uniform(0, 0.05 * 2**attempt))  # a 409: a write raced this one, and AWS says to retry
        raise Unavailable("store_busy", "The object store keeps reporting a conflicting write. Try again shortly.")

    def delete(self, key: str) -> None:
        self._call(lambda store: store.delete(self._prefix + key), FileNotFoundError)

    def listing(self, folder: str = "", after: str = "") -> Iterator[Listed]:
        stream: Iterator[Sequence[Any]] | None = None
        offset = self._prefix + after if after else None

        def next_page(store: S3Store) -> Sequence[Any]:
            nonlocal stream
            # A stream that has failed gives no more, so the next try starts another from the last key.
            current, stream = stream or store.list(self._prefix + folder, offset=offset), None
            page, stream = next(current, []), current
            return page

        while page := self._call(next_page):
            offset = page[-1]["path"]
            yield from map(self._listed, page)
            check_cancelled()

    def check(self) -> None:
        next(self.listing("check"), None)  # a listing, unlike a read, tells a missing bucket from a missing key
        self._probe()

    def check_at_start(self) -> None:
        """Refuse a store that ignores conditions. One that is away may come back, and is probed then."""
        try:
            self._probe()
        except Unavailable as error:
            if error.code == "bad_setting":
                raise

    def _listed(self, found: Any) -> Listed:
        key = found["path"].removeprefix(self._prefix)
        return Listed(key, found["size"], found["last_modified"].timestamp(), found["e_tag"])

    def _probe(self) -> None:
        """Make two writes that must fail. The key is made first, if no process has probed this store before."""
        with self._swapping.setdefault("probe", threading.Lock()):
            if self._is_probed:
                return
            for header, versions in _PROBES.items():
                if all(self._put_if("probe", b"probe", version, []) is not None for version in versions):
                    detail = f"The object store ignores {header}, so replicas would overwrite each other's changes."
                    raise Unavailable("bad_setting", f"{detail} Point PCA_STORE_URL at one with conditional writes.")
            self._is_probed = True

    def _put_if(self, key: str, content: bytes, version: Version | None, doubts: list[Exception]) -> str | None:
        """The new ETag, if it was written. `doubts` gains the failure of each attempt that may have been applied."""

        def put(store: S3Store) -> str | None:
            try:
                result = store.put(self._prefix + key, content, mode={"e_tag": str(version)} if version else "create")
                return result["e_tag"] or ""
            except (AlreadyExistsError, PreconditionError):
                return None
            except (BaseError, OSError) as error:
                doubts.extend([] if _is_throttled(error) else [error])
                raise

        return self._call(put, sends=len(content), sees_retries=True)

    def _call(
        self, request: Callable[[S3Store], T], *ignore: type[Exception], sends: int = 0, sees_retries: bool = False
    ) -> T | None:
        """The request's result, or None if it raised one of `ignore`. `sends` is the size of its body.

        With `sees_retries` obstore sends nothing twice by itself, so `request` sees how each attempt ended.
        """
        is_job, started = retry_for_long.get(), time.monotonic()
        if started < self._away_until and not is_job:  # one call has waited in vain, so those behind it need not
            raise Unavailable("store_away", _AWAY)
        # The wait for an answer includes the upload, so a large one cannot be held to a short timeout.
        store = _store(self._bucket, 600 if sends > _SMALL_BYTES else 30 if is_job else 3, 0 if sees_retries else 2)
        pause = 0.1
        while True:
            try:
                return request(store)
            except ignore:
                return None
            except (BaseError, OSError) as error:
                if not _is_throttled(error):
                    log("store_away", "error", error=type(error).__name__)
                for pattern, cause in _CAUSES.items():
                    if re.search(pattern, str(error)):
                        raise Refused("store_away", cause) from error
                seconds = _THROTTLED_RETRY_SECONDS if _is_throttled(error) else 1 if sees_retries else 0
                if time.monotonic() - started >= (_JOB_RETRY_SECONDS if is_job else seconds):
                    if _is_throttled(error):
                        raise Unavailable("store_busy", _BUSY) from error
                    self._away_until = time.monotonic() + 0.5
                    raise Unavailable("store_away", _AWAY) from error
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 4 if is_job else 1)
            check_cancelled()


def _is_throttled(error: Exception) -> bool:
    """Some stores allow one write a second to a key. They are up, and have not applied the request."""
    return "code: 429" in str(error)


@lru_cache(maxsize=64)
def _store(bucket: str, silence_seconds: int, retries: int = 2) -> S3Store:
    """obstore's own defaults retry for three minutes, and allow a whole body only 30 seconds."""
    return S3Store(
        bucket,
        disable_bulk_delete=True,  # some stores lack DeleteObjects
        client_options={
            "allow_http": True,  # only an http:// AWS_ENDPOINT_URL makes use of this
            "connect_timeout": timedelta(seconds=1 if silence_seconds <= 3 else 5),
            "read_timeout": timedelta(seconds=silence_seconds),
            "timeout": timedelta(hours=1),
        },
        retry_config={"max_retries": retries, "retry_timeout": timedelta(seconds=2)},
    )
