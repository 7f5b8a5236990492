"""Preprocessing: the steps that a row goes through before it is centred and scaled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from app.core.arrays import EPSILON, Matrix
from app.errors import BadCells, clip, remedy
from app.model.onnx_graph import Graph


class Step(ABC):
    name: ClassVar[str]
    description: str  # what it does, for a report
    units: str | None = None  # what its values are, if it cannot be undone
    keeps_zeros = False  # so `apply` also takes a sparse block, and leaves it sparse
    needs_whole_row = True  # so no missing value can be filled, and no child can leave a column out

    @abstractmethod
    def apply(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        """(n, d) to (n, d). NaN marks a missing value."""

    @abstractmethod
    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        """Add the same arithmetic to a graph, and give the name of its result."""

    def invert(self, cells: Matrix, rows: Matrix | None) -> Matrix | None:
        """Some of each row's cells as they were, or None if that is unknown. `rows` went into the step."""
        return None


class Log1p(Step):
    name = "log1p"
    description = "each value x taken as log(1 + x)"
    keeps_zeros, needs_whole_row = True, False

    def apply(self, rows: Any, names: Sequence[str]) -> Any:
        values = rows if isinstance(rows, np.ndarray) else rows.data
        if (outside := values <= -1).any():
            where = outside if values is rows else type(rows)((outside, rows.indices, rows.indptr), rows.shape)
            complaint = "has {value} in {column}, but log1p needs values over −1. Correct it, or list it in na_values"
            raise BadCells.where(
                where, names, "cannot_preprocess", complaint, [remedy("Take no logarithm", preprocess="none")]
            )
        return np.log1p(rows, dtype=np.float64) if values is rows else rows.log1p()

    def invert(self, cells: Matrix, rows: Matrix | None) -> Matrix:
        return np.asarray(np.expm1(cells))

    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        # ONNX has only Log. With u the rounded 1 + x, log1p(x) = log(u) + (x − (u − 1)) ÷ u keeps a small x's digits.
        u = graph.node("Add", rows, 1)
        lost = graph.node("Sub", rows, graph.node("Sub", u, 1))
        return graph.node("Add", graph.node("Log", u), graph.node("Div", lost, u))


class StandardNormalVariate(Step):
    """Barnes, Dhanoa and Lister (1989)."""

    name = "snv"
    description = "each row standardised (SNV)"
    units = "each row has a mean of 0 and an sd of 1"

    def apply(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        size = np.abs(rows).max(axis=1, keepdims=True)
        rows = np.subtract(rows, rows[:, :1], dtype=np.float64) / np.where(size == 0, 1, size)  # squares stay in range
        rows -= rows.mean(axis=1, keepdims=True)
        std = np.sqrt(np.einsum("ij,ij->i", rows, rows) / max(len(names) - 1, 1))[:, np.newaxis]
        if (constant := std <= EPSILON).any():
            complaint = "has {value} in every column, so preprocess=snv cannot scale it. Remove that row"
            raise BadCells.where(constant, names, "cannot_preprocess", complaint)
        return np.asarray(rows / std)

    def invert(self, cells: Matrix, rows: Matrix | None) -> Matrix | None:
        if rows is None:
            return None
        return np.asarray(rows.mean(axis=1, keepdims=True) + cells * rows.std(axis=1, ddof=1, keepdims=True))

    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        for _ in range(2):  # the second removes what rounding left of a large mean
            rows = graph.node("Sub", rows, graph.node("ReduceMean", rows, axes=[1]))
        variance = graph.node("Div", graph.node("ReduceSumSquare", rows, axes=[1]), width - 1)
        return graph.node("Div", rows, graph.node("Sqrt", variance))


STEPS: dict[str, type[Step]] = {step.name: step for step in (Log1p, StandardNormalVariate)}


@dataclass(frozen=True)
class Preprocessing:
    """The steps that the option `preprocess` names, in order."""

    steps: tuple[Step, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Preprocessing":
        if text != "none" and text not in STEPS:
            raise ValueError(f"{clip(text)} is not a step. The steps are {', '.join(STEPS)}")
        return cls(() if text == "none" else (STEPS[text](),))

    @property
    def keeps_zeros(self) -> bool:
        return all(step.keeps_zeros for step in self.steps)

    @property
    def needs_whole_row(self) -> bool:
        return any(step.needs_whole_row for step in self.steps)

    @property
    def description(self) -> str:
        return ", then ".join(step.description for step in self.steps)

    @property
    def irreversible(self) -> Step | None:
        """The step at which `invert` stops, when the rows that were sent are not known."""
        return next((step for step in reversed(self.steps) if step.units), None)

    def apply(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        for step in self.steps if names else ():
            rows = step.apply(rows, names)
        return rows

    def invert(self, cells: Matrix, sent: Matrix | None = None) -> Matrix:
        """Undo as many of the last steps as can be. `cells` is (…, n, j), and `sent` its rows as they came, (n, d)."""
        inputs = [sent]
        for step in self.steps[:-1]:
            rows = inputs[-1]
            inputs.append(None if rows is None else step.apply(rows, [""] * rows.shape[1]))
        for step, rows in reversed(list(zip(self.steps, inputs, strict=False))):
            if (undone := step.invert(cells, rows)) is None:
                break
            cells = undone
        return cells

    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        for step in self.steps:
            rows = step.onnx(graph, rows, width)
        return rows
