from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.core.tables import SCALINGS, correlated, ill_conditioned
from tests.support import Server, answer, assert_close, oracle, problem, warning_codes

ROWS = correlated(30, 4)


def named(rows, names="abcd"):
    return {"columns": list(names), "data": rows.tolist()}


def with_gap(rows):
    table = named(rows)
    table["data"][0][1] = None
    return table


def append(client, model, table, **options):
    return answer(client.apply(model, "append", table, **options), 201)


def try_derive(client, model, **options):
    return client.post(f"/v1/models/{model['id']}/derive", json=options)


def derive(client, model, **options):
    return answer(try_derive(client, model, **options), 201)


def try_merge(client, models, **options):
    return client.post("/v1/models/merge", json={"models": [model["id"] for model in models]} | options)


def merge(client, models, **options):
    return answer(try_merge(client, models, **options), 201)


def assert_one_fit(client, model, rows):
    expected, scores = oracle(rows, model["scaling"], whiten=model["whiten"])
    assert model["n_samples"] == len(rows)
    assert_close(client.part(model, "variance")["explained_variance"], expected.explained_variance_)
    found = np.array(client.scores(model, named(rows, model["columns"])))
    assert_close(np.abs(found), np.abs(scores[:, : model["n_components"]]))


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("seed", range(12))
def test_any_split_appended_or_merged_in_any_order_equals_one_fit(client, seed, offset):
    random = np.random.default_rng(seed)
    rows = correlated([14, 15, 16, 17, 40, 90][seed % 6], 15, seed) + offset
    cuts = 2 * np.unique(random.integers(1, len(rows) // 2, 5))
    parts = np.split(random.permutation(rows), cuts)
    options = {"n_components": 1, "scaling": SCALINGS[seed % 4], "whiten": seed % 3 == 0}
    models = [client.fit(parts.pop(), **options)]
    for part in parts:
        if random.random() < 0.5:
            models.append(client.fit(part, **options))
        else:
            for batch in part[:1], part[1:]:
                models.append(append(client, models.pop(random.integers(len(models))), batch))
    random.shuffle(models)
    whole = merge(client, models, n_components=4)
    assert_one_fit(client, whole, rows)
    assert (whole["parents"], whole["warnings"]) == ([model["id"] for model in models], [])


def test_every_step_from_wide_to_tall_equals_one_fit(client):
    rows = correlated(9, 5) + 1e9
    model = client.fit(rows[:2])
    for count in range(3, 10):
        model = append(client, model, rows[count - 1 : count])
        assert_one_fit(client, model, rows[:count])


def test_columns_join_by_name_in_any_order_and_case(client):
    first, turned = client.fit(named(ROWS[:10])), named(ROWS[10:, ::-1], "DCBA")
    for model in append(client, first, turned), merge(client, [first, client.fit(turned)]):
        assert model["columns"] == list("abcd")
        assert_one_fit(client, model, ROWS)


def test_a_new_model_inherits_every_option_that_is_not_given(client):
    options = {"selection": "kaiser", "scaling": "pareto", "whiten": True, "missing": "drop", "description": "first"}
    options |= {"na_values": ["-200"], "label_columns": ["d"]}
    parent, other = client.fit(named(ROWS), **options), client.fit(named(ROWS[:, :3], "abc"))
    marked = append(client, parent, named(np.array([[1, -200, 2, 3], [4, 5, 6, 7]])))
    assert (marked["n_samples"], marked["n_rows_dropped"]) == (31, 1)
    for child in marked, derive(client, parent), merge(client, [parent, other]):
        assert {name: child[name] for name in options} == options
    changed = derive(client, parent, whiten=False, description="second")
    assert {name: changed[name] for name in options} == options | {"whiten": False, "description": "second"}
    assert answer(client.get(f"/v1/models/{parent['id']}")) == parent


def test_the_three_ways_to_count_components_are_inherited_as_one(client):
    model = client.fit(ROWS, selection="kaiser")
    model = derive(client, derive(client, model, n_components=3), scaling="none")
    assert (model["n_components"], model["selection"], model["variance_threshold"]) == (3, None, None)
    model = derive(client, model, variance_threshold=1)
    assert (model["n_components"], model["selection"], model["variance_threshold"]) == (4, None, 1)


@pytest.mark.parametrize("count", [3, 4, 30])
def test_deriving_equals_a_fit_under_the_new_options(client, count):
    parent = client.fit(named(ROWS[:count]), n_components=1)
    for scaling in SCALINGS:
        model = derive(client, parent, scaling=scaling, n_components=2, feature_columns=["d", "A", "c"])
        assert (model["columns"], model["parents"]) == (["d", "a", "c"], [parent["id"]])
        assert_one_fit(client, model, ROWS[:count, [3, 0, 2]])


def test_a_column_can_become_a_label(client):
    model = derive(client, client.fit(named(ROWS)), label_columns=["B"])
    assert (model["columns"], model["label_columns"]) == (["a", "c", "d"], ["b"])
    assert list(answer(client.apply(model, "transform", named(ROWS)))["labels"]) == ["b"]


@pytest.mark.parametrize("has_names", [True, False])
def test_rows_appended_while_narrowing_may_have_the_old_columns_or_the_new(client, has_names):
    parent = client.fit(named(ROWS[:10]) if has_names else ROWS[:10])
    chosen, narrow = [parent["columns"][index] for index in (3, 0, 1)], ROWS[:, [3, 0, 1]]
    for table in ROWS[10:], narrow[10:], named(ROWS[10:], parent["columns"]), named(narrow[10:], chosen):
        assert_one_fit(client, append(client, parent, table, feature_columns=chosen), narrow)


def test_a_narrowed_model_without_names_still_reads_its_training_layout(client):
    model = derive(client, client.fit(ROWS[:10]), feature_columns=["x4", "x1", "x2"])
    model = append(client, model, ROWS[10:])
    assert_one_fit(client, model, ROWS[:, [3, 0, 1]])
    assert client.scores(model, ROWS) == client.scores(model, ROWS[:, [3, 0, 1]])


def test_columns_cannot_be_widened_or_all_left_out(client):
    parent = client.fit(named(ROWS), feature_columns=["a", "b"])
    for response in (
        try_derive(client, parent, feature_columns=["a", "c"]),
        client.apply(parent, "append", named(ROWS), feature_columns=["a", "c"]),
    ):
        assert "'c'" in problem(response, 422, "unknown_column")["detail"]
    problem(try_derive(client, parent, label_columns=["a", "b"]), 422, "conflicting_options")


def test_models_of_different_columns_name_the_difference_and_merge_on_those_they_share(client):
    models = [client.fit(named(ROWS[:10])), client.fit(named(ROWS[10:], "abcz"))]
    detail = problem(try_merge(client, models), 422, "different_columns")["detail"]
    assert f"{models[1]['id']} lacks 'd' and also has 'z'" in detail
    assert_one_fit(client, merge(client, models, feature_columns=["a", "b", "c"]), ROWS[:, :3])
    assert "'d'" in problem(client.apply(models[0], "append", named(ROWS, "abcz")), 422, "missing_column")["detail"]


def test_a_merge_needs_models_that_exist(client):
    problem(try_merge(client, []), 422)
    assert "'nowhere'" in problem(try_merge(client, [client.fit(ROWS), {"id": "nowhere"}]), 404)["detail"]


def test_models_that_share_rows_do_not_merge(client):
    root, other = client.fit(ROWS[:10]), client.fit(ROWS[20:])
    left, right = (append(client, root, rows) for rows in (ROWS[10:20], ROWS[20:]))
    grandchild, joined = derive(client, left), merge(client, [left, other])
    assert_one_fit(client, joined, ROWS)
    for gone in root, left:
        client.delete(f"/v1/models/{gone['id']}").raise_for_status()
    for pair in [other, other], [grandchild, right], [right, joined], [joined, other]:
        problem(try_merge(client, pair), 422, "overlapping_models")


def test_racing_appends_through_an_alias_all_keep_their_rows(client):
    client.put("/v1/aliases/growing", json={"model_id": client.fit(ROWS[:6])["id"]}).raise_for_status()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda rows: append(client, {"id": "growing"}, rows, move_alias=True), np.split(ROWS[6:], 8)))
    assert_one_fit(client, answer(client.get("/v1/models/growing")), ROWS)


