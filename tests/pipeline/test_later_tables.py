"""A layout that would ruin a model is refused with its remedy, and a later table is read as the fitted one was."""

from urllib.parse import parse_qsl

import numpy as np
import pytest

from tests.pipeline.tables import as_csv
from tests.tables.test_workbook import workbook

ROWS = np.random.default_rng(0).normal([20, 35, 50], 2, (24, 3)).round(2)
HEAD = ["sample", *"abc"]
LINES = [[f"s{number}", *row] for number, row in enumerate(ROWS.tolist())]


def text(*lines):
    return "".join(",".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines).encode()


def sheet(*lines):
    return workbook({"Data": lines})


def fit(client, body, **options):
    return client.post("/v1/models", content=body, params=options).json()


def score(client, model, body, **options):
    return client.post(f"/v1/models/{model['id']}/transform", content=body, params=options).json()


LAYOUTS = {
    "a total, then a note": [
        HEAD,
        *LINES,
        ["Summe", *ROWS.sum(axis=0).round(2)],
        ["Source: a notebook", None, None, None],
    ],
    "depths under groups": [["sample", "C", "C", "N"], [None, 10, 30, 10], *LINES],
    "header lines of numbers": [["nm", 700, 720, 740], ["1/cm", 14286, 13889, 13514], *LINES],
    "a table beside": [[*HEAD, None, "plot", "e"], *([*line, None, f"p{n}", n % 5] for n, line in enumerate(LINES))],
    "the same names beside": [[*HEAD, None, *"ab"], *([*line, None, n % 3, n % 5] for n, line in enumerate(LINES))],
    "a shorter table beside": [
        [*HEAD, None, *"ef"],
        *([*line, None, *([n % 3, n % 5] if n < 9 else [None] * 2)] for n, line in enumerate(LINES)),
    ],
    "a table under": [
        HEAD,
        *LINES,
        [],
        ["Table 2"],
        ["plot", *"efg"],
        *([f"p{n}", *row] for n, row in enumerate(9 * ROWS[:6])),
    ],
}


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("name", LAYOUTS)
def test_first_remedies_lead_to_the_right_model(client, name, save):
    body, options = save(*LAYOUTS[name]), {}
    for _ in range(4):
        if "id" in (answer := fit(client, body, **options)):
            break
        pairs = parse_qsl(answer["remedies"][0]["query"])
        options |= {option: [value for other, value in pairs if other == option] for option, _ in pairs}
    assert options
    np.testing.assert_allclose(answer["explained_variance"], fit(client, text(HEAD, *LINES))["explained_variance"])


def test_an_empty_column_within_one_table_is_no_second_table(client):
    assert fit(client, text(*([*line[:2], None, *line[2:]] for line in [HEAD, *LINES])))["n_features"] == 3


@pytest.mark.parametrize("before", [0, 3000])
def test_a_point_that_may_divide_thousands(client, before):
    body = text(["price", "n"], *[[950, 1]] * before, *[["1.200", 3], [950, 1], ["4.100", 8], [870, 4]])
    problem = fit(client, body)
    assert (problem["code"], problem["columns"], problem["remedies"][0]["query"]) == (
        "ambiguous_number",
        ["price"],
        "thousands=.",
    )
    assert "id" in fit(client, body, thousands=".")


@pytest.mark.parametrize(
    "cells", [[1.125, 2.375, 3, 4.625], ["1.200", "3.450", 0, "2.000"], ["1.200", "3.450", "2.500", 999]]
)
def test_three_decimals_alone_raise_no_doubt(client, cells):
    assert "id" in fit(client, text(["a", "b"], *zip(cells, [3, 1, 4, 2], strict=True)))


def test_a_percentage_has_one_meaning_in_a_model(client):
    signed = text(HEAD, *([*line[:3], f"{line[3]}%"] for line in LINES))
    fractions = [HEAD, *([*line[:3], line[3] / 100] for line in LINES)]
    for fitted, scored in (signed, sheet(*fractions[:2])), (signed, text(*fractions)), (sheet(*fractions), signed):
        problem = score(client, fit(client, fitted), scored)
        assert (problem["code"], problem["columns"]) == ("percent_mismatch", ["c"])
    model = fit(client, signed)
    assert score(client, model, sheet(HEAD, *LINES))["data"] == score(client, model, signed)["data"]
    assert "data" in score(client, fit(client, sheet(HEAD, *LINES)), signed)


def test_a_model_reads_the_sheet_that_it_was_fitted_on(client):
    body = workbook({"Plan": [HEAD, *LINES[:5]], "Actual": [HEAD, *LINES[:10], [], *LINES[10:]]})
    model = fit(client, body, sheet="actual")
    assert [row[0] is None for row in score(client, model, body)["data"]] == [n == 10 for n in range(25)]
    assert (
        len(score(client, model, body, sheet="Plan")["data"])
        == len(score(client, model, sheet(HEAD, *LINES[:5]))["data"])
        == 5
    )


def test_a_refusal_names_the_sheet_or_the_flip_that_cures_it(client):
    model = fit(client, text(HEAD, *LINES))
    book = workbook({"Other": [["p", "q"], [1, 2]], "More": [["r"], [3]], "Right": [HEAD, *LINES]})
    for body, query in (book, "sheet=Right"), (text(*zip(HEAD, *LINES, strict=True)), "transpose=true"):
        assert [each["query"] for each in score(client, model, body)["remedies"]] == [query]
    gappy = workbook({"First": [["p", "q"], [1, 2], [3, None]], "Right": [HEAD, *LINES]})
    assert fit(client, gappy)["remedies"][-1]["query"] == "sheet=Right"


@pytest.mark.parametrize("copies", [1, 40])
def test_the_fitted_file_and_its_own_csv_can_be_scored(client, copies):
    body = text(["sample", "+ve", "-log p", "c"], *LINES[:3], [None] * 4, *LINES * copies)
    model = fit(client, body, n_components=3)
    scores = score(client, model, body)["data"]
    own = client.post(f"/v1/models/{model['id']}/reconstruct?format=csv", content=body).content
    np.testing.assert_allclose(np.array(score(client, model, own)["data"], float), np.array(scores, float), atol=1e-9)
    assert scores[3] == [None] * 3


@pytest.mark.parametrize("save", [text, sheet])
@pytest.mark.parametrize("copies", [1, 40])
def test_exact_labels_keep_their_blanks(client, save, copies):
    body = save(["a", "name", "b"], *[[1, " x ", 2], [2, "y  ", 1], [4, "z", 5]] * copies)
    model = fit(client, body)
    assert score(client, model, body)["labels"]["name"][:2] == ["x", "y"]
    assert score(client, model, body, exact_labels=True)["labels"]["name"][:2] == [" x ", "y  "]


def test_true_and_false_are_labels_unless_chosen(client):
    body = as_csv([[1, "TRUE"], [2, "false"], [4, "True"], [3, "FALSE"]])
    assert "(true or false)" in fit(client, body)["warnings"][0]["message"]
    model = fit(client, body, feature_columns=["v0", "v1"])
    assert client.get(f"/v1/models/{model['id']}/components").json()["mean"] == [2.5, 0.5]
