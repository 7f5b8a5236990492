"""A table whose numbers are already an array."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app import memory
from app.errors import InvalidInput, Notice, Place, clip, listing
from app.tables.names import Names
from app.tables.readers.values import as_text
from app.tables.table import Block, Column, ColumnSelection, Labels, ReadContext, Section, Table

UNNAMED = Column(None, "number")


class MatrixTable(Table):
    """`rows(start, stop)` gives the first columns, and `labels` holds the cells of the rest.

    `wait_for(stop)` returns once the rows before `stop` can be had.
    """

    row_count: int

    def __init__(
        self,
        columns: list[Column],
        row_count: int,
        rows: Callable[[int, int], NDArray[Any]],
        labels: Sequence[Any] = (),
        wait_for: Callable[[int], None] = lambda _: None,
    ) -> None:
        self.columns = columns
        self.row_count = row_count
        self._rows = rows
        self._labels = labels
        self._wait_for = wait_for
        self.typed_labels: dict[int, Sequence[Any]] = {}  # for the labels that have an `arrow_type`
        self._width = len(columns) - len(labels)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        picked, step = self.picked_by(selected), selected.block_rows(self._width)
        for start in range(0, self.row_count, step):
            self._wait_for(start + step)
            yield partial(self._read, selected, picked, start, min(start + step, self.row_count))

    def picked_by(self, selected: ColumnSelection) -> list[int] | None:
        """The features' places, or None if they are all the columns in order."""
        places = list(selected.features.values())
        if names := [name for name, place in selected.features.items() if place >= self._width]:
            detail = f"A label cannot be analysed. Put {listing(names)} among the data."
            raise InvalidInput("not_a_number", detail, columns=names)
        return None if places == list(range(self._width)) else places

    def block_of(self, selected: ColumnSelection, picked: list[int] | None, start: int, rows: Any) -> Block:
        """`rows` are dense, or a CSC array of float64."""
        span = slice(start, start + rows.shape[0])

        def cells(index: int) -> Sequence[Any]:
            if index >= self._width:
                return list(self._labels[index - self._width][span])
            column = rows[:, index] if isinstance(rows, np.ndarray) else rows[:, [index]].toarray()[:, 0]
            return [None if math.isnan(cell) else cell for cell in column.tolist()]

        def locate(row: int, name: str, index: int) -> Place:
            return Place(row + 1, column=clip(name), value=clip(as_text(cells(index)[row]) or "null"))

        dtype = "float32" if rows.dtype.kind == "f" and rows.dtype.itemsize <= 4 else "float64"
        values = (rows if picked is None else rows[:, picked]).astype(dtype, copy=False)
        labels: Labels = {name: list(map(as_text, cells(index))) for name, index in selected.labels.items()}
        typed = {name: self.typed_labels[at][span] for name, at in selected.labels.items() if at in self.typed_labels}
        return Block(values, labels, locate, typed)

    def _read(self, selected: ColumnSelection, picked: list[int] | None, start: int, stop: int) -> Block:
        return self.block_of(selected, picked, start, self._rows(start, stop))


def flipped(table: Table, context: ReadContext) -> Table:
    """A typed table with its rows as columns. Its first label column names them, and its own names become `index`."""
    old = Names(table.columns)
    marked = [index for index, column in enumerate(table.columns) if column.is_label or index in old.saved_indexes]
    texts = [index for index, column in enumerate(table.columns) if column.kind in ("text", "vector")]
    labels = list(dict.fromkeys([0, *marked, *texts] if 0 in texts else [*marked, *texts]))
    features = old.require([name for index, name in enumerate(old.all) if index not in labels], "The table")
    if not (width := len(features)):
        raise InvalidInput("no_rows", "The table has only labels, so once flipped it has no rows.")
    selected = ColumnSelection(features, {"name": labels[0]} if labels else {})
    _check_flip(table.row_count or 0, width, context)
    parts = []
    names: list[str | None] = []
    for read in table.blocks(selected):
        block = read()
        parts.append(block.values)
        names += next(iter(block.labels.values()), [None] * len(block.values))
        _check_flip(len(names), width, context)
    matrix = np.concatenate(parts or [np.empty((0, width))]).T
    columns = [Column(name or None, "number") for name in names]
    index = [] if old.unnamed else [list(features)]
    columns += [Column("index", "text", is_label=True) for _ in index]
    result = MatrixTable(columns, width, lambda start, stop: matrix[start:stop], index)
    result.notices = table.notices
    if annotations := [old.all[place] for place in labels[1:] if place not in old.saved_indexes]:
        message = f"Left out {listing(annotations)} before flipping the table, as annotations: they hold text."
        result.notices = [*table.notices, Notice("annotation_columns", message, annotations)]
    return result


def _check_flip(rows: int, columns: int, context: ReadContext) -> None:
    context.limits.check("max_cells", rows * columns, "A table to transpose")
    context.limits.check("max_columns", rows, "The number of rows to transpose")
    memory.reserve(16 * rows * columns, "A table to transpose")
