"""The keys under which things are found: records by id, newest first, and models by tag and by expiry.

A tag's or an expiry's entry is an empty blob whose key ends in the model's id. Entries are written before the model's
record and deleted after it. So none is ever missing, but one may be stale, and the record has the last word.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

from app.errors import InvalidInput
from app.store.blobs import Blobs, Snapshot

FOLDERS = ("tags", "expiries")

_SAMPLE = 50
_ID_LENGTH = 26
_MIRROR = str.maketrans("0123456789abcdef", "fedcba9876543210")  # stores list in ascending order


class RecordIndex:
    """Small JSON records by id. Subfolders of 13 days, 4 minutes and 1 second keep each directory short."""

    def __init__(self, blobs: Blobs, folder: str, prefix: str) -> None:
        self._blobs, self._folder, self._prefix = blobs, folder, prefix
        self._is_id = re.compile(rf"{prefix}_[0-9a-f]{{24}}").fullmatch

    def key(self, identifier: str) -> str:
        digits = identifier[2:].translate(_MIRROR)
        return f"{self._folder}/{digits[:4]}/{digits[4:7]}/{digits[7:9]}/{digits[9:]}.json"

    def read(self, identifier: str) -> Snapshot:
        key = self.key(identifier)
        return self._blobs.snapshot(key) if self._is_id(identifier) else Snapshot(self._blobs, key)

    def check_cursor(self, cursor: str | None) -> None:
        if cursor and not self._is_id(cursor):
            raise InvalidInput("invalid_option", "cursor is not one that this list gave. Use its next_cursor as it is.")

    def ids(self, cursor: str | None) -> Iterator[str]:
        """Newest first, starting after the cursor."""
        self.check_cursor(cursor)
        for key in self._blobs.keys(self._folder, self.key(cursor) if cursor else ""):
            digits = key.removeprefix(self._folder).removesuffix(".json").replace("/", "")
            if self._is_id(identifier := f"{self._prefix}_{digits.translate(_MIRROR)}"):
                yield identifier


def entries(model_id: str, tags: Sequence[str], expires_at: str | None) -> list[str]:
    keys = [_tag_key(tag, model_id) for tag in tags]
    return [*keys, f"{_expiry_prefix(expires_at)}.{model_id}"] if expires_at else keys


def with_rarest_tag(blobs: Blobs, tags: Sequence[str], cursor: str | None) -> Iterator[str]:
    """The ids under one of the tags, newest first: the tag whose next 50 entries are fewest or reach furthest back."""
    listings = [blobs.keys(_tag_folder(tag), _tag_key(tag, cursor) if cursor else "") for tag in tags]
    streams = [(key[-_ID_LENGTH:] for key in listing) for listing in listings]
    samples = [(list(islice(stream, _SAMPLE)), stream) for stream in streams]
    return chain(*min(samples, key=lambda sample: sample[0][_SAMPLE - 1 :]))


def expired_by(blobs: Blobs, time: str) -> Iterator[str]:
    """The ids of the models whose expiry is at or before this time, earliest first."""
    end = f"{_expiry_prefix(time)}~"
    return (key[-_ID_LENGTH:] for key in takewhile(lambda key: key < end, blobs.keys("expiries")))


def _tag_folder(tag: str) -> str:
    return f"tags/{hashlib.sha256(tag.encode()).hexdigest()[:32]}"


def _tag_key(tag: str, model_id: str) -> str:
    """One subfolder for each 72 minutes: few enough for a rare tag, and short enough for a common one."""
    digits = model_id[2:].translate(_MIRROR)
    return f"{_tag_folder(tag)}/{digits[:6]}/{digits[6:]}.{model_id}"


def _expiry_prefix(time: str) -> str:
    """A subfolder for each hour."""
    digits = re.sub(r"\D", "", time)
    return f"expiries/{digits[:10]}/{digits[10:]}"
