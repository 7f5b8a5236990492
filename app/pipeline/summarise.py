"""The main pass of a fit: the summary of the rows that it keeps, and counts of those that it does not."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, Self

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.outliers import Screen
from app.core.summary import Moments, Summary, merge, merge_moments, moments_of, summarise
from app.errors import remedy
from app.memory import reserve
from app.model.encoder import Encoded, Encoder
from app.pipeline.dataset import Dataset
from app.pipeline.gaps import Gaps
from app.pipeline.hints import totals_if_counts
from app.pipeline.limits import Gathered, gathered
from app.pipeline.sample import Candidates
from app.settings import Limits
from app.tables.table import Block

_OUTLIERS_NAMED = 10
_PILE = 8  # summaries merge far more cheaply several at a time
_COPIES = 5  # of the scatter or its factor, which merging and decomposing hold at once
_TRUNCATE = remedy("Find only the first 10 components", solver="truncated", n_components=10)


@dataclass(eq=False)
class Folds:
    """A summary for each fold. Row i of those that a fit keeps is in fold i mod n."""

    count: int  # of rows
    piles: list[list[Any]]  # for each fold, Summaries or Moments that are yet to be merged

    @classmethod
    def of(cls, rows: Matrix, weights: Vector | None, n_folds: int, summarise: Callable[..., Any]) -> Self:
        """A block does not know its place in the table, so it numbers its folds from 0."""
        spans = [slice(first, None, n_folds) for first in range(min(n_folds, len(rows)))]
        piles = [[summarise(rows[span], None if weights is None else weights[span])] for span in spans]
        return cls(len(rows), piles + [[] for _ in range(n_folds - len(piles))])

    def add(self, later: "Folds") -> None:
        for number, summaries in enumerate(later.piles):
            pile = self.piles[(self.count + number) % len(self.piles)]
            pile += summaries
            if len(pile) >= _PILE:
                pile[:] = [merged(pile)]
        self.count += later.count

    def summaries(self) -> list[Any]:
        """Of the folds that have rows."""
        self.piles = [pile and [merged(pile)] for pile in self.piles]
        return [pile[0] for pile in self.piles if pile]


def merged(summaries: Iterable[Any]) -> Any:
    """Of Summaries or of Moments, taken one at a time. None if there are none."""
    stream = iter(summaries)
    if not (first := next(stream, None)):
        return None
    return merge(chain([first], stream)) if isinstance(first, Summary) else merge_moments(chain([first], stream))


@dataclass(eq=False)
class Totals:
    rows: int = 0
    gaps: Gaps = field(default_factory=Gaps)
    weightless: int = 0
    untargeted: int = 0  # rows that have weight, but no target
    outliers: int = 0
    first_outliers: list[int] = field(default_factory=list)  # row numbers, from 1
    # Each column's mean where it has values, and the weight of those; only while gaps are yet to be filled with it.
    means: Vector | float = 0.0
    present: Vector | float = 0.0
    uncertainty: Matrix | None = None
    sample: Gathered = None  # of the rows that are kept, for the alarm limits
    row_totals: Moments | None = None  # of the blocks that hold counts
    folds: Folds | None = None  # joint summaries of the matrix and the target, if there is one
    summary: Any = None  # a Summary, or Moments on a pass without cross-products; None if no row is kept

    @property
    def joint(self) -> Any:
        """The summary, with the target's columns if there is one."""
        return merged(self.folds.summaries()) if self.folds else self.summary

    def add(self, later: "Totals") -> None:
        """All but the summary, since summaries merge far more cheaply many at a time."""
        self.first_outliers = [*self.first_outliers, *(self.rows + row for row in later.first_outliers)]
        del self.first_outliers[_OUTLIERS_NAMED:]
        self.rows += later.rows
        self.gaps += later.gaps
        self.sample = gathered(self.sample, later.sample)
        self.weightless += later.weightless
        self.untargeted += later.untargeted
        self.outliers += later.outliers
        if later.row_totals:
            self.row_totals = merge_moments(filter(None, (self.row_totals, later.row_totals)))
        if self.folds and later.folds:
            self.folds.add(later.folds)
        self.folds = self.folds or later.folds
        self.present = self.present + later.present
        self.means = self.means + (later.means - self.means) * (later.present / np.maximum(self.present, 1e-300))
        if later.uncertainty is not None:
            self.uncertainty = later.uncertainty + (0 if self.uncertainty is None else self.uncertainty)


