"""A text file or a sheet with a variable in each row: flip it, then read it as usual."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, takewhile
from typing import Any

from app.errors import Notice, Remedy, RowError, listing, quote, remedy
from app.tables.names import Names
from app.tables.readers.text.layout import LineTable
from app.tables.readers.text.lines import BLANKS, TextRow
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.sample import Sample, Shape, is_hashed, skip_to, trimmed
from app.tables.table import Block, Column, ColumnSelection, Kind, ReadContext, Section, Wrapper, kind_of

_PROBED_CELLS = 50_000
_DONE_BEFORE_FLIPPING = dict.fromkeys(["skip_rows", "skip_footer", "header_rows", "ignore_columns"])

Flip = Callable[[Iterable[list[Any]], ReadContext], LineTable]


class Transposed(Wrapper):
    def __init__(self, sample: Sample, context: ReadContext, reopen: Callable[[ReadContext], LineTable], flip: Flip):
        """`reopen` opens the table as it was saved, and `flip` makes a table whose columns are the given rows."""
        saved = _Saved(sample, context, reopen)
        delimiter = "\t" if sample.delimiter == BLANKS else sample.delimiter
        flipped = flip(saved.variables(), context.changed(delimiter=delimiter, **_DONE_BEFORE_FLIPPING))
        super().__init__(flipped)
        self.notices = [*saved.notices, *self.notices]
        if context.options.header_rows:
            self.columns[0] = replace(self.columns[0], is_label=True)
        is_named = any(column.name for column in self.columns)
        self._row_names = saved.column_names()[is_named : -flipped.lines_below or None]
        if self._row_names:
            self.end_remedies = self._without(0) if is_named else self.end_remedies[0], self._without(-1)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        return self.inner.blocks(selected)

    def sections(self, size: int) -> Sequence[Section | None]:
        return [None]  # since each part would have to flip the whole again

    def explain(self, error: RowError) -> RowError:
        """As saved, the row at fault is a column, which may be an annotation."""
        row = error.places[0].row or 0
        is_mostly_gaps = sum(place.row == row for place in error.places) >= max(min(len(self.columns) - 1, 10), 2)
        if not 0 < row <= len(self._row_names) or (error.code == "missing_value" and not is_mostly_gaps):
            return error
        return error.changed(remedies=[self._without(row - 1), *error.remedies])

    def _without(self, row: int) -> Remedy:
        name = self._row_names[row]
        return remedy(f"Leave out the file's column {quote(name)}, as an annotation", ignore_columns=name)


class _Saved(Shape):
    """The file as it was saved: where its table starts, and which of its columns become rows."""

    def __init__(self, sample: Sample, context: ReadContext, reopen: Callable[[ReadContext], LineTable]) -> None:
        super().__init__(sample, context)
        titles, size = 0, context.options.header_rows or 1
        while context.options.skip_rows is None and titles < len(self.rows) - 1 and self._is_title(titles):
            titles += 1
        self.check_one_delimiter(self.rows[:titles])
        self.notices = [self.skipped(self.rows[:titles])] if titles else []

        first = self.rows[titles]
        told = context.changed(delimiter=self.delimiter, skip_rows=self.first_line + first.line - 1, header_rows=size)
        limits = context.limits.model_copy(update={"max_columns": context.limits.max_cells})
        self._table = reopen(replace(told.changed(header=None), limits=limits, expected=(), every_row=True))
        self._header = [column.name or "" for column in self._table.columns]
        below = [row for row in self.rows if row.number >= first.number + size and len(row.cells) == len(self._header)]
        self._kinds = self._kinds_of_columns(below)
        names = Names([Column(cell or None, kind) for cell, kind in zip(self._header, self._kinds, strict=True)])
        places = names.without(context.options.ignore_columns or ())
        self._places = self._without_annotations(places, [row.cells for row in below])

    def variables(self) -> Iterator[list[Any]]:
        """The header and each row below it, without the columns that are left out."""
        places, limits = self._places, self.context.limits
        for count, row in enumerate(chain([self._header], self._rows_below()), 1):
            limits.check("max_cells", count * len(places), "A table to transpose")
            limits.check("max_columns", count, "The number of rows to transpose", "Use fewer")
            yield row if len(places) == len(row) else [row[place] for place in places]

    def column_names(self) -> list[str]:
        """What `ignore_columns` calls each column that became a line."""
        cells = {place: self._header[place] for place in self._places}
        used = {place: cell for place, cell in cells.items() if cell or self._kinds[place] != "empty"}
        return [cell if cell and not is_number(cell) else f"x{place + 1}" for place, cell in used.items()]

    def _is_title(self, index: int) -> bool:
        row = self.rows[index]
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if is_hashed(row):  # unless it is the header: the last line above the numbers, and as wide as they are
            numbers, words = self.tally(self.over_numbers(self.rows[index + 1]))
            is_header = filled > 1 and len(self.without_hash(row)) == self.width and not is_hashed(self.rows[index + 1])
            return not (is_header and (numbers > words or (self.context.options.header_rows or 0) > 1))
        is_setting = len(trimmed(row.cells)) == 2 < self.width - 1
        is_setting &= len(row.cells) == 2 or not self.has_numbers(row)
        return is_setting or filled == 1 < self.width - 1

    def _kinds_of_columns(self, below: list[TextRow]) -> list[Kind]:
        """Judged by the variables that are numbers, since any other has words in every column."""
        rows = [row.cells for row in below if self.has_numbers(row)]
        rows = rows[:: len(rows) // max(min(_PROBED_CELLS // self.width, 100), 5) + 1] or [["0"] * len(self._header)]
        return [kind_of(*self.tally(cells)) for cells in zip(*rows, strict=True)]

    def _without_annotations(self, places: list[int], rows: list[list[str]]) -> list[int]:
        """One column before the numbers names the variables: the first in which no name repeats, or else the first."""
        used = [place for place in places if self._kinds[place] != "empty"] or places
        leading = takewhile(lambda place: self._kinds[place] == "text", used)
        naming = next((place for place in leading if len({row[place] for row in rows}) == len(rows)), used[0])
        annotations = {place for place in used if self._kinds[place] == "text" and place != naming}
        if names := [self._header[place] or f"x{place + 1}" for place in sorted(annotations)]:
            message = f"Left out {listing(names)} before flipping the table, as annotations: they hold text."
            self.notices.append(Notice("annotation_columns", message, names))
        return [place for place in places if place not in annotations]

    def _rows_below(self) -> Iterator[list[Any]]:
        try:
            yield from (row for row in self._table.rows() if row.count("") < len(row))
        except RowError as error:
            error, line = self._table.explain(error.after(None)), error.places[0].line or 0
            is_near_top = line < self.last_line(self.rows[len(self.rows) // 2])
            raise error.changed(remedies=error.remedies or [skip_to(line)] * is_near_top) from None
