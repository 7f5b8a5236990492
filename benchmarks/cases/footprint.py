"""What the service costs at rest: starting it, leaving it idle, and keeping many models."""

import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson

from benchmarks import servers
from benchmarks.data import decode, encode, make_rows
from benchmarks.environments import BUILD
from benchmarks.measuring import timed
from benchmarks.processes import memory_mb
from benchmarks.report import FLAT, Row, faster, within

TRAINING = encode(make_rows(100, 20), "csv")
ROW = encode(make_rows(1, 20, seed=1), "json")
FEW = 20


def start_up(plan):
    """Until the health route answers, and resident memory half a second later."""
    idle, used = defaultdict(list), defaultdict(list)

    def launch(name, start):
        began = time.perf_counter()
        with start() as server:
            seconds = time.perf_counter() - began
            time.sleep(0.5)  # for anything that is loaded in the background
            idle[name].append(memory_mb(server.process.pid, "VmRSS"))
            model = server.fit(TRAINING, "text/csv").json()
            scores = decode(server.request(f"/v1/models/{model['id']}/transform", ROW).send())
            used[name].append(memory_mb(server.process.pid, "VmRSS"))
        return seconds, scores

    sides = {"ours": servers.ours, "plain": servers.plain}
    took = plan.race({name: partial(launch, name, start) for name, start in sides.items()}, rounds=5)
    idle, used = ({name: statistics.median(sizes[name]) for name in sides} for sizes in (idle, used))
    yield Row("From launch to ready", took["ours"], "plain", took["plain"], "s", faster(1), faster(2))
    yield Row("Idle memory", idle["ours"], "plain", idle["plain"], "MB", within(1), within(0.5))
    yield Row("The same after a small fit and transform", used["ours"], "plain", used["plain"], "MB")


def store(plan):
    """One request, with many stored models and with few."""
    many = max(plan.sized(20_000), FEW)
    folders = {count: _filled_store(count) for count in (FEW, many)}
    for work, make_side, settings in (
        (f"List {FEW} of {many:,} models", _list, {}),
        (f"Transform a row by one of {many:,} models", _transform, {}),
        ("The same with the model cache off", _transform, {"PCA_CACHE_BYTES": 0}),
    ):
        with servers.ours(folders[FEW], **settings) as small, servers.ours(folders[many], **settings) as large:
            took = plan.race({"few": make_side(small), "many": make_side(large)}, rounds=300, pause=0)
        yield Row(work, took["many"], f"ours, {FEW} models", took["few"], "s", FLAT)
    with servers.ours(folders[many]) as server:
        took = plan.race({"tag": _list(server, "&tag=rare"), "all": _list(server)}, rounds=300, pause=0)
    work = f"List the {FEW} of {many:,} models that have a tag"
    yield Row(work, took["tag"], "ours, the newest", took["all"], "s", within(2))


def _list(server, condition=""):
    request = server.request(f"/v1/models?limit={FEW}{condition}")
    return timed(request.send, lambda page: [model["retained_variance_ratio"] for model in orjson.loads(page)["items"]])


def _transform(server):
    newest = server.request("/v1/models?limit=1").json()["items"][0]
    return timed(server.request(f"/v1/models/{newest['id']}/transform", ROW).send, decode)


def _filled_store(count):
    def fit(place):
        is_rare = place % (count // FEW) == 0
        server.fit(TRAINING, "text/csv", **({"tags": "rare"} if is_rare else {})).send()

    folder = BUILD / "data" / f"{count}-models"
    if not folder.exists():
        draft = folder.with_name(f"draft-{time.time_ns()}")
        with servers.ours(draft) as server, ThreadPoolExecutor(4) as clients:
            list(clients.map(fit, range(count)))
        draft.rename(folder)
    return folder
