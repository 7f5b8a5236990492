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
from app.model.levels import MISSING, UNSEEN, Levels, NewLevel, codes_of, levels_of
from app.model.markers import Markers
from app.model.roles import Target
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
    @property
    def has_nulls(self) -> bool: ...
    @property
    def bare(self) -> Mask | None: ...


@dataclass(frozen=True, eq=False)
class Encoded:
    values: Matrix  # (n, numeric columns) as they were sent, with NaN for gaps
    matrix: Matrix  # (n, d), with NaN in each gap that was not filled; a CSC array if the block was one
    weights: Vector | None = None  # (n,)
    gaps: Mask | None = None  # (n, inputs), or None if there are none
    unfilled: Mask | None = None  # (n,): the rows that still have a gap, or None if none has
    uncertainty: Matrix | None = None  # (d, d): the scatter that estimated values lack, as in EM
    gaps_read: Mask | None = None  # (n, needed): as `gaps`, for every column that was read
    targets: Matrix | None = None  # (n, outputs), where a fit reads them
    excluded: Mask | None = None  # (n,): the rows that have no weight or no target, or None if there are none

    @property
    def usable(self) -> Mask | None:
        """(n,): the rows that are not excluded and have no gap left, or None if that is all of them."""
        unusable = [mask for mask in (self.excluded, self.unfilled) if mask is not None and mask.any()]
        return ~np.logical_or.reduce(unusable) if unusable else None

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
    for_alarms: bool = False  # then another level is 0 in every indicator, and a row of weight 0 is read too
    skips_bare: bool = False  # blank rows and totals are left unscored, as no observations
    weight_column: str | None = None  # set only where the weights are read
    target: Target | None = None
    fold_case: bool = False  # of levels and classes
    whole_row: list[str] | None = None  # the numbers that are read and preprocessed, if `numeric` is chosen from them

    @classmethod
    def of(
        cls, spec: Spec, numeric: list[str], levels: Levels | None = None, whole_row: list[str] | None = None
    ) -> "Encoder":
        """`levels` has those of every categorical column, the target's too."""
        encoder = cls(
            numeric,
            preprocessing=Preprocessing.parse(spec.preprocess),
            markers=Markers(spec.na_values),
            missing=spec.missing,
            target=Target(spec.target_column) if spec.target_column else None,
            fold_case=spec.match_case is False,
            whole_row=None if whole_row == numeric else whole_row,
        )
        for step in encoder.preprocessing.steps if encoder.read else ():
            step.check_width(len(encoder.read))
        return encoder.with_levels({name: levels[name] if levels else [] for name in spec.categorical_columns})

    def with_levels(self, levels: Levels) -> "Encoder":
        levels = dict(levels)
        target = self.target and replace(self.target, classes=levels.pop(self.target.name, self.target.classes))
        return replace(self, levels=levels, target=target)

    def analysing(self, numeric: list[str]) -> "Encoder":
        """It reads the same columns, and keeps only these."""
        return replace(self, numeric=numeric, whole_row=None if numeric == self.read else self.read)

    @property
    def all_levels(self) -> Levels:
        target = self.target
        return self.levels | {target.name: target.classes} if target and target.classes is not None else self.levels

    @property
    def read(self) -> list[str]:
        """The columns of numbers that a table must have."""
        return self.whole_row or self.numeric

    @cached_property
    def needed(self) -> list[str]:
        """Those, and the categorical columns."""
        return [*self.read, *self.levels]

    @cached_property
    def inputs(self) -> list[str]:
        """The table's columns that are analysed."""
        return [*self.numeric, *self.levels]

    @cached_property
    def columns(self) -> list[str]:
        """The matrix's columns."""
        return [*self.numeric, *(f"{name}={level}" for name, levels in self.levels.items() for level in levels)]

    @property
    def joint_width(self) -> int:
        """The columns of the summary, which has the target's after the matrix's."""
        return len(self.columns) + (len(self.target.outputs) if self.target else 0)

    @property
    def growth(self) -> float:
        """The summary's columns for each of the table's that is read."""
        return max(self.joint_width / len(self.needed), 1)

    @property
    def keeps_zeros(self) -> bool:
        """Whether a sparse block can stay sparse."""
        reads_more = self.levels or self.weight_column or (self.for_fit and self.target)
        return self.preprocessing.keeps_zeros and not (reads_more or self.markers.numbers)

    @property
    def missing_remedies(self) -> list[Remedy]:
        return [MISSING_REMEDIES["drop"]] if self.preprocessing.needs_whole_row else list(MISSING_REMEDIES.values())

    def encode(self, block: Cells) -> Encoded:
        if not isinstance(block.values, np.ndarray):  # sparse, and so finite
            return Encoded(self._kept(block.values), self._kept(self.preprocessing.apply(block.values, self.read)))
        encoded, codes = self._inspect(block)
        matrix = self._kept(self.preprocessing.apply(encoded.values, self.read))
        if codes:
            matrix = self._with_indicators(matrix, codes)
        if matrix is not encoded.values:
            encoded = replace(encoded, values=self._kept(encoded.values), matrix=matrix)
        encoded = encoded if encoded.gaps_read is None else self._filled(encoded, encoded.gaps_read)
        if self.skips_bare and block.bare is not None:
            return replace(encoded, unfilled=block.bare if encoded.unfilled is None else block.bare | encoded.unfilled)
        return encoded

    def decode(self, matrix: Matrix) -> tuple[Matrix, dict[str, list[str | None]]]:
        """The matrix with its preprocessing undone where it can be, and the likeliest level of each category."""
        likeliest: dict[str, list[str | None]] = {}
        for (name, levels), span in zip(self.levels.items(), self.spans, strict=True):
            choices = np.where(np.isnan(matrix[:, span.start]), -1, matrix[:, span].argmax(axis=1))
            likeliest[name] = np.array([*levels, None], dtype=object)[choices].tolist()
        if self.preprocessing.steps:
            numbers, indicators = np.hsplit(matrix, [len(self.numeric)])
            matrix = np.hstack([self.preprocessing.invert(numbers), indicators])
        return matrix, likeliest

    def levels_in(self, block: Cells) -> Levels:
        """The levels and classes in those rows of a block that a fit keeps."""
        own = self._with_levels_of(block)
        encoded = own._inspect(block)[0]
        kept = np.ones(len(encoded.values), bool) if encoded.excluded is None else ~encoded.excluded
        if encoded.gaps_read is not None and self.missing == "drop":
            kept &= ~encoded.gaps_read.any(axis=1)
        return {
            name: [levels[code] for code in np.unique(own._codes(block, name)[kept]) if code >= 0]
            for name, levels in own.all_levels.items()
        }

    def gaps_in(self, block: Cells) -> Mask | None:
        """Where a block has missing values, whatever its levels."""
        return replace(self._with_levels_of(block), missing="drop")._inspect(block)[0].gaps_read

    def _with_levels_of(self, block: Cells) -> "Encoder":
        found = {
            name: levels_of(block.labels[name], self._markers(block, name), self.fold_case) for name in self.all_levels
        }
        return self.with_levels(found)

    def _inspect(self, block: Cells) -> tuple[Encoded, list[Indexes]]:
        """The numbers as they were read, with their weights, targets and gaps; and each category's codes."""
        weights = self._checked_weights(block.supplementary[self.weight_column]) if self.weight_column else None
        excluded = None if weights is None or weights.all() or self.for_alarms else weights == 0
        targets = self._targets(block, self.target) if self.for_fit and self.target else None
        if targets is not None and (unknown := np.isnan(targets[:, 0])).any():
            self._check_targets(unknown if excluded is None else unknown & ~excluded)
            excluded = unknown if excluded is None else unknown | excluded
        values, gaps = self._marked(block.values, self.read)
        codes = [self._codes(block, name) for name in self.levels]
        if any(self._is_missing(column).any() for column in codes) or (codes and gaps is not None):
            gaps = np.column_stack([np.isnan(values), *map(self._is_missing, codes)])
        if excluded is not None:  # those rows are dropped, whatever they hold
            values = np.where(excluded[:, np.newaxis], np.nan, values)
            gaps = None if gaps is None else gaps & ~excluded[:, np.newaxis]
        if gaps is not None:
            self._check_gaps(gaps, codes, block)
        return Encoded(values, values, weights, gaps_read=gaps, targets=targets, excluded=excluded), codes

    def _filled(self, encoded: Encoded, gaps_read: Mask) -> Encoded:
        gaps, matrix = gaps_read[:, self.places] if self.whole_row else gaps_read, encoded.matrix
        if self.missing in ("error", "drop"):
            return replace(encoded, gaps=gaps, unfilled=np.asarray(gaps_read.any(axis=1)))
        if self.whole_row:  # a column that is not analysed needs no filling
            encoded = replace(encoded, gaps_read=gaps_read & np.isin(np.arange(len(self.needed)), self.places))
        if self.fill is None:
            return replace(encoded, gaps=gaps, unfilled=np.asarray(gaps.any(axis=1)))
        if isinstance(self.fill, np.ndarray):
            return replace(encoded, matrix=np.where(np.isnan(matrix), self.fill, matrix), gaps=gaps)
        blank = np.asarray(gaps.all(axis=1))  # nothing to estimate from
        if not self.for_fit:
            return replace(encoded, matrix=self.fill.fill(matrix), gaps=gaps, unfilled=blank)
        dropped = blank if encoded.excluded is None else blank | encoded.excluded  # they must add no uncertainty
        matrix, uncertainty = self.fill.fill_for_fit(np.where(dropped[:, np.newaxis], 0, matrix), encoded.weights)
        return replace(encoded, matrix=matrix, gaps=gaps, unfilled=blank, uncertainty=uncertainty)

    def _kept(self, numbers: Matrix) -> Matrix:
        return numbers[:, self.places[: len(self.numeric)]] if self.whole_row else numbers

    @cached_property
    def places(self) -> Indexes:
        """Of the `inputs` among the `needed`."""
        places = {name: place for place, name in enumerate(self.needed)}
        return np.array([places[name] for name in self.inputs])

    def _codes(self, block: Cells, name: str) -> Indexes:
        codes = codes_of(block.labels[name], self.all_levels[name], self._markers(block, name), self.fold_case)
        if self.may_lack_levels and (codes == UNSEEN).any():
            raise NewLevel
        return codes

    def _markers(self, block: Cells, name: str) -> Markers:
        """NA is a level in a format that has nulls, and then in any table that the model is given."""
        is_level = block.has_nulls or name in self._with_na_level
        return self.markers.asked if is_level else self.markers

    @cached_property
    def _with_na_level(self) -> set[str]:
        return {name for name, levels in self.all_levels.items() if any(map(self.markers.is_missing, levels))}

    def _is_missing(self, codes: Indexes) -> Mask:
        return np.asarray(codes == MISSING if self.for_alarms else codes < 0)

    def _targets(self, block: Cells, target: Target) -> Matrix | None:
        """None where the rows are read without it."""
        if target.name in block.supplementary:
            return self._marked(block.supplementary[target.name][:, np.newaxis], [target.name])[0]
        if target.classes is None or target.name not in block.labels:
            return None
        return target.indicators(self._codes(block, target.name))

    def _check_targets(self, unknown: Mask) -> None:
        if self.missing == "error" and self.target and unknown.any():
            complaint = "has no value in {column}, the target_column, which is never filled"
            names, remedies = [self.target.name], [MISSING_REMEDIES["drop"]]
            raise BadCells.where(unknown[:, np.newaxis], names, "missing_value", complaint, remedies)

    def _marked(self, values: Matrix, names: list[str]) -> tuple[Matrix, Mask | None]:
        """The values with NaN for each of `na_values`, and which are NaN. Infinity is always an error."""
        if self.markers.numbers and (marked := np.isin(values, self.markers.numbers)).any():
            values = np.where(marked, np.nan, values)
        flat = values.ravel(order="K")
        if math.isfinite(flat @ flat):  # one BLAS call clears the usual block
            return values, None
        if (infinite := np.isinf(values)).any():
            complaint = "has an infinite value in {column}. Correct it"
            remedies = [remedy("Count infinite values as missing", na_values=["inf", "-inf"])]
            raise BadCells.where(infinite, names, "not_finite", complaint, remedies)
        return values, gaps if (gaps := np.isnan(values)).any() else None

    def _checked_weights(self, weights: Vector) -> Vector:
        is_missing = np.isnan(weights) | np.isin(weights, self.markers.numbers)
        weights = np.where(is_missing, 0 if self.missing == "drop" else np.nan, weights)
        if (bad := (weights != 0) & ~((weights >= _WEIGHTS[0]) & (weights <= _WEIGHTS[1]))).any():
            complaint = "has {value} in {column}, the weight_column. A weight is 0, or between 1e-100 and 1e100"
            remedies = [MISSING_REMEDIES["drop"]] if is_missing[bad.argmax()] else []
            raise BadCells.where(bad[:, np.newaxis], [self.weight_column or ""], "invalid_weight", complaint, remedies)
        return weights

    def _check_gaps(self, gaps: Mask, codes: list[Indexes], block: Cells) -> None:
        if block.bare is not None:  # a fit passes over a row of only separators, so scoring must too
            gaps = gaps & ~block.bare[:, np.newaxis]
        if self.missing != "error" or not gaps.any():
            return
        row, column = np.unravel_index(gaps.argmax(), gaps.shape)
        place = column - len(self.read)
        if place >= 0 and codes[place][row] == UNSEEN:
            complaint = "has {value} in {column}, a level that the model never saw"
        elif place >= 0 and block.labels[self.needed[column]][int(row)]:
            complaint = "has {value} in {column}, which stands for a missing value. If it is a level, rename it"
        elif gaps[row].all() and gaps.shape[1] > 1:
            complaint = "has no value in {column}, or in any other. If it is a note, remove it"
        else:
            complaint = "has no value in {column}"
        raise BadCells.where(gaps, self.needed, "missing_value", complaint, self.missing_remedies)

    def _with_indicators(self, values: Matrix, codes: list[Indexes]) -> Matrix:
        matrix = np.zeros((len(values), len(self.columns)))
        matrix[:, : len(self.numeric)] = values
        for column, span in zip(codes, self.spans, strict=True):
            known = np.flatnonzero(column >= 0)
            matrix[known, span.start + column[known]] = 1
            matrix[self._is_missing(column), span] = np.nan
        return matrix

    @cached_property
    def spans(self) -> list[slice]:
        """Each category's indicators among the matrix's columns."""
        starts = list(accumulate(map(len, self.levels.values()), initial=len(self.numeric)))
        return list(map(slice, starts, starts[1:]))
