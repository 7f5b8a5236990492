"""Reading and writing CSV, and what the checks on the numbers add to a fit."""

import contextlib
import io
from functools import partial
from unittest import mock

import numpy as np
import polars as pl

from app.pipeline.checks.review import Cut
from app.pipeline.opening import FitTableOptions
from app.service.context import open_service
from app.service.fitting import fit_model
from app.settings import Settings
from app.tables.source import Scratch
from app.tables.upload import recognise
from benchmarks import servers
from benchmarks.data import COMPONENTS, eigenvalues_in, encode, make_rows, pipeline, table_file
from benchmarks.measuring import timed
from benchmarks.report import Row, within

WIDTH = 100


def csv(plan):
    """A CSV fit over HTTP, beside Polars' `read_csv` and XᵀX in process; and the same fit with its scores as CSV."""
    count = plan.sized(200_000)
    body = table_file(count, WIDTH, "csv").read_bytes()
    expected = pipeline().fit(make_rows(count, WIDTH))[-1].explained_variance_

    def read_and_multiply():
        rows = pl.read_csv(body).to_numpy()
        return rows.T @ rows

    def variances(scores):
        return pl.read_csv(io.BytesIO(scores)).to_numpy().var(axis=0, ddof=1)

    with servers.ours() as ours:
        sides = {
            "fit": timed(ours.fit(body, "text/csv").send, eigenvalues_in),
            "Polars": timed(read_and_multiply, lambda _: expected),
            "scores": timed(ours.fit(body, "text/csv", "/v1/fit-transform", format="csv").send, variances),
        }
        took = plan.race(sides, rounds=9)
    table = f"{count:,} × {WIDTH} CSV"
    yield Row(f"Fit a {table}", took["fit"], "Polars' `read_csv` + XᵀX", took["Polars"], "s", within(1.1), within(0.9))
    yield Row(
        f"`fit-transform` a {table} to CSV", took["scores"], "our fit", took["fit"], "s", within(1.6), within(1.3)
    )


def checks(plan):
    """What the checks on the numbers add to a fit. No option turns them off, so this runs in process."""
    with (
        mock.patch("app.logs.log", _nothing),
        servers.temporary_folder() as folder,
        open_service(Settings(data_dir=folder, store_url=None)) as service,
    ):
        for count, width, kind, rounds in (
            (1_000, 20, "csv", 200),
            (200_000, WIDTH, "csv", 9),
            (200_000, WIDTH, "npy", 15),
        ):
            rows = make_rows(max(plan.sized(count), 100), width)
            fit = timed(partial(_fit, service, encode(rows, kind)), np.asarray)
            took = plan.race({"with": fit, "without": partial(_unchecked, fit)}, rounds=rounds, pause=0)
            work = "Fit a {:,} × {:,} `.{}`".format(*rows.shape, kind)
            yield Row(work, took["with"], "ours, without the checks", took["without"], "s", within(1.03))


def _fit(service, body):
    with contextlib.closing(Scratch()) as scratch:
        upload = recognise(scratch.spool(body), scratch, service.settings)
        return fit_model(service, upload, FitTableOptions(n_components=COMPONENTS)).pca.explained_variance


def _unchecked(side):
    """A pass that profiles nothing leaves nothing to check."""
    with mock.patch.object(Cut, "profiles", _nothing):
        return side()


def _nothing(*_, **__):
    """A Mock would take time to record its calls."""
    return []
