"""The numbers as they arrive over HTTP: fits that need more than one pass, loadings, diagnostics and anomalies."""

import csv
import io

import numpy as np
import pytest

from tests.core.tables import SCALINGS, correlated, ill_conditioned, uncorrelated
from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, answer, assert_close, oracle, problem, warning_codes


def as_csv(rows):
    lines = [[f"c{index}" for index in range(rows.shape[1])], *(map(repr, row) for row in rows.tolist())]
    return "\n".join(map(",".join, lines))


def assert_eigenvalues(model, rows, scaling="standard", tolerance=1e-6):
    assert model["n_samples"] == len(rows)
    expected = oracle(rows, scaling)[0].explained_variance_
    np.testing.assert_allclose(model["explained_variance"], expected, rtol=tolerance)
    assert "tiny_eigenvalues" not in warning_codes(model)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("shape", [(300, 8), (9, 40)])
def test_an_ill_conditioned_table_keeps_its_digits(client, shape, scaling):
    rows = ill_conditioned(*shape)
    table = answer(client.send_table("/v1/fit-transform", rows, n_components=8, scaling=scaling, whiten=True), 201)
    assert_eigenvalues(table["model"], rows, scaling)
    assert_close(table["data"], oracle(rows, scaling, whiten=True)[1], 1e-6)


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_the_second_pass_over_many_blocks_treats_gaps_as_the_first_did(client, missing):
    rows = ill_conditioned(60_000, 8)
    gaps = np.random.default_rng(0).choice(len(rows), 50, replace=False)
    rows[gaps, 2] = np.nan
    settled = np.delete(rows, gaps, axis=0) if missing == "drop" else np.nan_to_num(rows, nan=np.nanmean(rows[:, 2]))
    model = client.fit(as_csv(rows), n_components=8, missing=missing)
    assert_eigenvalues(model, settled)
    assert model["n_rows_dropped"] == len(rows) - len(settled)


def test_an_offset_costs_many_blocks_no_digits_and_the_same_request_gives_the_same_numbers(client):
    rows = correlated(60_000, 8) + 1.7e12
    text = as_csv(rows)
    first, second = (client.fit(text, n_components=8) for _ in range(2))
    assert_eigenvalues(first, rows, tolerance=1e-10)
    assert_close(client.scores(first, rows[:50]), oracle(rows)[1][:50])
    assert client.scores(first, rows[:50]) == client.scores(second, rows[:50])


def nulls_in(value):
    if isinstance(value, list | dict):
        return sum(map(nulls_in, value.values() if isinstance(value, dict) else value))
    return value is None


@pytest.mark.parametrize("scaling", ["standard", "pareto", "none"])
@pytest.mark.parametrize("unit", [1e-139, 1e152, [1e-139, 1, 1e152, 1e-20]], ids=["tiny", "huge", "mixed"])
def test_extreme_magnitudes_give_numbers_in_every_route(client, unit, scaling):
    rows = correlated(12, 4) * unit
    model = client.fit(rows, n_components=1, scaling=scaling)
    assert_close(model["explained_variance_ratio"], oracle(rows, scaling)[0].explained_variance_ratio_[:1])
    parts = [client.part(model, name) for name in ("variance", "components", "loadings")]
    parts += [client.part(model, "loadings", rotation="varimax"), answer(client.apply(model, "reconstruct", rows))]
    assert not nulls_in(parts)
    diagnostics = client.part(model, "diagnostics")
    assert nulls_in(diagnostics) == len(diagnostics["warnings"])
    assert diagnostics["rank"] == 4
    anomalies = answer(client.apply(model, "anomalies", rows, alpha=1e-15))
    assert nulls_in(anomalies) == 1 + warning_codes(anomalies).count("no_q_limit")
    assert answer(client.post("/v1/models/import", json=client.part(model, "export"))) == model


@pytest.mark.parametrize(("unit", "code"), [(1e160, "overflow"), (1e306, "overflow"), (1e-170, "underflow")])
@pytest.mark.parametrize("shape", [(12, 4), (3, 6)])
def test_magnitudes_past_doubles_are_refused(client, shape, unit, code):
    problem(client.try_fit(correlated(*shape) * unit), 422, code)


@pytest.fixture(scope="module")
def wine(client):
    return client.fit(WINE, n_components=3, scaling="standard_sample")


def test_the_variance_report_covers_every_component(client, wine):
    report = client.part(wine, "variance", variance_threshold=0.8)
    expected = oracle(WINE_ROWS, "standard_sample")[0]
    assert_close(report["explained_variance"], expected.explained_variance_)
    assert_close(report["singular_values"], expected.singular_values_)
    assert_close(report["cumulative_variance_ratio"], expected.explained_variance_ratio_.cumsum())
    assert (report["n_components"], report["n_components_for_threshold"], report["elbow"]) == (3, 5, 3)


@pytest.mark.parametrize(("rotation", "names"), [("none", ["PC1", "PC2"]), ("varimax", ["RC1", "RC2"])])
def test_loadings_are_the_same_as_json_and_as_csv(client, wine, rotation, names):
    options = {"n_components": 2, "rotation": rotation}
    loadings = client.part(wine, "loadings", **options)
    text = client.get(f"/v1/models/{wine['id']}/loadings", params=options | {"format": "csv"}).text
    header, *lines = csv.reader(io.StringIO(text))
    assert header[1:3] == loadings["component_names"] == names
    assert [line[0] for line in lines] == WINE_COLUMNS
    assert [list(map(float, line[1:3])) for line in lines] == loadings["correlations"]
    assert loadings["top_columns"][0][0] == {"column": "flavanoids", "correlation": loadings["correlations"][6][0]}


