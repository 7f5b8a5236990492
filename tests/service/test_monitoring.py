"""Calibrated limits, fits that outliers cannot bend, and drift."""

import io
import re

import numpy as np
import pytest

from tests.core.tables import fitted
from tests.support import answer, assert_close, oracle, problem, warning_codes

MIXING = np.random.default_rng(0).normal(size=(3, 10))
NPY = {"media_type": "application/x-npy"}


def plant(count, seed, tails=None):
    random = np.random.default_rng(seed)
    noise = random.standard_t(tails, (count, 10)) if tails else random.normal(size=(count, 10))
    return random.normal(size=(count, 3)) @ MIXING + noise / 4 + 100


def npy(rows):
    np.save(content := io.BytesIO(), rows)
    return content.getvalue()


@pytest.fixture(scope="module")
def calibrated(client):
    model = client.fit(plant(500, 1, tails=3), n_components=3, ttl_seconds=3600)
    return model, answer(client.apply(model, "calibrate", npy(plant(4000, 2, tails=3)), **NPY), 201)


def test_calibration_brings_the_false_alarms_of_heavy_tails_to_the_promised_rate(client, calibrated):
    rows = npy(plant(20_000, 3, tails=3))
    before = answer(client.apply(calibrated[0], "anomalies", rows, **NPY, alpha=0.01))
    after = answer(client.apply(calibrated[1], "anomalies", rows, **NPY))
    assert np.mean(before["is_anomaly"]) > 0.03
    assert np.mean(after["is_anomaly"]) == pytest.approx(0.01, abs=0.004)
    assert (warning_codes(before), warning_codes(after), after["alpha"]) == (["uncalibrated_limits"], [], 0.005)
    assert (calibrated[1]["parents"], calibrated[1]["expires_at"]) == ([calibrated[0]["id"]], None)


def test_a_callers_own_limits_win_and_carry_no_warning(client, calibrated):
    for model in calibrated:
        found = answer(client.apply(model, "anomalies", plant(3, 4), t2_limit=7, q_limit=2))
        assert (found["t2_limit"], found["q_limit"], found["warnings"]) == (7, 2, [])
    assert "calibrate" in problem(client.apply(calibrated[1], "anomalies", plant(3, 4), alpha=0.1), 422)["detail"]


def test_limits_pass_only_to_a_child_with_the_same_components(client, calibrated):
    def derived(**options):
        return answer(client.post(f"/v1/models/{calibrated[1]['id']}/derive", json=options), 201)

    assert derived(description="renamed", whiten=True)["limits"] == calibrated[1]["limits"]
    for child in (
        derived(n_components=2),
        derived(scaling="none"),
        answer(client.apply(calibrated[1], "append", plant(9, 5)), 201),
    ):
        assert (child["limits"], warning_codes(child)) == (None, ["limits_dropped"])


def test_calibration_says_how_many_rows_it_needs_and_notices_the_fits_own(client):
    rows = plant(300, 6)
    model, complete = client.fit(rows, n_components=3), client.fit(rows, n_components=10)
    assert "199" in problem(client.apply(model, "calibrate", plant(198, 7)), 422, "too_few_rows")["detail"]
    assert answer(client.apply(complete, "calibrate", plant(99, 7)), 201)["limits"]["q"] is None
    assert warning_codes(answer(client.apply(model, "calibrate", rows[::-1]), 201)) == ["own_rows"]


@pytest.mark.parametrize("start", [0, 135_000])
def test_a_cluster_of_outliers_is_dropped_wherever_it_lies_in_a_long_table(client, start):
    rows, far = plant(150_000, 8), slice(start, start + 15_000)
    clean = np.delete(rows, far, axis=0)
    rows[far] += 3 * rows.std(axis=0) * np.resize([1, -1, -1], 10)
    model = client.fit(npy(rows), **NPY, outliers="drop", n_components=3)
    assert 15_000 <= model["n_rows_dropped"] <= 15_000 + len(clean) // 100
    assert_close(model["explained_variance"], oracle(clean, n_components=3)[0].explained_variance_, 0.01)


