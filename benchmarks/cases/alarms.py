"""How right the alarms are, and what they cost."""

import contextlib
import os
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from app.pipeline.opening import FitTableOptions
from app.service.context import open_service
from app.service.fitting import fit_model
from app.settings import Settings
from app.tables.source import Scratch
from app.tables.upload import recognise
from benchmarks import servers
from benchmarks.data import COMPONENTS, MEDIA_TYPES, encode, make_rows
from benchmarks.measuring import timed
from benchmarks.report import Row, under, within

SHAPES = (30, 50), (100, 20), (60, 500), (200, 100), (2000, 100)
FORMULAS = "textbook formulas"


def alarms(plan):
    """The share of 1,000 new normal rows that are flagged when 0.01 is asked for, and of faulty rows that are missed,
    over 20 default fits of four factors and noise. A fault moves a tenth of the columns by 2 sds, and heavy tails are
    Student's t with 5 degrees of freedom. The plant is Tennessee Eastman: name the folder of its runs in PLANT_FOLDER,
    as tep_d00.csv to fit, tep_d00_te.csv, and faulty ones such as tep_d04_te.csv, each with a header.
    """
    with servers.ours() as ours:
        for tails, name in (None, "normal"), (5, "heavy tails"):
            for count, width in SHAPES:
                rates = [_simulated(ours, count, width, tails, seed) for seed in range(max(plan.sized(20), 2))]
                false, found = np.mean(rates, axis=0)
                yield Row(f"{count:,} × {width}, {name}: false", false[0], FORMULAS, false[1], "%", under(0.03))
                yield Row(f"{count:,} × {width}, {name}: missed", 1 - found[0], FORMULAS, 1 - found[1], "%")
        if folder := os.environ.get("PLANT_FOLDER"):
            yield from _plant(ours, Path(folder))


def _simulated(ours, count, width, tails, seed):
    random = np.random.default_rng(seed)
    draw = partial(random.standard_t, tails) if tails else random.standard_normal
    rows = draw((count + 1000, 4)) * [3, 2, 1.5, 1] @ random.normal(size=(4, width)) + draw((count + 1000, width))
    model, new = _fit(ours, rows[:count]), rows[count:]
    return _flagged(ours, model, new), _flagged(ours, model, new + 2 * rows.std(axis=0) * (np.arange(width) % 10 == 0))


def _plant(ours, folder):
    runs = {path.stem: np.loadtxt(path, delimiter=",", skiprows=1) for path in sorted(folder.glob("tep_d*.csv"))}
    model = _fit(ours, runs.pop("tep_d00"))
    false = _flagged(ours, model, runs.pop("tep_d00_te"))
    yield Row("The plant: false", false[0], FORMULAS, false[1], "%", under(0.03))
    for name, rows in runs.items():
        missed = 1 - _flagged(ours, model, rows[160:])  # each fault starts there
        yield Row(f"The plant, fault {int(name[5:7])}: missed", missed[0], FORMULAS, missed[1], "%")


def _fit(ours, rows):
    return ours.request("/v1/models", encode(rows, "npy"), MEDIA_TYPES["npy"]).json()["id"]


def _flagged(ours, model, rows):
    """The share of the rows, by default and by the formulas."""
    body, path = encode(rows, "npy"), f"/v1/models/{model}/anomalies"
    responses = (ours.request(path + query, body, MEDIA_TYPES["npy"]).json() for query in ("", "?alpha=0.01"))
    return np.array([np.mean(response["is_anomaly"]) for response in responses])


def alarm_costs(plan):
    """`anomalies` on new rows over HTTP; and what the limits add to a fit, in process, since no option omits them."""
    body = encode(make_rows(count := plan.sized(200_000), 100, seed=1), "csv")
    with servers.ours() as ours:
        model = ours.fit(encode(make_rows(count, 100), "npy"), MEDIA_TYPES["npy"]).json()["id"]
        requests = {
            route: ours.request(f"/v1/models/{model}/{route}?format=csv", body, "text/csv")
            for route in ("anomalies", "transform")
        }
        took = plan.race({route: timed(request.send, lambda _: None) for route, request in requests.items()}, rounds=5)
    work = f"`anomalies`, {count:,} × 100 CSV to CSV"
    yield Row(work, took["anomalies"], "`transform`", took["transform"], "s", within(1.5), within(1.2))

    with (
        mock.patch("app.logs.log", _nothing),
        servers.temporary_folder() as folder,
        open_service(Settings(data_dir=folder, store_url=None)) as service,
    ):
        for shape, rounds, most in ((count, 100), 7, 1.1), ((200, 20), 100, 1.5), ((200, 5000), 9, 1.5):
            fit = timed(partial(_fit_in_process, service, encode(make_rows(*shape), "csv")))
            took = plan.race({"with": fit, "without": partial(_without_limits, fit)}, rounds=rounds, pause=0)
            work = "Fit a {:,} × {:,} CSV".format(*shape)
            yield Row(work, took["with"], "ours, without limits", took["without"], "s", within(most))


def _fit_in_process(service, body):
    with contextlib.closing(Scratch()) as scratch:
        upload = recognise(scratch.spool(body), scratch, service.settings, "text/csv")
        return fit_model(service, upload, FitTableOptions(n_components=COMPONENTS)).pca.explained_variance


def _without_limits(side):
    with (
        mock.patch("app.pipeline.summarise.gathered", _nothing),
        mock.patch("app.pipeline.fitting.with_held_out_limits", lambda model, *_: model),
    ):
        return side()


def _nothing(*_, **__):
    """A Mock would take time to record its calls."""
