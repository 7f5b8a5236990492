"""Principal component regression, beside scikit-learn's search over the same counts and folds."""

import io

import numpy as np
import orjson
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, PredefinedSplit

from benchmarks import servers
from benchmarks.data import encode, make_rows, pipeline
from benchmarks.measuring import timed
from benchmarks.report import Row, faster, within

WIDTH = 100
COUNTS = range(1, 51)


def prediction(plan):
    """Ten folds over 50 counts. `GridSearchCV` reads the same CSV with pandas, uses every core, and runs once."""
    rows = make_rows(plan.sized(200_000), WIDTH)
    random = np.random.default_rng(0)
    target = (rows @ random.normal(size=WIDTH) + 5 * random.normal(size=len(rows))).round(5)
    body, name = encode(np.column_stack([rows, target]), "csv"), f"x{WIDTH + 1}"

    def search():
        frame = pd.read_csv(io.BytesIO(body))
        steps = pipeline()
        steps.steps.append(("regression", LinearRegression()))
        folds = PredefinedSplit(np.arange(len(frame)) % 10)
        grid = GridSearchCV(steps, {"pca__n_components": COUNTS}, scoring="neg_mean_squared_error", cv=folds, n_jobs=-1)
        return np.sqrt(-grid.fit(frame.drop(columns=name), frame[name]).cv_results_["mean_test_score"])

    with servers.ours() as ours:

        def route(model, action, *parts):
            return ours.request(f"/v1/models/{orjson.loads(model)['id']}/{action}", *parts)

        def errors(model):
            return orjson.loads(route(model, "regression").send())["cv_rmse"]

        fit = ours.fit(body, "text/csv", target_column=name, n_components="")
        plain = timed(ours.fit(body, "text/csv", label_columns=name).send, lambda _: None)
        took = plan.race({"ours": timed(fit.send, errors), "plain": plain}, rounds=7)
        slow = plan.race({"ours": timed(fit.send, errors), "search": timed(search)}, rounds=1, warm_up=False)
        work = f"Cross-validated fit of {len(rows):,} × {WIDTH}"
        yield Row(work, took["ours"], "`GridSearchCV`", slow["search"], "s", faster(20))
        yield Row(work, took["ours"], "our fit with no target", took["plain"], "s", within(1.5))

        model, actions = fit.send(), ("predict", "transform")
        row, table = encode(rows[:1], "json"), encode(rows[:10_000], "json")
        requests = {action: route(model, action, row, "application/json") for action in actions}
        rate = plan.race({a: lambda a=a: (requests[a].flood(16, seconds=0.5)[0], None) for a in actions}, rounds=5)
        yield Row("Predict one row, 16 connections", rate["predict"], "our transform", rate["transform"], "/s")
        sides = {a: timed(route(model, a, table, "application/json").send, lambda _: None) for a in actions}
        took = plan.race(sides, rounds=7)
        yield Row("Predict 10,000 rows, JSON", took["predict"], "our transform", took["transform"], "s", within(1.05))
