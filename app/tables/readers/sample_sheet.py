"""A table with more labels, which a sample sheet gives for each of its row names."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from app import memory
from app.cancellation import check_cancelled
from app.errors import MAX_PLACES, InvalidInput, Place, RowError, ServiceError, clip, quote
from app.tables.names import Names
from app.tables.options import ReadOptions
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table, Wrapper

_KEY = "\0row name"  # which no column is called
_SHEET_OPTIONS = ReadOptions(header=True)
_CELL_BYTES = 80


class WithSamples(Wrapper):
    """The sheet's columns but the first follow the table's own."""

    def __init__(self, table: Table, open_sheet: Callable[[ReadContext], Table], context: ReadContext) -> None:
        super().__init__(table)
        try:
            self._sheet = open_sheet(ReadContext(_SHEET_OPTIONS, context.limits, context.markers, every_row=True))
            names = Names(self._sheet.columns)
            self._places = [place for place in range(1, len(names.all)) if not names.is_ignored(place)]
            self._cells = self._read(ColumnSelection({}, {str(place): place for place in [0, *self._places]}))[1]
            self._rows = _rows_by_name(self._cells[0])
        except ServiceError as error:
            raise error.in_file("samples") from None
        self._key = _row_names(Names(table.columns), names.all[0])
        as_label = partial(replace, is_label=True, is_carried=True, arrow_type=None)
        self.columns = [*table.columns, *(as_label(names.columns[at], name=names.all[at]) for at in self._places)]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        width = len(self.inner.columns)
        features, labels, empty = (
            {name: place for name, place in group.items() if place < width}
            for group in (selected.features, selected.labels, selected.empty)
        )
        wanted = {name: self._places[place - width] for name, place in selected.features.items() if place >= width}
        try:
            numbers = self._read(ColumnSelection(wanted))[0] if wanted else None
        except ServiceError as error:
            raise error.in_file("samples") from None
        inner = replace(selected, features=features, labels=labels | {_KEY: self._key}, empty=empty)
        reads = self.inner.blocks(replace(inner, sparse=selected.sparse and not wanted), section)
        return (partial(self._joined, read, selected, numbers) for read in reads)

    def _joined(self, read: Callable[[], Block], selected: ColumnSelection, numbers: np.ndarray | None) -> Block:
        block, width = read(), len(self.inner.columns)
        names = [(name or "").strip() for name in block.labels[_KEY]]
        if absent := [row for row, name in enumerate(names) if name not in self._rows][:MAX_PLACES]:
            places = [Place(row + 1, value=clip(names[row])) for row in absent]
            complaint = f"is named {quote(names[absent[0]])}, which the sample sheet lacks"
            raise RowError("unknown_sample", places, complaint)
        rows = [self._rows[name] for name in names]
        labels = {
            name: block.labels[name] if place < width else [self._cells[1 + place - width][row] for row in rows]
            for name, place in selected.labels.items()
        }
        values = block.values
        if numbers is not None:  # each goes where the selection has it, after the vector's elements
            is_added = np.array([place >= width for _, place in selected.value_columns])
            values = np.empty((len(rows), len(is_added)))
            values[:, ~is_added], values[:, is_added] = block.values, numbers[rows]

        def locate(row: int, name: str, place: int) -> Place:
            if place < width:
                return block.locate(row, name, place)
            return Place(row + 1, column=clip(name), value=clip(self._cells[1 + place - width][rows[row]] or "null"))

        return replace(block, values=values, labels=labels, locate=locate)

    def _read(self, selected: ColumnSelection) -> tuple[np.ndarray, list[list[str | None]]]:
        """All the sheet's rows: their numbers, and each label."""
        blocks, count = [], 0
        try:
            for read in self._sheet.blocks(selected):
                check_cancelled()
                blocks.append(read())
                count += len(blocks[-1].values)
                memory.reserve(_CELL_BYTES * count * len(self._sheet.columns), "The sample sheet")
        except RowError as error:
            raise error.after(count) from None
        if not count:
            raise InvalidInput("no_rows", "It has no rows below its header.")
        labels = [[cell for block in blocks for cell in block.labels[name]] for name in selected.labels]
        return np.concatenate([block.values for block in blocks]), labels


def _rows_by_name(names: list[str | None]) -> dict[str, int]:
    rows: dict[str, int] = {}
    for row, name in enumerate(names):
        if name and rows.setdefault(name.strip(), row) != row:
            raise RowError("repeated_name", [Place(row + 1, value=clip(name))], f"names {quote(name)} a second time")
    return rows


def _row_names(names: Names, as_in_sheet: str) -> int:
    """The column that has the name of the sheet's first, or else the first that is a label."""
    labels = (place for place, column in enumerate(names.columns) if column.is_label or names.why_label(place))
    usable = [place for place in labels if names.columns[place].kind in ("text", "number")]
    texts = [place for place in usable if names.columns[place].kind == "text"]
    if not (places := names.places(as_in_sheet) or texts or usable):
        detail = f"The table has no row names to match with the sample sheet. Give it a column {quote(as_in_sheet)}."
        raise InvalidInput("missing_column", detail, columns=[as_in_sheet])
    return places[0]
