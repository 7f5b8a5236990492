"""Where the table starts: which line names the columns, and which holds the first row."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from app.errors import InvalidInput, Notice, Remedy, counted, remedy
from app.names import NameIndex
from app.tables.options import MOST_HEADER_ROWS
from app.tables.readers.text.lines import BLANKS, TextRow
from app.tables.readers.text.numbers import UNIT, is_number, is_numeric, parse
from app.tables.readers.text.sample import Sample, Shape, is_hashed, padded, skip_to, trimmed
from app.tables.table import ReadContext

_UNIT = re.compile(rf"[(\[].*[)\]]|[^\d]*[/%‰°µ$€£].{{0,8}}|(?i:{UNIT})")
_YEARS = range(1800, 2200)
_AS_HEADER = remedy("Take the first row for the header", header=True)


class Header(Shape):
    """Among the sample's rows, `top` is the place of the header, if any, and `first_row` that of the first row."""

    def __init__(self, sample: Sample, context: ReadContext) -> None:
        super().__init__(sample, context)
        options, is_start_told = context.options, context.options.skip_rows is not None
        self.names = [""] * self.width
        self.notices: list[Notice] = []
        self.top = self._by_expected_names() if options.header is not False else None
        if self.top is None and not is_start_told:
            self.top = self._by_words()
        self.first_row = self.top if self.top is not None else 0 if is_start_told else self.first_of_rows()
        if self.top is None and options.header is not False:
            self.top = self._by_comment(self.first_row)
        if options.header_rows:
            self._take_lines(options.header_rows)
            return
        if options.header is False:
            self.top = None
        elif self.top is None and (options.header or self._is_header(self.first_row)):
            self.top = self.first_row
        self._check_lines_above()
        if self.top is not None:
            self.names = self._names(self.top, self.notices)
            self._check_repeats(self.top, self.names)
            self.first_row = self._after_units(self.top)

    def without_first_row(self) -> Remedy | None:
        if self.top is None:
            return _AS_HEADER
        count = self.n_lines(self.start_of_header(self.top), min(self.first_row, len(self.rows) - 1))
        return _header_of(count) if count <= MOST_HEADER_ROWS else None

    def longer_header(self) -> dict[int, Remedy]:
        """A remedy for each line at the top that was taken for a row, but holds no numbers."""
        start = self.first_row if self.top is None else self.top
        # A first line of numbers may be a header's too, if words follow it.
        candidates = range(self.first_row, len(self.rows) - 1)[: 3 if self.top is None else 1]
        if (first := next(filter(self.lacks_numbers, candidates), None)) is None:
            return {}
        count = self.n_lines(start, last := self.end_of_header(first))
        lines = range(self.first_line + self.rows[first].line, self.last_line(self.rows[last]) + 1)
        return dict.fromkeys(lines, _header_of(count)) if count <= MOST_HEADER_ROWS else {}

    def _take_lines(self, size: int) -> None:
        """The header's lines take in the one that was found and any below it that lack numbers, then those above."""
        top = self.first_row if self.top is None else self.top
        highest, last = self.start_of_header(top), self.end_of_header(top)
        if self.top is None and highest < top == last:  # all of it may lie above the first numbers
            last -= 1
        while top > highest and self.n_lines(top - 1, last) <= size:
            top -= 1
        lines = [index for index in range(top, len(self.rows))[:size] if self.n_lines(top, index) <= size]
        self.top, self.first_row = top, lines[-1] + 1
        self._check_lines_above()
        self.names = self._joined(lines, self.notices)

    def _joined(self, lines: Sequence[int], notices: list[Notice]) -> list[str]:
        """The names from a header of several lines: the first line's or, if any of those repeat, all joined."""
        first = self._names(lines[0], notices)
        later = (padded(self.without_hash(self.rows[index]), len(first)) for index in lines[1:])
        columns = [[cell.strip() for cell in cells] for cells in zip(first, *later, strict=True)]
        used = [cells[0] for cells in columns if any(cells)]
        if len(set(used)) == len(used):
            return first
        if not _repeats(names := [" ".join(dict.fromkeys(filter(None, cells))) for cells in columns]):
            return names
        return [" ".join(dict.fromkeys(filter(None, cells))) for cells in accumulate(columns, _with_groups_of)]

    def _check_repeats(self, header: int, names: list[str]) -> None:
        """Names that repeat may be one line of a longer header. They are no fault if those columns go unused."""
        options = self.context.options
        used = [name for name in names if name not in (options.ignore_columns or ())]
        if self.context.expected or options.transpose or not _repeats(used):
            return
        last = self.end_of_header(header)
        has_groups = last == header < len(self.rows) - 2 and any(a and a == b for a, b in pairwise(names))
        if has_groups and _repeats(self.over_numbers(self.rows[last + 1])):  # as depths repeat under each group
            last += 1
        lines = range(self.start_of_header(header), last + 1)
        count = self.n_lines(lines[0], lines[-1])
        if 1 < count <= MOST_HEADER_ROWS and not _repeats(self._joined(lines, [])):
            complaint = f"repeats a name, but the header may take {count} lines"
            raise self.refusal(self.rows[header], complaint, _header_of(count), code="repeated_name")

    def _by_expected_names(self) -> int | None:
        expected = NameIndex(self.context.expected)
        for index, row in enumerate(self.rows[: self.first_with_numbers(0.5) + 1] if expected.names else ()):
            found = {place for cell in row.cells for place in expected.places(cell.strip())}
            if len(found) * 2 > len(expected.names) and len(row.cells) >= self.width - 1:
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
        while full and self.touches_next(full[-1]) and full[-1] == header - 1 and self._is_under_header(header):
            header = full.pop()
        return header

    def _could_name(self, row: TextRow) -> bool:
        numbers, words = self.tally(self.over_numbers(row))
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
        if not self.touches_next(index):
            return False
        firsts = [other.cells[0].strip() for other in below]
        if 0 not in self.numeric:
            return True
        if self.width > 2:
            return all(map(str.isdigit, firsts)) and len(set(firsts)) == len(firsts)
        if self.delimiter in (",", BLANKS) and all("".join(other.cells).lstrip("-").isdigit() for other in below):
            complaint = "has one field and the rows have two, or else numbers that the delimiter has split"
            as_one = remedy("Read one column, with decimal commas", delimiter="|", decimal=",")
            raise self.refusal(row, complaint, as_one, skip_to(self.last_line(row)))
        return firsts == [str(number) for number in range(1, len(firsts) + 1)]

    def _by_comment(self, start: int) -> int | None:
        """A last `#` line that names the columns, as NumPy writes it."""
        if start == 0 or not is_hashed(row := self.rows[start - 1]):
            return None
        names = self.without_hash(row)
        numbers, words = self.tally(names)
        return start - 1 if len(trimmed(names)) <= self.width <= len(names) and words > numbers else None

    def _is_header(self, index: int) -> bool:
        """Whether a table's first line is its header, when nothing above it is."""
        row, line = self.rows[index], self.first_line + self.rows[index].line
        numbers, words = self.tally(self.over_numbers(row))
        if not numbers and (words or not self.numeric) and self.tally(row.cells)[1]:
            return True
        below = self.rows[index + 1] if index + 1 < len(self.rows) else row
        if not self.context.for_model and _numbers_are_names(row.cells, below.cells, after_words=words > 0):
            message = f"Line {line} holds numbers, but they look like names, so it was read as the header."
            self.notices.append(Notice("numeric_header", message, (), [remedy("Read it as a row", header=False)]))
            return True
        if words:
            raise self.refusal(row, "has both words and numbers where the rows have numbers", _AS_HEADER)
        message = f"Line {line} was read as a row, so the columns go by their position."
        self.notices.append(Notice("no_header", message, (), [_AS_HEADER]))
        return False

    def _check_lines_above(self) -> None:
        """Lines above the table are left out with a warning, unless one of them may be part of it."""
        above = self.rows[: self.first_row if self.top is None else self.top]
        if not above:
            return
        self.check_one_delimiter(above)
        counts = [self.tally(row.cells) for row in above]
        is_a_table = sum(numbers > max(words, 1) for numbers, words in counts) > 3
        for index, (row, (numbers, words)) in enumerate(zip(above, counts, strict=True)):
            is_aligned = self.top is None or (len(row.cells) >= self.width - 1 and self.has_numbers(row))
            could_be_row = numbers > max(words, 1) and (is_a_table or (is_aligned and not words))
            could_be_header = self.top is None and index == len(above) - 1 and self.touches_next(index)
            could_be_header &= numbers + words > 1 and (self.delimiter != BLANKS or numbers > words)
            if (could_be_row or could_be_header) and not is_hashed(row):
                raise self._misfit(row, above[-1])
        self.notices.insert(0, self.skipped(above))

    def _names(self, header: int, notices: list[Notice]) -> list[str]:
        row = self.rows[header]
        names = [name.strip() for name in self.without_hash(row)]
        below = [other.cells for other in self.rows if other.line > row.line and len(other.cells) == self.width]
        if not below:
            return names
        if len(names) == self.width - 1 and any(cells[-1].strip() for cells in below):
            message = "The header is one field short, so the first column was read as row names, the way R writes them."
            notices.append(Notice("row_names", message))
            names = ["", *names]
        elif len(trimmed(names)) > self.width or any(trimmed(cells[len(names) :]) for cells in below):
            raise self._misfit(row, row)
        return padded(names, self.width)

    def _after_units(self, header: int) -> int:
        index = header + 1
        while index < len(self.rows) - 1 and (self._is_units(row := self.rows[index]) or self._is_note(row)):
            shown = f"line {self.first_line + row.line}, {self.shown(row)}"
            self.notices.append(Notice("units_row", f"Left out {shown}, as units or notes under the header."))
            index += 1
        if index < len(self.rows) - 1 and not self.context.expected:
            row = self.rows[index]
            if self.tally(self.over_numbers(row))[1] == len(self.numeric) > 1:
                count = min(self.n_lines(header, self.end_of_header(index)), MOST_HEADER_ROWS)
                remedies = _header_of(count), skip_to(self.first_line + row.line - 1)
                raise self.refusal(row, "has words where the rows have numbers", *remedies)
        return index

    def _is_units(self, row: TextRow) -> bool:
        cells = [cell for cell in self.over_numbers(row) if not self.context.markers.says_nothing(cell)]
        units = sum(bool(_UNIT.fullmatch(cell[:200])) for cell in cells)
        return units * 2 > len(cells) and not any(map(is_numeric, cells))

    def _is_note(self, row: TextRow) -> bool:
        cells = self.over_numbers(row)
        numbers, words = self.tally(list(set(cells)))
        dashes = sum(set(cell) == {"-"} and not self.context.markers.is_missing(cell) for cell in cells)
        return not numbers and (max(words, dashes) >= 3 or (is_hashed(row) and len(row.cells) != self.width))

    def _misfit(self, row: TextRow, last_above: TextRow) -> InvalidInput:
        fields = f"has {counted(len(row.cells), 'field')}, but the rows below have {self.width}"
        fault = fields if len(row.cells) != self.width else "could be part of the table, but does not fit its columns"
        return self.refusal(row, fault, skip_to(self.last_line(last_above)))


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


def _header_of(count: int) -> Remedy:
    return remedy(f"Read the header as {count} lines", header_rows=count)


def _with_groups_of(left: list[str], cells: list[str]) -> list[str]:
    """A merged cell is saved in its first column alone, so a blank above a name stands for the group to its left."""
    if not cells[-1]:
        return cells
    return [*(cell or group for cell, group in zip(cells[:-1], left, strict=False)), cells[-1]]


def _repeats(names: Sequence[str]) -> bool:
    given = list(filter(None, names))
    return len(set(given)) < len(given)
