"""The commands of the guides, run as they are printed."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import WINE_ROWS, assert_close


def test_the_embeddings_guide_ends_in_a_search_that_finds_the_neighbours(follow, tmp_path):
    vectors = (np.random.default_rng(0).normal(size=(620, 384)) * 0.98 ** np.arange(384) + 0.05).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    queries, documents = vectors[:20], vectors[20:]
    pl.DataFrame({"id": np.arange(600) * 7, "embedding": documents}).write_parquet(tmp_path / "documents.parquet")
    guide = follow("embeddings.md")

    assert pl.read_parquet_schema(tmp_path / "small.parquet") == {
        "id": pl.Int64,
        "embedding": pl.Array(pl.Float32, 256),
    }
    true = np.argsort(-queries @ documents.T)[:, :10] * 7
    found = [guide["search"](query.tolist()) for query in queries]
    assert np.mean([np.isin(one, other) for one, other in zip(found, true, strict=True)]) > 0.95
    shrunk = guide["shrink"](documents[:5])
    assert_close(shrunk / np.linalg.norm(shrunk, axis=1, keepdims=True), guide["vectors"][:5], 1e-5)


def test_the_monitoring_guide_finds_a_sensor_that_slips(follow, tmp_path):
    random = np.random.default_rng(0)
    rows = random.normal(size=(2400, 2)) @ random.normal(size=(2, 8)) + random.normal(size=(2400, 8)) / 5
    rows[-100:, 2] += 5
    for name, part in zip(("normal", "held-out", "today"), np.split(rows, [1000, 2000]), strict=True):
        pl.DataFrame(part, schema=list("abcdefgh")).write_csv(tmp_path / f"{name}.csv")
    follow("monitoring.md")

    alarms = pl.read_csv(tmp_path / "alarms.csv", infer_schema_length=None)
    assert alarms["is_anomaly"][:300].mean() < 0.03
    assert alarms[300:].select("is_anomaly", "top1_column").unique().rows() == [(True, "c")]
    assert json.loads((tmp_path / "drift.json").read_text())["top_columns"][0]["column"] == "c"
    assert "<h1>" in (tmp_path / "today.html").read_text()


@pytest.mark.parametrize(("with_mean", "with_std"), [(True, True), (False, True), (True, False), (False, False)])
def test_a_scikit_learn_pipeline_comes_across_with_its_scores(follow, client, with_mean, with_std):
    pipeline = make_pipeline(StandardScaler(with_mean=with_mean, with_std=with_std), PCA(4, whiten=True)).fit(WINE_ROWS)
    model = follow("real-tables.md", pipeline=pipeline)["model"]
    assert_close(client.scores(model, WINE_ROWS), pipeline.transform(WINE_ROWS), 1e-9)
