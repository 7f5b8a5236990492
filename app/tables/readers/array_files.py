"""Files that hold one array: NumPy's .npy, SciPy's sparse .npz, and MatrixMarket.

Sizes are checked from their headers, before memory is spent.
"""

import math
import re
import zipfile
from collections.abc import Sequence
from itertools import chain
from typing import IO, Any

import numpy as np
import scipy  # which loads `sparse` and `io` on first use
from numpy.lib import format as npy
from numpy.typing import NDArray

from app import memory
from app.cancellation import check_cancelled
from app.errors import InvalidInput, listing, quote
from app.tables.readers.matrix import MatrixTable, SparseTable
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import BLOCK_CELLS, Column, ReadContext, Table, reading_errors
from app.tables.upload import Upload

_UNNAMED = Column(None, "number")
# Work must follow the entries that were sent, and not the shape that a header claims.
_LINES_PER_ENTRY, _FREE_LINES = 100, 2000  # rows and columns
_ENTRY_BYTES = 40  # as read, and again by rows

_INDEX = rb"[0-9]++"
_INTEGER = rb"-?+[0-9]++"
_REAL = rb"-?+(?:(?:[0-9]++\.?+[0-9]*+|\.[0-9]++)(?:[eE][+-]?+[0-9]++)?+|(?i:nan|inf(?:inity)?+))"


