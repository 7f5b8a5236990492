"""All the eigenvalues of a large symmetric matrix, and only the vectors that are asked for.

`eigh` reduces the matrix to a tridiagonal T = QᵀAQ, and then spends as long again on all the vectors. These are the
same LAPACK steps, taken one at a time. SciPy's wrappers hold the GIL for seconds, which would stop the server from
answering, so its LAPACK is called through ctypes, which does not. A whole request to fit 10 components to a
4,000 × 2,000 .npy takes 1.1 s of one core this way, and 1.8 s with NumPy's `eigh`: a gain of 1.6 times.
"""

import ctypes
from functools import cached_property

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Indexes, Matrix, Vector

_PANEL = 128  # work space for each row, ample for LAPACK's blocked algorithms

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class Tridiagonal:
    """LAPACK's matrices are in column order, so its columns are the rows here."""

    def __init__(self, symmetric: Matrix) -> None:
        self._size = n = len(symmetric)
        self._unit = float(symmetric.diagonal().max())  # dividing by it keeps squares within range
        self._reflectors = np.divide(symmetric, self._unit, dtype=np.float64, order="C")
        self._bands, self._tau = np.zeros((2, n)), np.zeros(n)  # T's diagonal and subdiagonal; with the above, Q
        _lapack("dsytrd", b"L", n, self._reflectors, n, *self._bands, self._tau, *_work(_PANEL * n))

    def values(self) -> Vector:
        """Largest first."""
        bands = self._bands.copy()
        _lapack("dsterf", self._size, *bands)
        return np.asarray(bands[0, ::-1] * self._unit)

    def vectors(self, which: Indexes) -> Matrix:
        """As rows, for these places among the values."""
        n = self._size
        if not len(which):
            return np.empty((0, n))
        count = int(which.max()) + 1
        try:
            vectors = (self._first_vectors(count) if count <= n // 4 else self._all_vectors)[which]
        except np.linalg.LinAlgError:  # dstemr can fail on a tight cluster; LAPACK's own dsyevr falls back too
            vectors = self._all_vectors[which]
        _lapack(
            "dormtr", b"L", b"L", b"N", n, len(which), self._reflectors, n, self._tau, vectors, n, *_work(_PANEL * n)
        )
        return vectors

    def _first_vectors(self, count: int) -> Matrix:
        n, vectors = self._size, np.empty((count, self._size))
        wanted = b"I", n, *self._bands.copy(), np.zeros(1), np.zeros(1), n - count + 1, n  # by their places
        results = 0, np.empty(n), vectors, n, count, np.empty(2 * n, np.intc)
        _lapack("dstemr", b"V", *wanted, *results, 0, *_work(18 * n), *_work(10 * n, np.intc))
        return vectors[::-1]

    @cached_property
    def _all_vectors(self) -> Matrix:
        n, vectors = self._size, np.empty((self._size, self._size))
        _lapack(
            "dstedc", b"I", n, *self._bands.copy(), vectors, n, *_work(n * n + 4 * n + 1), *_work(5 * n + 3, np.intc)
        )
        return vectors[::-1]


def _work(length: int, dtype: type = np.float64) -> tuple[Vector, int]:
    return np.empty(length, dtype), length


def _lapack(routine: str, *arguments: object) -> None:
    """Call a routine with all its arguments but the last, INFO: letters, integers and contiguous arrays, by address."""
    from scipy import LowLevelCallable  # SciPy is slow to load, and most fits never need it
    from scipy.linalg import cython_lapack

    check_cancelled()
    capsule = LowLevelCallable.from_cython(cython_lapack, routine).function
    arrays = [np.asarray(value, np.intc if isinstance(value, int) else None) for value in (*arguments, 0)]
    function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arrays))(_address_of(capsule, _name_of(capsule)))
    function(*(array.ctypes.data for array in arrays))
    if arrays[-1]:
        raise np.linalg.LinAlgError(f"{routine} failed with INFO = {arrays[-1]}")