def test_append_fills_from_the_parents_mean_and_every_descendant_says_so(client):
    model = append(client, client.fit(named(ROWS[:10]), missing="mean"), with_gap(ROWS[10:]))
    filled = ROWS.copy()
    filled[10, 1] = ROWS[:10, 1].mean()
    assert_one_fit(client, model, filled)
    assert warning_codes(model) == ["values_filled", "not_exact"]
    assert warning_codes(derive(client, derive(client, model), n_components=1)) == ["not_exact"]


def test_a_model_is_not_exact_just_when_its_fills_or_drops_would_now_be_others(client):
    filled, dropped = (client.fit(with_gap(ROWS), missing=missing) for missing in ("mean", "drop"))
    whole = client.fit(named(ROWS), missing="mean")
    exact = [
        derive(client, filled, scaling="none", feature_columns=["a", "b"]),
        derive(client, dropped, scaling="none"),
        append(client, dropped, with_gap(ROWS)),
        append(client, whole, named(ROWS)),
        merge(client, [dropped, whole]),
    ]
    inexact = [
        append(client, filled, named(ROWS)),
        merge(client, [whole, filled]),
        merge(client, [whole, dropped]),
        derive(client, filled, missing="drop"),
        derive(client, dropped, missing="mean"),
        derive(client, dropped, feature_columns=["a", "c"]),
    ]
    assert [warning_codes(model).count("not_exact") for model in exact + inexact] == [0] * 5 + [1] * 6


