"""From a block of cells to the matrix that PCA works on, and back. Every fit and use of a model goes through it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from app.core.arrays import EPSILON, Indexes, Mask, Matrix, Vector
from app.core.imputation import Imputer
from app.errors import MAX_PLACES
from app.model.levels import UNSEEN, Levels, NewLevel, codes_of, levels_of
from app.model.markers import Markers
from app.model.spec import Missing, Preprocess, Spec

Cells = Mapping[str, Sequence[str | None]]

_WEIGHTS = 1e-100, 1e100  # so that sums of their squares neither vanish nor overflow


class BadCells(Exception):
    """Unusable cells, by the block's row and the column's name. `complaint` may hold {column} and {value}."""

    def __init__(self, code: str, cells: list[tuple[int, str]], complaint: str) -> None:
        self.code, self.cells, self.complaint = code, cells, complaint

    @classmethod
    def where(cls, mask: Any, names: Sequence[str], code: str, complaint: str) -> "BadCells":
        rows, columns = (places[:MAX_PLACES].tolist() for places in mask.nonzero())
        return cls(code, [(row, names[column]) for row, column in zip(rows, columns, strict=True)], complaint)


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Matrix  # (n, numeric columns) as they were sent, with NaN for gaps
    matrix: Matrix  # (n, d), with NaN in each gap that was not filled; a CSC array if the block was one
    weights: Vector | None = None  # (n,)
    gaps: Mask | None = None  # (n, inputs), or None if there are none
    unfilled: Mask | None = None  # (n,): the rows that still have a gap, or None if none has
    uncertainty: Matrix | None = None  # (d, d): the scatter that estimated values lack, as in EM

    @property
    def usable(self) -> Mask | None:
        """(n,): the rows that have weight and no gap left, or None if all have."""
        usable = None if self.weights is None else self.weights > 0
        if self.unfilled is not None:
            usable = ~self.unfilled if usable is None else usable & ~self.unfilled
        return None if usable is None or usable.all() else usable

    def rows(self, chosen: Mask | None) -> tuple[Matrix, Vector | None]:
        """Some of the matrix's rows with their weights; all of them if `chosen` is None."""
        if chosen is None:
            return self.matrix, self.weights
        return self.matrix[chosen], None if self.weights is None else self.weights[chosen]


