"""Plots and the report: what they say, that names stay text, and that they stay small."""

import base64
import hashlib
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from app.report.scene import MODEL_PLOTS, ROW_PLOTS
from app.report.survey import Sampler
from tests.report.support import correlated, plot, read, texts
from tests.support import WINE, WINE_ROWS, answer, oracle, problem


@pytest.fixture(scope="module")
def wine(client):
    return client.fit(WINE)


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("scree", {"Elbow: after 3", "Kept: 10"}),
        ("cumulative", {"95% takes 10 components", "Kept: 10, with 96.2%"}),
        ("loadings", {"flavanoids", "0.92", "The first 6 of 10 kept components"}),
        ("correlation-circle", {"PC1 (36.2% of the variance)", "PC2 (19.2% of the variance)", "hue"}),
        ("scores", {"cultivar", "class_0", "class_2"}),
        ("biplot", {"class_1", "proline"}),
        ("anomalies", {"Limits for 1% of false alarms", "Each row is judged as if held out of the fit"}),
        ("t2-q", {"T²: within the model", "Q: off the model"}),
    ],
)
def test_each_plot_marks_what_it_is_read_for(client, wine, kind, expected):
    table = None if kind in MODEL_PLOTS else WINE
    svg = plot(client, wine, kind, table)
    assert svg.headers["content-type"] == "image/svg+xml"
    assert "default-src 'none'" in svg.headers["content-security-policy"]
    assert expected <= set(texts(svg.content))
    assert plot(client, wine, kind, table, format="png").content.startswith(b"\x89PNG")


def test_the_axes_follow_the_components_asked_for(client, wine):
    ratios = oracle(WINE_ROWS)[0].explained_variance_ratio_
    shown = texts(plot(client, wine, "scores", WINE, x_component=4, y_component=3).content)
    assert [text for text in shown if text.startswith("PC")] == [
        f"PC{number} ({ratios[number - 1]:.1%} of the variance)" for number in (4, 3)
    ]


def test_the_anomalies_plot_counts_as_the_numbers_do(client, wine):
    options = {"alpha": 0.05, "q_limit": 1.25}
    flagged = sum(answer(client.apply(wine, "anomalies", WINE, **options))["is_anomaly"])
    shown = texts(plot(client, wine, "anomalies", WINE, **options).content)
    assert {f"Anomalies: {flagged} of 178 rows", "1.25"} <= set(shown)


def test_a_column_of_numbers_colours_along_a_scale(client, wine):
    assert {"proline", "1000"} <= set(texts(plot(client, wine, "scores", WINE, color_by="Proline").content))


@pytest.mark.parametrize(("values", "expected"), [(15, {"n0", "5 others"}), (45, {"n0", "n44"})])
def test_many_labels_are_grouped_or_name_their_rows(client, values, expected):
    table = {"data": correlated(45, 3).tolist(), "labels": {"name": [f"n{row % values}" for row in range(45)]}}
    model = client.fit(table, n_components=2)
    assert expected <= set(texts(plot(client, model, "scores", table, color_by="name").content))


@pytest.mark.parametrize(
    ("kind", "table", "options", "status", "remedy"),
    [
        ("pie", None, {}, 404, "'scree'"),
        ("scores", None, {}, 422, "needs a table"),
        ("scree", WINE, {}, 422, "takes no table"),
        ("correlation-circle", None, {"x_component": 11}, 422, "n_components is 10"),
        ("correlation-circle", None, {"x_component": 3, "y_component": 3}, 422, "differ"),
        ("scores", WINE, {"color_by": "cultivr"}, 422, "Did you mean 'cultivar'"),
        ("scores", [[None] + [1] * 12], {"missing": "drop"}, 422, "missing=mean"),
        ("biplot", [[1e300] * 13], {}, 422, "overflows"),
    ],
    ids=lambda value: "wine" if value is WINE else None,
)
def test_a_plot_that_cannot_be_drawn_says_what_to_do(client, wine, kind, table, options, status, remedy):
    assert remedy in problem(plot(client, wine, kind, table, **options), status)["detail"]


