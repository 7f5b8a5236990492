"""Calls to one S3 bucket: how long each may take, when it is tried again, and what its failure means."""

import contextlib
import random
import re
import time
from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import TypeVar

from obstore.exceptions import BaseError
from obstore.store import S3Store

from app.cancellation import check_cancelled
from app.errors import Unavailable
from app.logs import log
from app.store.blobs import Refused, retry_for_long

T = TypeVar("T")
Ignored = Sequence[type[Exception]]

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


class Client:
    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self._away_until = 0.0
        _store(bucket, 3)  # so that a bad AWS_ setting stops the service from starting

    def call(
        self, request: Callable[[S3Store], T], *, ignore: Ignored = (), sends: int = 0, sees_retries: bool = False
    ) -> T | None:
        """The request's result, or None if it raised one of `ignore`. `sends` is the size of its body.

        With `sees_retries` obstore sends nothing twice by itself, so `request` sees how each attempt ended.
        """
        is_job, started = retry_for_long.get(), time.monotonic()
        if started < self._away_until and not is_job:  # one call has waited in vain, so those behind it need not
            raise Unavailable("store_away", _AWAY)
        # The wait for an answer includes the upload, so a large one cannot be held to a short timeout.
        store = _store(self.bucket, 600 if sends > _SMALL_BYTES else 30 if is_job else 3, 0 if sees_retries else 2)
        pause = 0.1
        while True:
            try:
                with contextlib.suppress(*ignore):
                    return request(store)
                return None
            except (BaseError, OSError) as error:
                if not is_throttled(error):
                    log("store_away", "error", error=type(error).__name__)
                for pattern, cause in _CAUSES.items():
                    if re.search(pattern, str(error)):
                        raise Refused("store_away", cause) from error
                seconds = _THROTTLED_RETRY_SECONDS if is_throttled(error) else 1 if sees_retries else 0
                if time.monotonic() - started >= (_JOB_RETRY_SECONDS if is_job else seconds):
                    if is_throttled(error):
                        raise Unavailable("store_busy", _BUSY) from error
                    self._away_until = time.monotonic() + 0.5
                    raise Unavailable("store_away", _AWAY) from error
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 4 if is_job else 1)
            check_cancelled()


def is_throttled(error: Exception) -> bool:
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
