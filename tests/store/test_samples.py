"""What an earlier release wrote opens whole, and gives the answers that it gave there."""

import json
import shutil

import numpy as np
import pytest

from tests.support import ROOT, WINE, WINE_COLUMNS, WINE_ROWS, Server, answer, assert_close, oracle

SAMPLES = ROOT / "tests" / "samples"


def serve(sample, tmp_path_factory):
    with Server(shutil.copytree(SAMPLES / sample, tmp_path_factory.mktemp("store") / "data")) as server:
        yield server.client


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    yield from serve("store-v1-jobs", tmp_path_factory)


@pytest.fixture(scope="module")
def client_v2(tmp_path_factory):
    yield from serve("store-v2", tmp_path_factory)


@pytest.fixture(scope="module")
def client_v3(tmp_path_factory):
    yield from serve("store-v3", tmp_path_factory)


def holds(now, then):
    """Equal, but for members that have been added since."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == (pytest.approx(then, rel=1e-10, abs=1e-12) if isinstance(then, float) else then)


@pytest.mark.parametrize(
    ("sample", "fixture"), [("store-v1-jobs", "client"), ("store-v2", "client_v2"), ("store-v3", "client_v3")]
)
def test_models_aliases_and_jobs_answer_as_they_did(request, sample, fixture):
    client = request.getfixturevalue(fixture)
    for path, then in json.loads((SAMPLES / sample / "answers.json").read_text()).items():
        if path == "/v1/jobs":  # a failure shows the id of the request that reads it
            del then["items"][0]["error"]["request_id"]
            del then["items"][0]["error"]["title"]  # Python 3.13 renamed 422
        assert holds(answer(client.get(path)), then), path


def test_models_keep_their_way_with_gaps_and_grow(client):
    rows, more = WINE_ROWS[:60, :4].copy(), WINE_ROWS[60:, :4]
    rows[3, 1] = rows[10, 2] = np.nan
    with_a_marker = "a,b,c,d\n" + "".join(",".join(map(str, row)) + "\n" for row in more) + "1,-200,1,1\n"
    grown = answer(client.apply({"id": "dropped"}, "append", with_a_marker), 201)
    assert grown["n_rows_dropped"] == 3
    whole = np.vstack([np.delete(rows, [3, 10], axis=0), more])
    assert_close(grown["explained_variance"], oracle(whole, n_components=2)[0].explained_variance_)

    scores = np.array(client.scores({"id": "filled"}, "a,b,c,d\n14,-200,2,15\n"))
    filled = np.where(np.isnan(rows), np.nanmean(rows, axis=0), rows)
    row = ([14, filled[:, 1].mean(), 2, 15] - filled[0]) / filled.std(axis=0)
    assert_close(scores, oracle(filled, n_components=scores.shape[1])[0].transform([row]))


def test_nameless_models_merge_as_they_did(client):
    merged = answer(client.post("/v1/models/merge", json={"models": ["nameless", "other"]}), 201)
    expected = oracle(WINE_ROWS[:, :4], n_components=merged["n_components"])[1]
    for model in merged, {"id": "merged"}:
        assert_close(client.scores(model, WINE_ROWS[:, :4]), expected)


def test_an_export_of_a_wide_model_imports_scores_and_grows(client):
    model = answer(client.post("/v1/models/import", content=(SAMPLES / "export-v1-wide.json").read_bytes()), 201)
    assert_close(client.scores(model, WINE_ROWS[:8]), oracle(WINE_ROWS[:8], "pareto", n_components=3)[1])
    grown = answer(client.apply(model, "append", WINE_ROWS[8:]), 201)
    assert_close(client.scores(grown, WINE_ROWS), oracle(WINE_ROWS, "pareto", n_components=3)[1])


def test_models_of_format_2_give_their_scores_and_grow(client_v2):
    assert_close(client_v2.scores({"id": "truncated"}, WINE_ROWS), oracle(WINE_ROWS, n_components=2)[1], 1e-6)
    rows = WINE_ROWS[:, :5]
    grown = answer(client_v2.apply({"id": "vectors"}, "append", [{"embedding": r} for r in rows[100:].tolist()]), 201)
    assert_close(grown["explained_variance"], np.linalg.svd(rows, compute_uv=False)[:2] ** 2 / (len(rows) - 1))

    lines = WINE.splitlines(keepends=True)
    grown = answer(client_v2.apply({"id": "mixed"}, "append", b"".join(lines[:1] + lines[2::2])), 201)
    options = {"feature_columns": WINE_COLUMNS[:4], "categorical_columns": "cultivar", "weight_column": "hue"}
    assert_close(client_v2.scores(grown, WINE), client_v2.scores(client_v2.fit(WINE, n_components=3, **options), WINE))


def test_an_export_of_format_2_imports_as_the_model_that_it_was(client, client_v2):
    model = answer(client.post("/v1/models/import", content=(SAMPLES / "export-v2.json").read_bytes()), 201)
    assert model == answer(client_v2.get("/v1/models/calibrated"))
    assert answer(client.apply(model, "anomalies", WINE)) == answer(client_v2.apply(model, "anomalies", WINE))


def test_models_of_earlier_formats_know_which_rows_they_share(client):
    response = client.post("/v1/models/merge", json={"models": ["merged", "other"]})
    assert answer(response, 422)["code"] == "overlapping_models"


def test_a_model_of_format_3_gives_its_scores_from_the_store_and_from_its_export(client, client_v3):
    model = answer(client.post("/v1/models/import", content=(SAMPLES / "export-v3.json").read_bytes()), 201)
    assert model == answer(client_v3.get("/v1/models/classes"))
    for each in client, client_v3:
        assert_close(each.scores(model, WINE_ROWS[:1])[0][:2], [-0.8669372831821803, 0.7121133163921995])
    assert answer(client.apply(model, "predict", WINE)) == answer(client_v3.apply(model, "predict", WINE))
