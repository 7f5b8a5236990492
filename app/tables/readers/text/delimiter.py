"""Which mark divides the fields, and how many fields a row has."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from app.tables.readers.text.lines import BLANKS, TextRow, records
from app.tables.readers.text.numbers import is_numeric
from app.tables.readers.text.vectors import length_of

MARKS = "\t;|,"  # in a tie the first wins: it is the least likely to be part of a cell
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_LAST_ROWS = 8
_LONGEST_NOTES = 100
_PROBED_CELLS = 32


def declared_delimiter(line: str) -> str | None:
    """The mark in a first line such as `sep=;`, which Excel understands."""
    return found[1] if (found := _DECLARED.fullmatch(line)) and found[1].isascii() else None


def find_delimiter(lines: Sequence[str]) -> str:
    """The mark that splits the rows evenly and leaves the most digits in cells that are numbers."""
    if lines and length_of(lines[-1]):  # a single column of them, whose commas and blanks divide nothing
        return "\t"
    text = "".join(lines)
    marks, has_blanks = [mark for mark in MARKS if mark in text], BLANKS in text
    if len(marks) + has_blanks <= 1:
        return marks[0] if marks else BLANKS if has_blanks else ","
    lines = _without_notes(lines, marks)
    splits = {mark: _Split.of(lines, mark) for mark in marks}
    best = max(marks, key=lambda mark: splits[mark].score)
    return BLANKS if has_blanks and _blanks_win(_Split.of(lines, BLANKS), splits[best], best) else best


def usual_width(rows: Sequence[TextRow]) -> int:
    """The number of fields where the last rows hold the most numbers. Titles and notes hold few."""
    last = _last_rows(rows)
    widths = Counter(len(row.cells) for row in last)
    numbers: Counter[int] = Counter()
    for row in last if len(widths) > 1 else ():
        numbers[len(row.cells)] += sum(map(is_numeric, _ends(row.cells, _PROBED_CELLS)))
    return max(widths, key=lambda width: (numbers[width], widths[width], width))


def probed_places(width: int) -> list[int]:
    """The columns at either end, which say enough of a wide table's shape."""
    return sorted({*range(width)[:_PROBED_CELLS], *range(width)[-_PROBED_CELLS:]})


@dataclass(frozen=True)
class _Split:
    """What one mark makes of the lines."""

    rows: list[list[str]]  # those of the last rows that have the usual number of fields, if that is more than one
    is_even: bool  # most of the last rows do
    digits: int  # in those rows' numbers
    has_header: bool  # the first line of that many fields holds no number

    @classmethod
    def of(cls, lines: Sequence[str], mark: str) -> Self:
        found = [row for row in records(lines, mark) if not row.is_bare]
        found = [row for row in found if not row.cells[0].startswith("#")] or found
        if not (last := found[-_LAST_ROWS:]) or (width := usual_width(last)) < 2:
            return cls([], False, 0, False)
        rows = [_ends(row.cells, _PROBED_CELLS) for row in last if len(row.cells) == width]
        numbers = "".join(cell for row in rows for cell in row if is_numeric(cell))
        first = next(row.cells for row in found if len(row.cells) == width)
        has_header = not any(map(is_numeric, _ends(first, _PROBED_CELLS)))
        return cls(rows, len(rows) * 2 > len(last), sum(map(str.isdigit, numbers)), has_header)

    @property
    def score(self) -> tuple[bool, int, int]:
        return self.is_even and self.digits > 0, self.digits, len(self.rows)


def _blanks_win(blanks: _Split, other: _Split, mark: str) -> bool:
    """Labels are full of blanks and numbers, so a mark that makes a sound table wins even with fewer digits."""
    stands_outside_numbers = sum(any(mark in cell and not is_numeric(cell) for cell in row) for row in blanks.rows)
    is_sound = mark == "\t" or stands_outside_numbers * 2 > len(blanks.rows)
    is_sound |= other.has_header and other.digits * 4 > blanks.digits
    return blanks.score > other.score and not (other.is_even and other.digits and is_sound)


def _without_notes(lines: Sequence[str], marks: Sequence[str]) -> Sequence[str]:
    """Up to the last line in which some mark finds a number. Between blanks, one number may be part of a sentence."""

    def count(line: str, mark: str | None) -> int:
        return sum(is_numeric(cell.strip('"\r\n')) for cell in _ends(line.split(mark), _PROBED_CELLS))

    for stop in range(len(lines), 0, -1)[:_LONGEST_NOTES]:
        line = lines[stop - 1]
        if (
            line.count('"') % 2
            or any(count(line, mark) for mark in marks)
            or count(line, None) > (len(line.split()) > 3)
        ):
            return lines[:stop]
    return lines


def _last_rows(rows: Sequence[TextRow]) -> Sequence[TextRow]:
    """The last few, passing over notes at the end that hold no number."""
    stops = range(len(rows), 0, -1)[:_LONGEST_NOTES]
    stop = next((stop for stop in stops if any(map(is_numeric, _ends(rows[stop - 1].cells, _PROBED_CELLS)))), len(rows))
    return rows[max(stop - _LAST_ROWS, 0) : stop]


def _ends(items: Sequence[str], count: int) -> list[str]:
    return [*items[:count], *items[count:][-count:]]
