"""What the checks on the numbers add to a fit. No option turns them off, so this runs in process."""

import contextlib
import os
from functools import partial
from unittest import mock

from app.pipeline.checks import Edges
from app.pipeline.opening import FitTableOptions
from app.service.context import open_service
from app.service.fitting import fit_model
from app.settings import Settings
from app.tables.readers.formats import recognise
from app.tables.source import Scratch
from benchmarks.data import COMPONENTS, encode, make_rows
from benchmarks.measuring import timed
from benchmarks.processes import PEER_CAP_MB, capped
from benchmarks.report import Row, within
from benchmarks.servers import temporary_folder


def checks(plan):
    """What the checks for a misread table cost, in process."""
    with (
        capped(os.getpid(), PEER_CAP_MB),
        mock.patch("app.logs.log", _nothing),
        temporary_folder() as folder,
        open_service(Settings(data_dir=folder, store_url=None)) as service,
    ):
        for count, width, rounds in (1_000, 20, 500), (20_000, 100, 40):
            rows = make_rows(max(plan.sized(count), 100), width)
            fit = timed(partial(_fit, service, encode(rows, "csv")))
            took = plan.race({"with": fit, "without": partial(_unchecked, fit)}, rounds=rounds, pause=0)
            work = "Fit a {:,} × {:,} CSV".format(*rows.shape)
            yield Row(work, took["with"], "ours, without the checks", took["without"], "s", within(1.03))


def _fit(service, body):
    with contextlib.closing(Scratch()) as scratch:
        upload = recognise(scratch.spool(body), scratch, service.settings, "text/csv")
        return fit_model(service, upload, FitTableOptions(n_components=COMPONENTS)).pca.explained_variance


def _unchecked(side):
    """A fit that keeps no rows from the table's ends has nothing to check."""
    with mock.patch.object(Edges, "of", _nothing):
        return side()


def _nothing(*_, **__):
    """A Mock would take time to record its calls."""
