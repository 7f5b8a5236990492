"""The shape of a sample's rows: how many fields they have, and which of them hold numbers."""

from collections.abc import Sequence

from app.tables.readers.text.delimiter import probed_places, usual_width
from app.tables.readers.text.lines import Record
from app.tables.readers.text.numbers import is_numeric
from app.tables.table import ReadContext


class Shape:
    def __init__(self, rows: Sequence[Record], context: ReadContext) -> None:
        self.rows, self.context = rows, context
        plain = [row for row in rows if not is_hashed(row)]
        plain = plain if any(is_numeric(cell) for row in plain for cell in row.cells[:64]) else list(rows)
        self.width = usual_width(plain)
        self.body = [row for row in plain if len(row.cells) == self.width]
        self.numeric = self._numeric_places(self.body[len(self.body) // 2 :]) or self._numeric_places(self.body[1:])

    def _numeric_places(self, rows: Sequence[Record]) -> list[int]:
        rows = rows[:: max(len(rows) // 12, 1)]
        census = {place: self.census([row.cells[place] for row in rows]) for place in probed_places(self.width)}
        return [place for place, (numbers, words) in census.items() if numbers and numbers >= words]

    def census(self, cells: Sequence[str]) -> tuple[int, int]:
        """How many of the cells are numbers, and how many words."""
        telling = [cell for cell in cells if not self.context.markers.says_nothing(cell)]
        numbers = sum(map(is_numeric, telling))
        return numbers, len(telling) - numbers

    def over_numbers(self, row: Record) -> list[str]:
        """The row's cells in the columns where the other rows have numbers."""
        return [row.cells[place].strip() for place in self.numeric if place < len(row.cells)]

    def _is_comment(self, row: Record) -> bool:
        is_row = len(row.cells) == self.width and 0 not in self.numeric and self.census(self.over_numbers(row))[0]
        return is_hashed(row) and not is_row

    def first_with_numbers(self, share: float = 0) -> int:
        for index, row in enumerate(self.rows):
            fits = len(trimmed(row.cells)) <= self.width <= len(row.cells) + 1 and not self._is_comment(row)
            full = len(row.cells) >= self.width or not any(other.cells[-1].strip() for other in self.body)
            if fits and full and self.census(self.over_numbers(row))[0] > share * len(self.numeric):
                return index
        return self.first_with_numbers() if share else self.rows.index(self.body[0])

    def first_row(self) -> int:
        """The first with a number, or an earlier one whose values are all missing."""
        index = self.first_with_numbers()
        while index and len((row := self.rows[index - 1]).cells) == self.width and not is_hashed(row):
            cells = self.over_numbers(row)
            if any(self.census(cells)) or not (any(cells) or self.context.every_row):  # else it is a padded title
                break
            index -= 1
        return index


def is_hashed(row: Record) -> bool:
    return row.cells[0].startswith("#")


def trimmed(cells: list[str]) -> list[str]:
    stop = len(cells)
    while stop and not cells[stop - 1].strip():
        stop -= 1
    return cells[:stop]