@dataclass(frozen=True, eq=False)
class Summariser:
    """How the rows are summarised. It is sent to every worker of a job."""

    encoder: Encoder
    limits: Limits
    screen: Screen | None = None
    single: bool = False
    cross_products: bool = True
    n_folds: int = 1
    draws_sample: bool = True
    rotation: tuple[Vector, Matrix] | None = None  # summarise (rows − centre) @ matrix in place of the rows

    def run(self, dataset: Dataset) -> Totals:
        totals: Totals = dataset.reduce(self._totals_of, partial(_merged, self.limits))
        if totals.folds:
            with np.errstate(all="ignore"):
                joint = totals.joint
                totals.summary = joint.select(range(len(self.encoder.columns))) if self.cross_products else joint
        return totals

    def _totals_of(self, block: Block) -> Totals:
        encoded = self.encoder.encode(block)
        totals = Totals(block.values.shape[0], Gaps.of(encoded), uncertainty=encoded.uncertainty)
        if encoded.weights is not None:
            totals.weightless = int(np.count_nonzero(encoded.weights == 0))
        if encoded.excluded is not None:
            totals.untargeted = int(encoded.excluded.sum()) - totals.weightless
        if self.encoder.missing == "mean" and self.encoder.fill is None:
            totals.means, totals.present = _means_of(encoded)
        kept = encoded.usable
        if self.screen:
            kept = np.ones(totals.rows, bool) if kept is None else kept
            far = np.flatnonzero(kept)[self.screen.flags(encoded.matrix[kept, : len(self.encoder.numeric)])]
            kept[far] = False
            totals.outliers, totals.first_outliers = len(far), (far[:_OUTLIERS_NAMED] + 1).tolist()
        rows, weights = encoded.rows(kept)
        if self.rotation:
            rows = (rows - self.rotation[0]) @ self.rotation[1]
        elif self.draws_sample:
            totals.sample = Candidates(encoded, kept)
        if not rows.shape[0]:
            return totals
        totals.row_totals = totals_if_counts(self.encoder, encoded, rows, weights)
        summary_of: Callable[..., Any] = partial(summarise, single=self.single) if self.cross_products else moments_of
        if encoded.targets is None or self.rotation:
            totals.summary = summary_of(rows, weights)
        else:
            targets = encoded.targets if kept is None else encoded.targets[kept]
            joint = np.hstack([rows, targets]) if self.cross_products else rows
            totals.folds = Folds.of(joint, weights, self.n_folds, summary_of)
        return totals


def check_shape(rows: int, columns: int, limits: Limits) -> None:
    """Refuse what the exact solver cannot hold."""
    shape = f"{rows:,} or more rows and {columns:,} columns"
    limits.check("max_rank", min(rows, columns), f"The rank of {shape}", "Analyse fewer columns", [_TRUNCATE])
    if rows <= columns:
        limits.check("max_cells", rows * columns, f"A wide table of {shape}", "Analyse fewer columns", [_TRUNCATE])
    _reserve_for(rows, columns)


def _reserve_for(rows: int, columns: int, n_folds: int = 1) -> None:
    what = f"A table of {rows:,} or more rows and {columns:,} columns"
    reserve(_COPIES * 8 * min(rows, columns * n_folds) * columns, what, [_TRUNCATE])


def _merged(limits: Limits, parts: Iterable[Totals]) -> Totals:
    """Merge totals as they arrive, holding only a few at a time."""
    totals = Totals()

    def summaries() -> Iterator[Any]:
        count = 0
        for part in parts:
            first, n_folds = (part.folds.piles[0][0], len(part.folds.piles)) if part.folds else (part.summary, 1)
            if isinstance(first, Summary):
                count += part.folds.count if part.folds else first.count
                if first.width > limits.max_rank:  # so more rows cannot help
                    check_shape(count, first.width, limits)
                _reserve_for(count, first.width, n_folds)
            totals.add(part)
            if part.summary:
                yield part.summary

    with np.errstate(all="ignore"):  # an overflow is refused by the fit
        totals.summary = merged(summaries())
    return totals


def _means_of(encoded: Encoded) -> tuple[Vector, Vector]:
    """Taken from one of each column's values, so that an offset costs no digits. 0 for a column that has none."""
    matrix = encoded.matrix
    if not isinstance(matrix, np.ndarray):  # sparse, and so without gaps or weights
        return moments_of(matrix).mean, np.full(matrix.shape[1], matrix.shape[0])
    weights = np.ones(len(matrix)) if encoded.weights is None else encoded.weights
    origin = np.nan_to_num(np.fmax.reduce(matrix, axis=0)).astype(np.float64)
    gaps = np.isnan(matrix)
    present = weights @ ~gaps
    return origin + weights @ np.where(gaps, 0, matrix - origin) / np.maximum(present, 1e-300), present
