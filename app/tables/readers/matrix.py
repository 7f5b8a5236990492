"""A table whose numbers are already an array, dense or sparse."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from app.errors import InvalidInput, Place, clip, listing, remedy
from app.settings import Limits
from app.tables.readers.cells import as_text
from app.tables.table import Block, Column, ColumnSelection, Labels, Section, Table

_BLOCK_ENTRIES = 1 << 21
# A product goes through a block by columns, and reaches into its rows' scores at random. The scores of the fewer rows
# stay in the cache; a table that is very sparse needs more, to repay the work that each block does on every column.
_BLOCK_ROWS = 1 << 12, 1 << 14
_COLUMN_ENTRIES = 16
_CELLS_PER_ENTRY = 10_000  # work must follow the entries that were sent, and not the shape that a header claims

FILL_ZERO = remedy("Count an absent cell as 0", pivot_fill=0)

ReadRows = Callable[[slice], Any]  # gives a dense array, or a CSC array of float64


@dataclass(eq=False)
class MatrixTable(Table):
    columns: list[Column]
    row_count: int = field()  # which has no default here
    rows: ReadRows  # of the first columns
    labels: Sequence[Any] = ()  # the cells of the other columns
    wait_for: Callable[[int], None] = lambda _: None  # returns once that many rows can be had
    typed_labels: dict[int, Any] = field(default_factory=dict)  # for the labels that have an `arrow_type`

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        step = selected.block_rows(len(self.columns) - len(self.labels))
        return self._blocks(selected, self.rows, [*range(0, self.row_count, step), self.row_count])

    def _blocks(self, selected: ColumnSelection, rows: ReadRows, cuts: Iterable[int]) -> Iterator[Callable[[], Block]]:
        places, width = list(selected.features.values()), len(self.columns) - len(self.labels)
        if names := [name for name, place in selected.features.items() if place >= width]:
            detail = f"A label cannot be analysed. Put {listing(names)} among the data."
            raise InvalidInput("not_a_number", detail, columns=names)
        picked = None if places == list(range(width)) else places  # None saves a copy
        for start, stop in pairwise(cuts):
            self.wait_for(stop)
            yield partial(self._block, selected, picked, rows, slice(start, stop))

    def _block(self, selected: ColumnSelection, picked: list[int] | None, read_rows: ReadRows, span: slice) -> Block:
        rows = read_rows(span)

        def cells(index: int) -> Sequence[Any]:
            if index >= rows.shape[1]:
                return list(self.labels[index - rows.shape[1]][span])
            column = rows[:, index] if isinstance(rows, np.ndarray) else rows[:, [index]].toarray()[:, 0]
            return [None if math.isnan(cell) else cell for cell in column.tolist()]

        def locate(row: int, name: str, index: int) -> Place:
            return Place(row + 1, column=clip(name), value=clip(as_text(cells(index)[row]) or "null"))

        dtype = "float32" if rows.dtype.kind == "f" and rows.dtype.itemsize <= 4 else "float64"
        values = (rows if picked is None else rows[:, picked]).astype(dtype, copy=False)
        labels: Labels = {name: list(map(as_text, cells(index))) for name, index in selected.labels.items()}
        typed = {name: self.typed_labels[at][span] for name, at in selected.labels.items() if at in self.typed_labels}
        return Block(values, labels, locate, typed)


class SparseTable(MatrixTable):
    def __init__(
        self, matrix: Any, limits: Limits, columns: list[Column], labels: Sequence[Any] = (), fill: float = 0
    ) -> None:
        """`matrix` is a CSR array of float64, whose absent entries stand for `fill`."""
        super().__init__(columns, matrix.shape[0], self._filled_out, labels)
        self.matrix, self.fill, self._limits = matrix, fill, limits
        self.is_sparse = fill == 0 and bool(np.isfinite(matrix.data).all())

    def _filled_out(self, span: slice) -> Any:
        if self.fill == 0:
            return self.matrix[span].toarray()
        entries = self.matrix[span].tocoo()
        rows = np.full(entries.shape, self.fill, np.float64)
        rows[entries.row, entries.col] = entries.data
        return rows

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        if selected.sparse and self.is_sparse:
            return self._blocks(selected, lambda span: self.matrix[span].tocsc(), self._cuts())
        if (cells := self.row_count * len(self.columns)) > _CELLS_PER_ENTRY * self.matrix.nnz:
            what = f"Filling out {self.matrix.nnz:,} stored entries to {cells:,} cells"
            advice = "Use the truncated solver, which keeps zeros sparse"
            self._limits.check("max_cells", cells, what, advice, [FILL_ZERO] if math.isnan(self.fill) else [])
        return super().blocks(selected)

    def _cuts(self) -> Iterator[int]:
        starts = self.matrix.indptr
        rows = int(np.clip(_COLUMN_ENTRIES * len(self.columns) * self.row_count / max(starts[-1], 1), *_BLOCK_ROWS))
        rows = math.ceil(self.row_count / math.ceil(self.row_count / rows))  # equal, so that threads end together
        yield (cut := 0)
        while cut < self.row_count:
            full = int(np.searchsorted(starts, min(int(starts[cut]) + _BLOCK_ENTRIES, starts[-1]), "right")) - 1
            yield (cut := min(max(full, cut + 1), cut + rows))
