"""The client reaches every operation of the running service."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from pca_client import Client, PCAError

from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, assert_close, oracle

FRAME = pd.DataFrame(WINE_ROWS, [f"wine {number}" for number in range(178)], WINE_COLUMNS)
SHEET = pd.DataFrame({"cultivar": ["a"] * 59 + ["b"] * 71 + ["c"] * 48}, FRAME.index)
SCORES = oracle(WINE_ROWS)[1][:, :2]


def apply(client, folder):
    model, scores = client.fit_transform(FRAME, n_components=2)
    assert_close(scores, SCORES)
    assert client.fit_transform(WINE_ROWS, store=False)[0] is None
    for result in model.reconstruct(FRAME), model.impute(FRAME), model.inverse_transform(model.transform(FRAME)):
        assert result.index.equals(FRAME.index)
        assert list(result.columns) == WINE_COLUMNS
    assert client.preview(WINE)["columns"][0]["role"] == "feature"
    assert len(model.recommend(WINE_ROWS * (np.arange(13) != 4), count=1)["items"]) == 178
    assert model.recall(WINE_ROWS)["n_components"] == [2]


def explain(client, folder):
    model = client.fit(FRAME, n_components=2)
    assert model.loadings()["columns"] == model.components()["columns"] == WINE_COLUMNS
    assert model.variance(format="csv").startswith(b"component")
    assert model.diagnostics()["suitable"]
    [label] = model.associations(FRAME, samples=SHEET[::-1])["labels"]
    assert (label["column"], round(label["r_squared"][0], 1)) == ("cultivar", 0.8)
    assert model.transform(FRAME, samples=SHEET[::-1]).iloc[:, :-2].equals(SHEET)
    assert "<svg" in model.plot("scree")._repr_svg_()
    assert model.plot("scores", FRAME, format="png")._repr_png_().startswith(b"\x89PNG")
    model.report(FRAME).save(folder / "report.html")
    assert "flavanoids" in (folder / "report.html").read_text()
    assert html.escape(report := model.report()) in report._repr_html_()


def predict(client, folder):
    model = client.fit(FRAME, target_column="proline", n_components=12)
    others, line = FRAME.drop(columns="proline"), model.regression()
    expected = others @ line["coefficients"][0] + line["intercepts"][0]
    assert_close(model.predict(others.to_numpy()), expected)
    assert_close(model.predict(others)["prediction"], expected)
    classifier = client.fit(FRAME.join(SHEET), target_column="cultivar")
    assert (classifier.predict(WINE_ROWS) == SHEET["cultivar"]).mean() > 0.95


def monitor(client, folder):
    model = client.fit(FRAME[::2], n_components=3).calibrate(FRAME[1::2], false_alarm_rate=0.1)
    moved = FRAME[:2].assign(hue=50)
    assert model.anomalies(moved)["is_anomaly"].all()
    assert set(model.contributions(moved).abs().idxmax(axis=1)) == {"hue"}
    assert model.drift(moved)["top_columns"][0]["column"] == "hue"


def grow_and_move(client, folder):
    client.set_alias("every-route", client.fit(FRAME[:50], tags="every-route"))
    client.append("every-route", FRAME[50:100])
    model = client.merge(["every-route", client.fit(FRAME[100:])]).derive(n_components=2)
    assert client.models("every-route")[0]["id"] == model.id
    assert "every-route" in client.aliases()
    client.delete_alias("every-route")
    for export in model.export(folder / "model.json"), folder / "model.json":
        model.delete()
        assert_close(client.import_model(export).transform(FRAME), SCORES)
    assert model.onnx(folder / "model.onnx") == (folder / "model.onnx").read_bytes()
    pca, scores = oracle(WINE_ROWS - WINE_ROWS[0], "none", n_components=2)
    parameters = {name: getattr(pca, f"{name}_") for name in ("components", "mean", "explained_variance", "n_samples")}
    imported = client.import_parameters(total_variance=WINE_ROWS.var(axis=0, ddof=1).sum(), **parameters)
    assert_close(imported.transform(WINE_ROWS - WINE_ROWS[0]), scores)


def run_jobs(client, folder):
    FRAME.to_csv(source := folder / "wine.csv", index=False)
    model = client.start_fit(source, n_components=2).model
    job = client.start_transform(model, source, folder / "scores").wait()
    assert_close(pd.read_parquet(folder / "scores"), SCORES)
    assert client.job(job.id).cancel().status == "succeeded"
    job.delete()
    assert job.id not in [listed.id for listed in client.jobs()]
    with pytest.raises(PCAError, match="too_many_components"):
        client.start_fit(source, n_components=99).wait()


@pytest.mark.filterwarnings("ignore::pca_client.PCAWarning")
def test_every_operation_is_reached(job_server, job_folder):
    sent = set()
    with Client(job_server.url) as client:
        client._connection.http.event_hooks["request"] = [lambda it: sent.add(f"{it.method} {it.url.path}")]
        for ready in True, False:
            client.health(ready=ready)
        for use in apply, explain, predict, monitor, grow_and_move, run_jobs:
            use(client, job_folder)

    operations = {
        operation["operationId"]: re.sub(r"\{\w+\}", "[^/]+", f"{method.upper()} {path}")
        for path, methods in job_server.client.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if not path.endswith("/file")  # which is its twin, for generated clients
    }
    assert [name for name, pattern in operations.items() if not any(re.fullmatch(pattern, one) for one in sent)] == []