def test_a_component_without_variance_cannot_be_rotated(client):
    model = client.fit(correlated(20, 2) @ correlated(2, 4), n_components=3)
    refused = problem(client.get(f"/v1/models/{model['id']}/loadings?rotation=varimax"), 422, "cannot_rotate")
    assert "n_components=2" in refused["detail"]


def test_the_rules_that_diagnostics_suggests_are_those_that_a_fit_follows(client, wine):
    diagnostics = client.part(wine, "diagnostics")
    assert (diagnostics["rank"], diagnostics["suitable"], diagnostics["warnings"]) == (13, True, [])
    followed = {rule: client.fit(WINE, selection=rule)["n_components"] for rule in diagnostics["suggested_components"]}
    assert followed == diagnostics["suggested_components"]


def test_a_constant_column_is_null_and_changes_no_other_figure(client, wine):
    padded = client.fit(np.insert(WINE_ROWS, 0, 7, axis=1), n_components=3)
    for part, member, options in [
        ("diagnostics", "vif", {}),
        ("diagnostics", "kmo_by_column", {}),
        ("loadings", "communalities", {"rotation": "varimax"}),
    ]:
        found = client.part(padded, part, **options)
        assert (found[member][0], warning_codes(found)) == (None, ["constant_columns"])
        assert_close(found[member][1:], client.part(wine, part, **options)[member])


@pytest.mark.parametrize(
    ("rows", "rank", "reason"),
    [
        (correlated(9, 1), 1, "only one column"),
        (correlated(5, 9), 4, "no more rows than columns"),
        (correlated(30, 2) @ correlated(2, 3), 2, "combinations"),
        (correlated(30, 2) @ correlated(2, 3) + 1.7e12, 2, "combinations"),
        (uncorrelated(3), 3, "correlates with no other"),
    ],
)
def test_undefined_diagnostics_are_null_with_a_reason(client, rows, rank, reason):
    diagnostics = client.part(client.fit(rows), "diagnostics")
    assert (diagnostics["kmo"], diagnostics["rank"]) == (None, rank)
    assert not diagnostics["suitable"]
    assert reason in diagnostics["warnings"][0]["message"]


def test_a_rule_that_cannot_be_applied_is_null_with_a_reason(client):
    diagnostics = client.part(client.fit(np.random.default_rng(0).integers(0, 9, (500, 2100))), "diagnostics")
    assert [rule for rule, count in diagnostics["suggested_components"].items() if not count] == ["parallel", "mle"]
    assert warning_codes(diagnostics)[1:] == ["rule_too_costly", "rule_undefined"]


def test_an_odd_row_is_flagged_and_its_column_blamed(client, wine):
    rows = np.tile(WINE_ROWS.mean(axis=0), (2, 1))
    rows[1, 4] -= 9 * WINE_ROWS[:, 4].std(ddof=1)
    found = answer(client.apply(wine, "anomalies", rows))
    assert (found["is_anomaly"], found["top_columns"][0]) == ([False, True], [])
    blamed = found["top_columns"][1][0]
    assert (blamed["column"], blamed["deviation"]) == ("magnesium", pytest.approx(-9))
    lenient = answer(client.apply(wine, "anomalies", rows, t2_limit=1e3, q_limit=2e3))
    assert (lenient["t2_limit"], lenient["q_limit"], lenient["is_anomaly"]) == (1e3, 2e3, [False, False])


@pytest.mark.parametrize("alpha", [1e-15, 1 - 1e-16])
def test_any_alpha_gives_limits(client, alpha):
    rows = correlated(3, 4)
    found = answer(client.apply(client.fit(rows, n_components=1), "anomalies", rows, alpha=alpha))
    assert nulls_in(found) == 1  # false_alarm_rate
    assert found["is_anomaly"] == [alpha > 0.5] * 3


def test_q_has_no_limit_when_no_variance_is_left_out(client):
    found = answer(client.apply(client.fit(WINE, variance_threshold=1), "anomalies", WINE))
    assert (found["q_limit"], warning_codes(found)) == (None, ["no_q_limit"])
    assert found["is_anomaly"] == [t2 > found["t2_limit"] for t2 in found["t2"]]


def test_anomalies_fills_a_gap_only_when_the_request_says_so(client):
    model, row = client.fit(WINE_ROWS, missing="mean"), [[None, *WINE_ROWS[0, 1:]]]
    skipped = answer(client.apply(model, "anomalies", row))
    assert skipped["t2"] == skipped["q"] == skipped["is_anomaly"] == [None]
    assert answer(client.apply(model, "anomalies", row, missing="mean"))["is_anomaly"] == [False]


def test_a_row_whose_statistics_overflow_is_refused(client, wine):
    refused = problem(client.apply(wine, "anomalies", [[*WINE_ROWS[0]], [1e200, *WINE_ROWS[0, 1:]]]), 422, "overflow")
    assert (refused["errors"][0]["row"], refused["errors"][0]["column"]) == (2, "alcohol")