@dataclass(frozen=True, eq=False)
class Encoder:
    """The matrix has the numeric columns, preprocessed, and then a 0/1 indicator for each level of each category."""

    numeric: list[str]
    levels: Levels = field(default_factory=dict)
    preprocess: Preprocess = "none"
    markers: Markers = field(default_factory=Markers)
    missing: Missing = "error"
    fill: Vector | Imputer | None = None  # without one, gaps stay in the matrix
    for_fit: bool = False
    may_lack_levels: bool = False  # then another level raises NewLevel, and is no gap
    weight_column: str | None = None  # the block's last column of values; only a fit reads it

    @classmethod
    def of(cls, spec: Spec, numeric: list[str], levels: Levels | None = None) -> "Encoder":
        levels = {name: levels[name] if levels else [] for name in spec.categorical_columns}
        return cls(numeric, levels, spec.preprocess, Markers(spec.na_values), spec.missing)

    @cached_property
    def inputs(self) -> list[str]:
        """The table's columns that are analysed."""
        return [*self.numeric, *self.levels]

    @cached_property
    def columns(self) -> list[str]:
        """The matrix's columns."""
        return [*self.numeric, *(f"{name}={level}" for name, levels in self.levels.items() for level in levels)]

    @property
    def growth(self) -> float:
        """The matrix's columns for each of the table's that is analysed."""
        return max(len(self.columns) / len(self.inputs), 1)

    @property
    def keeps_zeros(self) -> bool:
        """Whether a sparse block can stay sparse."""
        return not (self.preprocess == "snv" or self.levels or self.weight_column or self.markers.numbers)

    def encode(self, values: Matrix, labels: Cells) -> Encoded:
        """`values` holds the numeric columns, and `labels` the categorical ones."""
        if not isinstance(values, np.ndarray):
            return Encoded(values, self._encode_sparse(values))
        values, weights, codes, gaps = self._inspect(values, labels)
        matrix = _PREPROCESS[self.preprocess](values, self.numeric)
        if codes:
            matrix = self._with_indicators(matrix, codes)
        if gaps is None:
            return Encoded(values, matrix, weights)
        if self.fill is None:
            return Encoded(values, matrix, weights, gaps, np.asarray(gaps.any(axis=1)))
        if isinstance(self.fill, np.ndarray):
            return Encoded(values, np.where(np.isnan(matrix), self.fill, matrix), weights, gaps)
        blank = np.asarray(gaps.all(axis=1))  # nothing to estimate from
        if not self.for_fit:
            return Encoded(values, self.fill.fill(matrix), weights, gaps, blank)
        dropped = blank if weights is None else blank | (weights == 0)  # whose gaps must add no uncertainty, or cost
        matrix, uncertainty = self.fill.fill_for_fit(np.where(dropped[:, np.newaxis], 0, matrix), weights)
        return Encoded(values, matrix, weights, gaps, blank, uncertainty)

    def decode(self, matrix: Matrix) -> tuple[Matrix, dict[str, list[str | None]]]:
        """The matrix with log1p undone, and the likeliest level of each categorical column."""
        likeliest: dict[str, list[str | None]] = {}
        for (name, levels), span in zip(self.levels.items(), self._spans, strict=True):
            choices = np.where(np.isnan(matrix[:, span.start]), -1, matrix[:, span].argmax(axis=1))
            likeliest[name] = np.array([*levels, None], dtype=object)[choices].tolist()
        if self.preprocess == "log1p":
            matrix = np.hstack([np.expm1(matrix[:, : len(self.numeric)]), matrix[:, len(self.numeric) :]])
        return matrix, likeliest

    def levels_in(self, values: Matrix, labels: Cells) -> Levels:
        """The levels in those rows of a block that a fit keeps."""
        found = {name: levels_of(labels[name], self.markers) for name in self.levels}
        _, weights, codes, gaps = replace(self, levels=found)._inspect(values, labels)
        kept = np.ones(len(values), bool) if weights is None else weights > 0
        if gaps is not None and self.missing == "drop":
            kept &= ~gaps.any(axis=1)
        return {
            name: [levels[code] for code in np.unique(column[kept]) if code >= 0]
            for (name, levels), column in zip(found.items(), codes, strict=True)
        }

    def _inspect(self, values: Matrix, labels: Cells) -> tuple[Matrix, Vector | None, list[Indexes], Mask | None]:
        """The numbers with NaN for gaps, the weights, each category's codes, and where the gaps are."""
        weights = None
        if self.weight_column:
            values, weights = values[:, :-1], self._checked_weights(values[:, -1].astype(np.float64))
        values, gaps = self._marked(values)
        codes = [codes_of(labels[name], levels, self.markers) for name, levels in self.levels.items()]
        if any(column.min() < 0 for column in codes):
            if self.may_lack_levels and any((column == UNSEEN).any() for column in codes):
                raise NewLevel
            gaps = np.column_stack([np.isnan(values), *(column < 0 for column in codes)])
        elif codes and gaps is not None:
            gaps = np.hstack([gaps, np.zeros((len(gaps), len(codes)), bool)])
        if weights is not None and not weights.all():  # those rows are dropped, whatever they hold
            values = np.where(weights[:, np.newaxis] > 0, values, np.nan)
            gaps = None if gaps is None else gaps & (weights[:, np.newaxis] > 0)
        if gaps is not None:
            self._check_gaps(gaps, codes, labels)
        return values, weights, codes, gaps

    def _marked(self, values: Matrix) -> tuple[Matrix, Mask | None]:
        """The values with NaN for each of `na_values`, and which are NaN. Infinity is always an error."""
        if self.markers.numbers and (marked := np.isin(values, self.markers.numbers)).any():
            values = np.where(marked, np.nan, values)
        flat = values.ravel(order="K")
        if math.isfinite(flat @ flat):  # one BLAS call clears the usual block
            return values, None
        if (infinite := np.isinf(values)).any():
            complaint = "has an infinite value in {column}. Correct it, or list it in na_values"
            raise BadCells.where(infinite, self.numeric, "not_finite", complaint)
        return values, gaps if (gaps := np.isnan(values)).any() else None

    def _checked_weights(self, weights: Vector) -> Vector:
        usable = (weights == 0) | ((weights >= _WEIGHTS[0]) & (weights <= _WEIGHTS[1]))
        if (bad := ~usable | np.isin(weights, self.markers.numbers)).any():
            complaint = (
                "has {value} in {column}, the weight_column. Give it a positive weight, between 1e-100 and 1e100, "
                "or 0 to drop the row"
            )
            raise BadCells.where(bad[:, np.newaxis], [self.weight_column or ""], "invalid_weight", complaint)
        return weights

    def _check_gaps(self, gaps: Mask, codes: list[Indexes], labels: Cells) -> None:
        if self.missing == "error" and gaps.any():
            row, column = np.unravel_index(gaps.argmax(), gaps.shape)
            remedy = "missing=drop" if self.preprocess == "snv" else "missing=drop or missing=mean"
            place = column - len(self.numeric)
            if place >= 0 and codes[place][row] == UNSEEN:
                complaint = "has {value} in {column}, a level that the model never saw. Append such rows, or send"
            elif place >= 0 and labels[self.inputs[column]][int(row)]:
                complaint = "has {value} in {column}, which stands for a missing value. Rename such a level, or send"
            elif gaps[row].all() and gaps.shape[1] > 1:
                complaint = "has no value in {column}, or in any other. If it is a note, remove it; if not, send"
            else:
                complaint = "has no value in {column}. Send"
                remedy = remedy.replace(" or missing=mean", ", missing=mean or missing=estimate")
            raise BadCells.where(gaps, self.inputs, "missing_value", f"{complaint} {remedy}")

    def _with_indicators(self, values: Matrix, codes: list[Indexes]) -> Matrix:
        matrix = np.zeros((len(values), len(self.columns)))
        matrix[:, : len(self.numeric)] = values
        for column, span in zip(codes, self._spans, strict=True):
            known = np.flatnonzero(column >= 0)
            matrix[known, span.start + column[known]] = 1
            matrix[column < 0, span] = np.nan
        return matrix

    @cached_property
    def _spans(self) -> list[slice]:
        """Each category's indicators among the matrix's columns."""
        starts = list(accumulate(map(len, self.levels.values()), initial=len(self.numeric)))
        return list(map(slice, starts, starts[1:]))

    def _encode_sparse(self, block: Any) -> Any:
        """A reader gives sparse blocks only of finite values."""
        if self.preprocess != "log1p":
            return block
        if (block.data <= -1).any():
            raise _outside_log1p(
                type(block)((block.data <= -1, block.indices, block.indptr), block.shape), self.numeric
            )
        return block.log1p()


