"""The ONNX graph, run in onnxruntime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from app.core.fitting import Recipe, fit
from app.core.summary import summarise
from app.errors import Conflict
from app.model.onnx_graph import Graph, add_scores
from app.model.steps import Preprocessing
from tests.support import WINE_ROWS, assert_close, oracle

TYPES = pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float64", 1e-12)])


def fitted(rows, **recipe):
    return fit(summarise(rows), Recipe(n_components=3, **recipe)).pca


def onnx_graph(pca, dtype, preprocess, metadata):
    graph, width = Graph(dtype, len(pca.mean)), len(pca.mean)
    graph.output("scores", add_scores(graph, Preprocessing.parse(preprocess).onnx(graph, "rows", width), pca), 3)
    return graph.to_bytes(metadata)


def run(pca, rows, preprocess="none"):
    graph = onnx_graph(pca, rows.dtype.name, preprocess=preprocess, metadata={})
    return onnxruntime.InferenceSession(graph).run(["scores"], {"rows": rows})[0]


@TYPES
@pytest.mark.parametrize("whiten", [False, True])
def test_the_scores_are_right_far_from_zero(dtype, tolerance, whiten):
    rows = (WINE_ROWS * 100 + 1e6).astype(dtype)
    scores = run(fitted(rows.astype(float), whiten=whiten), rows)
    assert scores.dtype == dtype
    assert_close(scores, oracle(rows.astype(float), n_components=3, whiten=whiten)[1], tolerance)


@TYPES
@pytest.mark.parametrize("size", [1e-18, 1e-6, 1, 1e12])
def test_log1p_keeps_the_digits_of_values_of_any_size(dtype, tolerance, size):
    rows = (np.random.default_rng(0).lognormal(size=(50, 4)) * size).astype(dtype)
    prepared = np.log1p(rows.astype(float))
    pca = fitted(prepared)
    assert_close(run(pca, rows, "log1p"), pca.transform(prepared), tolerance)


@TYPES
def test_snv_is_right_on_a_high_baseline(dtype, tolerance):
    rows = (np.random.default_rng(0).normal(size=(50, 20)) + 1e5).astype(dtype)
    shifted = rows.astype(float) - 1e5
    prepared = (shifted - shifted.mean(axis=1, keepdims=True)) / shifted.std(axis=1, ddof=1, keepdims=True)
    pca = fitted(prepared)
    assert_close(run(pca, rows, "snv"), pca.transform(prepared), tolerance)


@pytest.mark.parametrize("preprocess", ["none", "log1p", "snv"])
def test_the_graph_is_valid_for_old_runtimes_and_carries_its_metadata(preprocess):
    graph = onnx_graph(fitted(WINE_ROWS), "float32", preprocess=preprocess, metadata={"pca_model_id": "m_1"})
    onnx.checker.check_model(graph, full_check=True)
    model = onnx.load_from_string(graph)
    assert (model.ir_version, model.opset_import[0].version) == (7, 13)
    assert [(entry.key, entry.value) for entry in model.metadata_props] == [("pca_model_id", "m_1")]


@pytest.mark.parametrize("scaling", ["standard", "none"])
@pytest.mark.parametrize("size", [1e-50, 1e50])
def test_what_float32_cannot_hold_is_sent_to_float64(scaling, size):
    rows = WINE_ROWS * size
    pca = fitted(rows, scaling=scaling)
    with pytest.raises(Conflict, match="float32") as refusal:
        onnx_graph(pca, "float32", preprocess="none", metadata={})
    assert refusal.value.remedies[0].options == (("dtype", "float64"),)
    assert_close(run(pca, rows), pca.transform(rows))


def test_a_graph_past_the_formats_size_is_refused(monkeypatch):
    monkeypatch.setattr("app.model.onnx_graph._MOST_BYTES", 100)
    with pytest.raises(Conflict, match="fewer components"):
        run(fitted(WINE_ROWS), WINE_ROWS)