def test_a_model_is_not_exact_when_a_parent_took_a_marker_for_a_number(client):
    plain, marked = client.fit(named(ROWS)), client.fit(named(ROWS), na_values=["-200"])
    exact = [derive(client, plain, na_values=["unknown"]), derive(client, marked, na_values=["-200.0"])]
    inexact = [derive(client, plain, na_values=["-200"]), merge(client, [marked, plain])]
    assert [warning_codes(model) for model in exact + inexact] == [[], [], ["not_exact"], ["not_exact"]]


def test_tiny_eigenvalues_draw_a_warning_once_the_rows_are_gone(client):
    rows = ill_conditioned(60, 6)
    parent = client.fit(rows, n_components=6)
    assert parent["warnings"] == derive(client, parent, n_components=2)["warnings"] == []
    for child in derive(client, parent), append(client, parent, rows):
        assert warning_codes(child) == ["tiny_eigenvalues"]


def test_a_wide_model_keeps_its_tiny_eigenvalues_without_the_rows(client):
    rows = ill_conditioned(9, 30)
    model = append(client, client.fit(rows[:4]), rows[4:], n_components=8)
    np.testing.assert_allclose(model["explained_variance"], oracle(rows)[0].explained_variance_, rtol=1e-6)
    assert model["warnings"] == []


def test_rows_that_overflow_only_when_joined_are_refused(client):
    low, high = (client.fit(ROWS * 1e150 + offset) for offset in (-1e160, 1e160))
    problem(try_merge(client, [low, high]), 422, "overflow")
    problem(client.apply(low, "append", ROWS + 1e160), 422, "overflow")


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_a_stored_summary_holds_none_of_the_rows(client, shape):
    rows = correlated(*shape)
    document = client.part(client.fit(rows), "export")
    stored = np.array([document["origin"], document["offset"], *document["spread"]])
    shown = np.vstack([rows, rows - rows.mean(axis=0), rows[1:] - rows[0]])
    likeness = np.corrcoef(stored, shown)[: len(stored), len(stored) :]
    assert np.abs(likeness).max() < 0.9999


def test_growing_past_a_limit_is_refused(tmp_path):
    with Server(tmp_path, PCA_MAX_RANK=6) as server:
        rows = correlated(4, 9)
        model = server.client.fit(rows)
        problem(server.client.apply(model, "append", rows), 413, "max_rank")
        problem(try_merge(server.client, [model, server.client.fit(rows)]), 413, "max_rank")


def test_a_suspect_value_is_noticed_in_an_append_and_remembered_while_its_column_is_analysed(client):
    rows = np.random.default_rng(0).normal(10, 1, size=(200, 3))
    clean = client.fit(rows)
    rows[5::10, 1] = -200
    problem(client.apply(clean, "append", rows), 422, "suspect_value")
    grown = answer(client.apply(clean, "append", rows, checks="warn"), 201)
    children = (client.post(f"/v1/models/{grown['id']}/derive", json={"label_columns": name}) for name in ("x1", "x2"))
    codes = [warning_codes(model) for model in (grown, *(answer(child, 201) for child in children))]
    assert codes == [["suspect_value"], ["suspect_value"], []]


def test_a_child_keeps_a_warning_for_the_columns_that_it_still_has(client):
    rows = np.random.default_rng(0).normal(10, 1, size=(200, 4))
    rows[5::10, :2] = -999
    parent = client.fit(rows, checks="warn")
    for left_out, columns in ([], [["x1", "x2"]]), (["x1"], [["x2"]]), (["x1", "x2"], []):
        child = answer(client.post(f"/v1/models/{parent['id']}/derive", json={"label_columns": left_out}), 201)
        assert [warning["columns"] for warning in child["warnings"]] == columns
