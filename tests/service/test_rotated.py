"""A rotated model's scores, and what else `transform` says of a row."""

import numpy as np
import onnxruntime
import polars as pl
import pytest

from tests.support import WINE, WINE_COLUMNS, WINE_ROWS, answer, assert_close, oracle, problem, warning_codes


def derive(client, model, **options):
    return answer(client.post(f"/v1/models/{model['id']}/derive", json=options), 201)


@pytest.mark.parametrize("rotation", ["varimax", "promax", "oblimin"])
def test_scores_inverse_and_onnx_follow_the_rotation_and_reconstruction_does_not(client, rotation):
    plain = client.fit(WINE, n_components=3)
    model = derive(client, plain, rotation=rotation)
    result = answer(client.apply(model, "transform", WINE))
    assert result["columns"] == ["RC1", "RC2", "RC3"]
    assert_close(np.var(result["data"], axis=0, ddof=1), np.ones(3))
    for count in 2, 3:
        expected = answer(client.apply(plain, "reconstruct", WINE, n_components=count))["data"]
        assert_close(answer(client.apply(model, "reconstruct", WINE, n_components=count))["data"], expected)
    assert_close(answer(client.apply(model, "inverse-transform", result))["data"], expected)
    graph = client.get(f"/v1/models/{model['id']}/onnx", params={"dtype": "float64"}).content
    assert_close(onnxruntime.InferenceSession(graph).run(["scores"], {"rows": WINE_ROWS})[0], result["data"])

    first = np.array(result["data"])[:, :2]
    best = first @ np.linalg.lstsq(first, WINE_ROWS - WINE_ROWS.mean(axis=0))[0] + WINE_ROWS.mean(axis=0)
    assert_close(answer(client.apply(model, "inverse-transform", first))["data"], best)


def test_a_rotation_takes_the_parallel_count_unless_somebody_chose_one(client):
    for model in client.fit(WINE, rotation="varimax"), derive(client, client.fit(WINE), rotation="varimax"):
        assert (model["n_components"], model["selection"], warning_codes(model)[-1]) == (3, "parallel", "count_chosen")
    chosen = derive(client, derive(client, client.fit(WINE, variance_threshold=0.95)), rotation="varimax")
    assert (chosen["n_components"], warning_codes(chosen)) == (10, [])


@pytest.mark.parametrize("whiten", [False, True])
def test_a_rows_squared_cosines_and_contributions(client, whiten):
    model, squares = client.fit(WINE, n_components=3, whiten=whiten), oracle(WINE_ROWS)[1] ** 2
    assert_close(client.scores(model, WINE, values="cos2"), (squares / squares.sum(axis=1, keepdims=True))[:, :3])
    assert_close(client.scores(model, WINE, values="contributions"), (squares / squares.sum(axis=0))[:, :3])
    problem(client.apply(model, "transform", WINE, values="cos2", unit_length=True), 422)


@pytest.mark.parametrize("options", [{"weight_column": "w"}, {"rotation": "promax"}, {"center": False}])
def test_the_fits_own_rows_contribute_all_of_each_component(client, options):
    body = pl.DataFrame(WINE_ROWS, schema=WINE_COLUMNS).with_columns(w=np.arange(178) % 3 + 0.5).write_csv()
    model = client.fit(body, n_components=3, **options)
    assert_close(np.sum(client.scores(model, body, values="contributions"), axis=0), np.ones(3))
    assert 0 < np.min(cos2 := client.scores(model, body, values="cos2")) < np.max(cos2) <= 1
