"""The report's sentences agree with its tables and plots, and say each thing once."""

import re

import numpy as np
import pytest

from app.report.wording import shortened
from tests.report.support import correlated, report
from tests.support import answer

MONTHS = [f"Temperature_{month}_mean_degC" for month in ("January", "February", "March", "June", "July")]
QUESTIONS = [f"How satisfied are you with the {part} of our service?" for part in ("price", "speed", "opening hours")]


@pytest.mark.parametrize(
    ("names", "parts"),
    [
        (MONTHS, ["January", "February", "March", "June", "July"]),
        (QUESTIONS, ["price", "speed", "opening hours"]),
        ([f"{'a' * 30}{one}{'b' * 30}{other}{'c' * 30}" for one in "XY" for other in "PQ"], "XXYY"),
        (["a\x01b", "a\x02b", "short", "a" * 50, "a" * 51], ["", "", "short", "a", "a"]),
    ],
)
def test_short_names_differ_and_keep_what_tells_them_apart(names, parts):
    found = shortened(names, 18)
    assert len(set(found)) == len(names)
    assert all(part in name and len(name) <= 22 for part, name in zip(parts, found, strict=True))


def test_the_table_gives_each_short_name_in_full(client):
    names = MONTHS + QUESTIONS
    words, plots = report(client, client.fit({"columns": names, "data": correlated(50, 8).tolist()}))
    for name, short in zip(names, shortened(names, 18), strict=True):
        assert f"{name} In plots: {short}" in words
        assert short in plots[2]


def test_a_sentence_names_the_closest_columns_and_the_table_holds_all_that_are_named(client):
    rows = correlated(400, 300) * np.random.default_rng(1).uniform(1, 3, 300)
    rows[:, 7], rows[:, 8] = np.random.default_rng(2).normal(size=400), 1
    model = client.fit(rows, scaling="none", n_components=2)
    sentences, _, table = report(client, model)[0].partition("How many components to keep")
    closest = np.argsort(-np.abs(np.array(client.part(model, "loadings")["correlations"], float)[:, 0]))[:4]
    assert set(re.findall(r"'x(\d+)'", re.search("PC1.*?PC2", sentences)[0])) == {str(at + 1) for at in closest}
    named = set(re.findall(r"'(x\d+)'", sentences))
    assert {"x8", "x9"} <= named <= set(table.split())


def test_a_total_among_the_columns_is_not_said_to_have_little_in_common(client):
    parts = np.random.default_rng(0).normal(size=(41, 8))
    words, _ = report(client, client.fit(np.c_[parts, parts.sum(axis=1).round(1)]))
    assert re.search(r"KMO is low, but .* the others nearly determine 'x9' \(VIF [\d,]+\)", words)
    assert "may not help" not in words


def test_noise_is_called_noise_and_kaisers_threshold_is_given(client):
    words, _ = report(client, client.fit(np.random.default_rng(0).normal(size=(51, 30))))
    assert "at most 1 can be told from noise" in words
    assert re.search(r"above the average, 1\.020* \(not 1, since", words)


def test_what_the_fit_did_is_said_once_and_not_advised_again(client):
    rows = (20 + correlated(60, 6)).tolist()
    rows[0], rows[5][2] = [900] * 6, None
    words, _ = report(client, client.fit(rows, missing="mean", outliers="drop", n_components=2), rows)
    assert words.count("Filled 1 missing value") == 1
    assert "The fit left such rows out" in words
    assert not re.search("What you can do: [^.]* row", words)


@pytest.mark.parametrize(("extra", "number"), [("blank", 52), ("subtotals", 53), ("total", 51), ("blank, total", 52)])
def test_a_row_has_the_number_that_anomalies_gives_it_and_no_total_is_drawn(client, extra, number):
    rows = (10 + correlated(80, 6)).round(3)
    rows[50, 1] = 60
    lines = [[f"r{at}", *row] for at, row in enumerate(rows)]
    if extra == "subtotals":
        for stop in 80, 60, 40, 20:
            lines.insert(stop, [f"part {stop}", *rows[stop - 20 : stop].sum(axis=0).round(3)])
    if "blank" in extra:
        lines.insert(9, [""] * 7)
    if extra.endswith("total"):
        lines.append(["Total", *rows.sum(axis=0).round(3)])
    table = "\n".join(",".join(map(str, line)) for line in [["name", *"abcdef"], *lines])
    model = client.fit(table, n_components=2)
    verdicts = answer(client.apply(model, "anomalies", table))["is_anomaly"]
    assert verdicts[number - 1]
    assert [verdict is None for verdict in verdicts] == [not line[0].startswith("r") for line in lines]
    words, _ = report(client, model, table)
    assert re.search(rf"of 80 rows .* row {number} \('r50'\) is the furthest", words)
    assert "the model was fitted to" in words
    assert "read as" not in words
    points = answer(client.post(f"/page/models/{model['id']}/points", content=table))
    assert (points["total"], points["numbers"][0], points["flagged"][str(number)][0]) == (80, number, "b")
    assert {int(row) for row in points["flagged"]} == {row for row, verdict in enumerate(verdicts, 1) if verdict}
    assert "leave out" not in words


def test_a_derived_model_is_warned_of_a_dominant_column(client):
    parent = client.fit(correlated(50, 4) * [1, 1, 1, 100])
    child = answer(client.post(f"/v1/models/{parent['id']}/derive", json={"scaling": "none"}), 201)
    assert report(client, child)[0].count("'x4' holds") == 1
