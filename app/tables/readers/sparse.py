"""Sparse matrices: SciPy's .npz, and MatrixMarket. Sizes are checked from the headers, before memory is spent."""

import math
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse

from app.cancellation import check_cancelled
from app.errors import InvalidInput, Place, clip, listing, quote
from app.tables.readers.matrix import UNNAMED, MatrixTable
from app.tables.readers.matrix_market import read_matrix_market
from app.tables.readers.npy import HEADER_ERRORS, check_real, read_header
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

_BLOCK_ENTRIES = 1 << 21
# A product goes through a block by columns, and reaches into its rows' scores at random. The scores of the fewer rows
# stay in the cache; a table that is very sparse needs more, to repay the work that each block does on every column.
_BLOCK_ROWS = 1 << 12, 1 << 14
_COLUMN_ENTRIES = 16
_DAMAGE = (
    *HEADER_ERRORS,
    ArithmeticError,
    AttributeError,
    EOFError,
    KeyError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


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


def open_table(source: Source, context: ReadContext) -> Table:
    is_zip = source.read(0, 2) == b"PK"
    try:
        matrix = _read_npz(source, context) if is_zip else read_matrix_market(source, partial(_check_size, context))
    except (*_DAMAGE, OSError) as error:
        if getattr(error, "errno", None):  # the machine's fault, not the file's
            raise
        name = "SciPy's .npz" if is_zip else "MatrixMarket"
        detail = f"The file cannot be read as {name}: {clip(str(error), 200).rstrip('.')}. Save it again."
        raise InvalidInput("unreadable_file", detail) from None
    matrix = matrix.T if context.options.transpose else matrix
    if isinstance(matrix, np.ndarray):
        return MatrixTable([UNNAMED] * matrix.shape[1], len(matrix), lambda start, stop: matrix[start:stop])
    matrix.data = matrix.data.astype(np.float64, copy=False)  # first, so that a sum of small integers cannot overflow
    rows = scipy.sparse.csr_array(matrix)
    rows.sum_duplicates()
    return SparseTable(rows)


def _check_size(context: ReadContext, shape: list[int], entries: int) -> None:
    if len(shape) != 2 or min(shape) < 1:
        detail = f"The matrix has shape {shape[:8]}, but a table is (rows, columns), with at least one of each."
        raise InvalidInput("not_a_table", detail)
    rows, columns = reversed(shape) if context.options.transpose else shape
    context.limits.check("max_columns", columns, f"A matrix of {columns:,} columns", "Send fewer columns")
    context.limits.check("max_cells", rows, f"A matrix of {rows:,} rows")
    context.limits.check("max_cells", entries, f"A matrix of {entries:,} stored entries")


def _read_npz(source: Source, context: ReadContext) -> Any:
    with source.open() as file, zipfile.ZipFile(file) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        if not {"format", "shape", "data"} <= set(names):
            detail = (
                f"This .npz holds the arrays {listing(names)}, and not a sparse matrix. "
                "Save one array with numpy.save, or a sparse matrix with scipy.sparse.save_npz."
            )
            raise InvalidInput("not_a_table", detail)
        unzipped = sum(member.file_size for member in archive.infolist())
        context.limits.check("max_upload_bytes", unzipped, f"The .npz file, at {unzipped:,} bytes unzipped,")
        counts = {name: _count_values(archive, member) for name, member in zip(names, archive.infolist(), strict=True)}
        if len(counts) < len(names) or counts["shape"] > 64:
            raise ValueError("its arrays are not those of one matrix")
        with archive.open("shape.npy") as member:
            shape = [int(length) for length in np.lib.format.read_array(member)]
        _check_size(context, shape, counts["data"])
        if max(counts.values()) > max(2 * counts["data"], *shape) + 2:
            raise ValueError("it has more indexes than its entries need")
    with source.open() as file:
        matrix = scipy.sparse.load_npz(file)  # which never unpickles
    check_real(matrix.dtype, "biuf")
    _check_indexes(matrix)
    return matrix


def _count_values(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    check_cancelled()
    with archive.open(member) as file:
        shape, _, dtype = read_header(file)
        count = math.prod(shape)
        if dtype.hasobject or dtype.itemsize > 32 or file.tell() + count * dtype.itemsize != member.file_size:
            raise ValueError(f"{quote(member.filename)} is not the array of numbers that its header says")
    return count


def _check_indexes(matrix: Any) -> None:
    """SciPy's compiled code trusts them. It checks those of COO by itself, and skips a matrix that has no entries."""
    if matrix.format == "dia":
        if ((matrix.offsets < -matrix.shape[0]) | (matrix.offsets > matrix.shape[1])).any():
            raise ValueError("a diagonal lies outside the matrix")
    elif matrix.format != "coo":
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indptr must be a non-decreasing sequence")
