"""The fault run: `python -m benchmarks.faults [PART ...]`. It fails if a part misses its aim."""

import argparse
import contextlib
import http.client
import json
import random
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np

from app.logs import is_logging
from benchmarks.checked import COMPONENTS, Table, connect
from benchmarks.kills import kills, kills_on_s3
from benchmarks.stalls import stalls
from tests.support import Server, answer, assert_close


class TurnedAway(Exception):
    pass


class Visitor:
    """One client's kinds of request, each checked against scikit-learn."""

    def __init__(self, client, chance, fitted):
        self.client, self.chance, self.fitted = client, chance, fitted

    def visit(self):
        kinds = self.one_row, self.by_alias, self.batch, self.fit_and_delete, self.move_alias, self.bad_table
        model_id = self.chance.choice(list(self.fitted))
        self.chance.choices(kinds, weights=(3, 1, 2, 2, 1, 1))[0]({"id": model_id}, self.fitted[model_id])

    def one_row(self, model, table):
        row = self.chance.randrange(len(table.rows))
        assert_close(self.client.scores(model, table.rows[[row]]), table.scores[[row]], 1e-8)

    def by_alias(self, _, table):
        scores = answer(self.client.apply({"id": "live"}, "transform", table.rows[:1]))
        parts = self.client.part({"id": scores["model_id"]}, "components")
        expected = (table.rows[:1] - parts["mean"]) / parts["scale"] @ np.transpose(parts["components"])
        assert_close(scores["data"], expected, 1e-8)

    def batch(self, model, table):
        assert_close(self.client.scores(model, table.csv), table.scores, 1e-8)

    def fit_and_delete(self, _, table):
        model = self.client.fit(table.csv, n_components=COMPONENTS)
        self.one_row(model, table)
        self.client.delete(f"/v1/models/{model['id']}").raise_for_status()
        answer(self.client.get(f"/v1/models/{model['id']}"), 404)

    def move_alias(self, model, _):
        answer(self.client.put("/v1/aliases/live", json={"model_id": model["id"]}))

    def bad_table(self, model, table):
        refusal = answer(self.client.apply(model, "transform", table.csv + b"oops" + b",1" * 49 + b"\n"), 422)
        assert refusal["errors"][0]["row"] == len(table.rows) + 1


def overload(folder, seconds=120, clients=64):
    """More clients than the service has places for. Each gets a right answer, or a 503 that says when to retry."""

    def notice_503(response):
        if response.status_code == 503:
            assert "retry-after" in response.headers
            raise TurnedAway

    def keep_visiting(seed):
        outcomes = Counter()
        with connect(server) as client:
            client.event_hooks["response"] = [notice_503]
            visitor = Visitor(client, random.Random(seed), fitted)
            while time.monotonic() < deadline:
                try:
                    visitor.visit()
                    outcomes["right"] += 1
                except TurnedAway:
                    outcomes["503"] += 1
                    time.sleep(0.1)
                except (AssertionError, httpx.HTTPError) as error:
                    outcomes["wrong"] += 1
                    print(repr(error)[:300], file=sys.stderr)
        return outcomes

    tables = [Table(seed, count, 50) for seed, count in enumerate((200, 2000, 20_000))]
    with Server(folder, PCA_ACCESS_LOG=False) as server, ThreadPoolExecutor(clients) as threads:
        fitted = {server.client.fit(table.csv, n_components=COMPONENTS)["id"]: table for table in tables}
        answer(server.client.put("/v1/aliases/live", json={"model_id": next(iter(fitted))}))
        deadline = time.monotonic() + seconds
        outcomes = sum(threads.map(keep_visiting, range(clients)), Counter())
    figures = {"clients": clients, "seconds": seconds} | {name: outcomes[name] for name in ("right", "503", "wrong")}
    return outcomes["right"] and not outcomes["wrong"], figures


def latency(folder, size=10**9, fits=3, rate=50):
    """One-row transforms on a fixed schedule while a large CSV is uploaded and fitted.

    Each is timed from when it was due, so that a stall counts against every request that it delays.
    """
    table, path = Table(0, 2000, 100), folder / "large.csv"
    copies = -(-size // len(table.csv))
    with path.open("wb") as file:
        file.writelines([table.csv] * copies)

    def post(connection, route, body, headers, status):
        connection.request("POST", route, body, headers)
        with connection.getresponse() as response:
            assert response.status == status, response.read()
            return json.load(response)

    def fit():
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, 600, blocksize=1 << 20)) as large:
            for _ in range(fits):
                with path.open("rb") as file:
                    model = post(large, "/v1/models", file, {"Content-Length": str(path.stat().st_size)}, 201)
                assert model["n_samples"] == copies * len(table.rows)

    def milliseconds(is_over):
        started, times = time.monotonic(), []
        while not is_over(times):
            due = started + len(times) / rate
            time.sleep(max(due - time.monotonic(), 0))
            scores = post(small, route, row, {"Content-Type": "application/json"}, 200)["data"]
            times.append(1000 * (time.monotonic() - due))
            assert np.allclose(scores, table.scores[:1])
        return times

    with (
        Server(folder / "data") as server,
        ThreadPoolExecutor(1) as thread,
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port, 60)) as small,
    ):
        route = f"/v1/models/{server.client.fit(table.csv, n_components=COMPONENTS)['id']}/transform"
        row = json.dumps(table.rows[:1].tolist()).encode()
        idle = milliseconds(lambda times: len(times) == 3 * rate)
        fitting = thread.submit(fit)
        busy = milliseconds(lambda _: fitting.done())
        fitting.result()
    return np.percentile(busy, 99) < 50, {
        "bytes in the file": path.stat().st_size,
        "seconds a fit": round(len(busy) / rate / fits, 1),
        "transforms": len(busy),
        "idle p99, ms": np.percentile(idle, 99).round(1),
        **{f"{name}, ms": np.percentile(busy, q).round(1) for name, q in (("p50", 50), ("p99", 99), ("worst", 100))},
    }


def main():
    parts = {part.__name__: part for part in (kills, kills_on_s3, overload, latency, stalls)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; all of them if not given")
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - set(parts):
        parser.error(f"there is no part named {min(unknown)}")
    is_logging.set(False)  # the sweeps that run in this process would print among the results
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory(prefix="pca-faults-") as folder:
            held, figures = parts[name](Path(folder))
        print(f"{name}: {'held' if held else 'MISSED'}")
        print(*(f"  {label:<44}{value:>14,}" for label, value in figures.items()), sep="\n", flush=True)
        missed |= not held
    sys.exit(int(missed))


if __name__ == "__main__":
    main()
