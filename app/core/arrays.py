"""Type aliases for arrays, and the machine epsilons."""

from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]
Rows: TypeAlias = NDArray[np.floating[Any]]  # float64 or float32
Mask: TypeAlias = NDArray[np.bool_]
Indexes: TypeAlias = NDArray[np.intp]

EPSILON = float(np.finfo(np.float64).eps)
SINGLE_EPSILON = float(np.finfo(np.float32).eps)


class SparseRows(Protocol):
    """A SciPy `csc_array` with no cell stored twice. It is described here so that SciPy need not be loaded."""

    shape: tuple[int, int]
    data: Rows
    indices: Indexes
    indptr: Indexes

    def __init__(self, arrays: tuple[Rows, Indexes, Indexes], shape: tuple[int, int]) -> None: ...
    def __getitem__(self, span: slice) -> "SparseRows": ...
    def __matmul__(self, other: Matrix) -> Matrix: ...
    def transpose(self) -> "SparseRows": ...
    def toarray(self) -> Rows: ...
