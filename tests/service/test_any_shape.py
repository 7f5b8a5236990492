"""Tables too large for the exact solver, sparse ones, and models that have no summary."""

import io

import numpy as np
import pytest
import scipy.sparse

from app.tables.upload import is_light
from tests.support import WINE_COLUMNS, WINE_ROWS, Server, answer, assert_close, oracle, problem, warning_codes

RANDOM = np.random.default_rng(0)
ROWS = (RANDOM.normal(size=(400, 20)) / np.arange(1, 21)) @ RANDOM.normal(size=(20, 150)) + RANDOM.normal(
    size=(400, 150)
) / 9
BYTES = {"media_type": "application/octet-stream"}


def saved(save, rows, **options):
    save(content := io.BytesIO(), rows, **options)
    return content.getvalue()


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("models"), PCA_MAX_RANK=100, PCA_MAX_TRUNCATED=10) as server:
        yield server.client


@pytest.mark.parametrize("save", [np.save, np.savetxt])
def test_the_truncated_solver_steps_in_only_where_the_exact_one_cannot(small, save):
    table, expected = saved(save, ROWS + 1e8), oracle(ROWS + 1e8, n_components=5)
    assert "n_components" in problem(small.try_fit(table, **BYTES), 413, "max_rank")["detail"]
    assert "solver=truncated" in problem(small.try_fit(table, **BYTES, solver="exact", n_components=5), 413)["detail"]
    problem(small.try_fit(table, **BYTES, n_components=11), 413, "max_truncated")
    result = answer(small.send_table("/v1/fit-transform", table, **BYTES, n_components=5), 201)
    assert (result["model"]["solver"], "truncated_solver" in warning_codes(result)) == ("truncated", True)
    assert_close(result["model"]["explained_variance_ratio"], expected[0].explained_variance_ratio_)
    assert_close(result["data"], expected[1], 1e-6)
    assert small.fit(saved(save, ROWS[:100]), **BYTES, n_components=5)["solver"] == "exact"


def test_a_bad_cell_is_located_though_the_text_was_parsed_only_once(small):
    rows = np.tile(ROWS, (8, 1))
    rows[-2, 3] = np.nan
    [place] = problem(small.try_fit(saved(np.savetxt, rows), **BYTES, n_components=2), 422, "missing_value")["errors"]
    assert (place["line"], place["column"]) == (3199, "x4")


@pytest.mark.parametrize("solver", ["exact", "truncated"])
@pytest.mark.parametrize("options", [{}, {"preprocess": "log1p"}, {"center": False}, {"missing": "mean"}], ids=str)
def test_a_sparse_matrix_equals_its_dense_twin(client, solver, options):
    rows = np.maximum(ROWS.round() - 1, 0)
    if "missing" in options:
        rows[3, 4] = np.nan
    tables = saved(scipy.sparse.save_npz, scipy.sparse.csr_array(rows)), saved(np.save, rows)
    sparse, dense = (
        answer(client.send_table("/v1/fit-transform", table, **BYTES, n_components=3, solver=how, **options), 201)
        for table, how in zip(tables, (solver, "exact"), strict=True)
    )
    assert_close(sparse["data"], dense["data"], 1e-6)
    assert_close(client.scores(dense["model"], tables[0], **BYTES), dense["data"])


def test_a_gap_in_a_sparse_matrix_is_located(client):
    rows = np.eye(5)
    rows[3, 1] = np.nan
    table = saved(scipy.sparse.save_npz, scipy.sparse.csr_array(rows))
    [place] = problem(client.try_fit(table, **BYTES, solver="truncated", n_components=1), 422, "missing_value")[
        "errors"
    ]
    assert (place["row"], place["column"]) == (4, "x2")


def test_a_tiny_file_that_claims_many_rows_is_not_taken_for_light_work():
    claim = b"%%MatrixMarket matrix coordinate real general\n5000000 13 1\n1 1 3\n"
    assert (is_light(b"1,2\n", "text/csv"), is_light(claim, "text/csv")) == (True, False)


@pytest.mark.parametrize("start", [b"\xef\xbb\xbf%%", b"\n%%", b"%"])
def test_matrix_market_is_never_read_as_rows_of_indexes(client, start):
    model = client.fit(start + b"MatrixMarket matrix coordinate real general\n4 2 3\n1 1 1.5\n2 2 2\n4 2 7\n", **BYTES)
    assert (model["n_samples"], model["n_features"]) == (4, 2)


