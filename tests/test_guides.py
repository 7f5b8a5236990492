"""The commands of the guides, run as they are printed."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import WINE_ROWS, assert_close, oracle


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


def test_the_prediction_guide_takes_spectra_to_their_concentrations(follow, tmp_path):
    random, wavelengths = np.random.default_rng(0), np.arange(900, 1300, 2)
    shares = random.dirichlet([30, 30, 30], 80)
    spectra = (
        shares @ np.exp(-(((wavelengths - np.c_[[1000, 1090, 1200]]) / 30) ** 2)) * random.uniform(0.5, 2, (80, 1))
    )
    spectra += random.normal(size=(80, 1)) + random.normal(0, 0.002, spectra.shape)
    frame = pl.DataFrame(spectra, schema=[f"{wavelength} nm" for wavelength in wavelengths])
    frame.with_columns(octane=shares[:, 0] * 100)[:60].write_csv(tmp_path / "spectra.csv")
    frame[60:].write_csv(tmp_path / "new.csv")
    follow("prediction.md")

    errors = pl.read_csv(tmp_path / "predictions.csv")["prediction"].to_numpy() - shares[60:, 0] * 100
    assert errors.std() < shares[:, 0].std() * 100 / 10
    assert min(json.loads((tmp_path / "regression.json").read_text())["cv_rmse"]) < 3 * errors.std()
    assert "octane" in (tmp_path / "report.html").read_text()


def test_the_counts_guide_plots_the_treatment(follow, client, tmp_path):
    random, names, treated = np.random.default_rng(0), [f"s{number}" for number in range(12)], np.arange(12) % 2
    effects = np.outer(random.normal(0, 1.2, 2000) * (random.random(2000) < 0.05), treated)
    counts = random.poisson(np.exp(random.normal(5, 1.5, (2000, 1)) + effects) * random.uniform(0.4, 2.5, 12))
    genes = pl.Series("gene", [f"g{number}" for number in range(2000)])
    pl.DataFrame(counts, schema=names).insert_column(0, genes).write_csv(tmp_path / "counts.csv")
    pl.DataFrame({"sample": names, "treatment": np.array(["sham", "drug"])[treated]}).write_csv(
        tmp_path / "samples.csv"
    )
    follow("spectra-and-counts.md")

    scores = client.scores(json.loads((tmp_path / "model.json").read_text()), counts.T)
    assert np.corrcoef(np.array(scores)[:, 0], treated)[0, 1] ** 2 > 0.9
    assert "sham" in (tmp_path / "groups.svg").read_text()


def test_the_growing_guide_adds_a_day_and_numpy_alone_applies_the_result(follow, client, tmp_path):
    for name, rows in zip(("history", "today"), np.split(WINE_ROWS, [100]), strict=True):
        pl.DataFrame(rows).write_csv(tmp_path / f"{name}.csv")
    transform = follow("growing-models.md")["transform"]

    scores = transform(json.loads((tmp_path / "export.json").read_text()), WINE_ROWS)
    assert_close(scores, oracle(WINE_ROWS, n_components=10)[1])
    rows = WINE_ROWS[:5] + 1.7e12
    model = client.fit(rows, scaling="pareto", whiten=True)
    assert_close(transform(client.part(model, "export"), rows), client.scores(model, rows))