def test_dropped_outliers_are_named_still_scored_and_screened_out_of_an_append(client):
    rows = plant(200, 9)
    rows[[16, 150], 0] += 30
    table = answer(client.send_table("/v1/fit-transform", rows, outliers="drop", n_components=3), 201)
    [warning] = table["warnings"]
    assert (warning["code"], re.findall(r"\d+", warning["message"])) == ("outliers_dropped", ["2", "17", "151"])
    assert np.isfinite(np.array(table["data"], float)).all()
    child = answer(client.apply(table["model"], "append", rows[10:20]), 201)
    assert (child["n_samples"], child["n_rows_dropped"]) == (207, 3)
    assert warning_codes(child) == ["outliers_dropped", "not_exact"]


def test_drift_names_the_columns_that_moved(client):
    old, new = plant(2000, 10), plant(500, 11)
    new[:, 4] = (new[:, 4] - 100) * 2 + 100 - 3 * old[:, 4].std()
    model = client.fit(old, n_components=3, missing="mean")
    drift = answer(client.apply(model, "drift", [*new.tolist(), [None] * 10]))
    moved = (new.mean(axis=0) - old.mean(axis=0)) / old.std(axis=0, ddof=1)
    assert (drift["n_rows"], warning_codes(drift)) == (500, ["rows_dropped"])
    assert drift["mean_shift"] == pytest.approx((moved**2).mean() / (1 / 2000 + 1 / 500))
    ratio = new[:, 4].std(ddof=1) / old[:, 4].std(ddof=1)
    assert drift["top_columns"][0] == pytest.approx({"column": "x5", "shift": moved[4], "spread_ratio": ratio})
    assert answer(client.apply(model, "drift", new[:1]))["top_columns"][0]["spread_ratio"] is None


def test_drift_puts_first_a_column_that_was_constant_and_has_changed(client):
    old, new = (np.column_stack([plant(100, seed), plant(100, 0), np.full(100, seed)]) for seed in (1, 2))
    model = client.fit(old)
    moved, still = (answer(client.apply(model, "drift", rows)) for rows in (new, old))
    assert (moved["top_columns"][0]["column"], warning_codes(moved), still["warnings"]) == (
        "x21",
        ["constant_columns"],
        [],
    )


@pytest.mark.parametrize("options", [{}, {"whiten": True}, {"scaling": "pareto"}, {"center": False}], ids=str)
def test_drift_follows_its_definitions_over_blocks_of_weighted_rows(client, options):
    old, new = plant(100, 1) - 99, plant(40_000, 2) - 98.9
    weights = np.random.default_rng(0).uniform(0.1, 3, len(new))
    model = client.fit(np.column_stack([old, np.ones(100)]), n_components=2, weight_column="x11", **options)
    drift = answer(client.apply(model, "drift", npy(np.column_stack([new, weights])), **NPY))

    pca = fitted(old, n_components=2, **options)
    mean, sd, scale, axes = old.mean(axis=0), old.std(axis=0, ddof=1), pca.scale, pca.components
    z = (new - mean) / scale
    chance = ((sd / scale) ** 2).sum() * (1 / 100 + (weights**2).sum() / weights.sum() ** 2)
    assert_close(drift["mean_shift"], (np.average(z, 0, weights) ** 2).sum() / chance)
    assert_close(drift["retained_variance_ratio"], (weights @ (z @ axes.T) ** 2).sum() / (weights @ z**2).sum())
    columns = sorted(drift["top_columns"], key=lambda each: model["columns"].index(each["column"]))
    assert_close([each["shift"] for each in columns], (np.average(new, 0, weights) - mean) / sd)
    assert_close([each["spread_ratio"] for each in columns], np.sqrt(np.cov(new.T, aweights=weights).diagonal()) / sd)


def test_the_fitted_rows_have_not_drifted_even_far_from_zero(client):
    model = client.fit(rows := plant(300, 1) + 1.7e12, n_components=2)
    drift = answer(client.apply(model, "drift", rows))
    assert drift["mean_shift"] < 1e-20
    assert_close(drift["retained_variance_ratio"], sum(model["explained_variance_ratio"]))
    assert_close([each["spread_ratio"] for each in drift["top_columns"]], np.ones(10))


def test_what_drift_leaves_undefined_is_null(client):
    drift = answer(client.apply(client.fit([[1, 2, 7], [3, 6, 7]]), "drift", [[2, 4, 7]]))
    assert drift["retained_variance_ratio"] is None
    assert [(each["shift"], each["spread_ratio"]) for each in drift["top_columns"]] == [
        (0, None),
        (0, None),
        (None, None),
    ]
