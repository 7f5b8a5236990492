"""A model's transform as an ONNX graph."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from app import __version__
from app.core.pca import PCA
from app.core.regression import Regression
from app.errors import Conflict, remedy

# Runtimes since 2021 load these. The onnx package's own defaults are newer than onnxruntime reads.
OPSET, IR_VERSION = 13, 7
_MOST_BYTES = 2**31 - 2**20  # Protocol Buffers stop at 2 GiB, and the nodes need a little


class Graph:
    """A graph under construction, whose input is `rows` [n, width]."""

    def __init__(self, dtype: Literal["float32", "float64"], width: int) -> None:
        self.dtype, self._width = dtype, width
        self._nodes: list[tuple[str, list[str], str, dict[str, Any]]] = []
        self._constants: dict[str, Any] = {}
        self._outputs: dict[str, int] = {}

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Add a node, and give its result's name. An input is such a name, or a constant."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        self._nodes.append((operator, names, f"{operator.lower()}_{len(self._nodes)}", attributes))
        return self._nodes[-1][2]

    def constant(self, value: ArrayLike, dtype: str | None = None) -> str:
        name = f"constant_{len(self._constants)}"
        self._constants[name] = np.asarray(value, dtype or self.dtype)
        return name

    def output(self, name: str, value: str, width: int) -> None:
        self._nodes.append(("Identity", [value], name, {}))
        self._outputs[name] = width

    def to_bytes(self, metadata: dict[str, str]) -> bytes:
        from onnx import helper, numpy_helper  # slow to load

        size = sum(array.nbytes for array in self._constants.values())
        if size + sum(len(f"{key}{value}".encode()) for key, value in metadata.items()) > _MOST_BYTES:
            detail = f"The graph would take {size:,} bytes, and ONNX holds 2 GiB. Keep fewer components."
            raise Conflict("not_exportable", detail)
        element = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        graph = helper.make_graph(
            [helper.make_node(operator, inputs, [result], **more) for operator, inputs, result, more in self._nodes],
            "pca",
            [helper.make_tensor_value_info("rows", element, ["n", self._width])],
            [helper.make_tensor_value_info(name, element, ["n", width]) for name, width in self._outputs.items()],
            [numpy_helper.from_array(array, name) for name, array in self._constants.items()],
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=IR_VERSION,
            producer_name="pca-service",
            producer_version=__version__,
        )
        helper.set_model_props(model, metadata)
        return bytes(model.SerializeToString())


def add_scores(graph: Graph, rows: str, pca: PCA, count: int | None = None) -> str:
    """(rows − centre) @ projection + bias.

    The centre is the mean rounded to the graph's type, and the bias makes up for that rounding. Folding the whole mean
    into the bias would cost values that are far from zero most of their digits.
    """
    dtype, projection = graph.dtype, pca.projection[:, :count]
    with np.errstate(all="ignore"):
        centre = pca.mean.astype(dtype)
        bias, rounded = ((centre - pca.mean - pca.mean_remainder) @ projection).astype(dtype), projection.astype(dtype)
        # A column's part in a score is its sd times its entry. An entry may vanish only if its part is negligible.
        parts = np.abs(projection) * pca.std[:, np.newaxis]
        lost = np.abs(rounded - projection) * pca.std[:, np.newaxis]
        is_kept = (lost.max(axis=0) <= 1e-6 * parts.max(axis=0)).all()
    is_in_range = float(np.finfo(dtype).tiny) < parts.max() < float(np.finfo(dtype).max)
    if not (is_kept and is_in_range and all(np.isfinite(array).all() for array in (centre, rounded, bias))):
        detail = f"The model's values overflow or vanish in {dtype}."
        raise Conflict("not_exportable", detail, remedies=[remedy("Use double precision", dtype="float64")])
    return graph.node("Add", graph.node("MatMul", graph.node("Sub", rows, centre), rounded), bias)


def add_unit_length(graph: Graph, scores: str) -> str:
    length = graph.node("Sqrt", graph.node("ReduceSumSquare", scores, axes=[1]))
    return graph.node("Div", scores, graph.node("Max", length, np.finfo(graph.dtype).tiny))  # zeros stay zeros


def add_prediction(graph: Graph, rows: str, pca: PCA, regression: Regression) -> str:
    products = graph.node("MatMul", add_scores(graph, rows, pca.unrotated), regression.coefficients)
    outputs = graph.node("Add", products, regression.intercepts)
    return graph.node("Softmax", outputs, axis=1) if regression.has_classes else outputs
