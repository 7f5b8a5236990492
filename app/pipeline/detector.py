"""Which rows of a table are anomalous, and why. The route, the plots and the report all ask here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from app.core.anomalies import Anomalies, find_anomalies
from app.core.arrays import Mask, Matrix
from app.core.leave_one_out import LeaveOneOut
from app.core.statistics import ControlLimits, Statistics
from app.errors import Notice
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.own_rows import OwnRows, own_rows, with_weights

_SAME = 1e-6  # a constant's relative change that rounding explains, in float32 or in printed digits
_MANY_ROWS = 100  # for each column, and for no fewer than as many columns: one row then hardly moves the model


@dataclass(frozen=True, eq=False)
class Detector:
    model: Model
    encoder: Encoder
    limits: ControlLimits
    alpha: float  # each statistic's own rate of false alarms
    false_alarm_rate: float | None  # of both together; None for limits that promise none
    notices: Sequence[Notice]
    watches_constants: bool  # any change in a column that was constant is an alarm
    leave_one_out: LeaveOneOut | None  # None if even the fit's own rows are to be scored as new ones
    own: OwnRows | None = None

    @property
    def held_out(self) -> bool:
        """Whether the rows are the fit's own, so that each is scored by the model of all the others."""
        return self.own is not None

    @cached_property
    def columns(self) -> list[str]:
        """What can be blamed: the model's columns, and then each categorical column, for a level never seen."""
        return [*self.model.columns, *self.model.encoder.levels]

    def may_hold_out(self, n_rows: int | None) -> bool:
        """Whether a table of so many rows, some of which may be empty or totals, is worth comparing with the fit's."""
        pca, dropped = self.model.pca, self.model.record.n_rows_dropped
        is_long = pca.effective_count >= _MANY_ROWS * max(len(self.model.columns), _MANY_ROWS)
        is_near = n_rows is None or pca.n_samples <= n_rows <= 1.5 * (pca.n_samples + dropped) + 10
        return self.leave_one_out is not None and is_near and not is_long

    def for_table(self, rows: Uploaded) -> tuple["Detector", Uploaded]:
        """The detector for these rows, which differs if they are the fit's own; and the rows as it must read them."""
        if not self.may_hold_out(rows.row_count) or not (own := own_rows(rows, self.model)):
            return self, rows
        scan, encoder = with_weights(rows.scan, self.encoder, self.model)
        return replace(self, encoder=encoder, own=own), replace(rows, scan=scan)

    def anomalies(self, encoded: Encoded) -> Anomalies:
        return find_anomalies(self.model.pca, encoded.matrix, self.limits, *self._measure(encoded))

    def contributions(self, encoded: Encoded) -> Matrix:
        """(n, d): each column's signed part in T² ÷ its limit + Q ÷ its limit. A new level's is its indicators'."""
        statistics, novel = self._measure(encoded)
        parts, of_levels = np.hsplit(statistics.parts(self.limits, novel), [len(self.model.columns)])
        for part, span in zip(of_levels.T, self.encoder.spans, strict=True):
            parts[:, span] += part[:, np.newaxis] / (span.stop - span.start)
        return parts

    def _measure(self, encoded: Encoded) -> tuple[Statistics, Mask]:
        """The statistics, and for each of `columns` whether a row holds what the fit never saw."""
        matrix, numeric = encoded.matrix, len(self.encoder.numeric)
        if self.own and self.leave_one_out:
            statistics = self.leave_one_out.statistics(matrix, self.own.shares(encoded))
        else:
            statistics = Statistics.of(self.model.pca, matrix)
        changed = changed_constants(self.model, matrix) if self.watches_constants else np.zeros(matrix.shape, bool)
        if self.watches_constants and statistics.sole_changes is not None:
            changed[:, :numeric] |= statistics.sole_changes[:, :numeric]
        unseen = [~matrix[:, span].any(axis=1, keepdims=True) for span in self.encoder.spans]
        return statistics, np.hstack([changed, *unseen])


def changed_constants(model: Model, matrix: Matrix) -> Mask:
    """(n, d): the cells that differ from the one value that their column had in the fit."""
    mean, std = model.mean_and_std
    constant, changed = np.flatnonzero(std[: len(model.encoder.numeric)] == 0), np.zeros(matrix.shape, bool)
    changed[:, constant] = np.abs(matrix[:, constant] - mean[constant]) > _SAME * np.abs(mean[constant])
    return changed
