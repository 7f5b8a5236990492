"""The keys under which the newest id is listed first."""

import re
from collections.abc import Iterator

from app.errors import InvalidInput
from app.store.blobs import Blobs, Snapshot

_MIRROR = str.maketrans("0123456789abcdef", "fedcba9876543210")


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
        return self.snapshot(identifier).content if self.is_id(identifier) else None

    def snapshot(self, identifier: str) -> Snapshot:
        return self._blobs.snapshot(self.key(identifier))

    def check_cursor(self, cursor: str | None) -> None:
        if cursor and not self.is_id(cursor):
            raise InvalidInput("invalid_option", "cursor is not one that this list gave. Use its next_cursor as it is.")

    def ids(self, cursor: str | None) -> Iterator[str]:
        """Newest first, starting after the cursor."""
        self.check_cursor(cursor)
        for key in self._blobs.keys(self._folder, self.key(cursor) if cursor else ""):
            digits = key.removeprefix(self._folder).removesuffix(".json").replace("/", "")
            if self.is_id(identifier := f"{self._prefix}_{digits.translate(_MIRROR)}"):
                yield identifier
