"""Vectors in, smaller vectors out."""

import io

import numpy as np
import onnxruntime
import polars as pl
import pytest

from tests.jobs_support import run
from tests.support import Server, answer, assert_close, oracle, problem, warning_codes

RANDOM = np.random.default_rng(0)
VECTORS = (RANDOM.normal(size=(200, 12)) / np.arange(1, 13) + 0.5).astype(np.float32)
FRAME = pl.DataFrame({"doc": np.arange(200) * 3, "embedding": VECTORS, "tokens": RANDOM.integers(5, 90, 200)})
BYTES = {"media_type": "application/octet-stream"}


def parquet(frame):
    frame.write_parquet(content := io.BytesIO())
    return content.getvalue()


def uncentred(rows, count):
    axes = np.linalg.svd(rows.astype(float), full_matrices=False)[2][:count]
    return rows @ (axes * np.sign(axes[np.arange(count), np.abs(axes).argmax(axis=1)])[:, None]).T


def test_a_long_vector_is_analysed_unasked_and_a_short_one_is_a_label(client):
    model = client.fit(parquet(FRAME), **BYTES, center=True, n_components=3)
    assert (model["vector_column"], model["label_columns"]) == ("embedding", ["doc", "tokens"])
    assert "centered_vectors" in warning_codes(model)
    assert_close(client.scores(model, parquet(FRAME), **BYTES), oracle(VECTORS.astype(float), n_components=3)[1])
    short = FRAME.with_columns(embedding=VECTORS[:, :2])
    assert client.fit(parquet(short), **BYTES)["columns"] == ["doc", "tokens"]
    assert client.fit(parquet(FRAME), **BYTES, label_columns="embedding")["columns"] == ["doc", "tokens"]
    assert client.fit(parquet(short), **BYTES, feature_columns="embedding")["n_features"] == 2


def test_a_model_finds_its_vectors_by_name_by_length_or_as_a_bare_matrix(client):
    expected, spread = uncentred(VECTORS, 3), {"columns": [f"embedding[{n}]" for n in range(12)][::-1]}
    of_vectors, of_matrix = (client.fit(rows, center=False, n_components=3) for rows in (FRAME.to_dicts(), VECTORS))
    renamed = FRAME.rename({"embedding": "other"}).to_dicts()
    for rows in renamed, VECTORS, spread | {"data": VECTORS[:, ::-1].tolist()}:
        assert_close(client.scores(of_vectors, rows), expected)
    table = answer(client.apply(of_matrix, "transform", renamed))
    assert_close(table["data"], expected)
    assert list(table["labels"]) == ["doc", "tokens"]
    assert (
        "'embedding'," in problem(client.apply(of_vectors, "transform", [{"doc": 1}]), 422, "missing_column")["detail"]
    )


@pytest.mark.parametrize("answer_format", ["parquet", "arrow", "csv", "jsonl"])
def test_vectors_of_scores_can_be_sent_back(client, answer_format):
    model = client.fit(parquet(FRAME), **BYTES, center=False, n_components=12)
    scores = client.apply(model, "transform", parquet(FRAME), **BYTES, format=answer_format).content
    back = pl.read_parquet(client.apply(model, "inverse-transform", scores, **BYTES, format="parquet").content)
    assert back.columns == ["doc", "tokens", "embedding"]
    assert_close(back["embedding"].to_numpy(), VECTORS, 1e-6)


def test_scores_can_be_narrow_and_of_unit_length(client):
    model = client.fit(VECTORS, center=False, n_components=4)
    rows = np.vstack([VECTORS, np.zeros(12), VECTORS[0].astype(float) * 1e200])
    scores = np.load(
        io.BytesIO(client.apply(model, "transform", rows, format="npy", dtype="float32", unit_length=True).content)
    )
    expected = uncentred(VECTORS, 4) / np.linalg.norm(uncentred(VECTORS, 4), axis=1, keepdims=True)
    assert scores.dtype == np.float32
    assert_close(scores, [*expected, np.zeros(4), expected[0]], 1e-6)
    refusal = problem(client.apply(model, "transform", rows, dtype="float32"), 422, "overflow")
    assert (refusal["errors"][0]["row"], "dtype=float64" in refusal["detail"]) == (202, True)


