"""Where the table starts: which line names the columns, and which holds the first row."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from app.errors import InvalidInput, Notice, Place, counted, quote
from app.tables.names import folded
from app.tables.readers.text.lines import BLANKS, Record
from app.tables.readers.text.numbers import UNIT, is_number, parse
from app.tables.readers.text.shape import Shape, is_hashed, trimmed
from app.tables.table import ReadContext

_UNIT = re.compile(rf"[(\[].*[)\]]|[^\d]*[/%‰°µ$€£].{{0,8}}|(?i:{UNIT})")
_YEARS = range(1800, 2200)


@dataclass
class Top:
    """The top of a table, as places in its list of rows."""

    header: int | None
    first_row: int
    width: int
    names: list[str] | None = None
    notices: list[Notice] = field(default_factory=list)


class HeaderFinder(Shape):
    def __init__(self, rows: Sequence[Record], delimiter: str, context: ReadContext, first_line: int) -> None:
        super().__init__(rows, context)
        self._delimiter, self._first_line = delimiter, first_line

    def find_top(self) -> Top:
        options = self.context.options
        header = self._by_expected_names() if options.header is not False else None
        if header is None and options.skip_rows is None:
            header = self._by_words()
        start = header if header is not None else 0 if options.skip_rows is not None else self.first_row()
        if header is None and options.skip_rows is None and options.header is not False:
            header = self._by_comment(start)
        top = Top(header, start, self.width)
        if options.header is False:
            top.header = None
        elif header is None and (options.header or self._is_header(start, top.notices)):
            top.header = start
        self._check_lines_above(top)
        if top.header is not None:
            top.names = self._names(top)
            top.first_row = self._after_units(top)
        return top

    def _by_expected_names(self) -> int | None:
        expected = set(map(folded, self.context.expected))
        for index, row in enumerate(self.rows[: self.first_with_numbers(0.5) + 1] if expected else ()):
            cells = {folded(cell.strip()) for cell in (*row.cells, row.cells[0].lstrip("#"))}
            if len(cells & expected) * 2 > len(expected) and len(row.cells) >= self.width - 1:
                return index
        return None

    def _by_words(self) -> int | None:
        """The line above the numbers that has words where they stand."""
        first = self.first_with_numbers(0.5)
        wordy = [index for index in range(first) if self._could_name(self.rows[index])]
        full = [index for index in wordy if len(self.rows[index].cells) >= self.width]
        if not full:
            return next((index for index in reversed(wordy) if self._is_short_header(index)), None)
        header = full.pop()
        while full and self._touches_next(full[-1]) and full[-1] == header - 1 and self._is_under_header(header):
            header = full.pop()
        return header

    def _could_name(self, row: Record) -> bool:
        numbers, words = self.census(self.over_numbers(row))
        named = sum(bool(cell.strip()) for cell in row.cells[1:]) + 1
        used = len(trimmed(self.body[-1].cells))
        fits = len(trimmed(row.cells)) <= self.width and len(row.cells) >= min(self.width, used) - 1
        wordy = words > numbers and (not numbers or not self.context.for_model)
        wordy |= len(row.cells) < self.width and not numbers and self.numeric == [len(row.cells)]
        return fits and wordy and (named * 2 > used or len(row.cells) < used) and not is_hashed(row)

    def _is_under_header(self, index: int) -> bool:
        """The line reads as units or notes, and the one above it as names."""
        above = trimmed(self.rows[index - 1].cells)[1:]
        distinct = len(set(above)) == len(above) and all(map(str.strip, above))
        as_wide = len(above) + 1 >= len(trimmed(self.rows[index].cells))
        is_setting = self.width <= 2 and (index > 1 or self.rows[0].cells[0].endswith(":"))  # such as "Operator:,Ann"
        return distinct and as_wide and (self._is_units(self.rows[index]) or not is_setting)

    def _is_short_header(self, index: int) -> bool:
        """A line short of a field is a header over rows that end in a separator, or over R's row names."""
        row, below = self.rows[index], [other for other in self.body if other.line > self.rows[index].line]
        if not any(cell.strip() for other in below for cell in other.cells[len(row.cells) :]):
            return True
        if not self._touches_next(index):
            return False
        firsts = [other.cells[0].strip() for other in below]
        if 0 not in self.numeric:
            return True
        if self.width > 2:
            return all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)
        if self._delimiter in (",", BLANKS) and all("".join(other.cells).lstrip("-").isdigit() for other in below):
            raise self._refusal(
                row,
                "has one field and the rows have two, or else numbers that the delimiter has split. If it is a title, "
                "send skip_rows; if there is one column, send delimiter=| and decimal",
            )
        return firsts == [str(number) for number in range(1, len(firsts) + 1)]

    def _by_comment(self, start: int) -> int | None:
        """A last `#` line that names the columns, as NumPy writes it."""
        if start == 0 or not is_hashed(row := self.rows[start - 1]):
            return None
        names = self._without_hash(row)
        numbers, words = self.census(names)
        return start - 1 if len(trimmed(names)) <= self.width <= len(names) and words > numbers else None

    def _is_header(self, index: int, notices: list[Notice]) -> bool:
        """Whether a table's first line is its header, when nothing above it is."""
        row, line = self.rows[index], self._first_line + self.rows[index].line
        numbers, words = self.census(self.over_numbers(row))
        if not numbers and (words or not self.numeric) and self.census(row.cells)[1]:
            return True
        below = self.rows[index + 1] if index + 1 < len(self.rows) else row
        if not self.context.for_model and _numbers_are_names(row.cells, below.cells, after_words=words > 0):
            message = f"Line {line} holds numbers, but they look like names, so it was read as the header."
            notices.append(Notice("numeric_header", f"{message} If it is a row, send header=false."))
            return True
        if words:
            raise self._refusal(
                row,
                "has both words and numbers where the rows have numbers. Correct it, or send header=true",
            )
        message = (
            f"Line {line} was read as a row, so the columns go by their position. If it names them, send header=true."
        )
        notices.append(Notice("no_header", message))
        return False

    def _check_lines_above(self, top: Top) -> None:
        """Lines above the table are left out with a warning, unless one of them may be part of it."""
        above = self.rows[: top.first_row if top.header is None else top.header]
        census = [self.census(row.cells) for row in above]
        is_a_table = sum(numbers > max(words, 1) for numbers, words in census) > 3
        for index, (row, (numbers, words)) in enumerate(zip(above, census, strict=True)):
            could_be_row = numbers > max(words, 1) and (is_a_table or not words)
            could_be_header = top.header is None and index == len(above) - 1 and self._touches_next(index)
            could_be_header &= numbers + words > 1 and (self._delimiter != BLANKS or numbers > words)
            if (could_be_row or could_be_header) and not is_hashed(row):
                raise self._misfit(row)
        if above:
            message = f"Left out {counted(len(above), 'line')} above the table, starting with {self._shown(above[0])}."
            top.notices.insert(0, Notice("skipped_lines", f"{message} To choose yourself, send skip_rows."))

    def _names(self, top: Top) -> list[str]:
        row = self.rows[top.header or 0]
        names = self._without_hash(row) if is_hashed(row) else row.cells
        below = [other.cells for other in self.rows if other.line > row.line and len(other.cells) == self.width]
        if not below:
            top.width = len(names)
        elif len(names) == self.width - 1 and any(cells[-1].strip() for cells in below):
            message = "The header is one field short, so the first column was read as row names, the way R writes them."
            top.notices.append(Notice("row_names", message))
            names = ["", *names]
        elif len(trimmed(names)) > self.width or any(trimmed(cells)[len(names) :] for cells in below):
            raise self._misfit(row)
        return [name.strip() for name in (names + [""] * top.width)[: top.width]]

    def _after_units(self, top: Top) -> int:
        index = (top.header or 0) + 1
        while index < len(self.rows) - 1 and (self._is_units(row := self.rows[index]) or self._is_note(row)):
            message = (
                f"Left out line {self._first_line + row.line}, {self._shown(row)}, as units or notes under the header."
            )
            top.notices.append(Notice("units_row", message))
            index += 1
        if index < len(self.rows) - 1 and not self.context.expected:
            row = self.rows[index]
            if self.census(self.over_numbers(row))[1] == len(self.numeric) > 1:
                raise self._refusal(
                    row, "has words where the rows have numbers. Correct it or, if it is the header, send skip_rows"
                )
        return index

    def _is_units(self, row: Record) -> bool:
        cells = [cell for cell in self.over_numbers(row) if not self.context.markers.says_nothing(cell)]
        units = sum(bool(_UNIT.fullmatch(cell[:200])) for cell in cells)
        return units * 2 > len(cells) and not any(map(is_number, cells))

    def _is_note(self, row: Record) -> bool:
        cells = self.over_numbers(row)
        numbers, words = self.census(list(set(cells)))
        dashes = sum(set(cell) == {"-"} and not self.context.markers.is_missing(cell) for cell in cells)
        return not numbers and (max(words, dashes) >= 3 or (is_hashed(row) and len(row.cells) != self.width))

    def _without_hash(self, row: Record) -> list[str]:
        first = row.cells[0].lstrip("#").strip()
        if first:
            return [first, *row.cells[1:]]
        return row.cells[1:] if len(row.cells) > self.width or self._delimiter == BLANKS else row.cells

    def _touches_next(self, index: int) -> bool:
        """No blank line parts it from the next, or none but those that part all the rows."""
        gaps = [after.line - before.line for before, after in pairwise(self.rows[index : index + 3])]
        return gaps[0] <= max([1, *gaps[1:]])

    def _shown(self, row: Record) -> str:
        return quote(self._delimiter.join(trimmed(row.cells[:40])))

    def _misfit(self, row: Record) -> InvalidInput:
        fields = f"has {counted(len(row.cells), 'field')}, but the rows below have {self.width}"
        return self._refusal(row, f"{fields}. Correct it, leave it out with skip_rows, or send the right delimiter")

    def _refusal(self, row: Record, complaint: str) -> InvalidInput:
        line = self._first_line + row.line
        return InvalidInput("unclear_layout", f"Line {line}, {self._shown(row)}, {complaint}.", [Place(line=line)])


def _numbers_are_names(cells: Sequence[str], below: Sequence[str], *, after_words: bool) -> bool:
    """Whether a line's numbers run the way names do: 0, 1, 2, …, consecutive years, or wavelengths in order."""
    places = [place for place, cell in enumerate(cells) if is_number(cell)]
    values = _values(cells, places)
    if values and all(cells[place].strip().isdigit() for place in places):
        steps = {after - before for before, after in pairwise(values)}
        several = len(values) > 1 or places[0] > 0
        if steps <= {1} and several and (values[0] == 0 or (after_words and values[0] == 1 and len(values) > 1)):
            return len(values) > 1 or not cells[0].strip()
        if values[0] in _YEARS and (steps in ({1}, {-1}) or (after_words and all(year in _YEARS for year in values))):
            return True
    return len(values) >= 8 and _in_order(values) and not _in_order(_values(below, places))


def _values(cells: Sequence[str], places: Sequence[int]) -> list[float]:
    parsed = (parse(cells[place].strip()) for place in places if place < len(cells))
    return [min(written.values.values(), key=abs) for written in parsed if written]


def _in_order(values: Sequence[float]) -> bool:
    return all(a < b for a, b in pairwise(values)) or all(a > b for a, b in pairwise(values))
