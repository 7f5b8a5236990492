"""Regression and classification on the components, against scikit-learn."""

import io

import numpy as np
import onnxruntime
import polars as pl
import pytest
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.jobs_support import run
from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, answer, assert_close, problem, warning_codes

CULTIVARS = np.repeat(["class_0", "class_1", "class_2"], [59, 71, 48])


def table(count, width, seed=0):
    random = np.random.default_rng(seed)
    causes = random.normal(size=(count, 4)) * [4, 3, 2, 1]
    rows = (causes @ random.normal(size=(4, width)) + random.normal(size=(count, width))) * random.uniform(1, 2, width)
    return rows + 3, causes @ [0.1, 1, -1, 2] + random.normal(size=count) + 50


def csv(rows, target, **more):
    frame = pl.DataFrame(rows, schema=[f"c{number}" for number in range(rows.shape[1])])
    return frame.with_columns(y=pl.Series(target, nan_to_null=True), **more).write_csv()


def peer(count, last=LinearRegression, *first):
    return make_pipeline(*first, StandardScaler(), PCA(count, svd_solver="full"), last())


def cv_rmse(pipeline, rows, target):
    guesses = cross_val_predict(pipeline, rows, target, cv=PredefinedSplit(np.arange(len(rows)) % 10))
    return np.sqrt(np.mean((guesses - target) ** 2))


def predicted(client, model, rows, **options):
    return np.array(answer(client.apply(model, "predict", rows, **options))["data"], float)


