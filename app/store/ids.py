"""Ids that sort by time, and the keys under which the newest is listed first."""

import re
import secrets
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from app.errors import InvalidInput
from app.model.model import Record
from app.model.spec import Spec
from app.store.blobs import Blobs

_MIRROR = str.maketrans("0123456789abcdef", "fedcba9876543210")
_lock = threading.Lock()
_latest = 0


def new_id(prefix: str) -> str:
    """The prefix, then the microsecond in 14 hexadecimal digits, then 10 random ones."""
    global _latest
    with _lock:
        _latest = max(_latest + 1, time.time_ns() // 1000)
        return f"{prefix}_{_latest:014x}{secrets.token_hex(5)}"


def now(plus_seconds: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=plus_seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def issued(record: Record, spec: Spec) -> Record:
    """The record with a new id, and the times that start now."""
    return record.changed(id=new_id("m"), created_at=now(), expires_at=expiry(spec))


def expiry(spec: Spec) -> str | None:
    """Rounded up to a whole second, so that a model never has less than its time."""
    return now(spec.ttl_seconds + 0.999999) if spec.ttl_seconds else None


def has_passed(moment: str | None) -> bool:
    return moment is not None and moment <= now()


def mirrored(identifier: str) -> str:
    """An id's digits, changed so that the newest sorts first."""
    return identifier[2:].translate(_MIRROR)


class RecordIndex:
    """Small JSON records by id, in a folder that lists the newest first however many it holds.

    Stores list in ascending order, so a key mirrors its id's digits. Subfolders of 13 days, 4 minutes and 1 second
    keep each directory short.
    """

    def __init__(self, blobs: Blobs, folder: str, prefix: str) -> None:
        self._blobs, self._folder, self._prefix = blobs, folder, prefix
        self._pattern = re.compile(rf"{prefix}_[0-9a-f]{{24}}")

    def is_id(self, text: str) -> bool:
        return bool(self._pattern.fullmatch(text))

    def key(self, identifier: str) -> str:
        digits = mirrored(identifier)
        return f"{self._folder}/{digits[:4]}/{digits[4:7]}/{digits[7:9]}/{digits[9:]}.json"

    def get(self, identifier: str) -> bytes | None:
        return self._blobs.get(self.key(identifier)) if self.is_id(identifier) else None

    def check_cursor(self, cursor: str | None) -> None:
        if cursor and not self.is_id(cursor):
            raise InvalidInput(
                "invalid_option", "cursor is not one that this list gave. Send its next_cursor as it is."
            )

    def ids(self, cursor: str | None) -> Iterator[str]:
        """Newest first, starting after the cursor."""
        self.check_cursor(cursor)
        for key in self._blobs.keys(self._folder, self.key(cursor) if cursor else ""):
            digits = key.removeprefix(self._folder).removesuffix(".json").replace("/", "")
            if self.is_id(identifier := f"{self._prefix}_{digits.translate(_MIRROR)}"):
                yield identifier
