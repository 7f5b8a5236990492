"""SciPy's sparse .npz. Sizes are checked from the arrays' headers, before memory is spent."""

import math
import zipfile
from typing import Any

import numpy as np
import scipy.sparse

from app.cancellation import check_cancelled
from app.errors import InvalidInput, listing, quote
from app.tables.readers.damage import reading_errors
from app.tables.readers.npy import check_real, read_header
from app.tables.readers.sparse import check_size, table_of
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    with reading_errors("SciPy's .npz"), upload.source.open() as file:
        with zipfile.ZipFile(file) as archive:
            _check_sizes(archive, context)
        file.seek(0)
        matrix = scipy.sparse.load_npz(file)  # which never unpickles
        check_real(matrix.dtype, "biuf")
        matrix = _with_safe_indexes(matrix)
    return table_of(matrix, context)


def _check_sizes(archive: zipfile.ZipFile, context: ReadContext) -> None:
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
    check_size(shape, counts["data"], context)
    if max(counts.values()) > max(2 * counts["data"], *shape) + 2:
        raise ValueError("it has more indexes than its entries need")


def _count_values(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> int:
    check_cancelled()
    with archive.open(member) as file:
        shape, _, dtype = read_header(file)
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
