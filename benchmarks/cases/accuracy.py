"""Eigenvalue errors on tables that are hard for floating point, beside scikit-learn's default PCA."""

from decimal import Decimal, localcontext

import numpy as np
from sklearn.decomposition import PCA

from benchmarks import servers
from benchmarks.data import MEDIA_TYPES, encode, make_rows
from benchmarks.measuring import check_alike, relative_error
from benchmarks.report import Row


def accuracy(_plan):
    """The first 20 eigenvalues, unscaled, beside scikit-learn. The reference is the variance along each axis of an
    SVD, in 60 digits."""
    ordinary = make_rows(5_000, 20)
    tables = {
        "5,000 × 20": ordinary,
        "5,000 × 20, offset by 1e8": ordinary + 1e8,
        "5,000 × 20, offset by 1.7e12": ordinary + 1.7e12,
        "5,000 × 20, singular values from 1 to 1e-8": _with_spectrum(5_000, 20, np.logspace(0, -8, 20)),
        "100 × 1,000, singular values from 1 to 1e-8": _with_spectrum(100, 1_000, np.logspace(0, -8, 20)),
        "100 × 1,000, singular values from 1 to 0.1": _with_spectrum(100, 1_000, np.logspace(0, -1, 99)),
    }
    with servers.ours() as server:
        for name, rows in tables.items():
            exact = _exact_eigenvalues(rows, 20)
            request = server.request("/v1/models?scaling=none&n_components=20", encode(rows, "npy"), MEDIA_TYPES["npy"])
            ours = request.json()["explained_variance"]
            check_alike({"the reference": exact, "ours": ours})
            for peer, solver in ("default PCA", "auto"), ("full SVD", "full"):
                theirs = PCA(20, svd_solver=solver, random_state=0).fit(rows).explained_variance_
                yield Row(name, relative_error(ours, exact), peer, relative_error(theirs, exact), "error")


def _with_spectrum(count, width, singular_values):
    random = np.random.default_rng(0)
    left, right = (np.linalg.qr(random.normal(size=(size, len(singular_values)))).Q for size in (count, width))
    return (left * singular_values) @ right.T


def _exact_eigenvalues(rows, count):
    """The variance along each axis of an SVD, in 60 digits. An axis's own error enters that only squared."""
    shifted = rows - rows[0]
    axes = np.linalg.svd(shifted - shifted.mean(axis=0), full_matrices=False).Vh[:count].T
    rows, axes = (np.frompyfunc(Decimal, 1, 1)(matrix) for matrix in (rows, axes))
    with localcontext(prec=60):
        scores = (rows - rows.sum(axis=0) / len(rows)) @ axes
        return ((scores * scores).sum(axis=0) / (axes * axes).sum(axis=0) / (len(rows) - 1)).astype(float)
