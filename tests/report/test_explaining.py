"""Themes, ties, labels, targets and vectors in the report; and the guides, run as they are printed."""

import re

import numpy as np
import pandas as pd
import pytest

from tests.report.support import correlated, plot, report, texts
from tests.support import WINE, answer, assert_close, problem, warning_codes

TOPICS = ["pay", "boss", "hours"]


def questionnaire(count=300):
    """Three correlated attitudes with four questions each, in mixed order. Team b is the more content with its pay."""
    random = np.random.default_rng(0)
    team = random.choice([*"ab"], count)
    attitudes = random.normal(size=(count, 3)) + 0.7 * random.normal(size=(count, 1))
    attitudes[:, 0] += 2 * (team == "b")
    answers = np.rint(3 + np.tile(attitudes, 4) + 0.6 * random.normal(size=(count, 12))).clip(1, 7)
    frame = pd.DataFrame(answers, columns=[f"{topic}_{number}" for number in range(4) for topic in TOPICS])
    frame.iloc[::40, 5] = np.nan
    return frame.assign(id=np.arange(count) + 101, team=team), attitudes


def test_the_guide_goes_from_a_questionnaire_to_themes_and_scores(follow, tmp_path):
    frame, attitudes = questionnaire()
    frame.to_csv(tmp_path / "survey.csv", index=False)
    follow("themes.md")

    table = pd.read_csv(tmp_path / "table.csv", index_col=0)
    topics = [name.partition("_")[0] for name in table.index[:12:4]]
    assert [name.partition("_")[0] for name in table.index[:12]] == np.repeat(topics, 4).tolist()
    assert list(table.index[12:]) == ["Share of variance", *(f"Correlation with RC{n}" for n in (1, 2, 3))]
    assert_close(table.iloc[12, :3].sum(), table["communality"][:12].mean())
    scores = pd.read_csv(tmp_path / "scores.csv")[["RC1", "RC2", "RC3"]]
    assert_close(scores.corr(), table.iloc[13:, :3], 0.01)
    for topic, name in zip(topics, scores, strict=True):
        assert np.corrcoef(scores[name], attitudes[:, TOPICS.index(topic)])[0, 1] > 0.9
    assert pd.read_csv(tmp_path / "teams.csv")[f"RC{topics.index('pay') + 1}_r_squared"][0] > 0.3

    words = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "themes.html").read_text()).split())
    assert re.search(rf"RC3 \S+ rises with (&#39;{topics[2]}_\d&#39;(, | and |\.)){{4}}", words)
    assert re.search(rf"team ' accounts for \S+ of RC{topics.index('pay') + 1}", words)
    assert " ".join(f"{value:.2f}" for value in table.iloc[0]).replace("-", "−") in words
    assert "RC2 " + " ".join(f"{value:.2f}" for value in table.iloc[14, :3]) in words


def test_the_guide_to_reading_results_gives_the_figure_that_it_quotes(follow, tmp_path):
    follow("reading-results.md")
    assert pd.read_csv(tmp_path / "labels.csv")["PC1_r_squared"][0] == pytest.approx(0.80, abs=0.005)
    assert re.search(r'cultivar.*\s+<td class="heat4">0\.80</td>', (tmp_path / "report.html").read_text())


def test_loadings_follow_the_models_rotation_or_take_another_at_the_count_that_a_fit_would(client):
    plain, rotated = client.fit(WINE), client.fit(WINE, rotation="oblimin")
    asked, own = client.part(plain, "loadings", rotation="oblimin"), client.part(rotated, "loadings")
    assert (own["rotation"], warning_codes(asked)) == ("oblimin", ["count_chosen"])
    assert_close(asked["pattern"], own["pattern"], 1e-7)
    assert_close(client.part(rotated, "loadings", n_components=2)["pattern"], np.array(own["pattern"])[:, :2])
    assert client.part(rotated, "loadings", rotation="none")["component_names"] == ["PC1", "PC2", "PC3"]
    chosen = client.fit(WINE, variance_threshold=0.95)
    assert len(client.part(chosen, "loadings", rotation="varimax")["component_names"]) == 10
    shown = " ".join(texts(plot(client, rotated, "biplot", WINE, y_component=3).content))
    assert f"RC3 ({own['explained_variance_ratio'][2]:.1%} of the variance)" in shown
    assert "The components correlate at" in shown


