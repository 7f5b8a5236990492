"""A text file with a variable in each row: flip it, then read it as usual."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice, takewhile

from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, Place, RowError, clip, counted, listing
from app.tables.names import Names
from app.tables.readers.ignoring import kept_places
from app.tables.readers.text.cutting import line_at, pieces
from app.tables.readers.text.header_lines import joined_names
from app.tables.readers.text.layout import split_sample
from app.tables.readers.text.lines import BLANKS, Sample, TextRow, decoded, records, split_lines, take_sample
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.quotes import check_quotes
from app.tables.readers.text.shape import LONGEST_FOOTER, Shape, footer_advice, is_hashed, trimmed
from app.tables.readers.text.table import PIECE_BYTES, TextTable, advised
from app.tables.source import Scratch, Source
from app.tables.table import Column, Kind, ReadContext, kind_of

_BAND = 256  # cells are kept joined in bands of this many columns; apart, each would take 60 bytes
_PROBED_CELLS = 50_000
_DONE_BEFORE_FLIPPING = dict.fromkeys(["skip_rows", "skip_footer", "header_rows", "ignore_columns"])


class TransposedTable(TextTable):
    is_divisible = False

    def __init__(self, source: Source, context: ReadContext, scratch: Scratch) -> None:
        saved = _Saved(source, take_sample(source, context), context)
        delimiter = "\t" if saved.delimiter == BLANKS else saved.delimiter
        options = context.options.model_copy(update={"delimiter": delimiter, **_DONE_BEFORE_FLIPPING})
        super().__init__(saved.flipped(delimiter, scratch), replace(context, options=options))
        self.notices = [*saved.notices, *self.notices]
        if context.options.header_rows:
            self.columns[0] = replace(self.columns[0], is_label=True)
        is_named = any(column.name for column in self.columns)
        self._row_names = saved.column_names()[is_named : -self._lines_below or None]
        if self._row_names:
            self.end_remedies = self._without(0) if is_named else "header=true", self._without(-1)

    def explain(self, error: RowError) -> RowError:
        row = error.places[0].row or 0
        if not 0 < row <= len(self._row_names) or (error.code == "missing_value" and not self._is_mostly_gaps(error)):
            return error
        return advised(error, f"As saved it is a column, which may be an annotation. Send {self._without(row - 1)}")

    def _is_mostly_gaps(self, error: RowError) -> bool:
        in_first_row = sum(place.row == error.places[0].row for place in error.places)
        return in_first_row >= max(min(len(self.columns) - 1, 10), 2)

    def _without(self, row: int) -> str:
        return f"ignore_columns={clip(self._row_names[row], 200)}"


class _Saved(Shape):
    """The file as it was saved: where its table starts, and which of its columns become rows."""

    def __init__(self, source: Source, sample: Sample, context: ReadContext) -> None:
        delimiter, found = split_sample(sample, context)
        super().__init__([row for row in found if not row.is_bare], delimiter, context, sample.first_line)
        self._source, self.notices = source, list[Notice]()
        titles = 0
        while context.options.skip_rows is None and titles < len(self.rows) - 1 and self._is_title(titles):
            titles += 1
        if titles:
            self.check_one_delimiter(self.rows[:titles])
            self.notices.append(self.skipped(self.rows[:titles]))

        first = self.rows[titles]
        top = list(
            takewhile(lambda row: row.number - first.number < (context.options.header_rows or 1), self.rows[titles:])
        )
        below = self.rows[titles + len(top) :]
        self._span = range(sample.offsets[first.line], sample.stop)
        self._top = [self._first_cells(row) for row in top]
        self._header = joined_names(self._top) if len(top) > 1 else self._top[0]
        self._kinds = self._kinds_of_columns(below)
        self._places = self._without_annotations(self._not_ignored(), below)

    def flipped(self, delimiter: str, scratch: Scratch) -> Source:
        places, limits = self._places, self.context.limits
        bands: list[list[str]] = [[] for _ in range(0, len(places), _BAND)]
        for count, row in enumerate(chain([self._header], self._rows_below()), 1):
            limits.check("max_cells", count * len(places), "A table to transpose")
            limits.check("max_columns", count, "The number of rows to transpose", "Send fewer")
            cells = row if len(places) == self.width else [row[place] for place in places]
            for number, band in enumerate(bands):
                band.append("\0".join(cells[number * _BAND : (number + 1) * _BAND]))
        spool = scratch.spool()
        while bands:
            check_cancelled()
            text = io.StringIO()
            rows = zip(*(part.split("\0") for part in bands.pop(0)), strict=True)
            csv.writer(text, delimiter=delimiter).writerows(rows)
            spool.write(text.getvalue().encode())
        return spool

    def column_names(self) -> list[str]:
        """What `ignore_columns` calls each column that became a line."""
        cells = {place: self._header[place].strip() for place in self._places}
        return [
            cell if cell and not is_number(cell) else f"x{place + 1}"
            for place, cell in cells.items()
            if cell or self._kinds[place] != "empty"
        ]

    def _is_title(self, index: int) -> bool:
        row = self.rows[index]
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if is_hashed(row):  # unless it is the header: the last line above the numbers, and as wide as they are
            numbers, words = self.census(self.over_numbers(self.rows[index + 1]))
            is_header = filled > 1 and len(self.without_hash(row)) == self.width and not is_hashed(self.rows[index + 1])
            return not (is_header and (numbers > words or (self.context.options.header_rows or 0) > 1))
        is_setting = len(trimmed(row.cells)) == 2 < self.width - 1
        is_setting &= len(row.cells) == 2 or not self.census(self.over_numbers(row))[0]
        return is_setting or filled == 1 < self.width - 1

    def _first_cells(self, row: TextRow) -> list[str]:
        cells = self.without_hash(row) if is_hashed(row) else row.cells
        cells = ["", *cells] if len(cells) == self.width - 1 else cells  # R's header leaves out the corner
        if len(cells) != self.width:
            raise self._ragged(line := self.first_line + row.line, cells, _skip_advice(line))
        return cells

    def _kinds_of_columns(self, below: Sequence[TextRow]) -> list[Kind]:
        rows = [row.cells for row in below if len(row.cells) == self.width and self.census(self.over_numbers(row))[0]]
        rows = rows[:: len(rows) // max(min(_PROBED_CELLS // self.width, 100), 5) + 1]
        return [kind_of(*self.census(cells)) for cells in zip(*rows or [["0"] * self.width], strict=True)]

    def _not_ignored(self) -> list[int]:
        if not (ignored := self.context.options.ignore_columns):
            return list(range(self.width))
        # Every column also answers to its place, since only the flipped table shows whether the first line is names.
        cells = [cell.strip() for cell in self._header]
        by_place = {f"x{place + 1}": place for place in range(self.width)}
        gone = {by_place[name] for name in ignored if name in by_place and name not in cells}
        named = [name for name in ignored if name not in by_place or name in cells]
        columns = [Column(cell or None, kind) for cell, kind in zip(cells, self._kinds, strict=True)]
        return [place for place in kept_places(Names(columns), named) if place not in gone]

    def _without_annotations(self, places: list[int], below: Sequence[TextRow]) -> list[int]:
        """One column before the numbers names the variables: the first in which no name repeats, or else the first."""
        used = [place for place in places if self._kinds[place] != "empty"]
        if not used:
            return places
        rows = [row.cells for row in below if len(row.cells) == self.width]
        leading = takewhile(lambda place: self._kinds[place] == "text", used)
        naming = next((place for place in leading if len({row[place] for row in rows}) == len(rows)), used[0])
        annotations = {place for place in used if self._kinds[place] == "text" and place != naming}
        if annotations:
            names = listing(self._header[place].strip() or f"x{place + 1}" for place in sorted(annotations))
            message = f"Left out {names} before flipping the table, as annotations: they hold text."
            self.notices.append(Notice("annotation_columns", message))
        return [place for place in places if place not in annotations]

    def _rows_below(self) -> Iterator[list[str]]:
        found = islice(self._records(), len(self._top), None)
        for offset, record in found:
            if len(record.cells) != self.width:
                line = line_at(self._source, offset) + record.line
                rest = [record, *(later for _, later in islice(found, LONGEST_FOOTER))]
                if len(rest) <= LONGEST_FOOTER and all(len(later.cells) != self.width for later in rest):
                    advice = footer_advice((self.context.options.skip_footer or 0) + len(rest))
                elif line < self.last_line(self.rows[len(self.rows) // 2]) and not any(map(is_number, record.cells)):
                    advice = _skip_advice(line)
                else:
                    advice = "Or send the right delimiter"
                raise self._ragged(line, record.cells, advice)
            yield record.cells

    def _records(self) -> Iterator[tuple[int, TextRow]]:
        for offset, data in pieces(self._source, self._span, PIECE_BYTES, self.delimiter, self.context):
            check_cancelled()
            first_line = partial(line_at, self._source, offset)
            lines = split_lines(decoded(data, first_line))
            for record in records(lines, self.delimiter):
                if record.lines > 1:
                    check_quotes(lines, record, self.delimiter, self.width, first_line)
                if not record.is_bare:
                    yield offset, record

    def _ragged(self, line: int, cells: list[str], advice: str) -> InvalidInput:
        detail = f"Line {line} has {counted(len(cells), 'field')}, but the others have {self.width}. Correct it."
        return InvalidInput("ragged_row", f"{detail} {advice}.", [Place(line=line)])


def _skip_advice(line: int) -> str:
    return f"If the table starts below it, the lines down to it should be left out. Send skip_rows={line}"
