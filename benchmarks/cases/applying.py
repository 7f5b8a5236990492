"""Applying a stored model: single rows under load, and one large table."""

import contextlib
from functools import partial
from itertools import product

import numpy as np
import orjson

from benchmarks import servers
from benchmarks.data import COMPONENTS, MEDIA_TYPES, decode, encode, make_rows, pipeline
from benchmarks.measuring import timed
from benchmarks.report import Row, faster

TRAINING = make_rows(5_000, 100)
FORMATS = {"json": "JSON", "npy": "`.npy`", "arrow": "Arrow"}
CONNECTIONS = 16
ONE_ROW = f"One row of 100 columns, {CONNECTIONS} connections"


def one_row(plan):
    """Each connection sends its next request when it has its response."""
    with _started(_ours, _plain, _floor) as sides:
        rate = _race_single_rows(plan, sides)
    yield Row(ONE_ROW, rate["ours"], "plain", rate["plain"], "/s", faster(5))
    yield Row(ONE_ROW, rate["ours"], "floor", rate["floor"], "/s", faster(0.6), faster(0.85))


def transform(plan):
    """One request at a time, answered in its own format."""
    rows = make_rows(plan.sized(10_000), 100, seed=1)
    work = f"Transform {len(rows):,} × 100"
    with _started(_ours, _plain, _floor) as sides:
        races = [*product(("plain", "floor"), ["json"]), *product(["ours"], FORMATS)]
        took = plan.race({(name, kind): _timed(*sides[name](rows, kind)) for name, kind in races}, rounds=9, pause=0.1)
    for kind, name in FORMATS.items():
        ours = partial(Row, f"{work}, {name}", took["ours", kind])
        if kind == "json":
            yield ours("plain", took["plain", kind], "s", faster(5), faster(10))
            yield ours("floor", took["floor", kind], "s")
        else:
            yield ours("plain, JSON", took["plain", "json"], "s", faster(20))


def model_servers(plan):
    """The same two races."""
    rows = make_rows(plan.sized(10_000), 100, seed=1)
    with _started(_ours, _mlserver, _bentoml) as sides:
        rate = _race_single_rows(plan, sides)
        took = plan.race({name: _timed(*side(rows)) for name, side in sides.items()}, rounds=7)
    for peer in "MLServer", "BentoML":
        yield Row(ONE_ROW, rate["ours"], peer, rate[peer], "/s", faster(4))
        yield Row(f"Transform {len(rows):,} × 100, JSON", took["ours"], peer, took[peer], "s", faster(3))


def _race_single_rows(plan, sides):
    def flood(request, read):
        rate, answer = request.flood(CONNECTIONS, seconds=max(plan.scale, 0.3))
        return rate, read(answer)

    row = make_rows(1, 100, seed=1)
    return plan.race({name: partial(flood, *side(row)) for name, side in sides.items()}, rounds=5)


def _timed(request, read):
    return timed(request.send, read)


@contextlib.contextmanager
def _started(*starters):
    """By name, each server's function from rows to its request and the reader of its answer."""
    with contextlib.ExitStack() as stack:
        yield dict(start(stack.enter_context) for start in starters)


def _ours(enter):
    server = enter(servers.ours())
    model = server.fit(encode(TRAINING, "csv"), "text/csv").json()

    def ask(rows, kind="json"):
        path = f"/v1/models/{model['id']}/transform" + ("" if kind == "json" else f"?format={kind}")
        return server.request(path, encode(rows, kind), MEDIA_TYPES[kind]), partial(decode, kind=kind)

    return "ours", ask


def _plain(enter):
    server = enter(servers.plain())
    model = server.fit(encode(TRAINING, "csv"), "text/csv").json()
    return "plain", partial(_ask_in_json, server, f"/v1/models/{model['id']}/transform")


def _floor(enter):
    server = enter(servers.floor(pipeline().fit(TRAINING)))
    return "floor", partial(_ask_in_json, server, "/transform")


def _ask_in_json(server, path, rows, kind="json"):
    return server.request(path, encode(rows, kind)), decode


def _bentoml(enter):
    server = enter(servers.bentoml(pipeline().fit(TRAINING)))
    return "BentoML", lambda rows: (server.request("/transform", encode(rows, "json")), orjson.loads)


def _mlserver(enter):
    server = enter(servers.mlserver(pipeline().fit(TRAINING)))

    def ask(rows):
        tensor = {"name": "rows", "datatype": "FP64", "shape": rows.shape, "data": rows.ravel().tolist()}
        body = orjson.dumps({"id": "1", "inputs": [tensor], "outputs": [{"name": "transform"}]})
        return server.request("/v2/models/pca/infer", body), read

    def read(answer):
        return np.reshape(orjson.loads(answer)["outputs"][0]["data"], (-1, COMPONENTS))

    return "MLServer", ask
