"""What the Python client adds to a request: from a frame to a frame, against httpx with the body ready made."""

from functools import partial

import httpx
import pandas as pd
import polars as pl
from pca_client import Client

from benchmarks import servers
from benchmarks.data import COMPONENTS, MEDIA_TYPES, decode, encode, make_rows
from benchmarks.measuring import timed
from benchmarks.report import Row, within


def client(plan):
    """The Python client, from frame to frame, beside httpx sending ready-made Arrow."""
    rows = make_rows(plan.sized(10_000), 100, seed=1)
    body = encode(rows, "arrow")
    polars = pl.read_ipc_stream(body)
    frames = {"pandas": pd.DataFrame(rows, columns=polars.columns), "Polars": polars}
    with servers.ours() as server, Client(url := f"http://127.0.0.1:{server.port}") as ours, httpx.Client() as http:
        model = ours.fit(polars, n_components=COMPONENTS)

        def bare():
            address = f"{url}/v1/models/{model.id}/transform?format=arrow"
            return http.post(address, content=body, headers={"Content-Type": MEDIA_TYPES["arrow"]}).content

        sides = {name: timed(partial(model.transform, frame)) for name, frame in frames.items()}
        took = plan.race(sides | {"bare": timed(bare, partial(decode, kind="arrow"))}, rounds=25, pause=0.05)
    for name in frames:
        yield Row(f"Transform {len(rows):,} × 100, {name}", took[name], "bare request", took["bare"], "s", within(1.5))
