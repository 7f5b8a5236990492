"""What explaining a model costs, beside fitting it or scoring its table."""

import io

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.csv

from benchmarks import servers
from benchmarks.data import COMPONENTS, eigenvalues_in, encode, make_rows, table_file
from benchmarks.measuring import timed
from benchmarks.report import Row, within

WIDTH = 100


def rotation(plan):
    """A fit over HTTP of 2,000 rows whose columns have no simple structure. A rotation may add 50 ms."""
    body, methods = encode(make_rows(2000, WIDTH), "npy"), ("varimax", "promax", "oblimin")
    with servers.ours() as ours:
        fits = {name: ours.fit(body, "application/x-npy", rotation=name) for name in ("none", *methods)}
        took = plan.race({name: timed(fit.send, eigenvalues_in) for name, fit in fits.items()}, rounds=15, pause=0)
    for name in methods:
        work = f"`{name}`, {WIDTH} columns and {COMPONENTS} components"
        yield Row(work, took[name], "the fit without it", took["none"], "s", within(round(1 + 0.05 / took["none"], 1)))


def explaining(plan):
    """Requests that read a whole CSV table, beside another request on the same table."""
    count = plan.sized(200_000)
    plain = table_file(count, WIDTH, "csv").read_bytes()
    labelled, size = _with_labels(plain, count), f"{count:,} × {WIDTH}"
    with servers.ours() as ours:

        def applying(action, body, **options):
            model = orjson.loads(ours.fit(body, "text/csv", **options).send())
            return timed(ours.request(f"/v1/models/{model['id']}/{action}", body, "text/csv").send, lambda _: None)

        actions = "associations", "transform?format=csv"
        sides = {action: applying(action, labelled, label_columns="dose") for action in actions}
        took, scored = plan.race(sides, rounds=7).values()
        yield Row(f"`associations` of 3 labels, {size}", took, "`transform` to CSV", scored, "s", within(1.3))

        sides = {"report": applying("report", plain), "fit": timed(ours.fit(plain, "text/csv").send, lambda _: None)}
        took, fitted = plan.race(sides, rounds=7).values()
        yield Row(f"The report with its table, {size}", took, "the fit", fitted, "s", within(3), within(2))


def _with_labels(body, count):
    random, table, sink = np.random.default_rng(0), pyarrow.csv.read_csv(pa.BufferReader(body)), io.BytesIO()
    labels = {
        "name": np.char.add("row ", np.arange(count).astype(str)),
        "batch": random.choice([f"plate {number}" for number in range(12)], count),
        "dose": random.random(count).round(3),
    }
    for name, cells in labels.items():
        table = table.append_column(name, pa.array(cells))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(quoting_style="none"))
    return sink.getvalue()
