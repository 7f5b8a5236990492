"""Blobs in an S3 bucket, which must list keys in order and honour conditional writes, as S3 itself does."""

import os
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from obstore.exceptions import AlreadyExistsError, BaseError, PreconditionError
from obstore.store import S3Store

from app.cancellation import check_cancelled
from app.errors import Unavailable
from app.store.blobs import Blobs, Listed, Version
from app.store.s3_client import Client, is_throttled

if TYPE_CHECKING:
    from obstore import ObjectMeta, PutMode

_SWAP_ATTEMPTS = 6
_PART_BYTES = 16 << 20
_PROBES: dict[str, list[str | None]] = {"If-None-Match": [None, None], "If-Match": [f'"{"0" * 32}"']}


class S3Blobs(Blobs):
    def __init__(self, url: str, *, instance_role: bool) -> None:
        if not (instance_role or (os.environ.get("AWS_ACCESS_KEY_ID") and os.environ.get("AWS_SECRET_ACCESS_KEY"))):
            # With no keys obstore would ask the cloud's metadata address, which must be the operator's own choice.
            detail = "S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or else PCA_S3_INSTANCE_ROLE=true."
            raise Unavailable("no_credentials", detail)
        bucket, _, prefix = url.removeprefix("s3://").partition("/")
        self._prefix = f"{prefix.strip('/')}/".lstrip("/")
        self._client = Client(bucket)
        self._swapping: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._is_probed = False

    def read(self, key: str) -> tuple[bytes, str] | None:
        def read(store: S3Store) -> tuple[bytes, str]:
            result = store.get(self._prefix + key)
            etag = result.meta["e_tag"] or ""
            return bytes(result.bytes()), etag

        return self._client.call(read, ignore=[FileNotFoundError])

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

    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        def put(store: S3Store) -> object:
            chunks = iter(content()) if callable(content) else content
            return store.put(self._prefix + key, chunks, chunk_size=_PART_BYTES, max_concurrency=2)

        self._client.call(put, sends=_PART_BYTES if callable(content) else len(content))

    def move(self, key: str, to: str) -> None:
        self._client.call(lambda store: store.copy(self._prefix + key, self._prefix + to), sends=_PART_BYTES)
        self.delete(key)

    def swap(self, key: str, content: bytes, version: Version | None) -> bool:
        self._probe()
        doubts: list[Exception] = []
        # SeaweedFS makes racing writes of one key wait seconds each, so a crowd of them would pass for an outage.
        with self._swapping.setdefault(key, threading.Lock()):
            for attempt in range(_SWAP_ATTEMPTS):
                if self._put_if(key, content, version, doubts):
                    return True
                present, present_version = self.read(key) or (None, None)
                if present == content:  # an attempt whose answer was lost
                    return True
                if present_version != version:
                    if doubts:  # that attempt may have been applied before this other change
                        raise Unavailable("store_away", "The object store lost its answer to a write. Try again.")
                    return False
                time.sleep(random.uniform(0, 0.05 * 2**attempt))  # a 409: a write raced this one, and AWS says to retry
        raise Unavailable("store_busy", "The object store keeps reporting a conflicting write. Try again shortly.")

    def delete(self, key: str) -> None:
        self._client.call(lambda store: store.delete(self._prefix + key), ignore=[FileNotFoundError])

    def listing(self, folder: str = "", after: str = "") -> Iterator[Listed]:
        stream: Iterator[Sequence[ObjectMeta]] | None = None
        offset = self._prefix + after if after else None

        def next_page(store: S3Store) -> Sequence["ObjectMeta"]:
            nonlocal stream
            # A stream that has failed gives no more, so the next try starts another from the last key.
            current, stream = stream or store.list(self._prefix + folder, offset=offset), None
            page, stream = next(current, []), current
            return page

        while page := self._client.call(next_page):
            offset = page[-1]["path"]
            for item in page:
                key = item["path"].removeprefix(self._prefix)
                yield Listed(key, item["size"], item["last_modified"].timestamp(), item["e_tag"])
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

    def _probe(self) -> None:
        """Make two writes that must fail. The key is made first, if no process has probed this store before."""
        if self._is_probed:
            return
        for header, versions in _PROBES.items():
            if all(self._put_if("probe", b"probe", version, []) for version in versions):
                detail = f"The object store ignores {header}, so replicas would overwrite each other's changes."
                raise Unavailable("bad_setting", f"{detail} Point PCA_STORE_URL at one with S3's conditional writes.")
        self._is_probed = True

    def _put_if(self, key: str, content: bytes, version: Version | None, doubts: list[Exception]) -> bool:
        """`doubts` gains the failure of each attempt that may have been applied."""
        mode: PutMode = {"e_tag": str(version)} if version else "create"

        def put(store: S3Store) -> bool:
            try:
                return bool(store.put(self._prefix + key, content, mode=mode))
            except (AlreadyExistsError, PreconditionError):
                return False
            except (BaseError, OSError) as error:
                doubts.extend([] if is_throttled(error) else [error])
                raise

        return bool(self._client.call(put, sends=len(content), sees_retries=True))
