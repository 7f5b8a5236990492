"""Type aliases for arrays, and subtracting a centre from rows without a copy of them all."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from app.cancellation import check_cancelled

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.floating[Any]]  # float64 or float32
SparseRows: TypeAlias = Any  # a `csc_array` with no cell stored twice; naming it would load SciPy
Mask: TypeAlias = NDArray[np.bool_]
Indexes: TypeAlias = NDArray[np.intp]

EPSILON = float(np.finfo(np.float64).eps)
SINGLE_EPSILON = float(np.finfo(np.float32).eps)
# Fewer columns make chunks so long that a float32 sum down them errs by over 1e-6, and they gain no speed from it.
SINGLE_WIDTH = 64
_CHUNK_CELLS = 1 << 16  # a chunk this small is still in the processor's cache when it is multiplied


def centred_chunks(
    rows: Rows, centre: Rows, *, least: int = 1, single: bool = False
) -> Iterator[tuple[slice, NDArray[Any]]]:
    """rows[span] − centre, for spans of at least `least` rows. Each chunk overwrites the one before.

    With `single` the chunks are float32; float64 rows are rounded only after the subtraction.
    """
    parts = max(len(rows) // max(_CHUNK_CELLS // rows.shape[1], least), 1)
    step = max(-(-len(rows) // parts), 1)  # equal spans, so that none is too short to repay its product
    buffer = np.empty_like(rows[:step], np.float32 if single else np.float64)
    for start in range(0, len(rows), step):
        check_cancelled()
        span = slice(start, start + step)
        yield span, np.subtract(rows[span], centre, out=buffer[: len(rows) - start])


def rounded_like(rows: Rows, centre: Vector, *, single: bool) -> Rows:
    """The centre, as float32 if the subtraction is to be made in float32. The caller allows for the difference."""
    return centre.astype(np.float32) if single and rows.dtype == np.float32 else centre


def centred_where_full(rows: SparseRows, centre: Vector) -> tuple[SparseRows, Vector]:
    """Sparse rows with the centre subtracted in the columns that store every cell; and the rest of the centre.

    The rest is subtracted after a product, which cancels few digits: a column with a zero in it has a mean of at
    most √n times its sd.
    """
    stored = np.diff(rows.indptr)
    if (full := stored == rows.shape[0]).any():
        data = rows.data - np.repeat(centre * full, stored)
        rows = type(rows)((data, rows.indices, rows.indptr), shape=rows.shape)
    return rows, centre * ~full