def test_tied_components_are_described_together_and_not_each_alone(client):
    rows = np.random.default_rng(0).normal(size=(400, 5))
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt([9, 3, 2.9, 1, 0.3])
    model = client.fit(rows, scaling="none", n_components=3)
    words, angles = report(client, model)[0], client.part(model, "variance")["axis_uncertainty_degrees"]
    assert re.search(r"PC1 \S+ rises with 'x1'\.", words)
    assert f"close to PC3 in variance that another sample could turn it by {angles[1]:.0f}°, so do not read it" in words
    assert re.findall("Together the two follow (.*?)\\.", words) == ["'x2' and 'x3'"]
    cut = client.fit(rows, scaling="none", n_components=2, rotation="varimax")
    assert "close in variance to the first one left out" in report(client, cut)[0]


def test_a_regression_shows_its_errors_and_says_which_is_cross_validated(client):
    model = client.fit(WINE, target_column="alcohol")
    regression, predicted = client.part(model, "regression"), answer(client.apply(model, "predict", WINE))
    error = np.sqrt(np.mean((np.array(predicted["labels"]["alcohol"], float) - np.ravel(predicted["data"])) ** 2))
    words, plots = report(client, model, WINE)
    assert f"cross-validated error of {min(regression['cv_rmse']):.3g}" in words
    assert f"the root mean squared error is {error:.3g}" in words
    assert f"proline {regression['coefficients'][0][-1]:.3g}" in words
    assert any({"Measured alcohol", "Not cross-validated"} <= set(shown) for shown in plots)
    assert "Cross-validated error" in texts(plot(client, model, "cross-validation").content)
    problem(plot(client, client.fit(WINE), "cross-validation"), 422, "not_cross_validated")


def test_classes_get_a_table_of_confusions(client):
    model = client.fit(WINE, target_column="cultivar", n_components=1)
    labels = answer(client.apply(model, "predict", WINE))["labels"]
    words, _ = report(client, model, WINE)
    assert "No figure here is cross-validated" in words
    for name, counts in pd.crosstab(pd.Series(labels["cultivar"]), pd.Series(labels["prediction"])).iterrows():
        assert " ".join([name, *map(str, counts)]) in words


def test_a_vector_model_is_judged_by_recall_and_not_by_its_elements(client):
    table = {"data": [{"embedding": row} for row in (3 + correlated(200, 40)).tolist()]}
    model = client.fit(table, n_components=20)
    words, plots = report(client, model, table)
    recall = answer(client.apply(model, "recall", table))
    assert "of the sum of squares in 200 rows and the 40 elements of 'embedding'" in words
    assert (
        " ".join(f"{n} {share:.1%}" for n, share in zip(recall["n_components"], recall["recall"], strict=True)) in words
    )
    assert "Nearest neighbours kept" in plots[2]
    assert "embedding[" not in words
    assert "Element of embedding" in texts(plot(client, model, "loadings").content)


def test_the_contributions_plot_draws_the_row_that_the_table_gives(client):
    rows = correlated(90_000, 6)
    model = client.fit(rows[:500], n_components=2)
    rows[80_000, 3] += 9
    parts = answer(client.apply(model, "contributions", rows[80_000:80_001]))["data"][0]
    shown = texts(plot(client, model, "contributions", rows, row=80_001).content)
    assert next(text for text in shown if text.startswith("x")) == "x4"
    assert {"Contributions to row 80,001", f"All the parts sum to {sum(parts):.3g}"} <= set(shown)
    problem(plot(client, model, "contributions", rows[:5], row=6), 422, "no_such_row")
    assert problem(plot(client, model, "contributions", rows[:5]), 422)["remedies"][0]["query"] == "row=1"