def test_the_report_opens_in_words_and_needs_nothing_else(client, wine):
    response = client.apply(wine, "report", WINE)
    opening = read(response)[0].partition("How many components to keep")[0]
    assert "keeps 10 of 13 components, with 96.2% of the variance" in opening
    assert "PC1 (36.2%) rises with 'flavanoids', 'total_phenols'" in opening
    assert "Most rules would keep at most 3 components" in opening
    assert wine["warnings"][0]["cause"] in opening
    assert "What you can do: Keep 3 components." in opening
    assert not re.search(r"[Ss]end |\w=\w", opening)
    assert len(re.findall(r'<img src="data:[^"]+" alt="[^"]+">', response.text)) == 8
    assert not re.search(r"<script|<link|href=| style=", response.text)
    [style] = re.findall(r"<style>(.*?)</style>", response.text, re.DOTALL)
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"style-src 'sha256-{digest}';" in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    ("table", "options", "caution"),
    [
        (WINE, {"scaling": "none"}, "'proline' holds 99.8% of the variance"),
        (WINE, {"n_components": 1}, "real structure may be left out"),
        (np.vstack([np.eye(3), -np.eye(3)] * 10), {"n_components": 1}, "PCA may not help"),
        ([[1, 2, 5], [2, 4, 5], [4, 8, 5], [5, 10, 5]], {"n_components": 3}, "after PC1 have no variance"),
    ],
    ids=["unscaled", "too few", "uncorrelated", "rank one"],
)
def test_the_report_cautions_and_draws_one_real_component_against_the_rows(client, table, options, caution):
    model = client.fit(table, **options)
    words, plots = read(client.apply(model, "report", table))
    assert caution in words
    assert words.partition("How many components")[0].count(caution) == 1
    assert "The model has one component to draw" in words
    assert {"Scores", "Row"} <= set(plots[3])
    assert plot(client, model, "scores", table).status_code == 200
    problem(plot(client, model, "biplot", table), 422)


def test_gaps_are_filled_for_scores_but_not_for_anomalies(client):
    table = [*correlated(30, 3).tolist(), [1, None, 1]]
    words, plots = read(client.apply(client.fit(table, missing="mean", n_components=2), "report", table))
    assert "The anomalies leave out 1 row" in words
    assert any(text.endswith("of 30 rows") for text in plots[-1])


def test_names_stay_text_and_raise_no_warning(server):
    names = ["$x^$ 5$", "_under", "数量", "a\x01b", "<b>&amp;", "W" * 5000]
    table = {"columns": names, "data": correlated(60, 6).tolist(), "labels": {"<i>$k$": names * 10}}
    earlier = len(server.logs)
    model = server.client.fit(table, n_components=2, description="<u>mine")
    response = server.client.apply(model, "report", table, alpha=0.5)
    assert plot(server.client, model, "biplot", table, format="png").status_code == 200
    assert {entry["level"] for entry in server.logs[earlier:]} == {"info"}
    _, plots = read(response)
    for shown in plots[2], plots[4]:  # the loadings' rows, and the scores' legend
        assert {"$x^$ 5$", "_under", "数量", "a\ufffdb", "<b>&amp;"} <= set(shown)
    assert not re.search("<[biu]>|\x01|W{300}", response.text)


@pytest.mark.parametrize("kind", [kind for kind in ROW_PLOTS if kind != "contributions"])
def test_values_of_any_size_are_drawn(client, kind):
    for unit, wild, limit in (1e-100, 1e-100, 1e308), (1, 1e150, 1e-300):
        rows = correlated(20, 3) * unit
        model = client.fit(rows, scaling="none", n_components=2)
        rows[0, 0] = wild
        assert plot(client, model, kind, rows, t2_limit=limit, format="png").status_code == 200


def test_a_long_table_is_sampled_but_keeps_its_oddest_row(client):
    rows = correlated(50_000, 4)
    model = client.fit(rows, n_components=2)
    rows[43_210, 2] += 100
    response = client.apply(model, "report", rows)
    words, plots = read(response)
    assert "row 43,211 is the furthest" in words
    assert re.search(r"43,211 [\d,]+ [\d,]+ x3: seen (99|10\d)\b", words)
    assert all(any(re.match(r"A sample: 2,0\d\d of 50,000", text) for text in shown) for shown in plots[4:])
    assert len(response.content) < 2_000_000


@pytest.mark.parametrize("prefix", ["", "gene"])
def test_a_wide_model_gets_a_small_report(client, prefix):
    model = client.fit({"columns": [f"{prefix}{i}" for i in range(5000)], "data": correlated(12, 5000).tolist()})
    response = client.get(f"/v1/models/{model['id']}/report")
    assert re.search(r"The leading [34]\d of 5,000 columns", read(response)[0])
    assert len(response.content) < 600_000


def test_the_sample_does_not_depend_on_the_blocks():
    values = np.random.default_rng(1).normal(size=(9000, 2))
    oddness = np.abs(values[:, 0]).round(1)  # with ties

    def sample(size):
        sampler = Sampler([])
        for start in range(0, len(values), size):
            sampler.add({"distance": oddness[start : start + size], "place": values[start : start + size]}, {})
        return sampler.cloud()

    whole = sample(9000)
    np.testing.assert_array_equal(sample(70).numbers, whole.numbers)
    np.testing.assert_array_equal(whole.measures["place"], values[whole.numbers - 1])
    np.testing.assert_array_equal(whole.numbers[:50] - 1, np.argsort(-oddness, kind="stable")[:50])


def test_requests_at_once_each_get_their_own_bytes(client, wine):
    def draw(kind):
        return plot(client, wine, kind).content

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(draw, MODEL_PLOTS[:4])) == list(map(draw, MODEL_PLOTS[:4]))


def test_the_server_itself_does_not_load_matplotlib():
    code = "import sys, app.main; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
