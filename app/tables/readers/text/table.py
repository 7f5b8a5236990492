"""A text file as a table: laid out from its first lines, trimmed at its end, and read in pieces."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import MAX_PLACES, InvalidInput, Place, RowError, counted
from app.tables.names import Ignoring
from app.tables.readers.text.layout import LineTable
from app.tables.readers.text.lines import BLANKS, TextRow, decoded, last_lines, line_at, pieces, records
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.sample import padded, take_sample
from app.tables.readers.text.transpose import Transposed
from app.tables.source import Source, Spool, StartAgain
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload

_BAND = 256  # cells are kept joined in bands of this many columns; apart, each would take 60 bytes


def open_table(upload: Upload, context: ReadContext) -> Table:
    if context.options.transpose:
        memory.reserve(2 * upload.source.size, "A table to transpose")
        reopen, flip = partial(TextTable, upload.source), partial(_flip, upload.scratch.spool())
        return Transposed(take_sample(upload.source, context)[0], context, reopen, flip)
    table = TextTable(upload.source, context)
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table


class TextTable(LineTable):
    is_text = True
    piece_bytes = 1 << 20
    small_bytes = 1 << 11  # for a file up to this size the csv module is the quicker

    def __init__(self, source: Source, context: ReadContext) -> None:
        sample, offsets, stop = take_sample(source, context)
        super().__init__(sample, context)
        self.source, self._span = source, range(offsets[self.lines_above], stop)
        self._has_seen_end = False
        if source.is_whole:
            self._trim_end()

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        span = range(section.start, section.stop) if section else self._span
        cut = self._pieces if self._has_seen_end else self._arriving_pieces
        for piece in cut(span, max(int(self.piece_bytes / selected.growth), 1)):
            yield partial(piece.read, selected)

    def rows(self) -> Iterator[list[str]]:
        for piece in self._pieces(self._span, self.piece_bytes):
            check_cancelled()
            yield from piece.rows()

    def sections(self, size: int) -> Sequence[Section | None]:
        """Only a pass from the start can tell a line end inside a quote from one outside, so this reads the file."""
        cuts = [self._span.start]
        for piece in self._pieces(self._span, min(size, self.piece_bytes)):
            if piece.offset - cuts[-1] >= size:
                cuts.append(piece.offset)
        spans = pairwise([*cuts, self._span.stop])
        return [Section(start, stop, 0 if start == cuts[0] else None) for start, stop in spans]

    def explain(self, error: RowError) -> RowError:
        if not self._has_seen_end:
            raise StartAgain
        return super().explain(error)

    def _pieces(self, span: range, size: int) -> Iterator["Piece"]:
        return (Piece(self, *piece) for piece in pieces(self.source, span, size, self.delimiter, self.context))

    def _arriving_pieces(self, span: range, size: int) -> Iterator["Piece"]:
        """The pieces, on the guess that the file ends in an ordinary row, which is checked once the end is there."""
        for piece in self._pieces(span, size):
            if self.source.is_whole:
                known = len(self.notices)
                self._trim_end()
                if len(self.notices) > known or self._span.stop < piece.offset:
                    raise StartAgain
                yield from self._pieces(range(piece.offset, self._span.stop), size)
                return
            yield piece

    def _trim_end(self) -> None:
        """Leave out the blank lines at the end, and a total."""
        start = self._span.start
        lines = last_lines(self.source, self._span, self.delimiter)
        last = next(lines, nothing := range(start, start))
        if last.start > start and self._drops_total(self._cells(last)):
            last = next(lines, nothing)
        self._span, self._has_seen_end = range(start, last.stop), True

    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        number, stop = line_at(self.source, self._span.stop), self._span.stop
        for line in last_lines(self.source, self._span, self.delimiter):
            number -= line_at(self.source, stop, start=line.stop) - 1
            stop = line.start
            yield number, self._cells(line)

    def _cells(self, line: range) -> list[str]:
        """One blank if the line is too long for a look, or has an odd quote, which closes a field from above."""
        is_long = len(line) > 64 * len(self.columns) + 10_000
        if is_long or (data := self.source.read(line.start, len(line))).count(b'"') % 2:
            return [""]
        return next((row.cells for row in records([data.decode(errors="replace")], self.delimiter)), [""])


class Piece:
    """Some whole records, read by the quick parser or else by the csv module, which locates every error."""

    def __init__(self, table: TextTable, offset: int, data: bytes) -> None:
        self.table, self.offset, self.data = table, offset, data

    def read(self, selected: ColumnSelection) -> Block:
        block = self.table.source.size > self.table.small_bytes and self.read_quickly(selected)
        return block or self.table.read_rows(self.rows(), selected, self._locate)

    def read_quickly(self, selected: ColumnSelection) -> Block | None:
        """The block that the csv module would give, or None to leave the piece to that."""
        from app.tables.readers.text.grid import Grid  # pyarrow is slow to load

        table, places = self.table, list(selected.features.values())
        markers, notations = table.context.markers, table.notations
        if not self.data.isascii() or b"\0" in self.data:
            decoded(self.data, lambda: self._first_line)
        if not (grid := Grid.of(self.data, table.delimiter, len(table.columns))):
            return None
        if table.context.options.exact_labels and selected.labels and self._has_padding():
            return None
        decimal = notations[places[0] if places else 0].decimal
        plain = [index for index in places if notations[index].is_plain and notations[index].decimal == decimal]
        if grid.has_three_decimals([index for index in plain if not notations[index].decimal_is_sure], decimal):
            plain = [index for index in plain if notations[index].decimal_is_sure]
        missing = {form for word in markers.spellings for form in (word, word.lower(), word.upper())}
        if (values := grid.numbers(plain, decimal, missing)) is None or self._has_bare_row(values):
            return None
        if not all(markers.is_missing(cell) for index in selected.empty.values() for cell in set(grid.texts(index))):
            return None
        if grid.has_multiline_field:
            _ = self._records  # refuses stray quotes
        if len(plain) < len(selected.features):
            taken = set(plain)
            formatted = {name: index for name, index in selected.features.items() if index not in taken}
            places = list(formatted.values())
            rows = [dict(zip(places, cells, strict=True)) for cells in zip(*map(grid.texts, places), strict=True)]
            values = np.hstack([values, table.numbers(rows, formatted, self._locate)])
            order = {index: place for place, index in enumerate([*plain, *places])}
            values = values[:, [order[index] for index in selected.features.values()]]
        coded = selected.labels.values() if selected.coded_labels else ()
        return table.block(values, lambda index: grid.texts(index, coded=index in coded), selected, self._locate)

    def rows(self) -> list[list[str]]:
        """The cells of each row, as many as the table has columns."""
        width, found = len(self.table.columns), self._records
        uneven = (number for number, record in enumerate(found) if len(record.cells) != width and not record.is_bare)
        if ragged := [number for number in uneven if not self.table.fits(found[number].cells)]:
            places = [Place(number + 1, self._first_line + found[number].line) for number in ragged[:MAX_PLACES]]
            fields = counted(len(found[ragged[0]].cells), "field")
            raise RowError("ragged_row", places, f"has {fields}, but the table has {counted(width, 'column')}")
        return [padded(record.cells, width) for record in found]

    def _has_padding(self) -> bool:
        marks = (mark.encode() for mark in (self.table.delimiter, "\n", "\r"))
        is_padded = self.data != self.data.strip(b" ")
        return is_padded or any(mark + b" " in self.data or b" " + mark in self.data for mark in marks)

    def _has_bare_row(self, values: Matrix) -> bool:
        """The grid takes a line of bare separators for a row like any other."""
        if not np.isnan(values[:, :1]).all(axis=1).any():
            return False
        bare = re.compile(rf'[\s"{re.escape(self.table.delimiter)}]+')
        return any(bare.fullmatch(line.decode()) for line in self.data.splitlines())

    def _locate(self, row: int, name: str, column: int) -> Place:
        record = self._records[row]
        return self.table.place(row, name, column, self._first_line + record.line, record.cells)

    @cached_property
    def _first_line(self) -> int:
        return line_at(self.table.source, self.offset)

    @cached_property
    def _records(self) -> list[TextRow]:
        # Not by `str.splitlines`, which also splits at characters that a label may hold.
        lines = list(io.StringIO(decoded(self.data, lambda: self._first_line), newline=""))
        delimiter, context = self.table.delimiter, self.table.context
        # A quote opens a field after a blank only if the blank is dropped.
        keeps_blanks = bool(context.options.exact_labels) and f'{delimiter} "'.encode() not in self.data
        found = list(records(lines, delimiter, keeps_blanks=keeps_blanks))
        for record in found:
            if record.lines > 1 and self._look_like_rows(lines[record.line : record.line + record.lines]):
                line = self._first_line + record.line
                detail = (
                    f"Line {line} opens a quote that line {line + record.lines - 1} closes, but those lines look like "
                    'rows. Remove both quotes, or write a field that is just a quote as """".'
                )
                raise InvalidInput("unclosed_quote", detail, [Place(line=line)])
        return [record for record in found if context.every_row or not record.is_bare]

    def _look_like_rows(self, lines: Sequence[str]) -> bool:
        """Most of the lines, each by itself, are rows with a number in the same column."""
        delimiter = None if self.table.delimiter == BLANKS else self.table.delimiter
        split = [line.split(delimiter) for line in lines if not line.isspace()]
        rows = [cells for cells in split if len(cells) == len(self.table.columns)]
        columns = zip(*rows[:50], strict=True)
        return len(rows) > max(len(split) / 2, 1) and any(sum(map(is_number, cells)) > 1 for cells in columns)


def _flip(spool: Spool, rows: Iterable[list[str]], context: ReadContext) -> TextTable:
    joined = [["\0".join(row[start : start + _BAND]) for start in range(0, len(row), _BAND)] for row in rows]
    for band in zip(*joined, strict=True):
        check_cancelled()
        writer = csv.writer(text := io.StringIO(), delimiter=context.options.delimiter or ",")
        writer.writerows(zip(*(part.split("\0") for part in band), strict=True))
        spool.write(text.getvalue().encode())
    return TextTable(spool, context)
