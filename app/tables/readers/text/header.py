"""Where the table starts: which line names the columns, and which holds the first row."""

import re
from collections.abc import Sequence
from itertools import pairwise

from app.errors import InvalidInput, Notice, counted, remedy
from app.names import NameIndex
from app.tables.options import MOST_HEADER_ROWS
from app.tables.readers.text.header_lines import AS_HEADER, HeaderLines, Top, header_of, joined_names, repeats
from app.tables.readers.text.lines import BLANKS, TextRow
from app.tables.readers.text.numbers import UNIT, is_number, is_numeric, parse
from app.tables.readers.text.shape import is_hashed, skip_to, trimmed

_UNIT = re.compile(rf"[(\[].*[)\]]|[^\d]*[/%‰°µ$€£].{{0,8}}|(?i:{UNIT})")
_YEARS = range(1800, 2200)


class HeaderFinder(HeaderLines):
    def find_top(self) -> Top:
        options = self.context.options
        header = self._by_expected_names() if options.header is not False else None
        if header is None and options.skip_rows is None:
            header = self._by_words()
        start = header if header is not None else 0 if options.skip_rows is not None else self.first_row()
        if header is None and options.skip_rows is None and options.header is not False:
            header = self._by_comment(start)
        if options.header_rows:
            return self._of_given_size(header, start, options.header_rows)
        top = Top(header, start, self.width)
        if options.header is False:
            top.header = None
        elif header is None and (options.header or self._is_header(start, top.notices)):
            top.header = start
        self._check_lines_above(top)
        if top.header is not None:
            top.names = self._names(top, top.header)
            self._check_repeats(top.header, top.names)
            top.first_row = self._after_units(top)
        return top

    def _of_given_size(self, found: int | None, start: int, size: int) -> Top:
        """The header's lines take in the one that was found and any below it that lack numbers, then those above."""
        last = self._end_of_header(start if found is None else found)
        header = start if found is None else found
        highest = self._start_of_header(header)
        if found is None and last == start and highest < start:  # all of it may lie above the first numbers
            last -= 1
        while header > highest and self._size(header - 1, last) <= size:
            header -= 1
        lines = [index for index in range(header, len(self.rows))[:size] if self._size(header, index) <= size]
        top = Top(header, lines[-1] + 1, self.width)
        self._check_lines_above(top)
        top.names = self._joined(top, lines)
        return top

    def _joined(self, top: Top, lines: Sequence[int]) -> list[str]:
        first = self._names(top, lines[0])
        later = [self.without_hash(row) if is_hashed(row := self.rows[index]) else row.cells for index in lines[1:]]
        return joined_names([first, *((cells + [""] * top.width)[: top.width] for cells in later)])

    def _check_repeats(self, header: int, names: list[str]) -> None:
        """Names that repeat may be one line of a longer header. They are no fault if those columns go unused."""
        options = self.context.options
        used = [name for name in names if name not in (options.ignore_columns or ())]
        if self.context.expected or options.transpose or not repeats(used):
            return
        last = self._end_of_header(header)
        has_groups = last == header < len(self.rows) - 2 and any(a and a == b for a, b in pairwise(names))
        if has_groups and repeats(self.over_numbers(self.rows[last + 1])):  # as depths repeat under each group
            last += 1
        lines = range(self._start_of_header(header), last + 1)
        count = self._size(lines[0], lines[-1])
        if 1 < count <= MOST_HEADER_ROWS and not repeats(self._joined(Top(lines[0], lines[-1], self.width), lines)):
            complaint = f"repeats a name, but the header may take {count} lines"
            raise self.refusal(self.rows[header], complaint, header_of(count), code="repeated_name")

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
        while full and self._touches_next(full[-1]) and full[-1] == header - 1 and self._is_under_header(header):
            header = full.pop()
        return header

    def _could_name(self, row: TextRow) -> bool:
        numbers, words = self.count_numbers_and_words(self.over_numbers(row))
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
        numbers, words = self.count_numbers_and_words(names)
        return start - 1 if len(trimmed(names)) <= self.width <= len(names) and words > numbers else None

    def _is_header(self, index: int, notices: list[Notice]) -> bool:
        """Whether a table's first line is its header, when nothing above it is."""
        row, line = self.rows[index], self.first_line + self.rows[index].line
        numbers, words = self.count_numbers_and_words(self.over_numbers(row))
        if not numbers and (words or not self.numeric) and self.count_numbers_and_words(row.cells)[1]:
            return True
        below = self.rows[index + 1] if index + 1 < len(self.rows) else row
        if not self.context.for_model and _numbers_are_names(row.cells, below.cells, after_words=words > 0):
            message = f"Line {line} holds numbers, but they look like names, so it was read as the header."
            notices.append(Notice("numeric_header", message, (), [remedy("Read it as a row", header=False)]))
            return True
        if words:
            raise self.refusal(row, "has both words and numbers where the rows have numbers", AS_HEADER)
        message = f"Line {line} was read as a row, so the columns go by their position."
        notices.append(Notice("no_header", message, (), [AS_HEADER]))
        return False

    def _check_lines_above(self, top: Top) -> None:
        """Lines above the table are left out with a warning, unless one of them may be part of it."""
        above = self.rows[: top.first_row if top.header is None else top.header]
        if not above:
            return
        self.check_one_delimiter(above)
        counts = [self.count_numbers_and_words(row.cells) for row in above]
        is_a_table = sum(numbers > max(words, 1) for numbers, words in counts) > 3
        for index, (row, (numbers, words)) in enumerate(zip(above, counts, strict=True)):
            is_aligned = top.header is None or (len(row.cells) >= self.width - 1 and self.has_numbers(row))
            could_be_row = numbers > max(words, 1) and (is_a_table or (is_aligned and not words))
            could_be_header = top.header is None and index == len(above) - 1 and self._touches_next(index)
            could_be_header &= numbers + words > 1 and (self.delimiter != BLANKS or numbers > words)
            if (could_be_row or could_be_header) and not is_hashed(row):
                raise self._misfit(row, above[-1])
        top.notices.insert(0, self.skipped(above))

    def _names(self, top: Top, header: int) -> list[str]:
        row = self.rows[header]
        names = self.without_hash(row) if is_hashed(row) else row.cells
        below = [other.cells for other in self.rows if other.line > row.line and len(other.cells) == self.width]
        if not below:
            top.width = len(names)
        elif len(names) == self.width - 1 and any(cells[-1].strip() for cells in below):
            message = "The header is one field short, so the first column was read as row names, the way R writes them."
            top.notices.append(Notice("row_names", message))
            names = ["", *names]
        elif len(trimmed(names)) > self.width or any(trimmed(cells[len(names) :]) for cells in below):
            raise self._misfit(row, row)
        return [name.strip() for name in (names + [""] * top.width)[: top.width]]

    def _after_units(self, top: Top) -> int:
        index = (top.header or 0) + 1
        while index < len(self.rows) - 1 and (self._is_units(row := self.rows[index]) or self._is_note(row)):
            shown = f"line {self.first_line + row.line}, {self.shown(row)}"
            top.notices.append(Notice("units_row", f"Left out {shown}, as units or notes under the header."))
            index += 1
        if index < len(self.rows) - 1 and not self.context.expected:
            row = self.rows[index]
            if self.count_numbers_and_words(self.over_numbers(row))[1] == len(self.numeric) > 1:
                count = min(self._size(top.header or 0, self._end_of_header(index)), MOST_HEADER_ROWS)
                remedies = header_of(count), skip_to(self.first_line + row.line - 1)
                raise self.refusal(row, "has words where the rows have numbers", *remedies)
        return index

    def _is_units(self, row: TextRow) -> bool:
        cells = [cell for cell in self.over_numbers(row) if not self.context.markers.says_nothing(cell)]
        units = sum(bool(_UNIT.fullmatch(cell[:200])) for cell in cells)
        return units * 2 > len(cells) and not any(map(is_numeric, cells))

    def _is_note(self, row: TextRow) -> bool:
        cells = self.over_numbers(row)
        numbers, words = self.count_numbers_and_words(list(set(cells)))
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
