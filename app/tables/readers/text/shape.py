"""The shape of a sample's rows: how many fields they have, and which of them hold numbers."""

import re
from collections.abc import Sequence

from app.errors import InvalidInput, Notice, Place, Remedy, counted, quote, remedy
from app.tables.readers.text.delimiter import MARKS, probed_places, usual_width
from app.tables.readers.text.lines import BLANKS, TextRow
from app.tables.readers.text.numbers import is_numeric
from app.tables.readers.text.sample import Sample
from app.tables.table import ReadContext

_HASHED = re.compile(r"#(?!\s*(?i:of)\b)")  # "# of kids" is a name
_SPLIT_VECTOR = re.compile(r"(?:^|\0)\[[-+0-9.eE]++(?:\0[-+0-9.eE]++){2,}+\]")  # in cells joined by NULs


class Shape:
    def __init__(self, sample: Sample, context: ReadContext) -> None:
        if not (rows := [row for row in sample.rows if not row.is_bare]):
            raise InvalidInput("no_rows", "The table has no rows, or none that skip_rows and skip_footer leave.")
        self.rows, self.delimiter, self.context, self.first_line = rows, sample.delimiter, context, sample.first_line
        plain = [row for row in rows if not is_hashed(row)]
        plain = plain if any(is_numeric(cell) for row in plain for cell in row.cells[:64]) else list(rows)
        self.width = usual_width(plain)
        self.body = [row for row in plain if len(row.cells) == self.width]
        if _SPLIT_VECTOR.search("\0".join(self.body[-1].cells)):
            complaint = "holds a vector that the delimiter splits. Put each vector in quotes, or use another delimiter"
            raise self.refusal(self.body[-1], complaint)
        self.numeric = self._numeric_places(self.body[len(self.body) // 2 :]) or self._numeric_places(self.body[1:])

    def _numeric_places(self, rows: Sequence[TextRow]) -> list[int]:
        rows = rows[:: max(len(rows) // 12, 1)]
        counts = {
            place: self.count_numbers_and_words([row.cells[place] for row in rows])
            for place in probed_places(self.width)
        }
        return [place for place, (numbers, words) in counts.items() if numbers and numbers >= words]

    def count_numbers_and_words(self, cells: Sequence[str]) -> tuple[int, int]:
        telling = [cell for cell in cells if not self.context.markers.says_nothing(cell)]
        numbers = sum(map(is_numeric, telling))
        return numbers, len(telling) - numbers

    def over_numbers(self, row: TextRow) -> list[str]:
        """The row's cells in the columns where the other rows have numbers."""
        return [row.cells[place].strip() for place in self.numeric if place < len(row.cells)]

    def has_numbers(self, row: TextRow, share: float = 0) -> bool:
        return self.count_numbers_and_words(self.over_numbers(row))[0] > share * len(self.numeric)

    def _is_comment(self, row: TextRow) -> bool:
        is_row = len(row.cells) == self.width and 0 not in self.numeric and self.has_numbers(row)
        return is_hashed(row) and not is_row

    def first_with_numbers(self, share: float = 0) -> int:
        for index, row in enumerate(self.rows):
            fits = len(trimmed(row.cells)) <= self.width <= len(row.cells) + 1 and not self._is_comment(row)
            full = len(row.cells) >= self.width or not any(other.cells[-1].strip() for other in self.body)
            if fits and full and self.has_numbers(row, share):
                return index
        return self.first_with_numbers() if share else self.rows.index(self.body[0])

    def first_row(self) -> int:
        """The first with a number, or an earlier one whose values are all missing."""
        index = self.first_with_numbers()
        while index and len((row := self.rows[index - 1]).cells) == self.width and not is_hashed(row):
            cells = self.over_numbers(row)
            if any(self.count_numbers_and_words(cells)) or not (
                any(cells) or self.context.every_row
            ):  # else it is a padded title
                break
            index -= 1
        return index

    def without_hash(self, row: TextRow) -> list[str]:
        """The names in a header that is marked as a comment. Where later names start with # too, it is no mark."""
        if any(cell.startswith("#") for cell in row.cells[1:]):
            return row.cells
        if first := row.cells[0].lstrip("#").strip():
            return [first, *row.cells[1:]]
        return row.cells[1:] if len(row.cells) > self.width or self.delimiter == BLANKS else row.cells

    def check_one_delimiter(self, above: Sequence[TextRow]) -> None:
        """Lines above the table must not be its rows under another delimiter."""
        lines = {index: self.delimiter.join(row.cells) for index, row in enumerate(above) if not is_hashed(row)}
        for mark in (MARKS + BLANKS).replace(self.delimiter, "") if self.numeric and self.width > 1 else ():
            split = {index: line.split(None if mark == BLANKS else mark) for index, line in lines.items()}
            rows = [index for index, cells in split.items() if len(cells) == self.width and self._is_all_numbers(cells)]
            # With one column of numbers, a few such lines are as likely to be settings: "Gain,5".
            if len(rows) > (0 if len(self.numeric) > 1 else 30):
                complaint = f"is split by {quote(mark)}, but the rows below by {quote(self.delimiter)}"
                raise self.refusal(above[rows[-1]], complaint, skip_to(self.last_line(above[rows[-1]])))

    def _is_all_numbers(self, cells: list[str]) -> bool:
        numbers, words = self.count_numbers_and_words([cells[place].strip('" ') for place in self.numeric])
        return not words and numbers >= min(len(self.numeric), 2)

    def skipped(self, above: Sequence[TextRow]) -> Notice:
        message = f"Left out {counted(len(above), 'line')} above the table, starting with {self.shown(above[0])}."
        return Notice("skipped_lines", message, (), [remedy("Start the table at the first line", skip_rows=0)])

    def last_line(self, row: TextRow) -> int:
        return self.first_line + row.line + row.lines - 1

    def shown(self, row: TextRow) -> str:
        return quote(self.delimiter.join(trimmed(row.cells[:40])))

    def refusal(self, row: TextRow, complaint: str, *remedies: Remedy, code: str = "unclear_layout") -> InvalidInput:
        line = self.first_line + row.line
        return InvalidInput(
            code, f"Line {line}, {self.shown(row)}, {complaint}.", [Place(line=line)], remedies=remedies
        )


def is_hashed(row: TextRow) -> bool:
    return bool(_HASHED.match(row.cells[0]))


def skip_to(line: int) -> Remedy:
    return remedy(f"Start the table below line {line}", skip_rows=line)


def trimmed(cells: list[str]) -> list[str]:
    stop = len(cells)
    while stop and not cells[stop - 1].strip():
        stop -= 1
    return cells[:stop]
