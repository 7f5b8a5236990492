import copy
import gzip
import json
import pickle

import numpy as np
import pytest

from tests.core.tables import HARD, correlated, ill_conditioned
from tests.support import ROOT, WINE, WINE_ROWS, Server, answer, assert_close, oracle, problem

SMALL_JSON = 2000
ROWS = correlated(20, 4)
KINDS = {name: (rows[:300], {}) for name, (rows, _) in HARD.items()} | {
    "whitened": (ROWS, {"whiten": True, "scaling": "pareto", "selection": "parallel", "description": "[é\n]"}),
    "ill-conditioned": (ill_conditioned(50, 9), {"n_components": 9, "whiten": True}),
    "wide and ill-conditioned": (ill_conditioned(9, 50), {"n_components": 8}),
    "with components of no variance": (HARD["wide and rank-deficient"][0], {"n_components": 9}),
    "with constant columns": (ROWS * [1, 0, 1, 0] + [0, 0, 0, 1e300], {"n_components": 4}),
    "barely varying": (correlated(30, 2) @ correlated(2, 5) / 5 + 1e15, {"n_components": 2}),
    "of unlike units": (ROWS * [1e-100, 1, 1e12, 1e100], {"scaling": "none"}),
}


@pytest.fixture(scope="module")
def elsewhere(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("elsewhere"), PCA_MAX_JSON_BYTES=SMALL_JSON) as server:
        yield server.client


def export(client, model):
    return client.get(f"/v1/models/{model['id']}/export").content


def bring(client, document, **headers):
    content = document if isinstance(document, bytes) else json.dumps(document)
    return client.post("/v1/models/import", content=content, headers={"content-type": "application/json"} | headers)


def assert_travels(client, elsewhere, model, row):
    document = export(client, model)
    response = bring(elsewhere, document)
    assert answer(response, 201) == model
    assert response.headers["location"] == f"/v1/models/{model['id']}"
    assert export(elsewhere, model) == document
    assert elsewhere.scores(model, row) == client.scores(model, row)
    assert answer(bring(elsewhere, json.loads(document))) == answer(bring(client, document)) == model


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_and_its_children_travel_bit_for_bit(client, elsewhere, kind):
    rows, options = KINDS[kind]
    model = client.fit(rows, **options)
    child = answer(client.apply(model, "append", rows[:2], whiten=False), 201)
    for each in model, child:
        assert_travels(client, elsewhere, each, rows[:1])


def test_names_labels_and_warnings_travel_whatever_the_limit_on_json(client, elsewhere):
    text = WINE.replace(b"14.23", b"?").replace(b"alcohol", "<b>[é]</b>".encode())
    model = client.fit(text, na_values="?", missing="mean")
    assert len(export(client, model)) > SMALL_JSON
    assert len(model["warnings"]) == 2
    assert_travels(client, elsewhere, model, WINE_ROWS[:1])
    assert answer(bring(elsewhere, gzip.compress(export(client, model)), **{"content-encoding": "gzip"})) == model


def test_an_export_of_version_1_still_imports_scores_and_grows(elsewhere):
    """The sample is a whitened model of the first 100 wines and 4 columns."""
    model = answer(bring(elsewhere, (ROOT / "tests/samples/export-v1.json").read_bytes()), 201)
    rows = WINE_ROWS[:, :4]
    assert_close(elsewhere.scores(model, rows[:5]), oracle(rows[:100], n_components=2, whiten=True)[1][:5])
    grown = answer(elsewhere.apply(model, "append", rows[100:]), 201)
    assert_close(grown["explained_variance"], oracle(rows, n_components=2)[0].explained_variance_)


def test_an_id_that_holds_another_model_is_a_conflict_until_that_is_deleted(client):
    model = client.fit(ROWS)
    same, other = client.part(model, "export"), client.part(client.fit(ROWS * 2), "export")
    for document in changed(same, "model.description", "new"), other | {"model": same["model"]}:
        problem(bring(client, document), 409, "id_taken")
    assert client.part(model, "export") == same
    client.delete(f"/v1/models/{model['id']}")
    assert answer(bring(client, same), 201) == model


def changed(document, path, change):
    """A copy with the member at a dotted path replaced by a value, or by a function of its array."""
    holder = document = copy.deepcopy(document)
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        holder = holder[step]
    holder[last] = change(np.array(holder[last])).tolist() if callable(change) else change
    return document


