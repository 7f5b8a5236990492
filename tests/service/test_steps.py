"""Spectra and counts, prepared inside the model."""

import io

import numpy as np
import onnxruntime
import polars as pl
import pytest
from scipy import sparse
from scipy.signal import savgol_filter
from sklearn.datasets import load_digits

from tests.jobs_support import run
from tests.support import WINE, answer, assert_close, oracle, problem, warning_codes

RANDOM = np.random.default_rng(0)
SPECTRA = np.cumsum(RANDOM.normal(size=(30, 40)), axis=1) + 50
TREATED = np.arange(14) % 2
EFFECTS = RANDOM.normal(0, 1.2, 900) * (RANDOM.random(900) < 0.1)
COUNTS = RANDOM.poisson(
    np.exp(RANDOM.normal(4, 1.5, 900) + np.outer(TREATED, EFFECTS)) * RANDOM.uniform(0.3, 3, (14, 1))
)


def snv(rows):
    return (rows - rows.mean(axis=1, keepdims=True)) / rows.std(axis=1, ddof=1, keepdims=True)


def cpm(rows):
    return rows / rows.sum(axis=1, keepdims=True) * 1e6


def most_variable(rows, count):
    return np.sort(np.argsort(-rows.var(axis=0))[:count])


def named(rows):
    return pl.DataFrame(rows, schema=[f"c{number}" for number in range(rows.shape[1])], nan_to_null=True)


def in_onnx(client, model, rows, **options):
    graph = client.get(f"/v1/models/{model['id']}/onnx", params={"dtype": "float64"} | options).content
    return onnxruntime.InferenceSession(graph).run(["scores"], {"rows": rows.astype(float)})[0]


