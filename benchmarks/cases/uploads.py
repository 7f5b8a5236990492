"""Fitting an uploaded table: its time, its memory, and how both grow with the rows."""

from dataclasses import replace
from functools import partial

import orjson

from benchmarks import servers
from benchmarks.data import COMPONENTS, MEDIA_TYPES, eigenvalues_in, encode, make_rows, pipeline, table_file
from benchmarks.environments import bin_of
from benchmarks.measuring import check_alike, timed
from benchmarks.processes import output_of
from benchmarks.report import FLAT, NO_SLOWER, Row, faster, under, within

STREAMED = {
    "CSV": "csv",
    "Gzipped CSV": "csv.gz",
    "JSON Lines": "jsonl",
    "Parquet": "parquet",
    "Arrow": "arrow",
    "`.npy`": "npy",
}


def fit(plan):
    """A server's time covers the upload and storing the model; in process, reading the file but not the imports."""
    count = plan.sized(200_000)
    path = table_file(count, 100, "csv")
    body = path.read_bytes()
    form = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="t.csv"\r\n\r\n%b\r\n--edge--\r\n' % body
    with servers.ours() as ours, servers.plain() as plain:
        sides = {
            "pandas": partial(_in_process, "plain", path, "c"),
            "pyarrow": partial(_in_process, "pandas-pyarrow", path, "pyarrow"),
        }
        pair = {"ours": ours, "plain": plain}
        for name, server in pair.items():
            sides[name] = timed(server.fit(body, "text/csv").send, eigenvalues_in)
            as_form = server.fit(form, "multipart/form-data; boundary=edge", "/v1/models/file")
            sides[f"{name}, form"] = timed(as_form.send, eigenvalues_in)
            paced = replace(server.fit(body, "text/csv"), bytes_per_second=125e6)
            sides[f"{name}, paced"] = timed(paced.send, eigenvalues_in)
        took = plan.race(sides, rounds=5)
        small = encode(make_rows(1_000, 20), "csv")
        sides = {name: timed(server.fit(small, "text/csv").send, eigenvalues_in) for name, server in pair.items()}
        took_small = plan.race(sides, rounds=300, pause=0)
    work = f"Fit a {count:,} × 100 CSV ({len(body) / 1e6:.0f} MB)"
    yield Row(work, took["ours"], "plain", took["plain"], "s", faster(1.5))
    yield Row(f"{work}, as a form", took["ours, form"], "plain", took["plain, form"], "s", faster(1.5))
    yield Row(work, took["ours"], "pandas + scikit-learn in process", took["pandas"], "s", aim=faster(1))
    yield Row(work, took["ours"], 'the same with `engine="pyarrow"`', took["pyarrow"], "s")
    yield Row(f"{work}, sent at 1 Gbit/s", took["ours, paced"], "plain", took["plain, paced"], "s")
    yield Row("Fit a 1,000 × 20 CSV", took_small["ours"], "plain", took_small["plain"], "s", aim=NO_SLOWER)


def memory(plan):
    """The peak of a fresh server that makes one fit."""
    peaks = {}
    for count in (fewer := plan.sized(200_000)), (more := plan.sized(1_000_000)):
        body = table_file(count, 100, "csv").read_bytes()
        sides = {
            start.__name__: partial(peak_of_fit, start, body, "text/csv") for start in (servers.ours, servers.plain)
        }
        peak = peaks[count] = plan.race(sides, rounds=1, warm_up=False)
        yield Row(f"Fit a {count:,} × 100 CSV", peak["ours"], "plain", peak["plain"], "MB", under(350), under(200))
    yield Row(f"Fit a {more:,} × 100 CSV", peaks[more]["ours"], f"ours, {fewer:,}", peaks[fewer]["ours"], "MB", FLAT)


def peak_of_fit(start, *upload, **options):
    """The peak memory of a fresh server that makes one fit, and the eigenvalues."""
    with start() as server:
        model = server.fit(*upload, **options).send()
        return server.peak_mb, eigenvalues_in(model)


def scaling(plan):
    """A fit of ten times the rows."""
    fewer, more = plan.sized(100_000), 10 * plan.sized(100_000)
    expected = {count: pipeline().fit(make_rows(count, 50))[-1].explained_variance_ for count in (fewer, more)}

    def side(server, count, kind):
        fit = timed(server.fit(table_file(count, 50, kind).read_bytes(), MEDIA_TYPES[kind]).send, eigenvalues_in)

        def checked():
            seconds, eigenvalues = fit()
            check_alike({"scikit-learn": expected[count], kind: eigenvalues})
            return seconds, None

        return checked

    for name, kind in STREAMED.items():
        with servers.ours() as small, servers.ours() as large:
            took = plan.race({fewer: side(small, fewer, kind), more: side(large, more, kind)}, rounds=3, warm_up=False)
            work, beside = f"{name}, {more:,} × 50", f"{fewer:,} rows"
            yield Row(work, took[more], beside, took[fewer], "s", within(12))
            yield Row(work, large.peak_mb, beside, small.peak_mb, "MB", FLAT)


def _in_process(peer, path, engine):
    return orjson.loads(output_of(bin_of(peer) / "python", "in_process.py", path, engine, COMPONENTS))


def route_memory(plan):
    """The peak of a fresh server that fits a CSV of 100 columns with a target, and then answers each route for it."""
    routes = "transform", "predict", "anomalies", "contributions", "associations", "recall", "recommend", "report"

    def peak(count):
        table, options = table_file(count, 100, "csv"), {"target_column": "x100"}
        with servers.ours() as ours:
            ours.fit(table, "text/csv", "/v1/fit-transform", format="npy", n_components="", **options).send()
            model = ours.fit(table, "text/csv", **options).json()
            for route in routes:
                ours.request(f"/v1/models/{model['id']}/{route}", table, "text/csv").send()
            ours.request("/v1/tables/preview", table, "text/csv").send()
            return ours.peak_mb

    fewer, more = plan.sized(50_000), 10 * plan.sized(50_000)
    yield Row(f"Eleven routes, {more:,} rows", peak(more), f"ours, {fewer:,}", peak(fewer), "MB", FLAT)
