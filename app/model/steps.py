"""Preprocessing: the steps that a row goes through before it is centred and scaled."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from app.core.arrays import EPSILON, Matrix
from app.errors import BadCells, InvalidInput, quote, remedy
from app.model.onnx_graph import Graph


class Step(ABC):
    name: ClassVar[str]
    arguments: ClassVar[tuple[str, ...]] = ()  # the whole numbers that follow the name, each after a colon
    description: str  # what it does, for a report
    units: str | None = None  # what its values are, if it cannot be undone
    keeps_zeros = False  # so `apply` also takes a sparse block, and leaves it sparse
    needs_whole_row = True  # so no missing value can be filled, and no child can leave a column out
    needs_order = False  # of the columns

    @abstractmethod
    def apply(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        """(n, d) to (n, d). NaN marks a missing value."""

    @abstractmethod
    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        """Add the same arithmetic to a graph, and give the name of its result."""

    def invert(self, cells: Matrix, rows: Matrix | None) -> Matrix | None:
        """Some of each row's cells as they were, or None if that is unknown. `rows` went into the step."""
        return None

    def check_width(self, width: int) -> None:  # noqa: B027
        """Refuse rows of this many numbers, if the step cannot take them."""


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


class CountsPerMillion(Step):
    name = "cpm"
    description = "each row scaled to a total of a million"
    units = "counts per million"
    keeps_zeros = True

    def apply(self, rows: Any, names: Sequence[str]) -> Any:
        totals = np.asarray(rows.sum(axis=1, dtype=np.float64)).reshape(-1, 1)
        if (empty := totals <= 0).any():
            complaint = "sums to 0 or less, so cpm cannot scale it to a million. Remove that row"
            raise BadCells.where(empty, names, "cannot_preprocess", complaint)
        if isinstance(rows, np.ndarray):
            return rows / (totals / 1e6)
        return type(rows)((rows.data / (totals[rows.indices, 0] / 1e6), rows.indices, rows.indptr), rows.shape)

    def invert(self, cells: Matrix, rows: Matrix | None) -> Matrix | None:
        return None if rows is None else np.asarray(cells * rows.sum(axis=1, keepdims=True) / 1e6)

    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        totals = graph.node("ReduceSum", rows, graph.constant([1], "int64"))
        return graph.node("Div", rows, graph.node("Div", totals, 1e6))


class SavitzkyGolay(Step):
    """Savitzky and Golay (1964): each value from a polynomial fitted to a window around it."""

    name = "savgol"
    arguments = ("WINDOW", "ORDER", "DERIVATIVE")
    needs_order = True

    def __init__(self, window: int, order: int, derivative: int) -> None:
        if not derivative <= order < window <= 1001 or order > 8:
            raise ValueError("savgol needs DERIVATIVE ≤ ORDER < WINDOW, an ORDER of at most 8 and a WINDOW of 1001")
        self.window, self.order, self.derivative = window, order, derivative
        self.units = f"derivative {derivative} of the row, per column" if derivative else "smoothed values"
        result = f"replaced by its derivative {derivative}" if derivative else "smoothed"
        self.description = f"each row {result} (Savitzky–Golay, {window} points, order {order})"

    def check_width(self, width: int) -> None:
        if width < self.window:
            detail = f"savgol's window of {self.window} is wider than the rows, which have {width} numbers."
            raise InvalidInput("cannot_preprocess", f"{detail} Use a smaller window.")

    def apply(self, rows: Matrix, names: Sequence[str]) -> Matrix:
        from scipy.signal import savgol_filter  # slow to load

        is_complete = np.isfinite(rows).all(axis=1, keepdims=True)
        complete = np.where(is_complete, rows, np.float64(0))
        return np.where(is_complete, savgol_filter(complete, self.window, self.order, self.derivative), np.nan)

    def onnx(self, graph: Graph, rows: str, width: int) -> str:
        # The filter is linear, and a window holds one column for each remainder r. So a row that is 1 in the columns
        # of remainder r gives that column's weight in every result.
        places, remainders = np.arange(width)[:, np.newaxis], np.arange(self.window)
        weights = self.apply((places % self.window == remainders).T.astype(np.float64), ()).T
        starts = np.clip(places - (self.window - 1) // 2, 0, width - self.window)
        windows = graph.node(
            "Gather", rows, graph.constant(starts + (remainders - starts) % self.window, "int64"), axis=1
        )
        return graph.node("ReduceSum", graph.node("Mul", windows, weights), graph.constant([2], "int64"), keepdims=0)


STEPS: dict[str, type[Step]] = {
    step.name: step for step in (Log1p, StandardNormalVariate, CountsPerMillion, SavitzkyGolay)
}
USAGE = ", ".join(":".join([name, *step.arguments]) for name, step in STEPS.items())
_MOST_STEPS = 10


def _step(text: str) -> Step:
    name, *numbers = text.strip().split(":")
    kind = STEPS.get(name)
    if not kind or len(numbers) != len(kind.arguments) or not all(re.fullmatch("[0-9]{1,6}", n) for n in numbers):
        raise ValueError(f"{quote(text)} is not a step. The steps are {USAGE}")
    return kind(*map(int, numbers))


@dataclass(frozen=True)
class Preprocessing:
    """The steps that the option `preprocess` names, in order."""

    steps: tuple[Step, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Preprocessing":
        if text.count(",") >= _MOST_STEPS:
            raise ValueError(f"It may have at most {_MOST_STEPS} steps")
        return cls(() if text == "none" else tuple(map(_step, text.split(","))))

    @property
    def keeps_zeros(self) -> bool:
        return all(step.keeps_zeros for step in self.steps)

    @property
    def needs_whole_row(self) -> bool:
        return any(step.needs_whole_row for step in self.steps)

    @property
    def needs_order(self) -> bool:
        return any(step.needs_order for step in self.steps)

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
