"""Decompositions of a symmetric matrix that has no negative eigenvalue."""

from collections.abc import Callable
from ctypes import CFUNCTYPE, PYFUNCTYPE, c_char_p, c_void_p, py_object, pythonapi

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import EPSILON, Indexes, Matrix, Vector

# A scatter holds each eigenvalue to about ε times the first, so one under this share has fewer than nine digits.
TINY = 1e-7
_LARGE = 1500  # from this size, the vectors that are not wanted cost more than loading SciPy
_PANEL = 128  # work space for each row, ample for LAPACK's blocked algorithms

_name_of = PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", pythonapi))
_address_of = PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", pythonapi))

Eigen = tuple[Vector, Callable[[Indexes], Matrix]]


def eigen(symmetric: Matrix) -> Eigen:
    """Eigenvalues, largest first and 0 below rounding; and a function from places among them to vectors, as rows."""
    if len(symmetric) >= _LARGE and symmetric.diagonal().any():
        values, vectors = _eigh_lazily(symmetric)
    else:
        values, columns = np.linalg.eigh(symmetric)
        values, vectors = values[::-1], columns.T[::-1].__getitem__
    return np.where(values > values[0] * EPSILON * (len(values) + 16), values, 0.0), vectors


def _eigh_lazily(symmetric: Matrix) -> Eigen:
    """The steps of `eigh`: reduce to a tridiagonal T = QᵀAQ, solve T, and multiply by Q only the vectors asked for.

    A whole request to fit 10 components to a 4,000 × 2,000 .npy is 1.5 times as fast for it.
    """
    n, unit = len(symmetric), symmetric.diagonal().max()  # dividing by it keeps squares within range
    reflectors, of_t = np.divide(symmetric, unit, dtype=np.float64, order="C"), np.empty((n, n))
    values, subdiagonal, tau = np.zeros((3, n))
    _lapack("dsytrd", b"L", n, reflectors, n, values, subdiagonal, tau, *_work(_PANEL * n))
    _lapack("dstedc", b"I", n, values, subdiagonal, of_t, n, *_work(n * n + 4 * n + 1), *_work(5 * n + 3, np.intc))

    def vectors(which: Indexes) -> Matrix:
        chosen: Matrix = of_t[::-1][which]  # LAPACK's columns are the rows here
        _lapack("dormtr", b"L", b"L", b"N", n, len(chosen), reflectors, n, tau, chosen, n, *_work(_PANEL * n))
        return chosen

    return values[::-1] * unit, vectors


def _work(length: int, dtype: type = np.float64) -> tuple[Vector, int]:
    return np.empty(length, dtype), length


def _lapack(routine: str, *arguments: object) -> None:
    """Call a routine with all its arguments but the last, INFO: letters, integers and contiguous arrays.

    SciPy's wrappers would hold the GIL for seconds, and so stop the server from answering. ctypes releases it.
    """
    from scipy import LowLevelCallable  # SciPy is slow to load, and most fits never need it
    from scipy.linalg import cython_lapack

    check_cancelled()
    capsule = LowLevelCallable.from_cython(cython_lapack, routine).function
    arrays = [np.asarray(value, np.intc if isinstance(value, int) else None) for value in (*arguments, 0)]
    function = CFUNCTYPE(None, *[c_void_p] * len(arrays))(_address_of(capsule, _name_of(capsule)))
    function(*(array.ctypes.data for array in arrays))
    if arrays[-1]:
        raise np.linalg.LinAlgError(f"{routine} failed with INFO = {arrays[-1]}")


def factor_of(scatter: Matrix) -> tuple[Matrix, bool]:
    """F with FᵀF = scatter, found at unit diagonal; and whether the columns were too dependent for all its digits."""
    size = np.sqrt(scatter.diagonal())
    divisor = np.where(size > 0, size, 1.0)
    values, vectors = eigen(scatter / divisor / divisor[:, np.newaxis])
    dependent = values[np.count_nonzero(size) - 1] < TINY * values[0]
    return np.sqrt(values)[:, np.newaxis] * vectors(np.arange(len(values))) * size, bool(dependent)
