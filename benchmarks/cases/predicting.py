"""Predictions for single rows under load."""

from functools import partial

import numpy as np

from benchmarks import servers
from benchmarks.data import COMPONENTS, decode, encode, make_rows, pipeline
from benchmarks.report import Row, faster


def one_prediction(plan):
    """As `one-row`. The plain service only gives the scores, and its regression is applied untimed."""
    training, row = make_rows(5_000, 101), make_rows(1, 101, seed=1)[:, :100]
    rows, target = training[:, :100], training[:, 100]
    slopes = np.linalg.lstsq(pipeline(COMPONENTS, "full").fit_transform(rows), target - target.mean())[0]
    table = encode(training, "csv")
    target_name = table.partition(b"\n")[0].decode().rpartition(",")[2].strip('"')

    def flood(request, read):
        rate, answer = request.flood(16, seconds=max(plan.scale, 0.3))
        return rate, read(decode(answer))

    with servers.ours() as ours, servers.plain() as plain:
        our_id = ours.fit(table, "text/csv", target_column=target_name).json()["id"]
        their_id = plain.fit(encode(rows, "csv"), "text/csv").json()["id"]
        predict = ours.request(f"/v1/models/{our_id}/predict", encode(row, "json"))
        transform = plain.request(f"/v1/models/{their_id}/transform", encode(row, "json"))
        sides = {
            "ours": partial(flood, predict, np.ravel),
            "plain": partial(flood, transform, lambda scores: scores @ slopes + target.mean()),
        }
        rate = plan.race(sides, rounds=5)
    yield Row("Predict one row of 100 columns, 16 connections", rate["ours"], "plain", rate["plain"], "/s", faster(5))
