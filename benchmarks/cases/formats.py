"""A fit over HTTP beside the work that no service could avoid: taking the table in, and XᵀX."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from benchmarks import servers
from benchmarks.data import MEDIA_TYPES, eigenvalues_in, make_rows, pipeline, table_file
from benchmarks.measuring import timed
from benchmarks.report import Row, within

WIDTH = 100


def formats(plan):
    """A fit over HTTP, beside the summed times of work that no service could avoid, on every core."""

    def race(name, kind, count, *intakes):
        """The row's title, and the seconds of our fit, of each way to take the table in, and of XᵀX."""
        body, rows = table_file(count, WIDTH, kind).read_bytes(), make_rows(count, WIDTH)
        expected = pipeline().fit(rows)[-1].explained_variance_
        sides = {
            "ours": timed(ours.fit(body, MEDIA_TYPES[kind]).send, eigenvalues_in),
            **{f"intake {n}": timed(partial(take_in, body), lambda _: None) for n, take_in in enumerate(intakes)},
            "product": timed(lambda: np.dot(rows.T, rows), lambda _: expected),
        }
        return f"Fit {count:,} × {WIDTH}, {name} ({len(body) / 1e6:.0f} MB)", *plan.race(sides, rounds=9).values()

    def receive(body):
        receiver.request("/receive", body, MEDIA_TYPES["npy"]).send()

    with servers.ours() as ours, servers.receiver() as receiver:
        work, took, read, _ = race("JSON Lines", "jsonl", plan.sized(200_000), _reading(pyarrow.json.read_json))
        yield Row(work, took, "pyarrow's reader alone", read, "s", within(2), within(1.3))
        work, took, received, product = race("`.npy`", "npy", plan.sized(400_000), receive)
        yield Row(work, took, "receiver + XᵀX", received + product, "s", within(1.4), within(1.1))
        read_table = _reading(pyarrow.parquet.read_table)
        work, took, read, received, product = race("Parquet", "parquet", plan.sized(400_000), read_table, receive)
        yield Row(work, took, "pyarrow's reader + XᵀX", read + product, "s", within(1.4), within(1.2))
        yield Row(work, took, "receiver + pyarrow's reader + XᵀX", received + read + product, "s", within(1.4))


def _reading(read):
    return lambda body: read(pa.BufferReader(body))
