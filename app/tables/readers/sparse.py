"""A table that is held as a sparse matrix."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from app.errors import InvalidInput, Place, clip
from app.tables.readers.matrix import UNNAMED, MatrixTable
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

_BLOCK_ENTRIES = 1 << 21
# A product goes through a block by columns, and reaches into its rows' scores at random. The scores of the fewer rows
# stay in the cache; a table that is very sparse needs more, to repay the work that each block does on every column.
_BLOCK_ROWS = 1 << 12, 1 << 14
_COLUMN_ENTRIES = 16


class SparseTable(MatrixTable):
    def __init__(self, matrix: scipy.sparse.csr_array) -> None:
        self._matrix, self.is_sparse = matrix, bool(np.isfinite(matrix.data).all())
        super().__init__([UNNAMED] * matrix.shape[1], matrix.shape[0], lambda *span: self._slice(*span).toarray())

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        if not (selected.sparse and self.is_sparse):
            yield from super().blocks(selected)
            return
        picked, starts, start = self._picked(selected), self._matrix.indptr, 0
        rows = int(np.clip(_COLUMN_ENTRIES * len(self.columns) * self.row_count / max(starts[-1], 1), *_BLOCK_ROWS))
        while start < self.row_count:
            stop = int(np.searchsorted(starts, min(int(starts[start]) + _BLOCK_ENTRIES, starts[-1]), "right")) - 1
            stop = min(max(stop, start + 1), start + rows)
            yield partial(self._sparse_block, selected, picked, start, stop)
            start = stop

    def _sparse_block(self, selected: ColumnSelection, picked: list[int] | None, start: int, stop: int) -> Block:
        rows = self._slice(start, stop).tocsc()

        def locate(row: int, name: str, index: int) -> Place:
            return Place(row + 1, column=clip(name), value=str(rows[row, index]))

        labels = {
            name: rows[:, [index]].toarray()[:, 0].astype(str).tolist() for name, index in selected.labels.items()
        }
        return Block(rows if picked is None else rows[:, picked], labels, locate)

    def _slice(self, start: int, stop: int) -> scipy.sparse.csr_array:
        """As matrix[start:stop], which is several times slower since it tests each entry's column."""
        matrix, starts = self._matrix, self._matrix.indptr[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        parts = matrix.data[entries], matrix.indices[entries], starts - starts[0]
        return scipy.sparse.csr_array(parts, shape=(stop - start, matrix.shape[1]))


def table_of(matrix: Any, context: ReadContext) -> Table:
    """A sparse array of any layout, or a dense one."""
    matrix = matrix.T if context.options.transpose else matrix
    if isinstance(matrix, np.ndarray):
        return MatrixTable([UNNAMED] * matrix.shape[1], len(matrix), lambda start, stop: matrix[start:stop])
    matrix.data = matrix.data.astype(np.float64, copy=False)  # first, so that a sum of small integers cannot overflow
    rows = scipy.sparse.csr_array(matrix)
    rows.sum_duplicates()
    return SparseTable(rows)


def check_size(shape: list[int], entries: int, context: ReadContext) -> None:
    if len(shape) != 2 or min(shape) < 1:
        detail = f"The matrix has shape {shape[:8]}, but a table is (rows, columns), with at least one of each."
        raise InvalidInput("not_a_table", detail)
    rows, columns = reversed(shape) if context.options.transpose else shape
    context.limits.check("max_columns", columns, f"A matrix of {columns:,} columns", "Use fewer")
    context.limits.check("max_cells", rows, f"A matrix of {rows:,} rows")
    context.limits.check("max_cells", entries, f"A matrix of {entries:,} stored entries")
