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
from app.store.blobs import Refused, patient

T = TypeVar("T")
Ignored = Sequence[type[Exception]]

_PATIENCE_SECONDS = 120
_SMALL_BYTES = 1 << 20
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
}


class Client:
    def __init__(self, bucket: str) -> None:
        self.bucket = bucket
        self._away_until = 0.0
        _store(bucket, 3)  # so that a bad AWS_ setting stops the service from starting

    def call(self, request: Callable[[S3Store], T], *, ignore: Ignored = (), sends: int = 0) -> T | None:
        """The request's result, or None if it raised one of `ignore`. `sends` is the size of its body."""
        self.fail_if_away()
        return self.insist(request, ignore=ignore, sends=sends)

    def fail_if_away(self) -> None:
        """After one call has waited in vain, those queued behind it fail at once."""
        if time.monotonic() < self._away_until and not patient.get():
            raise Unavailable("store_away", _AWAY)

    def insist(self, request: Callable[[S3Store], T], *, ignore: Ignored = (), sends: int = 0) -> T | None:
        """`call`, even if the last one has just failed. A job's retries are made here, where it can be cancelled."""
        # The wait for an answer includes the upload, so a large one cannot be held to a short timeout.
        store = _store(self.bucket, 600 if sends > _SMALL_BYTES else 30 if patient.get() else 3)
        deadline, pause = time.monotonic() + _PATIENCE_SECONDS, 0.2
        while True:
            try:
                with contextlib.suppress(*ignore):
                    return request(store)
                return None
            except (BaseError, OSError) as error:
                log("store_away", "error", error=type(error).__name__)
                for pattern, cause in _CAUSES.items():
                    if re.search(pattern, str(error)):
                        raise Refused("store_away", cause) from error
                if not patient.get() or time.monotonic() > deadline:
                    self._away_until = time.monotonic() + 0.5
                    raise Unavailable("store_away", _AWAY) from error
            time.sleep(random.uniform(pause / 2, pause))
            pause = min(2 * pause, 4)
            check_cancelled()


@lru_cache(maxsize=64)
def _store(bucket: str, silence_seconds: int) -> S3Store:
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
        retry_config={"max_retries": 2, "retry_timeout": timedelta(seconds=2)},
    )