def test_the_empty_last_component_of_a_wide_pca_is_left_out(client):
    pca, scores = oracle(ROWS[:6], "none", n_components=6)
    given = {"components": pca.components_.tolist(), "explained_variance": pca.explained_variance_.tolist()}
    given |= {"mean": ROWS[:6].mean(axis=0).tolist(), "total_variance": pca.explained_variance_.sum(), "n_samples": 6}
    model = answer(client.post("/v1/models/import/parameters", json=given), 201)
    assert warning_codes(model) == ["empty_component"]
    assert_close(client.scores(model, ROWS[:6]), scores[:, :5])


def parameters(**changes):
    pca = oracle(WINE_ROWS, n_components=3)[0]
    return {
        "columns": WINE_COLUMNS,
        "mean": WINE_ROWS.mean(axis=0).tolist(),
        "scale": WINE_ROWS.std(axis=0).tolist(),
        "components": (-pca.components_).astype(np.float32).tolist(),
        "explained_variance": pca.explained_variance_.tolist(),
        "total_variance": 13 * 178 / 177,
        "n_samples": 178,
    } | changes


@pytest.fixture(scope="module", params=["truncated", "imported"])
def partial(request, client):
    if request.param == "imported":
        return answer(client.post("/v1/models/import/parameters", json=parameters(tags=["from elsewhere"])), 201)
    return client.fit({"columns": WINE_COLUMNS, "data": WINE_ROWS.tolist()}, solver="truncated", n_components=3)


def test_whatever_needs_a_summary_is_one_conflict(client, partial):
    path = f"/v1/models/{partial['id']}"
    for response in (
        client.apply(partial, "append", WINE_ROWS),
        client.post(f"{path}/derive", json={}),
        client.post("/v1/models/merge", json={"models": [client.fit(WINE_ROWS)["id"], partial["id"]]}),
        client.get(f"{path}/diagnostics"),
    ):
        problem(response, 409, "no_summary")


def test_a_model_without_a_summary_does_all_else(client, partial):
    exact = client.fit(WINE_ROWS, n_components=3)
    assert_close(np.abs(client.scores(partial, WINE_ROWS)), np.abs(client.scores(exact, WINE_ROWS)), 1e-6)
    assert_close(*(client.part(model, "loadings")["cos2"] for model in (partial, exact)), 1e-6)
    report = client.part(partial, "variance")
    assert_close(report["explained_variance_ratio"], exact["explained_variance_ratio"])
    assert (report["elbow"], report["n_components_for_threshold"], warning_codes(report)) == (
        None,
        None,
        ["no_summary"],
    )
    assert client.part(partial, "variance", variance_threshold=0.5)["n_components_for_threshold"] == 2
    alarms = answer(client.apply(partial, "anomalies", WINE_ROWS))  # an imported model has no rows to set a limit by
    assert "no_q_limit" in warning_codes(alarms) if partial["tags"] else alarms["q_limit"] > 0
    [[alcohol, *_]] = answer(client.apply(partial, "impute", [[None, *WINE_ROWS[0, 1:]]]))["data"]
    assert WINE_ROWS[:, 0].mean() + 0.5 < alcohol < WINE_ROWS[0, 0] + 0.5

    child = answer(client.apply(partial, "calibrate", WINE_ROWS[1:], false_alarm_rate=0.1), 201)
    assert child["limits"]["q"] > 0
    document = client.part(child, "export")
    client.delete(f"/v1/models/{child['id']}").raise_for_status()
    assert answer(client.post("/v1/models/import", json=document), 201) == child


@pytest.mark.parametrize(
    "change",
    [{"mean": [0, 0]}, {"columns": ["a"] * 13}, {"total_variance": 1}, {"components": np.ones((3, 13)).tolist()}],
    ids=lambda change: next(iter(change)),
)
def test_unsound_parameters_are_refused_by_name(client, change):
    response = client.post("/v1/models/import/parameters", json=parameters(**change))
    assert next(iter(change)) in problem(response, 422, "invalid_parameters")["detail"]


def test_a_bad_cell_far_down_a_sparse_matrix_is_located(client):
    rows = scipy.sparse.random_array((20_000, 6), density=0.3, format="lil", rng=0)
    rows[18_000, 4] = rows[18_001, 1] = -3
    table = saved(scipy.sparse.save_npz, rows.tocsr())
    refusal = client.try_fit(table, **BYTES, solver="truncated", n_components=1, preprocess="log1p")
    places = problem(refusal, 422, "cannot_preprocess")["errors"]
    assert [(place["row"], place["column"]) for place in places] == [(18_001, "x5"), (18_002, "x2")]
