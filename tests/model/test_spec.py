"""What every fit option owes: an effect, a place in the Model, inheritance, and a safe passage through export."""

import numpy as np
import polars as pl
import pytest

from app.model.spec import Spec
from tests.support import answer, problem

RANDOM = np.random.default_rng(0)
NUMBERS = np.exp(RANDOM.normal(size=(300, 2)) @ RANDOM.normal(size=(2, 6)) / 4 + RANDOM.normal(size=(300, 6)) / 8)
NUMBERS[7] *= [9, 1, 9, 1, 9, 1]
FRAME = pl.DataFrame(NUMBERS, schema=list("abcdef")).with_columns(
    kind=pl.Series(RANDOM.choice(["p", "q"], 300)),
    case=pl.Series(RANDOM.choice(["r", "R", "s"], 300)),
    v=pl.Series([str(row) for row in NUMBERS[:, :3].tolist()]),
)
TABLE = FRAME.write_csv()
MARKED = {"na_values": [str(NUMBERS[0, 0])], "missing": "drop"}

# For each option: a value other than its default, and the options that must be sent for it to matter.
TRIALS = {
    "na_values": (MARKED["na_values"], {"missing": "drop"}),
    "n_components": (6, {}),
    "variance_threshold": (0.3, {}),
    "selection": ("broken_stick", {}),
    "scaling": ("pareto", {}),
    "whiten": (True, {}),
    "label_columns": (["a", "kind", "case", "v"], {}),
    "missing": ("estimate", MARKED),
    "center": (False, {}),
    "vector_column": ("v", {}),
    "categorical_columns": (["kind"], {}),
    "weight_column": ("f", {"label_columns": "f"}),
    "preprocess": ("log1p", {}),
    "most_variable": (3, {}),
    "target_column": ("f", {}),
    "rotation": ("promax", {"n_components": 2}),
    "match_case": (False, {"categorical_columns": "case", "match_case": True}),
    "checks": ("warn", {}),
    "outliers": ("drop", {}),
    "solver": ("truncated", {"n_components": 2}),
    "precision": ("single", {}),
    "ttl_seconds": (3600, {}),
    "description": ("A trial", {}),
    "tags": (["a trial"], {}),
}
WIDER = pl.DataFrame(RANDOM.normal(size=(100, 64))).write_csv()  # narrower tables are always multiplied in float64
ONLY_KEPT = {"description", "tags", "checks"}  # on a clean table


def test_every_option_has_a_trial():
    assert TRIALS.keys() == Spec.model_fields.keys()


@pytest.mark.parametrize("name", TRIALS)
def test_an_option_has_an_effect_and_is_shown_inherited_and_exported(client, name):
    table = WIDER if name == "precision" else TABLE
    value, others = TRIALS[name]
    plain, model = client.fit(table, **others), client.fit(table, **others | {name: value})
    assert model[name] == value != plain[name]
    effects = [(client.scores(each, table), each["growable"], each["expires_at"]) for each in (plain, model)]
    assert (effects[0] == effects[1]) == (name in ONLY_KEPT)

    if model["growable"]:
        for child in (
            client.apply(model, "append", table),
            client.post(f"/v1/models/{model['id']}/derive", json={}),
            client.post(
                "/v1/models/merge", json={"models": [model["id"], client.fit(table, **others | {name: value})["id"]]}
            ),
        ):
            assert answer(child, 201)[name] == (None if name == "ttl_seconds" else value)

    document = client.part(model, "export")
    client.delete(f"/v1/models/{model['id']}").raise_for_status()
    assert answer(client.post("/v1/models/import", json=document), 201) == model
    assert client.scores(model, table) == effects[1][0]


@pytest.mark.parametrize(
    "options",
    [
        {"center": False, "scaling": "standard"},
        {"center": False, "categorical_columns": "kind"},
        {"center": False, "selection": "mle"},
        {"preprocess": "snv", "missing": "mean"},
        {"solver": "truncated", "outliers": "drop"},
        {"solver": "truncated", "missing": "estimate"},
        {"solver": "truncated", "variance_threshold": 0.9},
        {"weight_column": "a", "categorical_columns": "a"},
        {"weight_column": "a", "feature_columns": "a"},
        {"vector_column": "v", "feature_columns": "a"},
        {"vector_column": "v", "label_columns": "v"},
    ],
    ids=str,
)
def test_options_that_cannot_go_together_are_both_named(client, options):
    detail = problem(client.try_fit(TABLE, **options), 422, "conflicting_options")["detail"]
    assert all(name in detail for name in options)


@pytest.mark.parametrize("name", ["preprocess", "categorical_columns", "weight_column"])
def test_what_shaped_the_summary_cannot_change(client, name):
    value = TRIALS[name][0]
    plain, other = (
        client.fit(TABLE, label_columns="f")["id"],
        client.fit(TABLE, label_columns="f", **{name: value})["id"],
    )
    for response in (
        client.post(f"/v1/models/{plain}/derive", json={name: value}),
        client.post("/v1/models/merge", json={"models": [plain, other]}),
    ):
        assert name in problem(response, 422, "conflicting_options")["detail"]


def test_levels_that_differ_only_in_case_need_a_choice(client):
    refusal = problem(client.try_fit(TABLE, categorical_columns="case"), 422, "ambiguous_levels")
    assert [remedy["query"] for remedy in refusal["remedies"]] == ["match_case=false", "match_case=true"]
    lower = client.fit(FRAME.filter(pl.col("case") != "R").write_csv(), categorical_columns="case")
    problem(client.apply(lower, "append", TABLE), 422, "ambiguous_levels")
    assert answer(client.apply(lower, "append", TABLE, match_case=True), 201)["columns"][-3:] == [
        "case=R",
        "case=r",
        "case=s",
    ]
    assert client.fit(TABLE, categorical_columns="case", match_case=False)["columns"][-2:] == ["case=r", "case=s"]


def test_a_model_that_is_not_stored_cannot_expire(client):
    response = client.send_table("/v1/fit-transform", TABLE, store=False, ttl_seconds=5)
    assert "store=false" in problem(response, 422, "conflicting_options")["detail"]


def test_single_precision_marks_every_descendant(client):
    parents = [client.fit(TABLE)["id"], client.fit(TABLE, precision="single")["id"]]
    merged = answer(client.post("/v1/models/merge", json={"models": parents}), 201)
    assert merged["precision"] == "single"
    problem(client.post(f"/v1/models/{merged['id']}/derive", json={"precision": "double"}), 422)


def test_a_merge_keeps_the_missing_values_of_every_parent(client):
    parents = [client.fit(TABLE, **options)["id"] for options in ({}, {"na_values": -200}, {"na_values": "?"})]
    merged = answer(client.post("/v1/models/merge", json={"models": parents}), 201)
    assert merged["na_values"] == ["-200", "?"]
    problem(client.apply(merged, "transform", [[1, 1, -200, 1, 1, 1]]), 422, "missing_value")


def test_a_child_says_which_columns_it_could_not_use(client):
    model = client.fit(TABLE)
    derived = answer(client.post(f"/v1/models/{model['id']}/derive", json={"label_columns": ["knid", "A"]}), 201)
    assert derived["columns"] == list("bcdef")
    assert [(w["code"], "'knid'" in w["message"]) for w in derived["warnings"]] == [("unknown_labels", True)]
    grown = answer(client.apply(model, "append", FRAME.with_columns(g=2.5).write_csv()), 201)
    assert [(w["code"], "'g'" in w["message"]) for w in grown["warnings"]] == [("unused_columns", True)]
