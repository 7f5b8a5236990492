"""Which mark divides the fields, and how many fields a row has."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import TypeVar

from app.tables.text.lines import BLANKS, Record, records
from app.tables.text.numbers import is_number

T = TypeVar("T")

_MARKS = "\t;|,"  # in a tie the first wins: it is the least likely to be part of a cell
_DECLARED = re.compile(r'"?sep=([^\w"\r\n])"?[,;\t]*\s*', re.IGNORECASE)
_PROBED_ROWS = 8
_PROBED_CELLS = 32


def declared_delimiter(line: str) -> str | None:
    """The mark in a first line such as `sep=;`, which Excel understands."""
    return found[1] if (found := _DECLARED.fullmatch(line)) and found[1].isascii() else None


def find_delimiter(lines: Sequence[str]) -> str:
    """The mark that leaves the most digits in cells that are numbers."""
    present = [mark for mark in _MARKS if any(mark in line for line in lines)]
    has_blanks = any(BLANKS in line for line in lines)
    if len(present) + has_blanks <= 1:
        return present[0] if present else BLANKS if has_blanks else ","
    splits = {mark: _probe(lines, mark) for mark in present}
    best = max(present, key=lambda mark: (_digits(splits[mark]), len(splits[mark])))
    if not has_blanks or (best != "," and _digits(splits[best])):
        return best
    # Labels are full of blanks, so blanks win over commas only if every comma is then part of a number.
    by_blanks = _probe(lines, BLANKS)
    stray_commas = any("," in cell and not is_number(cell) for row in by_blanks for cell in row)
    if _digits(by_blanks) > _digits(splits[best]) and not (stray_commas and _digits(splits[best])):
        return BLANKS
    return best


def usual_width(rows: Sequence[Record]) -> int:
    """The number of fields in the rows that hold the most numbers. Titles and notes hold few."""
    widths = Counter(len(row.cells) for row in rows)
    if len(widths) == 1:
        return len(rows[0].cells)
    numbers: Counter[int] = Counter()
    for row in rows:
        numbers[len(row.cells)] += sum(map(is_number, _ends(row.cells, 4)))
    return max(widths, key=lambda width: (numbers[width], widths[width], width))


def probed_places(width: int) -> list[int]:
    """The columns at either end, which say enough of a wide table's shape."""
    return sorted({*range(width)[:_PROBED_CELLS], *range(width)[-_PROBED_CELLS:]})


def _probe(lines: Sequence[str], mark: str) -> list[list[str]]:
    """The first and last rows that the mark splits into the usual number of fields, if that is more than one."""
    rows = [row for row in records(lines, mark) if not row.is_bare]
    rows = [row for row in rows if not row.cells[0].startswith("#")] or rows
    width = usual_width(rows) if rows else 0
    return _ends([row.cells for row in rows if len(row.cells) == width > 1], _PROBED_ROWS)


def _digits(rows: Sequence[Sequence[str]]) -> int:
    numbers = "".join(cell for row in rows for cell in _ends(row, _PROBED_CELLS) if is_number(cell))
    return sum(map(str.isdigit, numbers))


def _ends(items: Sequence[T], count: int) -> list[T]:
    return [*items[:count], *items[count:][-count:]]
