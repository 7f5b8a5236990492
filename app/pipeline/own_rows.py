"""Whether a table holds the very rows that a model was fitted to."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise

import numpy as np

from app.core.arrays import Vector
from app.core.outliers import Screen
from app.errors import InvalidInput
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.checks.review import rows_of
from app.pipeline.dataset import Uploaded, analysed_only, count_rows
from app.pipeline.scan import Scan
from app.pipeline.summarise import Summariser
from app.pipeline.training import summarise_rows, training_encoder
from app.tables.table import Block, ColumnSelection, Section, Wrapper

_COMPONENTS = 10
_TOLERANCE = 0.05  # in units of 1 ÷ √n. Other rows miss by about 1.4 in each mean, and by 2 in each variance


@dataclass(frozen=True, eq=False)
class OwnRows:
    """What a fit did with each of its rows."""

    total_weight: float
    screen: Screen | None
    filled: bool  # it kept the rows that have missing values

    def shares(self, encoded: Encoded) -> Vector:
        """(n,): each row's share of the fit's weight; 0 if the fit dropped it."""
        weights = np.ones(len(encoded.matrix)) if encoded.weights is None else encoded.weights
        if encoded.gaps is not None and not self.filled:
            weights = weights * ~encoded.gaps.any(axis=1)
        if self.screen:
            weights = weights * ~self.screen.flags(encoded.matrix[:, : encoded.values.shape[1]])
        return weights / self.total_weight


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

    def __init__(self, scan: Scan, model: Model) -> None:
        super().__init__(scan.table)
        self.row_count = None
        is_labelled = any(notice.code == "total_row" for notice in scan.table.notices)
        self._ends_in_total = is_labelled and scan.context.every_row and model.spec.checks != "warn"

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        reads = chain(self.inner.blocks(selected, section), [None])
        return (partial(self._block, read, is_last=later is None) for read, later in pairwise(reads) if read)

    def _block(self, read: Callable[[], Block], *, is_last: bool) -> Block:
        block = read()
        kept = np.ones(len(block.values), bool) if block.bare is None else ~block.bare
        if is_last and self._ends_in_total:
            kept[np.flatnonzero(kept)[-1:]] = False
        return block if kept.all() else rows_of(block, kept)


def own_rows(rows: Uploaded, model: Model) -> OwnRows | None:
    """The fit's own rows give scores with a mean of 0 and the eigenvalues as their variances, and others do not.

    The rows go through the fit's own steps again, so that they are weighted, filled and dropped as they were then.
    """
    pca, record = model.pca, model.record
    scan, encoder = with_weights(rows.scan, model.encoder, model)
    if encoder.weight_column != model.spec.weight_column:
        return None
    rows = replace(rows, scan=analysed_only(replace(scan, table=_AsFitted(scan, model)), model.encoder.levels))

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
    return OwnRows(moments.total_weight, summariser.screen, missing != "drop") if is_own else None
