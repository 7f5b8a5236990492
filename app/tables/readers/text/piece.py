"""One piece of a text file as a block: by the quick parser, or by the csv module, which locates every error."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, InvalidInput, Place, RowError, clip, counted
from app.model.levels import Coded
from app.tables.readers.cells import CellReader, Locate, read_cells
from app.tables.readers.text.cutting import line_at
from app.tables.readers.text.layout import Layout
from app.tables.readers.text.lines import BLANKS, TextRow, decoded, records, split_lines
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.vectors import check_still_empty, read_vectors
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, Labels, ReadContext


@dataclass(frozen=True)
class Piece:
    source: Source
    offset: int
    data: bytes
    layout: Layout
    context: ReadContext

    def read(self, selected: ColumnSelection) -> Block:
        rows, readers = self.rows(), list(map(self._reader, selected.features.values()))
        values = read_cells(rows, selected.features, readers, self._locate)
        check_still_empty(rows, selected, is_number, self._locate)
        texts = {index: [row[index] for row in rows] for index in text_places(selected)}
        return block_of(values, texts, selected, self.context, self._locate, [row.is_bare for row in self._records])

    def read_quickly(self, selected: ColumnSelection) -> Block | None:
        """The block that `read` gives, or None to leave the piece to that."""
        from app.tables.readers.text.grid import Grid  # pyarrow is slow to load

        if not self.data.isascii() or b"\0" in self.data:
            decoded(self.data, lambda: self._first_line)
        if not (grid := Grid.of(self.data, self.layout.delimiter, len(self.layout.columns))):
            return None
        if self.context.options.exact_labels and selected.labels and self._has_padding():
            return None
        markers, notations, places = self.context.markers, self.layout.notations, list(selected.features.values())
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
            values = np.hstack([values, read_cells(rows, formatted, list(map(self._reader, places)), self._locate)])
            order = {index: place for place, index in enumerate([*plain, *places])}
            values = values[:, [order[index] for index in selected.features.values()]]
        coded = selected.labels.values() if selected.coded_labels else ()
        texts = {index: grid.texts(index, coded=index in coded) for index in text_places(selected)}
        return block_of(values, texts, selected, self.context, self._locate)

    def rows(self) -> list[list[str]]:
        """The cells of each row, as many as the table has columns."""
        width, found = len(self.layout.columns), self._records
        ragged = [
            number
            for number, record in enumerate(found)
            if len(record.cells) != width and not (record.is_bare or self.layout.fits(record.cells))
        ]
        if ragged:
            places = [Place(number + 1, self._first_line + found[number].line) for number in ragged[:MAX_PLACES]]
            fields = counted(len(found[ragged[0]].cells), "field")
            raise RowError("ragged_row", places, f"has {fields}, but the table has {counted(width, 'column')}")
        return [row.cells if len(row.cells) == width else (row.cells + [""] * width)[:width] for row in found]

    def _has_padding(self) -> bool:
        marks = (mark.encode() for mark in (self.layout.delimiter, "\n", "\r"))
        return any(
            mark + b" " in self.data or b" " + mark in self.data for mark in marks
        ) or self.data != self.data.strip(b" ")

    def _has_bare_row(self, values: Matrix) -> bool:
        """The grid takes a line of bare separators for a row like any other."""
        if not np.isnan(values[:, :1]).all(axis=1).any():
            return False
        bare = re.compile(rf'[\s"{re.escape(self.layout.delimiter)}]+')
        return any(bare.fullmatch(line.decode()) for line in self.data.splitlines())

    def _reader(self, column: int) -> CellReader:
        return partial(self.layout.notations[column].read, markers=self.context.markers)

    def _locate(self, row: int, name: str, column: int) -> Place:
        record = self._records[row]
        value = record.cells[column].strip() if column < len(record.cells) else ""
        line = None if self.context.options.transpose else self._first_line + record.line  # a flipped row has none
        return Place(row + 1, line, clip(name), clip(value))

    @cached_property
    def _first_line(self) -> int:
        return line_at(self.source, self.offset)

    @cached_property
    def _records(self) -> list[TextRow]:
        lines = split_lines(decoded(self.data, lambda: self._first_line))
        # A quote opens a field after a blank only if the blank is dropped.
        keeps_blanks = (
            bool(self.context.options.exact_labels) and f'{self.layout.delimiter} "'.encode() not in self.data
        )
        found = list(records(lines, self.layout.delimiter, keeps_blanks=keeps_blanks))
        for record in found:
            if record.lines > 1 and self._look_like_rows(lines[record.line : record.line + record.lines]):
                line = self._first_line + record.line
                detail = (
                    f"Line {line} opens a quote that line {line + record.lines - 1} closes, but those lines look like "
                    'rows. Remove both quotes, or write a field that is just a quote as """".'
                )
                raise InvalidInput("unclosed_quote", detail, [Place(line=line)])
        return [record for record in found if self.context.every_row or not record.is_bare]

    def _look_like_rows(self, lines: Sequence[str]) -> bool:
        """Most of the lines, each by itself, are rows with a number in the same column."""
        delimiter = None if self.layout.delimiter == BLANKS else self.layout.delimiter
        split = [line.split(delimiter) for line in lines if not line.isspace()]
        rows = [cells for cells in split if len(cells) == len(self.layout.columns)]
        columns = zip(*rows[:50], strict=True)
        return len(rows) > max(len(split) / 2, 1) and any(sum(map(is_number, cells)) > 1 for cells in columns)


def text_places(selected: ColumnSelection) -> set[int]:
    return {*selected.labels.values(), *([selected.vector.index] if selected.vector else [])}


def block_of(
    values: Matrix,
    texts: Mapping[int, Sequence[str]],
    selected: ColumnSelection,
    context: ReadContext,
    locate: Locate,
    bare: Sequence[bool] = (),
) -> Block:
    """From the features' values, and the cells of the columns at `text_places`."""
    if vector := selected.vector:
        elements = read_vectors(texts[vector.index], vector, context.markers, locate)
        values = np.hstack([elements, values]) if selected.features else elements
    labels: Labels = {name: texts[index] for name, index in selected.labels.items()}
    if not context.options.exact_labels:
        labels |= {
            name: [*map(str.strip, texts[i])] for name, i in selected.labels.items() if not isinstance(texts[i], Coded)
        }
    return Block(values, labels, locate, bare=np.array(bare) if any(bare) else None)
