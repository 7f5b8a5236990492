"""How much of a search by cosine survives in the first scores."""

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Matrix

NEIGHBOURS = 10
RECALL_ROWS = 5000  # the sample that is searched
_QUERIES = 1000  # of those rows; the standard error of a recall is then under 0.01
_TIE = 1e-9


def recall_counts(n_components: int) -> list[int]:
    """8, 16, 32, … and the count itself."""
    return [*(2**power for power in range(3, (n_components - 1).bit_length())), n_components]


def recall_at(vectors: Matrix, scores: Matrix, counts: list[int]) -> list[float]:
    """For each count: the share of a row's 10 nearest others that are also its 10 nearest in that many scores.

    `vectors` is (n, d) and `scores` is (n, k), with n ≥ 2. A row as near as the tenth counts, so duplicates cost none.
    """
    queries = np.unique(np.linspace(0, len(vectors) - 1, _QUERIES).astype(int))
    nearest = min(NEIGHBOURS, len(vectors) - 1)
    cosines = _cosines(vectors, queries)
    is_near = cosines >= np.partition(cosines, -nearest, axis=1)[:, [-nearest]] - _TIE
    del cosines
    recalls = []
    for count in counts:
        check_cancelled()
        found = np.argpartition(_cosines(scores[:, :count], queries), -nearest, axis=1)[:, -nearest:]
        recalls.append(float(np.take_along_axis(is_near, found, axis=1).mean()))
    return recalls


def _cosines(rows: Matrix, queries: np.ndarray) -> Matrix:
    """(queries, n), with −∞ for a query and itself. A row of zeros is at right angles to all."""
    rows = rows.astype(np.float64) / np.maximum(np.abs(rows).max(axis=1, keepdims=True), np.finfo(rows.dtype).tiny)
    rows /= np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)
    cosines: Matrix = rows[queries] @ rows.T
    cosines[np.arange(len(queries)), queries] = -np.inf
    return cosines
