"""Where two options, or an option and a route, meet."""

import numpy as np
import polars as pl

from tests.support import WINE_COLUMNS, WINE_ROWS, answer, problem, warning_codes

WINE = pl.DataFrame(WINE_ROWS, schema=WINE_COLUMNS)
PIVOT = {"pivot_index": "user", "pivot_columns": "item", "pivot_values": "rating", "pivot_fill": 0}
RATINGS = "user,item,rating\n" + "".join(
    f"u{user},i{item},{(user * item) % 5 + 1}\n" for user in range(30) for item in range(8) if (user + item) % 3
)


def merge(client, *models):
    return client.post("/v1/models/merge", json={"models": [model["id"] for model in models]})


def test_a_child_with_other_columns_says_that_it_no_longer_knows_the_totals(client):
    model = client.fit(pl.concat([WINE, WINE.sum()]).write_csv())
    child = answer(client.post(f"/v1/models/{model['id']}/derive", json={"feature_columns": WINE_COLUMNS[5:9]}), 201)
    assert (child["n_samples"], warning_codes(child)) == (178, ["total_row"])


def test_percentages_written_in_two_ways_do_not_merge(client):
    shares = WINE["alcohol"]
    text, same, fractions = (
        client.fit(WINE.with_columns(p=p).write_csv()) for p in (shares.cast(str) + "%", shares, shares / 100)
    )
    assert problem(merge(client, text, fractions), 422, "percent_mismatch")["columns"] == ["p"]
    assert answer(merge(client, text, same), 201)["n_samples"] == 356


def test_a_calibrated_model_shares_its_roots_rows_though_its_parent_is_gone(client):
    models = [client.fit(WINE_ROWS[::2])]
    for _ in range(2):
        models.append(answer(client.apply(models[-1], "calibrate", WINE_ROWS[1::2], false_alarm_rate=0.1), 201))
    client.delete(f"/v1/models/{models[1]['id']}").raise_for_status()
    problem(merge(client, models[2], models[0]), 422, "overlapping_models")


def test_totals_over_different_columns_do_not_merge_in_either_order(client):
    chosen = client.fit(WINE.write_csv(), preprocess="cpm", most_variable=3)
    whole = client.fit(WINE.select(chosen["columns"]).write_csv(), preprocess="cpm", most_variable=3)
    for pair in (chosen, whole), (whole, chosen):
        problem(merge(client, *pair), 422, "different_columns")


def test_a_sparse_table_has_associations_and_recommendations_under_any_model(client):
    targeted = client.fit(RATINGS, target_column="i0", n_components=2, **PIVOT)
    assert [
        label["column"] for label in answer(client.apply(targeted, "associations", RATINGS, **PIVOT))["labels"]
    ] == ["i0"]
    scaled = client.fit(RATINGS, preprocess="cpm", n_components=2, **PIVOT)
    assert all(answer(client.apply(scaled, "recommend", RATINGS, **PIVOT))["items"])


def test_a_window_must_fit_the_row_once_a_counter_is_left_out(client):
    table = WINE.select(WINE_COLUMNS[:6]).with_row_index("sample").write_csv()
    problem(client.try_fit(table, preprocess="savgol:7:2:0"), 422, "cannot_preprocess")


def test_a_few_plain_rows_are_dropped_for_a_gap_as_any_others_are(client):
    model = client.fit(WINE_ROWS, most_variable=3, missing="drop", n_components=2)
    assert client.scores(model, [[None, *WINE_ROWS[0, 1:]]]) == [[None, None]]


def test_a_row_of_no_weight_contributes_nothing(client):
    table = WINE.with_columns(w=np.arange(178) % 3).write_csv()
    shares = np.array(client.scores(client.fit(table, weight_column="w"), table, values="contributions"))
    assert not shares[::3].any()
    np.testing.assert_allclose(shares.sum(axis=0), 1)