@pytest.mark.parametrize("shape", [(7, 3), (43, 120), (300, 12), (60_003, 9)], ids=str)
def test_the_count_of_least_cross_validated_error_is_kept(client, shape):
    rows, target = table(*shape)
    model = client.fit(csv(rows, target), target_column="y")
    found, count = client.part(model, "regression"), model["n_components"]
    assert (model["selection"], count) == ("cross_validation", np.argmin(found["cv_rmse"]) + 1)
    assert len(found["cv_rmse"]) == min(shape[1], shape[0] - -(-shape[0] // 10) - 1)
    assert_close(found["cv_rmse"][:3], [cv_rmse(peer(k), rows, target) for k in (1, 2, 3)], 1e-8)
    assert model["explained_variance"] == pytest.approx(client.fit(rows, n_components=count)["explained_variance"])

    expected = peer(count).fit(rows, target).predict(rows[:50])
    assert_close(predicted(client, model, rows[:50])[:, 0], expected)
    assert_close(rows[:50] @ found["coefficients"][0] + found["intercepts"][0], expected)


def test_each_fold_chooses_its_own_most_variable_columns(client):
    rows, target = table(60, 200)
    model = client.fit(csv(rows, target), target_column="y", most_variable=30)
    choose = SelectKBest(lambda rows, _: rows.var(axis=0), k=30)
    errors = [cv_rmse(peer(k, LinearRegression, choose), rows, target) for k in (1, 4)]
    assert_close(np.take(client.part(model, "regression")["cv_rmse"], [0, 3]), errors, 1e-8)
    expected = peer(model["n_components"], LinearRegression, choose).fit(rows, target).predict(rows)
    assert_close(predicted(client, model, rows)[:, 0], expected)
    assert model["n_features"] == 30


def test_an_uncentred_model_regresses_on_its_correlated_scores(client):
    rows, target = table(100, 8)
    model = client.fit(csv(rows, target), target_column="y", center=False)
    pipeline = make_pipeline(TruncatedSVD(3, algorithm="arpack"), LinearRegression())
    assert client.part(model, "regression")["cv_rmse"][2] == pytest.approx(cv_rmse(pipeline, rows, target))
    three = answer(client.post(f"/v1/models/{model['id']}/derive", json={"n_components": 3}), 201)
    assert_close(predicted(client, three, rows)[:, 0], pipeline.fit(rows, target).predict(rows))
    assert client.part(three, "regression")["cv_rmse"] == client.part(model, "regression")["cv_rmse"]


def test_whole_weights_count_as_repeated_rows(client):
    (rows, target), weights = table(50, 6), np.arange(50) % 4
    options = {"target_column": "y", "n_components": 3}
    model = client.fit(csv(rows, target, w=pl.Series(weights)), weight_column="w", **options)
    expected = peer(3).fit(np.repeat(rows, weights, axis=0), np.repeat(target, weights)).predict(rows)
    assert_close(predicted(client, model, rows)[:, 0], expected)


@pytest.mark.parametrize("options", [{"whiten": True}, {"rotation": "promax"}])
def test_whitening_and_rotation_change_no_prediction(client, options):
    rows, target = table(50, 6)
    model = client.fit(csv(rows, target), target_column="y", n_components=3, **options)
    assert_close(predicted(client, model, rows)[:, 0], peer(3).fit(rows, target).predict(rows))


@pytest.mark.parametrize("width", [6, 40, 200])
def test_append_and_merge_are_exact_at_the_parents_count(client, width):
    rows, target = table(70, width)
    first, second = (client.fit(csv(rows[s] + 1e6, target[s] + 1e6), target_column="y") for s in np.s_[:30, 30:])
    expected = peer(first["n_components"]).fit(rows, target).predict(rows)
    for response in (
        client.apply(first, "append", csv(rows[30:] + 1e6, target[30:] + 1e6)),
        client.post("/v1/models/merge", json={"models": [first["id"], second["id"]]}),
    ):
        child = answer(response, 201)
        assert_close(predicted(client, child, rows + 1e6)[:, 0] - 1e6, expected, 1e-8)
        assert client.part(child, "regression")["cv_rmse"] == []
    assert problem(client.apply(first, "append", csv(rows, target).replace(",y", ",z")), 422)["columns"] == ["y"]


def test_a_job_gives_the_model_of_an_upload(job_server, job_folder):
    client, (rows, target) = job_server.client, table(403, 5)
    for name, span in zip("ab", np.s_[:217, 217:], strict=True):
        (job_folder / f"{name}.csv").write_text(csv(rows[span], target[span]))
    model = {"id": run(client, "fit", source=str(job_folder), target_column="y")["model_id"]}
    found, expected = (client.part(m, "regression") for m in (model, client.fit(csv(rows, target), target_column="y")))
    for name in "cv_rmse", "coefficients":
        assert_close(found[name], expected[name])


@pytest.mark.parametrize("missing", ["drop", "mean", "estimate"])
def test_a_missing_target_is_refused_or_dropped_but_never_filled(client, missing):
    rows, target = table(60, 5)
    gappy = csv(rows, np.where(np.arange(60) % 7 == 3, np.nan, target))
    refusal = problem(client.try_fit(gappy, target_column="y"), 422, "missing_value")
    assert (refusal["columns"], [each["query"] for each in refusal["remedies"]]) == (["y"], ["missing=drop"])
    model, kept = client.fit(gappy, target_column="y", missing=missing), np.arange(60) % 7 != 3
    assert (model["n_rows_dropped"], warning_codes(model)[-1]) == (9, "rows_dropped")
    clean = client.fit(csv(rows[kept], target[kept]), target_column="y")
    assert_close(predicted(client, model, gappy), predicted(client, clean, rows))


def test_classes_are_told_apart_by_discriminant_analysis(client):
    model = client.fit(WINE, target_column="Cultivar")
    indicators = (CULTIVARS[:, np.newaxis] == np.unique(CULTIVARS)).astype(float)
    found = client.part(model, "regression")
    assert found["cv_rmse"][1] == pytest.approx(cv_rmse(peer(2), WINE_ROWS, indicators))
    expected = peer(model["n_components"], LinearDiscriminantAnalysis).fit(WINE_ROWS, CULTIVARS)
    result = answer(client.apply(model, "predict", WINE))
    assert result["columns"] == found["outputs"] == ["class_0", "class_1", "class_2"]
    assert result["labels"] == {"cultivar": CULTIVARS.tolist(), "prediction": expected.predict(WINE_ROWS).tolist()}
    assert_close(result["data"], expected.predict_proba(WINE_ROWS), 0.02)
    odds = np.exp(WINE_ROWS @ np.transpose(found["coefficients"]) + found["intercepts"])
    assert_close(odds / odds.sum(axis=1, keepdims=True), result["data"])


def test_numbered_classes_can_arrive_by_append(client):
    frame = pl.DataFrame(WINE_ROWS, schema=WINE_COLUMNS).with_columns(
        kind=pl.Series(np.repeat([3, 1, 2], [59, 71, 48]))
    )
    options = {"target_column": "kind", "categorical_columns": "kind", "n_components": 3}
    grown = answer(client.apply(client.fit(frame[:100].write_csv(), **options), "append", frame[100:].write_csv()), 201)
    assert grown["columns"] == WINE_COLUMNS
    assert_close(*(predicted(client, model, WINE_ROWS) for model in (grown, client.fit(frame.write_csv(), **options))))


def test_a_class_that_a_column_gives_away_is_predicted(client):
    rows = np.column_stack([np.arange(40) % 2, np.random.default_rng(0).normal(size=40)])
    classes = np.array(["no", "yes"])[np.arange(40) % 2]
    model = client.fit(csv(rows, classes), target_column="y")
    assert answer(client.apply(model, "predict", rows))["labels"]["prediction"] == classes.tolist()


@pytest.mark.parametrize("target", ["cultivar", "hue"])
def test_a_prediction_is_the_same_quickly_in_onnx_and_after_export(client, target):
    model = client.fit(WINE, target_column=target, rotation="varimax", preprocess="log1p")
    rows = WINE_ROWS[:, [WINE_COLUMNS.index(name) for name in model["columns"]]]
    quick = client.apply(model, "predict", rows)
    assert quick.content == client.apply(model, "predict", rows, format="json").content
    graph = client.get(f"/v1/models/{model['id']}/onnx", params={"dtype": "float64"}).content
    assert_close(onnxruntime.InferenceSession(graph).run(["prediction"], {"rows": rows})[0], quick.json()["data"])

    document = client.part(model, "export")
    client.delete(f"/v1/models/{model['id']}").raise_for_status()
    tampered = document | {"coefficients": (np.array(document["coefficients"]) * 1.5).tolist()}
    problem(client.post("/v1/models/import", json=tampered), 422, "invalid_export")
    assert answer(client.post("/v1/models/import", json=document), 201) == model
    assert client.apply(model, "predict", rows).content == quick.content


def test_predictions_from_vectors_are_plain_columns(client):
    rows, target = table(40, 5)
    records = [{"embedding": row, "y": y} for row, y in zip(rows.tolist(), target.tolist(), strict=True)]
    model = client.fit(records, target_column="y")
    result = pl.read_parquet(io.BytesIO(client.apply(model, "predict", records, format="parquet").content))
    assert result.columns == ["y", "prediction"]


@pytest.mark.parametrize(
    ("count", "target", "options", "code"),
    [
        (20, [7.5] * 20, {}, "no_variance"),
        (20, ["same"] * 20, {}, "no_variance"),
        (20, [f"name {number}" for number in range(20)], {}, "too_few_rows"),
        (2, [1.5, 2.5], {}, "too_few_rows"),
        (3, [1.5, 2.5, 9], {"solver": "truncated", "n_components": 1}, "conflicting_options"),
        (3, [1.5, 2.5, 9], {"weight_column": "y"}, "conflicting_options"),
        (3, [1.5, 2.5, 9], {"feature_columns": ["c0", "y"]}, "conflicting_options"),
    ],
)
def test_a_target_that_cannot_be_learnt_is_refused(client, count, target, options, code):
    body = csv(table(count, 3)[0], np.array(target))
    problem(client.try_fit(body, target_column="y", **options), 422, code)


def test_a_model_without_a_target_predicts_nothing(client):
    model = client.fit(WINE)
    for response in client.apply(model, "predict", WINE_ROWS), client.get(f"/v1/models/{model['id']}/regression"):
        problem(response, 409, "no_target")
    problem(client.try_fit(WINE, selection="cross_validation"), 422, "conflicting_options")
