"""A header of several lines: how far it reaches, the names that it gives, and the `header_rows` that takes it in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from app.errors import Notice, Remedy, remedy
from app.tables.options import MOST_HEADER_ROWS
from app.tables.readers.text.shape import Shape, is_hashed, trimmed

AS_HEADER = remedy("Take the first row for the header", header=True)


@dataclass
class Top:
    """The top of a table, as places in its list of rows."""

    header: int | None
    first_row: int
    width: int
    names: list[str] | None = None
    notices: list[Notice] = field(default_factory=list)


class HeaderLines(Shape):
    def without_first_row(self, top: Top) -> Remedy | None:
        if top.header is None:
            return AS_HEADER
        count = self._size(self._start_of_header(top.header), min(top.first_row, len(self.rows) - 1))
        return header_of(count) if count <= MOST_HEADER_ROWS else None

    def longer_header(self, top: Top) -> dict[int, Remedy]:
        start = top.first_row if top.header is None else top.header
        # A first line of numbers may be a header's too, if words follow it.
        candidates = range(top.first_row, len(self.rows) - 1)[: 3 if top.header is None else 1]
        if (first := next(filter(self._lacks_numbers, candidates), None)) is None:
            return {}
        last = self._end_of_header(first)
        lines = range(self.first_line + self.rows[first].line, self.last_line(self.rows[last]) + 1)
        return dict.fromkeys(lines, header_of(count)) if (count := self._size(start, last)) <= MOST_HEADER_ROWS else {}

    def _start_of_header(self, index: int) -> int:
        """The first of the lines that run down to this one and stand over the columns, as a title does not."""
        if self.context.options.skip_rows is not None:
            return 0
        while index and self._touches_next(index - 1):
            row = self.rows[index - 1]
            used = len(trimmed(row.cells))
            fits = used <= self.width <= len(row.cells) + 1 and (used >= min(self.width, 3) or not row.cells[0].strip())
            if not fits or is_hashed(row) != is_hashed(self.rows[index]):
                break
            index -= 1
        return index

    def _end_of_header(self, index: int) -> int:
        while index < len(self.rows) - 2 and self._lacks_numbers(index + 1):
            index += 1
        return index

    def _lacks_numbers(self, index: int) -> bool:
        numbers, words = self.count_numbers_and_words(self.over_numbers(self.rows[index]))
        return bool(self.numeric) and (not numbers or words > numbers)

    def _size(self, first: int, last: int) -> int:
        return self.rows[last].number - self.rows[first].number + 1

    def _touches_next(self, index: int) -> bool:
        """No blank line parts it from the next, or none but those that part all the rows."""
        gaps = [after.line - before.line for before, after in pairwise(self.rows[index : index + 3])]
        return gaps[0] <= max([1, *gaps[1:]])


def header_of(count: int) -> Remedy:
    return remedy(f"Read the header as {count} lines", header_rows=count)


def joined_names(lines: Sequence[Sequence[str]]) -> list[str]:
    """Names from a header of several equally wide lines: the first line's or, if any of those repeat, all joined."""
    columns = [[cell.strip() for cell in cells] for cells in zip(*lines, strict=True)]
    firsts = [cells[0] for cells in columns if any(cells)]
    if len(set(firsts)) == len(firsts):
        return [cells[0] for cells in columns]
    if not repeats(names := [" ".join(dict.fromkeys(filter(None, cells))) for cells in columns]):
        return names
    return [" ".join(dict.fromkeys(filter(None, cells))) for cells in accumulate(columns, _with_groups_of)]


def _with_groups_of(left: list[str], cells: list[str]) -> list[str]:
    """A merged cell is saved in its first column alone, so a blank above a name stands for the group to its left."""
    if not cells[-1]:
        return cells
    return [*(cell or group for cell, group in zip(cells[:-1], left, strict=False)), cells[-1]]


def repeats(names: Sequence[str]) -> bool:
    given = list(filter(None, names))
    return len(set(given)) < len(given)
