"""Which rows of a table are anomalous, and why. The route, the plots and the report all ask here.

If the table holds the very rows that the model was fitted to, each is scored by the model of all the others.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from app.core.anomalies import Anomalies, ControlLimits, LeaveOneOut, Statistics, find_anomalies
from app.core.arrays import Mask, Matrix, Vector
from app.errors import InvalidInput, Notice
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.checks.review import rows_of
from app.pipeline.dataset import Uploaded, analysed_only, count_rows
from app.pipeline.scan import Scan
from app.pipeline.summarise import Summariser
from app.pipeline.training import summarise_rows, training_encoder
from app.tables.table import Block, ColumnSelection, Section, Table, Wrapper

Shares = Callable[[Encoded], Vector]  # each row's share of the fit's weight; 0 if the fit dropped it

_SAME = 1e-6  # a constant's relative change that rounding explains, in float32 or in printed digits
_MANY_ROWS = 100  # for each column, and for no fewer than as many columns: one row then hardly moves the model
_COMPONENTS = 10  # whose scores show whether the rows are the fit's own
_TOLERANCE = 0.05  # in units of 1 ÷ √n. Other rows miss by about 1.4 in each mean, and by 2 in each variance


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
    own_shares: Shares | None = None  # if the rows are the fit's own

    @property
    def held_out(self) -> bool:
        """Whether the rows are the fit's own, so that each is scored by the model of all the others."""
        return self.own_shares is not None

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
        if not self.may_hold_out(rows.row_count) or not (shares := own_rows(rows, self.model)):
            return self, rows
        scan, encoder = with_weights(rows.scan, self.encoder, self.model)
        return replace(self, encoder=encoder, own_shares=shares), replace(rows, scan=scan)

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
        if self.own_shares and self.leave_one_out:
            statistics = self.leave_one_out.statistics(matrix, self.own_shares(encoded))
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


def with_weights(scan: Scan, encoder: Encoder, model: Model) -> tuple[Scan, Encoder]:
    """The scan and the encoder that read the model's weight column, if the table has it."""
    name, selected = model.spec.weight_column, scan.selected
    if not name or name not in selected.labels | selected.supplementary:
        return scan, encoder
    if name not in selected.supplementary:
        scan = scan.selecting(supplementary=selected.supplementary | {name: selected.labels[name]})
    return scan, replace(encoder, weight_column=name)


class _AsFitted(Wrapper):
    """Where every row gets a result, a table keeps the empty rows and the totals that a fit passes over."""

    def __init__(self, inner: Table) -> None:
        super().__init__(inner)
        self.row_count = None

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, read) for read in self.inner.blocks(selected, section))

    def _block(self, read: Callable[[], Block]) -> Block:
        block = read()
        return block if block.bare is None else rows_of(block, ~block.bare)


def own_rows(rows: Uploaded, model: Model) -> Shares | None:
    """None unless the scores have a mean of 0 and the eigenvalues as their variances, as only the fit's own rows do.

    The rows go through the fit's own steps again, so that they are weighted, filled and dropped as they were then.
    """
    pca, record = model.pca, model.record
    scan, encoder = with_weights(rows.scan, model.encoder, model)
    if encoder.weight_column != model.spec.weight_column:
        return None
    rows = replace(rows, scan=analysed_only(replace(scan, table=_AsFitted(scan.table)), model.encoder.levels))

    # The record says what was done to the rows. A derived model's options need not.
    missing = model.spec.missing if record.n_values_filled else "drop"
    spec = model.spec if record.n_rows_dropped else model.spec.model_copy(update={"outliers": "keep"})
    count = int(np.count_nonzero(pca.explained_variance[:_COMPONENTS] > pca.eigenvalues[0] / 100))
    whitening = (pca.components[:count] / pca.scale).T / np.sqrt(pca.eigenvalues[:count])
    encoder = replace(training_encoder(model), missing=missing, target=None)
    summariser = Summariser(encoder, rows.scan.context.limits, cross_products=False, rotation=(pca.mean, whitening))
    try:
        is_costly = missing != "drop" or spec.outliers == "drop"  # those take passes that a count can spare
        if is_costly and not 0 <= count_rows(rows) - pca.n_samples <= record.n_rows_dropped:
            return None
        totals, summariser = summarise_rows(rows, replace(model, spec=spec), summariser)
    except InvalidInput:  # the fit would have refused these rows
        return None
    if not totals.summary or totals.summary.count != pca.n_samples:
        return None
    moments, squares = totals.summary, totals.summary.squares
    if totals.uncertainty is not None:
        squares = squares + (whitening * (totals.uncertainty @ whitening)).sum(axis=0)
    # Uncentred scores have a mean of their own, which takes up part of each eigenvalue.
    mean = (model.mean_and_std[0] - pca.mean + pca.mean_remainder) @ whitening
    with np.errstate(all="ignore"):
        variance = 1 - mean**2 * moments.total_weight / moments.degrees_of_freedom
        errors = [(moments.mean - mean) / np.sqrt(variance), squares / moments.degrees_of_freedom / variance - 1]
    is_own = np.abs(errors).max() < _TOLERANCE / np.sqrt(pca.effective_count)
    return partial(_shares, summariser, moments.total_weight) if is_own else None


def _shares(fit: Summariser, total_weight: float, encoded: Encoded) -> Vector:
    weights = np.ones(len(encoded.matrix)) if encoded.weights is None else encoded.weights
    if encoded.gaps is not None and fit.encoder.missing == "drop":
        weights = weights * ~encoded.gaps.any(axis=1)
    if fit.screen:
        weights = weights * ~fit.screen.flags(encoded.matrix[:, : encoded.values.shape[1]])
    return weights / total_weight
