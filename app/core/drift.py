"""How far new rows have moved from those that a model was fitted to."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.moments import Moments, moments_of
from app.core.pca import PCA


@dataclass(frozen=True, eq=False)
class Drift:
    """NaN marks what is undefined: a ratio to a constant column's sd, or the sd of one row."""

    mean_shift: float  # ‖difference of the means‖² ÷ (total variance × (1/n + 1/m)), in scaled units
    retained_variance_ratio: float  # the components' share of the rows' squared distance from the training mean
    shifts: Vector  # (d,): the difference of the means, in training sds
    spread_ratios: Vector  # (d,): the new sd over the training sd


def drift_moments(pca: PCA, rows: Matrix, weights: Vector | None = None) -> Moments:
    """All that drift needs from one or more complete rows: the moments of their columns, then of their scores."""
    return moments_of(np.hstack([rows, pca.standardise(rows) @ pca.components.T]), weights)


def drift_of(new: Moments, pca: PCA, mean: Vector, std: Vector) -> Drift:
    """`mean` and `std` are those of the training columns, which an uncentred PCA does not hold."""
    columns, scores = slice(len(mean)), slice(len(mean), None)
    difference = (new.origin[columns] - mean) + new.offset[columns] - pca.mean_remainder
    scaled = difference / pca.scale
    variance = pca.total_variance if pca.center else ((std / pca.scale) ** 2).sum()
    # Squared distances from the training mean are those from the rows' own mean, plus Σw times that between the means.
    distance = (new.squares[columns] / pca.scale**2).sum() + new.total_weight * (scaled @ scaled)
    retained = new.squares[scores].sum() + new.total_weight * ((pca.components @ scaled) ** 2).sum()
    sds = np.where(std > 0, std, np.nan)
    with np.errstate(divide="ignore", invalid="ignore"):
        return Drift(
            float(scaled @ scaled / (variance * (1 / pca.effective_count + 1 / new.effective_count))),
            float(np.minimum(retained / distance, 1)),
            difference / sds,
            new.std[columns] / sds if new.count > 1 else np.full(len(mean), np.nan),
        )
