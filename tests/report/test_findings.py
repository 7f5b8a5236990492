"""What the report says of each kind of model, and of the rows that it is sent."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.report.support import correlated, plot, read, report, texts
from tests.support import WINE, answer

OWN_ROWS = "the model was fitted to."


def frame_of(rows):
    return pd.DataFrame(rows).add_prefix("c")


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def spectra_with_row_10_doubled():
    rows = 20 + correlated(21, 60)
    rows[9] *= 2
    return rows


@pytest.mark.parametrize("n_components", [9, 20])
def test_a_gross_outlier_among_the_fitted_rows_is_failed(client, n_components):
    rows = spectra_with_row_10_doubled()
    model = client.fit(rows, n_components=n_components)
    words, plots = report(client, model, rows)
    flagged = np.flatnonzero(answer(client.apply(model, "anomalies", rows))["is_anomaly"]) + 1
    assert OWN_ROWS in words
    assert re.search(r"row 10 is the furthest\. .* pulls the components towards itself\. What you can do", words)
    assert f"{len(flagged)} of 21 rows" in words
    assert {f"row {row}" for row in flagged} == {text for shown in plots for text in shown if text.startswith("row ")}


@pytest.mark.parametrize(
    "options",
    [
        {"weight_column": "w", "missing": "drop"},
        {"missing": "mean", "center": False},
        {"missing": "estimate", "categorical_columns": "kind"},
        {"missing": "drop", "outliers": "drop", "preprocess": "log1p"},
    ],
    ids=str,
)
def test_own_rows_are_known_however_they_were_fitted(client, options):
    frame = frame_of(spectra_with_row_10_doubled()[:, :8]).assign(w=np.arange(21) % 4, kind=[*"abc"] * 7)
    frame.iloc[2, 1] = frame.iloc[5, 3] = np.nan
    model = client.fit(csv(frame), n_components=1, label_columns="w", **options)
    words, _ = report(client, model, csv(frame))
    assert OWN_ROWS in words
    assert "row 10 is the furthest" in words
    frame["c0"] = frame["c0"].to_numpy()[::-1]  # the same columns' means and sds, in other rows
    assert OWN_ROWS not in report(client, model, csv(frame))[0]


def test_alarms_are_set_against_chance_under_default_and_calibrated_limits(client):
    fitted, normal, new = np.split(correlated(1500, 6), 3)
    model = client.fit(fitted, n_components=2)
    words, _ = report(client, model, new, table_name="<today>.csv")
    assert "The rows shown are those of <today>.csv." in words
    assert "Chance would give about 5." in words

    calibrated = answer(client.apply(model, "calibrate", normal), 201)
    new[:100, 0] += 5
    response = client.apply(calibrated, "report", new)
    words, plots = read(response)
    assert "Chance would give about 5, so that is far more" in words
    assert "calibrated on 500 normal rows, so that 1% of such rows" in words
    assert f"limit {calibrated['limits']['t2']:.3g}" in plots[-1]
    assert "uncalibrated_limits" not in response.headers.get("pca-warnings", "")
    assert "uncalibrated_limits" in plot(client, model, "t2-q", new, alpha=0.01).headers["pca-warnings"]


def test_a_calibrated_limit_of_zero_is_drawn(client):
    model = client.fit([[1, 1], [-1, -1], [1, 0], [-1, 0]], n_components=1)
    calibrated = answer(client.apply(model, "calibrate", [[0, 0]] * 9, false_alarm_rate=0.2), 201)
    assert "1 of 2 rows (50.0%) is past a limit for anomalies; row 2" in report(client, calibrated, [[0, 0], [1, 3]])[0]


@pytest.mark.parametrize("preprocess", ["none", "log1p", "snv"])
def test_blame_is_in_the_tables_own_units(client, preprocess):
    rows = 100 + 10 * np.arange(30) + correlated(80, 30)
    model = client.fit(rows, n_components=2, preprocess=preprocess, scaling="none")
    usual, rows[7, 14] = rows[7, 14], 270
    words, _ = report(client, model, rows[:20])
    assert float(re.search(r"x15: seen 270, expected (\d+)", words)[1]) == pytest.approx(usual, abs=5)
    assert {"none": "not scaled", "log1p": "log(1 + x)", "snv": "(SNV)"}[preprocess] in words


def test_a_suspect_value_leads_the_cautions_and_withholds_the_verdict(client):
    rows = 50 + correlated(200, 5)
    rows[5::10] = -200
    response = client.get(f"/v1/models/{client.fit(rows, n_components=4, checks='warn')['id']}/report")
    words, _ = read(response)
    assert "Be careful -200 in" in words
    assert "That cannot be told yet" in words
    assert "It does" not in words
    assert "What you can do: Count -200 as missing" in words
    assert "na_values" not in words


def test_a_wide_table_with_one_real_component_is_cautioned_about_noise(client):
    random = np.random.default_rng(0)
    model = client.fit(random.normal(size=(40, 1)) @ random.normal(size=(1, 600)) / 2 + random.normal(size=(40, 600)))
    words, plots = report(client, model)
    assert f"the other {model['n_components'] - 1} may be mostly noise" in words
    assert not any(text.startswith("The first") for text in plots[0])


def test_the_scree_plot_covers_every_kept_component(client):
    model = client.fit(correlated(200, 100), n_components=50)
    assert "The first 75 of 100 components" in texts(plot(client, model, "scree").content)


def test_a_model_without_a_summary_says_what_is_unknown(client):
    words, plots = report(client, client.fit(WINE, solver="truncated", n_components=3), WINE)
    assert "keeps 3 of 13 components, with 66.5% of the variance" in words
    assert "The elbow, and what the usual rules would keep, are unknown" in words
    assert "hold 33.5% together" in " ".join(plots[0])
    assert "95% takes more than 3" in plots[1]
    assert len(plots) == 8


def test_levels_keep_their_names(client):
    frame = frame_of(correlated(60, 2))
    frame["the kind of thing that it is"] = np.where(frame["c0"] > 0, "large", "small")
    words, plots = report(client, client.fit(csv(frame), categorical_columns=frame.columns[2], n_components=2))
    assert "2 of 3 components" in words
    assert "3 columns (1 categorical, with 2 levels)" in words
    assert "'the kind of thing that it is' being 'large'" in words
    assert sum(text.endswith(("=large", "=small")) for text in plots[2]) == 2


def test_labels_of_numbers_are_arrows_with_their_correlations_over_all_rows(client):
    rows, random = correlated(3000, 4), np.random.default_rng(1)
    frame = frame_of(rows).assign(
        price=rows[:, 0] + random.normal(size=3000),
        order_id=random.permutation(3000),
        counter=range(3000),
        w=random.uniform(1, 9, 3000),
        note=["late" if row == 2500 else row % 7 for row in range(3000)],
    )
    table = csv(frame, sep=";", decimal=",")
    model = client.fit(table, n_components=2, label_columns=["price", "counter", "note"], weight_column="w")
    covariance = np.cov(frame["price"], np.transpose(client.scores(model, table)), aweights=frame["w"])
    first, second = covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    words, plots = report(client, model, table)
    assert "rows weighted by 'w'" in words
    assert f"PC1PC2 price {first:.2f} {second:.2f} Where the rows lie" in words.replace("−", "-")
    for shown in plots[3], plots[5], texts(plot(client, model, "correlation-circle", table).content):
        assert {"price", "order_id", "counter", "w"} & set(shown) == {"price"}


def test_a_coloured_scores_plot_names_its_rows_and_says_what_its_ellipses_are(client):
    rows = correlated(12, 3)
    labels = {"name": [f"n{row}" for row in range(12)], "kind": [*"ab"] * 6, "size": rows[:, 0].tolist()}
    table = {"data": rows.tolist(), "labels": labels}
    model = client.fit(table, n_components=2)
    shown = texts(plot(client, model, "scores", table).content)
    assert {"kind", "a", "b", *labels["name"]} <= set(shown)
    assert "the ellipse that holds 95% of its rows if they are normal" in " ".join(shown)
    assert "size" in texts(plot(client, model, "biplot", table).content)


def test_lettering_is_at_least_ten_pixels_high_on_a_phone(client):
    svg = plot(client, client.fit(WINE), "biplot", WINE).text
    width = float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
    assert min(map(float, re.findall(r"font(?:-size)?:[^;]*?([\d.]+)px", svg))) * 350 / width >= 10