def _log1p(values: Matrix, names: list[str]) -> Matrix:
    if (outside := values <= -1).any():
        raise _outside_log1p(outside, names)
    return np.asarray(np.log1p(values, dtype=np.float64))


def _snv(values: Matrix, names: list[str]) -> Matrix:
    """The standard normal variate (Barnes, Dhanoa and Lister, 1989): each row less its mean, over its sd."""
    if not names:
        return values
    size = np.abs(values).max(axis=1, keepdims=True)
    rows = np.subtract(values, values[:, :1], dtype=np.float64) / np.where(size == 0, 1, size)  # squares stay in range
    rows -= rows.mean(axis=1, keepdims=True)
    deviation = np.sqrt(np.einsum("ij,ij->i", rows, rows) / max(len(names) - 1, 1))[:, np.newaxis]
    if (constant := deviation <= EPSILON).any():
        complaint = "has {value} in every column, so preprocess=snv cannot scale it. Remove that row"
        raise BadCells.where(constant, names, "cannot_preprocess", complaint)
    return np.asarray(rows / deviation)


_PREPROCESS: dict[Preprocess, Callable[[Matrix, list[str]], Matrix]] = {
    "none": lambda values, _: values,
    "log1p": _log1p,
    "snv": _snv,
}


def _outside_log1p(cells: Any, names: list[str]) -> BadCells:
    complaint = (
        "has {value} in {column}, but preprocess=log1p needs values over −1. Correct it, or list it in na_values"
    )
    return BadCells.where(cells, names, "cannot_preprocess", complaint)
