"""NumPy's .npy format."""

from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from app.cancellation import check_cancelled
from app.errors import InvalidInput
from app.tables.readers.damage import reading_errors
from app.tables.readers.matrix import UNNAMED, MatrixTable
from app.tables.source import Source
from app.tables.table import BLOCK_CELLS, Column, ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    source = upload.source
    (count, width), by_columns, dtype, start = _header(source)
    context.limits.check("max_upload_bytes", count * width * 8, f"An array of {count:,} × {width:,} as float64")
    if source.size - start != count * width * dtype.itemsize:
        raise InvalidInput(
            "unreadable_file", "The .npy file is cut short, or holds more than one array. Save it again."
        )
    if context.options.transpose:  # the same bytes, read in the other order
        context.limits.check("max_cells", count * width, "A table to transpose")
        count, width, by_columns = width, count, not by_columns
    context.limits.check("max_columns", width, f"A table of {width:,} columns", "Use fewer")

    def values(offset: int, length: int) -> NDArray[Any]:
        return np.frombuffer(source.read(start + offset * dtype.itemsize, length * dtype.itemsize), dtype)

    def rows(first: int, stop: int) -> NDArray[Any]:
        if not by_columns:
            return values(first * width, (stop - first) * width).reshape(-1, width)
        if stop - first >= 64:
            return np.array([values(column * count + first, stop - first) for column in range(width)]).T
        # With so few rows to a block, a read for each column would cost more than mapping the file.
        return np.ndarray((count, width), dtype, source.view(), start, order="F")[first:stop].copy()

    def wait_for(stop: int) -> None:
        source.wait_for(source.size if by_columns else start + stop * width * dtype.itemsize)

    empty, step = np.isnan(rows(0, 1)[0]), max(BLOCK_CELLS // width, 1)
    for first in range(0, count, step):
        if not empty.any():
            break
        check_cancelled()
        empty &= np.isnan(rows(first, min(first + step, count))).all(axis=0)
    columns = [Column(None, "empty") if is_empty else UNNAMED for is_empty in empty.tolist()]
    return MatrixTable(columns, count, rows, wait_for=wait_for)


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """An array's shape, whether it is stored by columns, and its type."""
    read = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    return read(file)


def check_real(dtype: np.dtype[Any], kinds: str = "fiu") -> None:
    if dtype.kind not in kinds:
        raise InvalidInput("not_a_number", f"The array holds {dtype.name}, not real numbers. Save it as float64.")


def _header(source: Source) -> tuple[tuple[int, int], bool, np.dtype[Any], int]:
    with reading_errors("NumPy's .npy"), source.open() as file:
        shape, by_columns, dtype = read_header(file)
        start = file.tell()
    check_real(dtype)
    if len(shape) != 2 or min(shape) < 1:
        detail = f"The array has shape {shape[:8]}, but a table is (rows, columns), with at least one of each."
        raise InvalidInput("not_a_table", detail)
    return (int(shape[0]), int(shape[1])), by_columns, dtype, start
