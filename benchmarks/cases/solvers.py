"""The core on large shapes and in single precision, beside the fastest libraries at each."""

import contextlib
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import orjson
from sklearn.decomposition import PCA

from app.core.fitting import Recipe, fit
from app.core.summary import merge_moments, moments_of, summarise
from app.core.truncated import fit_truncated, scatter_product
from benchmarks.cases.core import blocks_of, fit_blocks, one_blas_thread, threads
from benchmarks.data import COMPONENTS, make_rows
from benchmarks.environments import bin_of
from benchmarks.measuring import relative_error, timed
from benchmarks.processes import output_of
from benchmarks.report import Row, faster, under, within

KEPT = 20
EMBEDDING, SHRUNK = 768, 256


def onedal(plan):
    """Arrays in memory, unscaled."""
    for count, width in (500_000, 100), (100_000, EMBEDDING):
        rows = make_rows(plan.sized(count), width)
        with threads() as workers, _saved(rows) as path:
            ours = partial(fit_blocks, workers, blocks_of(rows), Recipe(n_components=COMPONENTS, scaling="none"))
            took = plan.race({"ours": timed(ours), "onedal": _peer("onedal-fit", path, COMPONENTS)}, rounds=3)
        work = "Fit {:,} × {:,}".format(*rows.shape)
        yield Row(work, took["ours"], "oneDAL", took["onedal"], "s", within(1.25), within(1))


def single(plan):
    """`precision=single`, keeping 256 components. The error is against double precision."""
    rows = make_rows(plan.sized(100_000), EMBEDDING).astype(np.float32)
    recipe = Recipe(n_components=SHRUNK, scaling="none", single=True)
    pca = fit(summarise(rows), Recipe(n_components=SHRUNK, scaling="none")).pca
    with threads() as workers, _saved(rows) as path:
        blocks = blocks_of(rows)
        ours = partial(fit_blocks, workers, blocks_of(rows, growth=0.5), recipe)  # as the service cuts them
        sides = {
            "ours": timed(ours),
            "Faiss": _peer("faiss-fit", path, SHRUNK),
            "oneDAL": _peer("onedal-fit", path, SHRUNK),
            "scikit-learn": timed(lambda: PCA(SHRUNK, svd_solver="covariance_eigh").fit(rows).explained_variance_),
        }
        took, work = plan.race(sides, rounds=5, tolerance=1e-4), f"Fit {len(rows):,} × {EMBEDDING} float32"
        yield Row(work, took["ours"], "Faiss", took["Faiss"], "s", faster(1.5))
        for peer in "oneDAL", "scikit-learn":
            yield Row(work, took["ours"], peer, took[peer], "s", faster(0.9), faster(1))
        ours_error, their_error = (
            np.abs(sides[name]()[1] - pca.explained_variance).max() / pca.eigenvalues[0] for name in ("ours", "Faiss")
        )
        yield Row(f"{work}, error as a share of the first", ours_error, "Faiss", their_error, "error", under(1e-6))

        def transform():
            with one_blas_thread():
                return list(workers.in_order(partial(pca.transform, block, single=True) for block in blocks))[-1][-1]

        np.savez(model := path.with_name("model.npz"), mean=pca.mean, components=pca.components)
        sides = {"ours": timed(transform), "Faiss": _peer("faiss-transform", path, model)}
        took = plan.race(sides, rounds=3, tolerance=1e-4)
    work = f"Transform {len(rows):,} × {EMBEDDING} float32 to {SHRUNK}"
    yield Row(work, took["ours"], "Faiss", took["Faiss"], "s", faster(0.8), faster(1))


def decomposition(plan):
    """The last step of a fit, on one BLAS thread."""
    summary = summarise(make_rows(plan.sized(20_000), plan.sized(4_000)))
    recipe = Recipe(n_components=KEPT, scaling="none")
    sides = {
        "ours": timed(lambda: fit(summary, recipe).pca.eigenvalues),
        "eigh": timed(lambda: np.linalg.eigh(summary.scatter_or_factor).eigenvalues[::-1] / summary.degrees_of_freedom),
    }
    with threads(), one_blas_thread():
        took = plan.race(sides, rounds=3, warm_up=False)
    work = f"{KEPT} components from the summary of {summary.count:,} × {summary.width:,}"
    yield Row(work, took["ours"], "NumPy's `eigh` alone", took["eigh"], "s", faster(1.4))


def truncated(plan):
    """The solver alone, on eigenvalues that fall slowly. Errors are against ARPACK."""
    random = np.random.default_rng(0)
    count, width = plan.sized(20_000), plan.sized(10_000)
    rows = random.standard_normal((count, width))
    rows += random.standard_normal((count, 200)) / np.sqrt(np.arange(1, 201)) @ random.standard_normal((200, width))
    with threads() as workers:
        ours = partial(_fit_truncated, workers, rows, (1 << 22) // width)
        theirs = {solver: partial(_scikit_learn, rows, solver) for solver in ("auto", "arpack")}
        sides = {"ours": timed(ours), "arpack": timed(theirs["arpack"]), "auto": timed(theirs["auto"], lambda _: None)}
        took, work = plan.race(sides, rounds=3, warm_up=False), f"{KEPT} components of {count:,} × {width:,}"
        yield Row(work, took["ours"], "scikit-learn's default", took["auto"], "s", within(1.2))
        yield Row(work, took["ours"], "scikit-learn's ARPACK", took["arpack"], "s", faster(1))
        exact = theirs["arpack"]()
        ours_error, their_error = relative_error(ours(), exact), relative_error(theirs["auto"](), exact)
        yield Row(work, ours_error, "scikit-learn's default", their_error, "error", under(1e-9))


def _fit_truncated(workers, rows, step):
    blocks = [rows[start : start + step] for start in range(0, rows.shape[0], step)]

    def multiply(centre, vectors):
        return sum(workers.in_order(partial(scatter_product, centre, vectors, block) for block in blocks))

    with one_blas_thread():
        moments = merge_moments(workers.in_order(partial(moments_of, block) for block in blocks))
        return fit_truncated(moments, Recipe(n_components=KEPT, scaling="none"), multiply).pca.eigenvalues


def _scikit_learn(rows, solver):
    return PCA(KEPT, svd_solver=solver, random_state=0).fit(rows).explained_variance_


@contextlib.contextmanager
def _saved(rows):
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder) / "rows.npy", rows)
        yield path


def _peer(task, path, argument):
    python = bin_of(task.partition("-")[0]) / "python"
    return lambda: orjson.loads(output_of(python, "arrays.py", task, path, argument))
