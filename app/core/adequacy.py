"""Whether the columns are correlated enough for PCA to help. Constant columns are left out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from app.core.arrays import EPSILON, Vector
from app.core.fitting import Recipe, decompose
from app.core.summary import Summary
from app.errors import InvalidInput

_MOST_COLUMNS = 2_000  # beyond this, decomposing the correlation matrix takes more than a few seconds


@dataclass(frozen=True)
class Bartlett:
    """The test that the columns are uncorrelated."""

    statistic: float
    df: int
    p_value: float


class Adequacy(NamedTuple):
    """Vectors have one entry for each of the d columns. NaN marks what is undefined."""

    kmo: float
    kmo_by_column: Vector
    vif: Vector
    bartlett: Bartlett
    suitable: bool


def adequacy_of(summary: Summary, dependent: int = 0) -> Adequacy:
    """KMO, VIF and Bartlett's test. All need the inverse of the correlation matrix; an error says why not.

    `dependent` counts the categorical columns whose indicators are in the summary.
    """
    from scipy.special import chdtrc  # SciPy is slow to load, and most requests never need it

    varying = np.flatnonzero(summary.varies)
    width = len(varying)
    if dependent:
        raise _undefined("the indicators of a categorical column always sum to 1")
    if width < 2:
        raise _undefined("there is only one column that varies")
    if summary.effective_count <= width:
        raise _undefined("there are no more rows than columns")
    if width > _MOST_COLUMNS:
        raise InvalidInput("too_costly", f"KMO, VIF and Bartlett's test are too costly past {_MOST_COLUMNS} columns.")
    chosen = summary.select(varying.tolist())
    spectrum = decompose(chosen, chosen.std)
    values, vectors = spectrum.eigenvalues, spectrum.axes(width).T
    if values[-1] <= values[0] * EPSILON * (width + 16) * 100:
        raise _undefined("some columns are combinations of others, exactly or very nearly")

    size = np.sqrt(chosen.squares)
    correlation = chosen.scatter_or_factor / size / size[:, np.newaxis]
    inverse = vectors / values @ vectors.T
    vif = inverse.diagonal()
    apart = ~np.eye(width, dtype=bool)
    shared = (correlation**2).sum(axis=0, where=apart)
    partial = (inverse**2 / vif / vif[:, np.newaxis]).sum(axis=0, where=apart)
    total = np.where(shared > 1e-24, shared + partial, np.nan)  # 0 ÷ 0 for a column that correlates with none
    kmo = float(shared.sum() / np.nansum(total)) if np.isfinite(total).any() else np.nan

    statistic = max(-(summary.effective_count - 1 - (2 * width + 5) / 6) * float(np.log(values).sum()), 0.0) + 0.0
    df = width * (width - 1) // 2
    by_column = np.full((2, summary.width), np.nan)
    by_column[:, varying] = shared / total, vif
    bartlett = Bartlett(statistic, df, float(chdtrc(df, statistic)))
    suitable = bartlett.p_value <= 0.05 and kmo >= 0.5 - 1e-9  # two columns give a KMO of just 0.5
    return Adequacy(kmo, by_column[0], by_column[1], bartlett, suitable)


def _undefined(reason: str) -> InvalidInput:
    return InvalidInput("undefined", f"KMO, VIF and Bartlett's test are undefined, because {reason}.")


def rank_of(summary: Summary, eigenvalues: Vector, dependent: int = 0) -> int:
    """The number of independent columns. Where that is cheap it is judged at equal scales, so that units hide none."""
    rank = int(np.count_nonzero(eigenvalues))
    if rank < min(len(eigenvalues), summary.width - dependent) and len(eigenvalues) <= _MOST_COLUMNS:
        return max(rank, int(np.count_nonzero(decompose(summary, Recipe().scale_of(summary)).eigenvalues)))
    return rank
