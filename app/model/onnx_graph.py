"""A model's transform as an ONNX graph."""

from typing import Any, Literal

import numpy as np

from app import __version__
from app.core.pca import PCA
from app.errors import Conflict

# Runtimes since 2021 load these. The onnx package's own defaults are newer than onnxruntime reads.
OPSET, IR_VERSION = 13, 7

_MOST_BYTES = 2**31 - 2**20  # Protocol Buffers stop at 2 GiB, and the nodes need a little


def onnx_graph(
    pca: PCA,
    dtype: Literal["float32", "float64"],
    *,
    preprocess: Literal["none", "log1p", "snv"],
    metadata: dict[str, str],
) -> bytes:
    """From `rows` [n, d] to `scores` [n, k], as (rows − centre) @ projection + bias.

    The centre is the mean rounded to `dtype`, and the bias makes up for that rounding. Folding the whole mean into the
    bias would cost values that are far from zero most of their digits.
    """
    from onnx import helper, numpy_helper  # slow to load

    count, width = pca.components.shape
    size = (count + 1) * (width + 1) * np.dtype(dtype).itemsize
    if size + sum(len(f"{key}{value}".encode()) for key, value in metadata.items()) > _MOST_BYTES:
        detail = f"The graph would take {size:,} bytes, and ONNX holds 2 GiB. Derive a model with fewer components."
        raise Conflict("not_exportable", detail)
    steps, constants = _PREPROCESSING[preprocess](width)
    steps += [
        ("Sub", ["rows" if preprocess == "none" else "prepared", "centre"], "centred", {}),
        ("MatMul", ["centred", "projection"], "projected", {}),
        ("Add", ["projected", "bias"], "scores", {}),
    ]
    arrays = {name: np.array(value, dtype) for name, value in constants.items()} | _parameters(pca, dtype)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        [helper.make_node(operator, inputs, [output], **attributes) for operator, inputs, output, attributes in steps],
        "pca",
        [helper.make_tensor_value_info("rows", element, ["n", width])],
        [helper.make_tensor_value_info("scores", element, ["n", count])],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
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


def _parameters(pca: PCA, dtype: str) -> dict[str, Any]:
    projection = (pca.components / pca.scale).T / (np.sqrt(pca.explained_variance) if pca.whiten else 1)
    with np.errstate(all="ignore"):
        centre = pca.mean.astype(dtype)
        bias = (centre - pca.mean - pca.mean_remainder) @ projection
        rounded = {"centre": centre, "projection": projection.astype(dtype), "bias": bias.astype(dtype)}
        # A column's part in a score is its sd times its entry. An entry may vanish only if its part is negligible.
        parts = np.abs(projection) * pca.std[:, np.newaxis]
        lost = np.abs(rounded["projection"] - projection) * pca.std[:, np.newaxis]
        is_kept = (lost.max(axis=0) <= 1e-6 * parts.max(axis=0)).all()
    is_in_range = float(np.finfo(dtype).tiny) < parts.max() < float(np.finfo(dtype).max)
    if not (is_kept and is_in_range and all(np.isfinite(array).all() for array in rounded.values())):
        raise Conflict("not_exportable", f"The model's values overflow or vanish in {dtype}. Send dtype=float64.")
    return rounded


# An operator, its inputs, its output and its attributes; and the constants that the steps name.
_Steps = tuple[list[tuple[str, list[str], str, dict[str, Any]]], dict[str, float]]


def _log1p(width: int) -> _Steps:
    """ONNX has only Log. With u the rounded 1 + x, log1p(x) = log(u) + (x − (u − 1)) ÷ u keeps a small x's digits."""
    return [
        ("Add", ["rows", "one"], "u", {}),
        ("Log", ["u"], "log_u", {}),
        ("Sub", ["u", "one"], "kept", {}),
        ("Sub", ["rows", "kept"], "lost", {}),
        ("Div", ["lost", "u"], "correction", {}),
        ("Add", ["log_u", "correction"], "prepared", {}),
    ], {"one": 1}


def _snv(width: int) -> _Steps:
    """The row's mean is taken out twice: the second time removes what rounding left of a large one."""
    across = {"axes": [1]}
    return [
        ("ReduceMean", ["rows"], "row_mean", across),
        ("Sub", ["rows", "row_mean"], "shifted", {}),
        ("ReduceMean", ["shifted"], "remainder", across),
        ("Sub", ["shifted", "remainder"], "deviations", {}),
        ("ReduceSumSquare", ["deviations"], "squares", across),
        ("Div", ["squares", "degrees_of_freedom"], "variance", {}),
        ("Sqrt", ["variance"], "sd", {}),
        ("Div", ["deviations", "sd"], "prepared", {}),
    ], {"degrees_of_freedom": width - 1}


_PREPROCESSING = {"none": lambda width: ([], {}), "log1p": _log1p, "snv": _snv}