def open_npy(upload: Upload, context: ReadContext) -> Table:
    source = upload.source
    with reading_errors("NumPy's .npy"), source.open() as file:
        shape, by_columns, dtype = _read_header(file)
        start = file.tell()
    _check_real(dtype)
    count, width = _table_shape(shape)
    context.limits.check("max_upload_bytes", count * width * 8, f"An array of {count:,} × {width:,} as float64")
    if source.size - start != count * width * dtype.itemsize:
        detail = "The .npy file is cut short, or holds more than one array. Save it again."
        raise InvalidInput("unreadable_file", detail)
    if context.options.transpose:  # the same bytes, read in the other order
        context.limits.check("max_cells", count * width, "A table to transpose")
        count, width, by_columns = width, count, not by_columns
    context.limits.check("max_columns", width, f"A table of {width:,} columns", "Use fewer")

    def values(offset: int, length: int) -> NDArray[Any]:
        return np.frombuffer(source.read(start + offset * dtype.itemsize, length * dtype.itemsize), dtype)

    def rows(span: slice) -> NDArray[Any]:
        first, stop, _ = span.indices(count)
        if not by_columns:
            return values(first * width, (stop - first) * width).reshape(-1, width)
        if stop - first >= 64:
            return np.array([values(column * count + first, stop - first) for column in range(width)]).T
        # With so few rows to a block, a read for each column would cost more than mapping the file.
        return np.ndarray((count, width), dtype, source.view(), start, order="F")[span].copy()

    def wait_for(stop: int) -> None:
        source.wait_for(source.size if by_columns else start + stop * width * dtype.itemsize)

    empty, step = np.isnan(rows(slice(1))[0]), max(BLOCK_CELLS // width, 1)
    for first in range(0, count, step):
        if not empty.any():
            break
        check_cancelled()
        empty &= np.isnan(rows(slice(first, first + step))).all(axis=0)
    columns = [Column(None, "empty") if is_empty else _UNNAMED for is_empty in empty.tolist()]
    return MatrixTable(columns, count, rows, wait_for=wait_for)


def open_npz(upload: Upload, context: ReadContext) -> Table:
    with reading_errors("SciPy's .npz"), upload.source.open() as file:
        with zipfile.ZipFile(file) as archive:
            _check_members(archive, context)
        file.seek(0)
        matrix = scipy.sparse.load_npz(file)  # which never unpickles
        _check_real(matrix.dtype, "biuf")
        matrix = _with_safe_indexes(matrix)
    return _table_of(matrix, context)


def open_matrix_market(upload: Upload, context: ReadContext) -> Table:
    """SciPy reads the file once it is known to be safe.

    It reads a number as far as it can and skips the rest of the line, so it takes 2,5 for 2. It ends the process if the
    last line has no line end after a blank, or if its file is closed too soon.
    """
    banner = max(upload.source.read(0, 1 << 16).find(b"%"), 0)  # after any byte order mark or blank lines
    source = upload.scratch.copy(chain(upload.source.chunks(banner), [b"\n"]))
    with reading_errors("MatrixMarket"):
        rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(source.open())
        if field == "complex":
            _check_real(np.dtype(complex))
        is_dense, is_mirrored = layout == "array", symmetry != "general"
        _check_size([rows, columns], rows * columns if is_dense else entries * (1 + is_mirrored), context)
        if entries > (4 if is_dense else 1) * source.size:
            raise ValueError(f"it is too short to hold its {entries:,} entries")
        if is_mirrored and rows != columns:
            raise ValueError(f"it is {symmetry} but not square")
        value = [] if field == "pattern" else [_INTEGER if "integer" in field else _REAL]
        numbers = _check_lines(source, value if is_dense else [_INDEX, _INDEX, *value], count=is_dense and is_mirrored)
        if is_dense and is_mirrored and numbers != rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2:
            raise ValueError(f"its {numbers:,} values are not one triangle of {rows:,} rows")
        matrix = scipy.io.mmread(source.open(), spmatrix=False)
        if is_mirrored and not is_dense:
            sides = (
                matrix.row[:entries] - matrix.col[:entries]
            )  # the file's own entries come before their mirror images
            if (sides > 0).any() and (sides < 0).any():
                raise ValueError(f"it is {symmetry}, so it must list one triangle, but it has entries in both")
    return _table_of(matrix, context)


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored by columns, and its type."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return read(file)


def _check_real(dtype: np.dtype[Any], kinds: str = "fiu") -> None:
    if dtype.kind not in kinds:
        raise InvalidInput("not_a_number", f"The array holds {dtype.name}, not real numbers. Save it as float64.")


def _table_shape(shape: Sequence[int]) -> tuple[int, int]:
    if len(shape) != 2 or min(shape) < 1:
        detail = f"The array has shape {shape[:8]}, but a table is (rows, columns), with at least one of each."
        raise InvalidInput("not_a_table", detail)
    return int(shape[0]), int(shape[1])


def _check_size(shape: list[int], entries: int, context: ReadContext) -> None:
    rows, columns = reversed(_table_shape(shape)) if context.options.transpose else _table_shape(shape)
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


def _table_of(matrix: Any, context: ReadContext) -> Table:
    """A sparse array of any layout, or a dense one."""
    matrix = matrix.T if context.options.transpose else matrix
    if isinstance(matrix, np.ndarray):
        return MatrixTable([_UNNAMED] * matrix.shape[1], len(matrix), matrix.__getitem__)
    matrix.data = matrix.data.astype(np.float64, copy=False)  # first, so that a sum of small integers cannot overflow
    rows = scipy.sparse.csr_array(matrix)
    rows.sum_duplicates()
    return SparseTable(rows, context.limits, [_UNNAMED] * rows.shape[1])


def _check_members(archive: zipfile.ZipFile, context: ReadContext) -> None:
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
    _check_size(shape, counts["data"], context)
    if max(counts.values()) > max(2 * counts["data"], *shape) + 2:
        raise ValueError("it has more indexes than its entries need")


def _count_values(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    check_cancelled()
    with archive.open(member) as file:
        shape, _, dtype = _read_header(file)
        count = math.prod(shape)
        if dtype.hasobject or dtype.itemsize > 32 or file.tell() + count * dtype.itemsize != member.file_size:
            raise ValueError(f"{quote(member.filename)} is not the array of numbers that its header says")
    return count


def _with_safe_indexes(matrix: Any) -> Any:
    """SciPy's compiled code trusts them. It checks those of COO by itself, and skips a matrix that has no entries."""
    if matrix.format == "dia":  # a diagonal outside the shape is valid, and holds nothing
        inside = (matrix.offsets > -matrix.shape[0]) & (matrix.offsets < matrix.shape[1])
        return scipy.sparse.dia_array((matrix.data[inside], matrix.offsets[inside]), matrix.shape)
    if matrix.format != "coo":
        matrix.check_format(full_check=True)
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():
            raise ValueError("indptr must be a non-decreasing sequence")
    return matrix


def _check_lines(source: Source, fields: list[bytes], *, count: bool) -> int:
    """Each line after the header must be blank or match the fields. With `count`, give the number of numbers."""
    lines = re.compile(rb"(?:[ \t]*+(?:%s)?+[ \t\r]*+\n)*+" % rb"[ \t]++".join(fields))
    numbers, line_number = 0, 2
    with source.open() as file:
        while (line := file.readline()) and line.strip()[:1] in b"%":  # the banner and comments, then the sizes
            check_cancelled()
            line_number += 1
        while chunk := file.read(CHUNK_BYTES) + file.readline():
            check_cancelled()
            sound = match.end() if (match := lines.match(chunk)) else 0
            line_number += chunk.count(b"\n", 0, sound)
            if sound < len(chunk):
                text = chunk[sound : sound + 200].partition(b"\n")[0].strip().decode(errors="replace")
                raise ValueError(f"line {line_number}, {quote(text)}, is not the kind of entry that line 1 names")
            numbers += len(chunk.split()) if count else 0
    return numbers
