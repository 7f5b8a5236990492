"""How far new rows have moved from those that a model was fitted to."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.moments import Moments, merge_moments, moments_of
from app.core.pca import PCA


@dataclass(frozen=True, eq=False)
class DriftTotals:
    """All that drift needs from one or more complete rows. The totals of blocks add up."""

    columns: Moments
    scores: Moments  # not whitened

    @classmethod
    def of(cls, pca: PCA, rows: Matrix, weights: Vector | None = None) -> "DriftTotals":
        return cls(moments_of(rows, weights), moments_of(pca.standardise(rows) @ pca.components.T, weights))

    def __add__(self, other: "DriftTotals") -> "DriftTotals":
        return DriftTotals(merge_moments([self.columns, other.columns]), merge_moments([self.scores, other.scores]))


@dataclass(frozen=True, eq=False)
class Drift:
    """NaN marks what is undefined: a ratio to a constant column's sd, or the sd of one row."""

    mean_shift: float  # ‖difference of the means‖² ÷ (total variance × (1/n + 1/m)), in scaled units
    retained_variance_ratio: float  # the components' share of the rows' squared distance from the training mean
    shifts: Vector  # (d,): the difference of the means, in training sds
    spread_ratios: Vector  # (d,): the new sd over the training sd


def drift_of(totals: DriftTotals, pca: PCA, mean: Vector, std: Vector) -> Drift:
    """`mean` and `std` are those of the training columns, which an uncentred PCA does not hold."""
    new = totals.columns
    difference = (new.origin - mean) + new.offset - pca.mean_remainder
    scaled = difference / pca.scale
    variance = pca.total_variance if pca.center else ((std / pca.scale) ** 2).sum()
    # Squared distances from the training mean are those from the rows' own mean, plus Σw times that between the means.
    distance = (new.squares / pca.scale**2).sum() + new.total_weight * (scaled @ scaled)
    retained = totals.scores.squares.sum() + new.total_weight * ((pca.components @ scaled) ** 2).sum()
    sds = np.where(std > 0, std, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Drift(
            float(scaled @ scaled / (variance * (1 / pca.effective_count + 1 / new.effective_count))),
            float(np.minimum(retained / distance, 1)),
            difference / sds,
            new.std / sds if new.count > 1 else np.full(new.width, np.nan),
        )