@pytest.mark.parametrize(
    ("steps", "prepared"),
    [
        ("snv,savgol:15:2:1", savgol_filter(snv(SPECTRA), 15, 2, deriv=1)),
        ("savgol:8:3:2, snv", snv(savgol_filter(SPECTRA, 8, 3, deriv=2))),
        ("savgol:40:4:0", savgol_filter(SPECTRA, 40, 4)),
        ("cpm,log1p", np.log1p(cpm(SPECTRA))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_steps_apply_in_order_and_travel_with_the_model(client, steps, prepared):
    first = client.fit(named(SPECTRA[:12]).write_csv(), preprocess=steps, n_components=3)
    reordered = named(SPECTRA[12:]).select(reversed(first["columns"]))
    model = answer(client.apply(first, "append", reordered.write_csv(), feature_columns=reordered.columns), 201)
    expected = oracle(prepared, n_components=3)[1]
    assert_close(client.scores(model, named(SPECTRA).write_csv()), expected, 1e-7)
    assert_close(in_onnx(client, first, SPECTRA), client.scores(first, SPECTRA), 1e-7)
    assert warning_codes(answer(client.apply(first, "reconstruct", SPECTRA))) == ["preprocessed_units"]


def test_spectra_in_another_order_do_not_merge(client):
    frames = named(SPECTRA), named(SPECTRA).select(reversed(named(SPECTRA).columns))
    models = [client.fit(frame.write_csv(), preprocess="savgol:5:2:1")["id"] for frame in frames]
    problem(client.post("/v1/models/merge", json={"models": models}), 422, "different_columns")


@pytest.mark.parametrize(
    ("steps", "code", "words"),
    [
        ("savgol:41:2:1", "cannot_preprocess", ["41", "40"]),
        ("savgol:5:5:0", "invalid_option", ["ORDER"]),
        ("savgol:5:2:3", "invalid_option", ["DERIVATIVE"]),
        ("savgol:5", "invalid_option", ["savgol:WINDOW:ORDER:DERIVATIVE"]),
        ("snv,,cpm", "invalid_option", ["not a step"]),
        ("cpm", "cannot_preprocess", ["Row 3", "sums to 0"]),
    ],
)
def test_a_step_that_cannot_work_says_why(client, steps, code, words):
    rows = np.where(np.arange(30)[:, np.newaxis] == 2, 0, SPECTRA)
    detail = problem(client.try_fit(rows, preprocess=steps), 422, code)["detail"]
    assert all(word in detail for word in words)


@pytest.mark.parametrize("steps", ["none", "log1p"])
def test_counts_that_follow_their_depth_are_led_to_their_groups(client, steps):
    [warning] = [each for each in client.fit(COUNTS, preprocess=steps)["warnings"] if each["code"] == "size_effect"]
    query = warning["remedies"][0]["query"]
    assert query == "preprocess=cpm,log1p&scaling=none&most_variable=500"
    model = answer(client.post(f"/v1/models?{query}", json=COUNTS.tolist()), 201)
    assert np.corrcoef(np.array(client.scores(model, COUNTS))[:, 0], TREATED)[0, 1] ** 2 > 0.9
    assert "size_effect" not in warning_codes(model)


def test_whole_numbers_that_are_not_counts_have_no_size_effect(client):
    ability = RANDOM.normal(size=(200, 1)) + RANDOM.normal(size=(200, 20)) / 2
    for rows in np.clip(ability + 3, 1, 5).round(), (ability * 12 + 60).round(), load_digits().data, WINE:
        assert "size_effect" not in warning_codes(client.fit(rows))


def test_the_most_variable_columns_are_kept_by_children_and_tables_are_sent_whole(client):
    logs = np.log1p(cpm(COUNTS))
    kept = most_variable(logs[:9], 50)
    first = client.fit(COUNTS[:9], preprocess="cpm,log1p", most_variable=50, n_components=2)
    model = answer(client.apply(first, "append", COUNTS[9:]), 201)
    assert model["columns"] == first["columns"] == [f"x{place + 1}" for place in kept]
    expected = oracle(logs[:, kept], n_components=2)[1]
    assert_close(client.scores(model, COUNTS), expected)
    assert_close(in_onnx(client, model, COUNTS), expected)
    document = client.part(model, "export")
    client.delete(f"/v1/models/{model['id']}").raise_for_status()
    assert_close(client.scores(answer(client.post("/v1/models/import", json=document), 201), COUNTS), expected)
    problem(client.apply(model, "transform", COUNTS[:, kept]), 422, "wrong_column_count")


@pytest.mark.parametrize("solver", ["exact", "truncated"])
def test_sparse_counts_give_the_model_of_dense_ones(client, solver):
    sparse.save_npz(body := io.BytesIO(), sparse.csr_array(COUNTS // 40))
    options = {"preprocess": "cpm,log1p", "most_variable": 60, "n_components": 2}
    model = client.fit(body.getvalue(), media_type="application/octet-stream", solver=solver, **options)
    found = client.scores(model, body.getvalue(), media_type="application/octet-stream")
    assert_close(found, client.scores(client.fit(COUNTS // 40, **options), COUNTS // 40), 1e-6)


@pytest.mark.parametrize(("missing", "dropped"), [("drop", 2), ("mean", 0), ("estimate", 0)])
def test_a_gap_in_a_column_that_is_not_kept_is_named_or_passed_over(client, missing, dropped):
    rows = SPECTRA.copy()
    rows[3, 0] = rows[5, -1] = np.nan  # the first column varies least, and the last most
    body = named(rows).write_csv()
    assert problem(client.try_fit(body, most_variable=10), 422, "missing_value")["columns"] == ["c0", "c39"]
    model = client.fit(body, most_variable=10, missing=missing)
    assert (model["n_rows_dropped"], model["warnings"][0]["columns"]) == (dropped, ["c0", "c39"][missing != "drop" :])


def test_a_job_prepares_counts_as_an_upload_does(job_server, job_folder):
    client, options = job_server.client, {"preprocess": "cpm,log1p", "most_variable": 40, "n_components": 2}
    for name, rows in zip("ab", np.split(COUNTS, 2), strict=True):
        named(rows).write_csv(job_folder / f"{name}.csv")
    model = {"id": run(client, "fit", source=str(job_folder), **options)["model_id"]}
    assert_close(client.scores(model, COUNTS), client.scores(client.fit(COUNTS, **options), COUNTS))


def test_onnx_takes_the_first_components_at_unit_length(client):
    model, options = client.fit(SPECTRA, n_components=5), {"n_components": 3, "unit_length": True}
    assert_close(in_onnx(client, model, SPECTRA, **options), client.scores(model, SPECTRA, **options))
