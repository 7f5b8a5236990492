"""The cells that stand for a missing value."""

import contextlib
import struct
from collections.abc import Iterable

_ALWAYS = ("", "NA", "N/A", "NaN", "-NaN", "null")

# These often mean "missing" too, but only `na_values` makes them so. They count as neither numbers nor words.
_PLACEHOLDERS = frozenset([
    "?", "-", "--", "---", "–", "—", ".", "..", "...", "*", "none", "nil", "missing", "nd", "n.d.", "n.a.", "<na>",
    "\\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!",
])  # fmt: skip


class Markers:
    def __init__(self, na_values: Iterable[str] = ()) -> None:
        self.spellings = list(_ALWAYS)
        self.numbers: list[float] = []
        for value in map(str.strip, na_values):
            try:
                number = float(value.replace(",", "."))
            except ValueError:
                self.spellings.append(value)
                continue
            self.numbers.append(number)
            with contextlib.suppress(OverflowError):  # a float32 column holds the marker rounded
                self.numbers += struct.unpack("f", struct.pack("f", number))
        self._folded = frozenset(spelling.casefold() for spelling in self.spellings)

    def is_missing(self, cell: str) -> bool:
        return cell.strip().casefold() in self._folded

    def says_nothing(self, cell: str) -> bool:
        """The cell is no evidence of what its column holds."""
        folded = cell.strip().casefold()
        return folded in self._folded or folded in _PLACEHOLDERS
