"""From a block of cells to the matrix that PCA works on, and back. Every fit and use of a model goes through it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from typing import Protocol

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.core.imputation import Imputer
from app.errors import BadCells, Remedy, remedy
from app.model.levels import UNSEEN, Levels, NewLevel, codes_of, levels_of
from app.model.markers import Markers
from app.model.spec import MISSING_REMEDIES, Missing, Spec
from app.model.steps import Preprocessing

_WEIGHTS = 1e-100, 1e100  # so that sums of their squares neither vanish nor overflow


class Cells(Protocol):
    """What an encoder reads of a block: the analysed numbers, and the other columns as text and as numbers."""

    @property
    def values(self) -> Matrix: ...
    @property
    def labels(self) -> Mapping[str, Sequence[str | None]]: ...
    @property
    def supplementary(self) -> Mapping[str, Vector]: ...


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
    preprocessing: Preprocessing = field(default_factory=Preprocessing)
    markers: Markers = field(default_factory=Markers)
    missing: Missing = "error"
    fill: Vector | Imputer | None = None  # without one, gaps stay in the matrix
    for_fit: bool = False
    may_lack_levels: bool = False  # then another level raises NewLevel, and is no gap
    weight_column: str | None = None  # set only where the weights are read

    @classmethod
    def of(cls, spec: Spec, numeric: list[str], levels: Levels | None = None) -> "Encoder":
        levels = {name: levels[name] if levels else [] for name in spec.categorical_columns}
        return cls(numeric, levels, Preprocessing.parse(spec.preprocess), Markers(spec.na_values), spec.missing)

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
        return self.preprocessing.keeps_zeros and not (self.levels or self.weight_column or self.markers.numbers)

    @property
    def missing_remedies(self) -> list[Remedy]:
        return [MISSING_REMEDIES["drop"]] if self.preprocessing.needs_whole_row else list(MISSING_REMEDIES.values())

    def encode(self, block: Cells) -> Encoded:
        if not isinstance(block.values, np.ndarray):  # sparse, and so finite
            return Encoded(block.values, self.preprocessing.apply(block.values, self.numeric))
        values, weights, codes, gaps = self._inspect(block)
        matrix = self.preprocessing.apply(values, self.numeric)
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
        """The matrix with its preprocessing undone where it can be, and the likeliest level of each category."""
        likeliest: dict[str, list[str | None]] = {}
        for (name, levels), span in zip(self.levels.items(), self._spans, strict=True):
            choices = np.where(np.isnan(matrix[:, span.start]), -1, matrix[:, span].argmax(axis=1))
            likeliest[name] = np.array([*levels, None], dtype=object)[choices].tolist()
        if self.preprocessing.steps:
            numbers, indicators = np.hsplit(matrix, [len(self.numeric)])
            matrix = np.hstack([self.preprocessing.invert(numbers), indicators])
        return matrix, likeliest

    def levels_in(self, block: Cells) -> Levels:
        """The levels in those rows of a block that a fit keeps."""
        own = self._with_levels_of(block)
        values, weights, codes, gaps = own._inspect(block)
        kept = np.ones(len(values), bool) if weights is None else weights > 0
        if gaps is not None and self.missing == "drop":
            kept &= ~gaps.any(axis=1)
        return {
            name: [levels[code] for code in np.unique(column[kept]) if code >= 0]
            for (name, levels), column in zip(own.levels.items(), codes, strict=True)
        }

    def gaps_in(self, block: Cells) -> Mask | None:
        """Where a block has missing values, whatever its levels."""
        return replace(self._with_levels_of(block), missing="drop")._inspect(block)[-1]

    def _with_levels_of(self, block: Cells) -> "Encoder":
        return replace(self, levels={name: levels_of(block.labels[name], self.markers) for name in self.levels})

    def _inspect(self, block: Cells) -> tuple[Matrix, Vector | None, list[Indexes], Mask | None]:
        """The numbers with NaN for gaps, the weights, each category's codes, and where the gaps are."""
        weights = self._checked_weights(block.supplementary[self.weight_column]) if self.weight_column else None
        values, gaps = self._marked(block.values)
        codes = [codes_of(block.labels[name], levels, self.markers) for name, levels in self.levels.items()]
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
            self._check_gaps(gaps, codes, block)
        return values, weights, codes, gaps

    def _marked(self, values: Matrix) -> tuple[Matrix, Mask | None]:
        """The values with NaN for each of `na_values`, and which are NaN. Infinity is always an error."""
        if self.markers.numbers and (marked := np.isin(values, self.markers.numbers)).any():
            values = np.where(marked, np.nan, values)
        flat = values.ravel(order="K")
        if math.isfinite(flat @ flat):  # one BLAS call clears the usual block
            return values, None
        if (infinite := np.isinf(values)).any():
            complaint = "has an infinite value in {column}. Correct it"
            remedies = [remedy("Count infinite values as missing", na_values=["inf", "-inf"])]
            raise BadCells.where(infinite, self.numeric, "not_finite", complaint, remedies)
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

    def _check_gaps(self, gaps: Mask, codes: list[Indexes], block: Cells) -> None:
        if self.missing != "error" or not gaps.any():
            return
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        place = column - len(self.numeric)
        if place >= 0 and codes[place][row] == UNSEEN:
            complaint = "has {value} in {column}, a level that the model never saw"
        elif place >= 0 and block.labels[self.inputs[column]][int(row)]:
            complaint = "has {value} in {column}, which stands for a missing value. If it is a level, rename it"
        elif gaps[row].all() and gaps.shape[1] > 1:
            complaint = "has no value in {column}, or in any other. If it is a note, remove it"
        else:
            complaint = "has no value in {column}"
        raise BadCells.where(gaps, self.inputs, "missing_value", complaint, self.missing_remedies)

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
