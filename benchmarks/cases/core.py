"""The numerical core with no HTTP and no parsing, beside scikit-learn."""

import contextlib
import os
from functools import partial

import numpy as np
from sklearn.decomposition import PCA, IncrementalPCA
from threadpoolctl import ThreadpoolController

from app.core.fitting import Recipe, fit
from app.core.summary import merge, summarise
from app.pipeline.threads import Workers
from app.tables.table import ColumnSelection
from benchmarks import servers
from benchmarks.data import COMPONENTS, MEDIA_TYPES, encode, make_rows, pipeline
from benchmarks.measuring import check_alike, relative_error, timed
from benchmarks.processes import PEER_CAP_MB, capped
from benchmarks.report import Row, faster, under, within

BATCHES = 100

one_blas_thread = partial(ThreadpoolController().limit, limits=1, user_api="blas")


@contextlib.contextmanager
def threads():
    """A worker for each core, as in the service, under a memory cap."""
    with capped(os.getpid(), PEER_CAP_MB), Workers(len(os.sched_getaffinity(0))) as workers:
        yield workers


def fit_blocks(workers, blocks, recipe):
    with one_blas_thread():
        summary = merge(workers.in_order(partial(summarise, block, single=recipe.single) for block in blocks))
        return fit(summary, recipe).pca.explained_variance


def core(plan):
    """Arrays in memory. We summarise blocks on a thread for each core; the peers get as many BLAS threads."""
    with threads() as workers:
        yield from _tall(plan, make_rows(plan.sized(500_000), 100), workers)
        yield from _tall(plan, make_rows(plan.sized(60_000), 784), workers)
        yield from _wide(plan, make_rows(500, plan.sized(20_000)), workers)


def _tall(plan, rows, workers):
    sides = {
        "ours": timed(partial(fit_blocks, workers, blocks_of(rows), Recipe(n_components=COMPONENTS))),
        "scikit-learn": timed(lambda: pipeline().fit(rows)[-1].explained_variance_),
        "product": timed(lambda: rows.T @ rows, read=lambda _: None),
    }
    took, work = plan.race(sides, rounds=5), "Fit {:,} × {:,}".format(*rows.shape)
    yield Row(work, took["ours"], "StandardScaler + PCA", took["scikit-learn"], "s", faster(1))
    yield Row(work, took["ours"], "XᵀX alone", took["product"], "s", aim=within(1.2))


def _wide(plan, rows, workers):
    sides = {
        "ours": timed(partial(fit_blocks, workers, blocks_of(rows), Recipe(n_components=20))),
        "scikit-learn": timed(lambda: pipeline(20, "full").fit(rows)[-1].explained_variance_),
    }
    took, work = plan.race(sides, rounds=3), "Fit {:,} × {:,}, 20 components".format(*rows.shape)
    yield Row(work, took["ours"], "StandardScaler + PCA, full SVD", took["scikit-learn"], "s", faster(3), faster(6))


def blocks_of(rows, growth=1):
    step = ColumnSelection({}, growth=growth).block_rows(rows.shape[1])
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def batches(plan):
    """A model after every batch, unscaled. The error is against one full SVD."""
    size = max(plan.sized(2_000), 2 * COMPONENTS)
    rows = make_rows(BATCHES * size, 100)
    parts, kept = np.split(rows, BATCHES), {}
    bodies = [encode(part, "npy") for part in parts]

    def in_process():
        summaries = []
        for part in parts:
            summaries = [merge([*summaries, summarise(part)])]
            kept["core"] = fit(summaries[0], Recipe(n_components=COMPONENTS, scaling="none")).pca.explained_variance

    def over_http():
        path = f"/v1/models?scaling=none&n_components={COMPONENTS}"
        for body in bodies:
            model = server.request(path, body, MEDIA_TYPES["npy"]).json()
            path, kept["http"] = f"/v1/models/{model['id']}/append", model["explained_variance"]

    def incremental():
        pca = IncrementalPCA(COMPONENTS)
        for part in parts:
            kept["peer"] = pca.partial_fit(part).explained_variance_

    with servers.ours() as server:
        took = plan.race({"core": timed(in_process), "http": timed(over_http), "peer": timed(incremental)}, rounds=3)
    exact = PCA(COMPONENTS, svd_solver="full").fit(rows).explained_variance_
    check_alike({"one full SVD": exact, "the core": kept["core"], "append": kept["http"]})
    error = {name: relative_error(eigenvalues, exact) for name, eigenvalues in kept.items()}
    for name, how in ("core", "in process"), ("http", "by `append`, each model stored"):
        work = f"{BATCHES} batches of {size:,} × 100, {how}"
        yield Row(work, took[name], "IncrementalPCA", took["peer"], "s")
        yield Row(work, error[name], "IncrementalPCA", error["peer"], "error", under(1e-10))