@pytest.fixture(scope="module", params=[(20, 4), (5, 9)], ids=["tall", "wide"])
def document(request, client):
    return client.part(client.fit(correlated(*request.param), variance_threshold=0.9), "export")


TAMPERINGS = [
    ("format", "other"),
    ("format_version", 4),
    ("format_version", 1.5),
    ("model.center", False),
    ("model.solver", "truncated"),
    ("model.weight_column", "w"),
    ("model.categorical_columns", ["x1"]),
    ("model.levels", {"x1": ["a"]}),
    ("model.expires_at", "2026-99-99T00:00:00Z"),
    ("format_version", True),
    ("model", None),
    ("model.id", "../records"),
    ("model.created_at", "2026-99-99T00:00:00Z"),
    ("model.n_samples", 1),
    ("model.n_samples", 21),
    ("model.n_samples", 2**64),
    ("model.columns", []),
    ("model.columns.0", "x2"),
    ("model.columns.0", ""),
    ("model.label_columns", ["x1"]),
    ("model.scaling", "none"),
    ("model.whiten", "yes"),
    ("model.selection", "kaiser"),
    ("model.variance_threshold", 0.01),
    ("model.surprise", 1),
    ("model.warnings", [{"code": "a\r\nSet-Cookie: b=c", "message": ""}]),
    ("model.warnings", [{"code": "注意", "message": ""}]),
    ("model.warnings", [{"code": "a" * 100_000, "message": ""}]),
    ("model.warnings", [{"code": f"a{number}", "message": ""} for number in range(10_000)]),
    *((name, lambda values: values * 1.001) for name in ("mean", "scale", "deviation", "eigenvalues", "origin")),
    *((name, lambda values: values[:-1]) for name in ("mean", "eigenvalues", "components", "spread", "spread.0")),
    *(("components.0.0", cell) for cell in (None, "0.5", True, [0.5], 1e308)),
    ("mean_remainder.0", 1e-3),
    ("offset.0", 1),
    ("scale.0", 0),
    ("eigenvalues.3", -1e-300),
    ("components", []),
    ("components", lambda axes: -axes),
    ("components", lambda axes: axes[::-1]),
    ("components", lambda axes: np.eye(*axes.shape)),
    ("spread.0.1", 1e300),
    ("spread.0.1", lambda cell: cell * 1.001),
    ("spread", lambda spread: spread * 0),
    ("spread", lambda spread: spread * 1e-300),
]


@pytest.mark.parametrize(("path", "change"), TAMPERINGS, ids=[path for path, _ in TAMPERINGS])
def test_a_tampered_document_is_refused_and_stores_nothing(elsewhere, document, path, change):
    problem(bring(elsewhere, changed(document, path, change)), 422, "invalid_export")
    problem(elsewhere.get(f"/v1/models/{document['model']['id']}"), 404)


def test_every_member_is_needed(elsewhere, document):
    for name in document:
        problem(bring(elsewhere, {key: document[key] for key in document if key != name}), 422, "invalid_export")


def test_format_3_leaves_nothing_to_a_default(elsewhere, document):
    for name in "center", "scaling", "preprocess", "solver", "tags":
        members = {key: value for key, value in document["model"].items() if key != name}
        problem(bring(elsewhere, document | {"model": members}), 422, "invalid_export")


def test_an_eigenvalue_too_small_to_have_been_computed_cannot_be_slipped_in(client, elsewhere):
    document = client.part(client.fit(correlated(20, 2) @ correlated(2, 3), n_components=3), "export")
    whitened = changed(document, "model.whiten", True)
    for tampered in whitened, changed(whitened, "eigenvalues.2", 1e-320):
        problem(bring(elsewhere, tampered), 422, "invalid_export")


def test_what_is_not_plain_finite_json_is_refused(elsewhere, document):
    text = json.dumps(changed(document, "mean.0", "CELL")).encode()
    bodies = [text.replace(b'"CELL"', cell) for cell in (b"NaN", b"1e999", b"9" * 400, b"[" * 5000 + b"]" * 5000)]
    for body in [*bodies, text[:-9], b"", b"[]", pickle.dumps(document)]:
        problem(bring(elsewhere, body), 422)
