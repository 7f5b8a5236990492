"""Uploads that only the truncated solver can take: a table both long and wide, and a sparse matrix."""

import numpy as np
import scipy.sparse
from sklearn.decomposition import PCA

from benchmarks import servers
from benchmarks.cases.uploads import peak_of_fit
from benchmarks.data import MEDIA_TYPES, eigenvalues_in, kept_file, table_file
from benchmarks.measuring import check_alike, timed
from benchmarks.report import FLAT, Row, under, within

KEPT = 20
FIT = {"n_components": KEPT, "scaling": "none", "solver": "truncated"}


def long_and_wide(plan):
    """The peak of a fresh server: `.npy`, the truncated solver, 20 components, unscaled."""
    fewer, width, peak = plan.sized(20_000), plan.sized(10_000), {}
    for count in fewer, 2 * fewer:
        path = table_file(count, width, "float32.npy")
        peak[count], ours = peak_of_fit(servers.ours, path, MEDIA_TYPES["npy"], **FIT)
        theirs = PCA(KEPT, copy=False, svd_solver="randomized", iterated_power=2, random_state=0).fit(np.load(path))
        check_alike({"ours": ours, "scikit-learn": theirs.explained_variance_}, 1e-4)
    work = f"Fit {2 * fewer:,} × {width:,} float32"
    yield Row(work, peak[2 * fewer], f"ours, {fewer:,} rows", peak[fewer], "MB", under(400), FLAT)


def sparse(plan):
    """The truncated solver on an uploaded `.npz`, unscaled. scikit-learn has the matrix in memory."""
    path = sparse_file(plan.sized(100_000), plan.sized(20_000))
    rows = scipy.sparse.load_npz(path)
    with servers.ours() as server:
        sides = {
            "ours": timed(server.fit(path.read_bytes(), MEDIA_TYPES["npz"], **FIT).send, eigenvalues_in),
            "peer": timed(lambda: PCA(KEPT, random_state=0).fit(rows).explained_variance_),
        }
        took = plan.race(sides, rounds=2, warm_up=False)
    work = "Fit {:,} × {:,}, 1% filled".format(*rows.shape)
    yield Row(work, took["ours"], "scikit-learn's sparse PCA", took["peer"], "s", within(1.5))


def sparse_file(count, width):
    """Random entries, in columns whose sizes fall slowly."""

    def write(file):
        rows = scipy.sparse.random_array((count, width), density=0.01, format="csr", rng=np.random.default_rng(0))
        rows.data *= (rows.indices + 1.0) ** -0.3
        scipy.sparse.save_npz(file, rows, compressed=False)

    return kept_file(f"{count}x{width}/sparse.npz", write)