def test_an_uncentred_model_fills_with_the_true_mean_and_says_what_its_figures_mean(client):
    model = client.fit(VECTORS, center=False, n_components=4)
    filled = client.scores(model, [[None] * 12], missing="mean")
    assert_close(filled, [uncentred(VECTORS, 4).mean(axis=0)])
    for part in "variance", "loadings", "diagnostics":
        assert "uncentered" in warning_codes(client.part(model, part))
    centred = client.part(client.fit(VECTORS, scaling="none"), "diagnostics")
    assert client.part(model, "diagnostics")["suggested_components"] == centred["suggested_components"]
    assert answer(client.apply(model, "drift", VECTORS))["mean_shift"] == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("preprocess", ["none", "log1p", "snv"])
def test_the_onnx_graph_gives_the_scores_of_the_service(client, preprocess):
    rows = np.abs(VECTORS)
    model = client.fit(rows, n_components=3, whiten=True, preprocess=preprocess)
    graph = client.get(f"/v1/models/{model['id']}/onnx").raise_for_status().content
    [scores] = onnxruntime.InferenceSession(graph).run(["scores"], {"rows": rows})
    assert_close(scores, client.scores(model, rows), 1e-5)


@pytest.mark.parametrize("options", [{"categorical_columns": "tokens"}, {"na_values": -200}], ids=str)
def test_what_a_graph_cannot_hold_is_a_conflict(client, options):
    model = client.fit(FRAME.to_dicts(), **options)
    assert next(iter(options)) in problem(client.get(f"/v1/models/{model['id']}/onnx"), 409, "not_exportable")["detail"]


def test_a_job_keeps_the_partition_keys_of_its_source(tmp_path):
    for folder, part in ("day=1/shop=a%2Fb", FRAME[:120]), ("day=2", FRAME[120:]):
        (tmp_path / "lake/in" / folder).mkdir(parents=True)
        part.write_parquet(tmp_path / "lake/in" / folder / "0.parquet")
    with Server(tmp_path / "models", PCA_JOB_ROOTS=tmp_path / "lake") as server:
        model = run(server.client, "fit", source=f"{tmp_path}/lake/in", center=False, n_components=4)["model_id"]
        request = {"source": f"{tmp_path}/lake/in", "destination": f"{tmp_path}/lake/out", "exact_labels": True}
        run(server.client, "transform", model=model, dtype="float32", label_columns=["day"], **request)
    written = pl.read_parquet(sorted((tmp_path / "lake/out").glob("*.parquet")))
    assert written.select("day", "shop").rows() == [("1", "a/b")] * 120 + [("2", None)] * 80
    assert written["doc"].equals(FRAME["doc"], check_dtypes=True)
    assert_close(written["embedding"].to_numpy(), uncentred(VECTORS, 4), 1e-6)


def saved_as(kind, cells):
    frame = pl.DataFrame({"a": [1, 4, 2, 8][: len(cells)], "b": [2, 1, 5, 3][: len(cells)], "v": cells})
    if kind == "csv":
        return frame.with_columns(v=pl.Series(list(map(str, cells)))).write_csv()
    getattr(frame, f"write_{kind}")(content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize("kind", ["csv", "parquet", "ipc", "json", "ndjson"])
def test_lists_of_many_lengths_are_a_label_and_one_odd_vector_is_located(client, kind):
    ragged = [list(range(length)) for length in (3, 4, 5, 6)]
    assert client.fit(saved_as(kind, ragged), **BYTES)["columns"] == ["a", "b"]
    model = client.fit(saved_as(kind, [[1, 2, 3], [2, 1, 5], [0, 4, 4]]), **BYTES)
    for cells, row in (ragged, 2), (ragged[:2], 2), (ragged[1:2], 1), ([True, False], 1):
        typed = {"media_type": "application/x-ndjson"} if kind == "ndjson" else BYTES  # one line alone is also JSON
        assert problem(client.apply(model, "transform", saved_as(kind, cells), **typed), 422)["errors"][0]["row"] == row
