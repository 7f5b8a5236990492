"""A table that is held as a sparse matrix."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from app import memory
from app.core.arrays import Matrix
from app.errors import InvalidInput, Remedy
from app.settings import Limits
from app.tables.readers.matrix import UNNAMED, MatrixTable
from app.tables.table import Block, Column, ColumnSelection, ReadContext, Section, Table

_BLOCK_ENTRIES = 1 << 21
# A product goes through a block by columns, and reaches into its rows' scores at random. The scores of the fewer rows
# stay in the cache; a table that is very sparse needs more, to repay the work that each block does on every column.
_BLOCK_ROWS = 1 << 12, 1 << 14
_COLUMN_ENTRIES = 16
# Work must follow the entries that were sent, and not the shape that a header claims.
_LINES_PER_ENTRY, _FREE_LINES = 100, 2000  # rows and columns
_CELLS_PER_ENTRY = 10_000
_ENTRY_BYTES = 40  # as read, and again by rows


class SparseTable(MatrixTable):
    to_stay_sparse: Sequence[Remedy] = ()

    def __init__(
        self, matrix: scipy.sparse.csr_array, limits: Limits, columns: list[Column], labels: Sequence[Any] = ()
    ) -> None:
        self.matrix, self._limits, self.is_sparse = matrix, limits, bool(np.isfinite(matrix.data).all())
        super().__init__(columns, matrix.shape[0], self.filled_out, labels)

    def filled_out(self, start: int, stop: int) -> Matrix:
        return np.asarray(self.matrix[start:stop].toarray())

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        if not (selected.sparse and self.is_sparse):
            if (cells := self.row_count * len(self.columns)) > _CELLS_PER_ENTRY * self.matrix.nnz:
                what = f"Filling out {self.matrix.nnz:,} stored entries to {cells:,} cells"
                advice = "Use the truncated solver, which keeps zeros sparse"
                self._limits.check("max_cells", cells, what, advice, self.to_stay_sparse)
            yield from super().blocks(selected)
            return
        picked, starts, start = self.picked_by(selected), self.matrix.indptr, 0
        rows = int(np.clip(_COLUMN_ENTRIES * len(self.columns) * self.row_count / max(starts[-1], 1), *_BLOCK_ROWS))
        rows = math.ceil(self.row_count / math.ceil(self.row_count / rows))  # equal, so that threads end together
        while start < self.row_count:
            stop = int(np.searchsorted(starts, min(int(starts[start]) + _BLOCK_ENTRIES, starts[-1]), "right")) - 1
            stop = min(max(stop, start + 1), start + rows)
            yield partial(self._sparse_block, selected, picked, start, stop)
            start = stop

    def _sparse_block(self, selected: ColumnSelection, picked: list[int] | None, start: int, stop: int) -> Block:
        return self.block_of(selected, picked, start, self.matrix[start:stop].tocsc())


def table_of(matrix: Any, context: ReadContext) -> Table:
    """A sparse array of any layout, or a dense one."""
    matrix = matrix.T if context.options.transpose else matrix
    if isinstance(matrix, np.ndarray):
        return MatrixTable([UNNAMED] * matrix.shape[1], len(matrix), lambda start, stop: matrix[start:stop])
    matrix.data = matrix.data.astype(np.float64, copy=False)  # first, so that a sum of small integers cannot overflow
    rows = scipy.sparse.csr_array(matrix)
    rows.sum_duplicates()
    return SparseTable(rows, context.limits, [UNNAMED] * rows.shape[1])


def check_size(shape: list[int], entries: int, context: ReadContext) -> None:
    if len(shape) != 2 or min(shape) < 1:
        detail = f"The matrix has shape {shape[:8]}, but a table is (rows, columns), with at least one of each."
        raise InvalidInput("not_a_table", detail)
    rows, columns = reversed(shape) if context.options.transpose else shape
    context.limits.check("max_columns", columns, f"A matrix of {columns:,} columns", "Use fewer")
    context.limits.check("max_cells", rows, f"A matrix of {rows:,} rows")
    context.limits.check("max_cells", entries, f"A matrix of {entries:,} stored entries")
    if rows + (0 if context.for_model else columns) > _FREE_LINES + _LINES_PER_ENTRY * entries:
        detail = (
            f"The matrix claims {rows:,} rows and {columns:,} columns, but has {entries:,} stored entries, so nearly "
            "all of them are empty. Save it without the empty ones."
        )
        raise InvalidInput("not_a_table", detail)
    memory.reserve(_ENTRY_BYTES * entries + 8 * (rows + columns), f"A matrix of {entries:,} stored entries")
