"""One piece of a text file, and the careful reader that cleans its numbers and locates its errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, Place, RowError, clip, counted
from app.model.levels import Coded
from app.tables.readers.cells import CellReader, check_still_empty, read_cells
from app.tables.readers.text.cutting import line_at
from app.tables.readers.text.layout import Layout
from app.tables.readers.text.lines import TextRow, decoded, records, split_lines
from app.tables.readers.text.numbers import is_number
from app.tables.readers.text.quotes import check_quotes
from app.tables.readers.text.vectors import read_vectors, vector_length
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, Labels, ReadContext


def text_places(selected: ColumnSelection) -> set[int]:
    return {*selected.labels.values(), *([selected.vector.index] if selected.vector else [])}


def _stripped(cells: Sequence[str]) -> Sequence[str]:
    return cells if isinstance(cells, Coded) else list(map(str.strip, cells))


@dataclass(frozen=True)
class Piece:
    source: Source
    offset: int
    data: bytes
    layout: Layout
    context: ReadContext

    def read(self, selected: ColumnSelection) -> Block:
        rows = self._padded_rows()
        values = read_cells(rows, selected.features, list(map(self.reader, selected.features.values())), self.locate)
        check_still_empty(rows, selected, is_number, lambda cell: vector_length([cell]), self.locate)
        texts = {index: [row[index] for row in rows] for index in text_places(selected)}
        return self.block(values, texts, selected)

    def block(self, features: Matrix, texts: Mapping[int, Sequence[str]], selected: ColumnSelection) -> Block:
        """`texts` has the cells of the columns at `text_places`."""
        values = features
        if vector := selected.vector:
            values = read_vectors(texts[vector.index], vector, self.context.markers, self.locate)
            values = np.hstack([values, features]) if selected.features else values
        labels: Labels = {name: _stripped(texts[index]) for name, index in selected.labels.items()}
        return Block(values, labels, self.locate)

    def reader(self, column: int) -> CellReader:
        return partial(self.layout.notations[column].read, markers=self.context.markers)

    def locate(self, row: int, name: str, column: int) -> Place:
        record = self._records[row]
        value = record.cells[column].strip() if column < len(record.cells) else ""
        line = None if self.context.options.transpose else self._first_line + record.line  # a flipped row has none
        return Place(row + 1, line, clip(name), clip(value))

    def check_quotes(self) -> None:
        """For a reader that lets a quoted field span lines without a look at them."""
        if any(line.count(b'"') % 2 for line in self.data.splitlines()):
            _ = self._records

    def text(self) -> str:
        return decoded(self.data, lambda: self._first_line)

    @cached_property
    def _first_line(self) -> int:
        return line_at(self.source, self.offset)

    @cached_property
    def _records(self) -> list[TextRow]:
        lines = split_lines(self.text())
        found = list(records(lines, self.layout.delimiter))
        for record in found:
            if record.lines > 1:
                check_quotes(lines, record, self.layout.delimiter, len(self.layout.columns), lambda: self._first_line)
        return [record for record in found if self.context.every_row or not record.is_bare]

    def _padded_rows(self) -> list[list[str]]:
        width = len(self.layout.columns)
        rows = [record.cells for record in self._records]
        ragged: list[tuple[int, TextRow]] = []
        for number, record in enumerate(self._records):
            if (count := len(record.cells)) == width:
                continue
            if record.is_bare or self.layout.fits(record.cells):
                rows[number] = record.cells + [""] * (width - count)
            elif len(ragged) < MAX_PLACES:
                ragged.append((number, record))
        if ragged:
            places = [Place(number + 1, self._first_line + record.line) for number, record in ragged]
            complaint = f"has {counted(len(ragged[0][1].cells), 'field')}, but the table has {counted(width, 'column')}"
            raise RowError("ragged_row", places, f"{complaint}. Correct or remove it, or send the right delimiter")
        return rows
