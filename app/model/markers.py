"""The cells that stand for a missing value, or mark a total."""

import contextlib
import re
import struct
from collections.abc import Sequence
from functools import cached_property

TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*(\(.*\)|:)?\s*", re.IGNORECASE)

_ALWAYS = ("", "NA", "N/A", "NaN", "-NaN", "null")

# These often mean "missing" too, but only `na_values` makes them so. They count as neither numbers nor words.
_PLACEHOLDERS = frozenset([
    "?", "-", "--", "---", "–", "—", ".", "..", "...", "*", "none", "nil", "missing", "nd", "n.d.", "n/d", "n.a.",
    "<na>", "\\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!",
])  # fmt: skip


class Markers:
    def __init__(self, na_values: Sequence[str] = (), always: Sequence[str] = _ALWAYS) -> None:
        self._na_values = na_values
        self.spellings = list(always)
        self.numbers: list[float] = []
        for value in map(str.strip, na_values):
            try:
                number = float(value.replace(",", "."))
            except ValueError:
                self.spellings.append(value)
                continue
            self.numbers.append(number)
            # A float32 column holds the marker rounded. A whole number could round to a value that is real.
            if not number.is_integer() or abs(number) > 1e18:
                with contextlib.suppress(OverflowError):
                    self.numbers += struct.unpack("f", struct.pack("f", number))
        self._folded = frozenset(spelling.casefold() for spelling in self.spellings)

    @cached_property
    def asked(self) -> "Markers":
        """Only an empty cell and `na_values`."""
        return Markers(self._na_values, always=[""])

    def is_missing(self, cell: str) -> bool:
        return cell.strip().casefold() in self._folded

    def says_nothing(self, cell: str) -> bool:
        """The cell is no evidence of what its column holds."""
        folded = cell.strip().casefold()
        return folded in self._folded or folded in _PLACEHOLDERS
