"""What each component means, in terms of the columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Indexes, Matrix, Vector
from app.core.pca import PCA, component_names, signs_of
from app.errors import InvalidInput, remedy

Rotation = Literal["none", "varimax"]

_VARIMAX_WORK = 3e10  # multiplications to spend, some seconds' worth, before giving up
_FEWEST_SWEEPS = 6  # even plain structure takes about this many, so a shape that affords fewer is refused unswept
_PAIR_CELLS = 1 << 14  # pairs are turned in groups of this size, which stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Loadings:
    """NaN marks what is undefined: a constant column correlates with nothing."""

    names: list[str]
    ratios: Vector  # (k,): each component's share of the variance
    correlations: Matrix  # (d, k): of each column with each score
    contributions: Matrix  # (d, k): each column's share of a component; they sum to 1

    @property
    def cos2(self) -> Matrix:
        return self.correlations**2

    @property
    def communalities(self) -> Vector:
        """(d,): the share of each column's variance that the components carry."""
        return np.asarray(self.cos2.sum(axis=1))

    def top_columns(self, component: int, most: int = 5) -> list[int]:
        """The columns that contribute most to a component, largest first."""
        order = np.argsort(-self.contributions[:, component].round(12), kind="stable")[:most]
        return [int(column) for column in order if not np.isnan(self.correlations[column, component])]

    def strongest(self, component: int, most: int) -> list[int]:
        """The columns that follow a component most closely. Unless they are standardised, others contribute more."""
        size = np.abs(self.correlations[:, component]).round(12)
        return [int(column) for column in np.argsort(-size, kind="stable")[:most] if not np.isnan(size[column])]

    def in_order(self, columns: Iterable[int]) -> list[int]:
        """Grouped by the component that each follows most closely, and then the closest first."""
        size = np.nan_to_num(np.abs(self.correlations)).round(12)
        return sorted(columns, key=lambda at: (not size[at].any(), size[at].argmax(), -size[at].max(), at))


def loadings_of(pca: PCA, n_components: int | None = None, rotation: Rotation = "none") -> Loadings:
    axes = pca.components[:n_components].T
    count = axes.shape[1]
    spread = np.where(pca.varies, pca.std / pca.scale, np.nan)[:, np.newaxis]
    covariances = axes * np.sqrt(pca.eigenvalues[:count])  # of a scaled column with a score of unit variance
    correlations = np.clip(covariances / spread, -1, 1)
    if rotation == "none":
        return Loadings(component_names(count), pca.ratios[:count], correlations, axes**2)

    if (rank := np.count_nonzero(pca.eigenvalues[:count])) < count:
        remedies = [remedy(f"Rotate the first {rank}", n_components=rank)]
        raise InvalidInput("cannot_rotate", f"Component {rank + 1} has no variance to rotate.", remedies=remedies)
    turn = _varimax(correlations[pca.varies])
    turn = turn[:, np.argsort(-((covariances @ turn) ** 2).sum(axis=0), kind="stable")]
    turn *= signs_of((correlations[pca.varies] @ turn).T)
    squares = (covariances @ turn) ** 2
    variances = squares.sum(axis=0)
    return Loadings(
        component_names(count, "RC"), variances / pca.total_variance, correlations @ turn, squares / variances
    )


def _varimax(loadings: Matrix) -> Matrix:
    """(k, k): the rotation that makes the squared loadings most uneven, each row first scaled to length 1.

    Kaiser's (1958) sweeps turn each pair of components by its best angle, found in closed form. Unlike the usual
    gradient steps, they do not stall on a symmetric start such as that of two standardised columns.
    """
    width, count = loadings.shape
    length = np.linalg.norm(loadings, axis=1)
    # Each row holds one component's loadings and then its part of the rotation, so that both turn together.
    state = np.hstack([loadings.T / np.where(length > 1e-12, length, np.inf), np.eye(count)])
    seats = np.arange(count + count % 2)
    sweeps = min(int(_VARIMAX_WORK / (40 * count**2 * (width + count))), 10_000)
    step = max(_PAIR_CELLS // (width + count), 1)
    for _ in range(sweeps if sweeps >= _FEWEST_SWEEPS else 0):
        largest = 0.0
        for _ in seats[1:]:  # a round-robin: each round turns disjoint pairs at once, and every pair meets once
            check_cancelled()
            pairs = np.column_stack([seats[: len(seats) // 2], seats[: len(seats) // 2 - 1 : -1]])
            pairs = pairs[pairs.max(axis=1) < count]
            for start in range(0, len(pairs), step):
                largest = max(largest, _turn_pairs(state, pairs[start : start + step], width))
            seats[1:] = np.roll(seats[1:], 1)
        if largest < 1e-10:
            return state[:, width:].T
    detail = f"Rotating {count} components of {width} columns is too costly."
    raise InvalidInput("rotation_too_costly", detail, remedies=[remedy("Rotate fewer", n_components=count // 2)])


def _turn_pairs(state: Matrix, pairs: Indexes, width: int) -> float:
    """Turn each pair of rows by the angle that is best for their first `width` entries. Returns the largest angle."""
    left, right = pairs.T
    points = np.empty((len(pairs), state.shape[1]), complex)
    points.real, points.imag = state[left], state[right]
    squares = np.square(points[:, :width])
    pull = (squares[:, np.newaxis] @ squares[..., np.newaxis]).ravel() - squares.sum(axis=1) ** 2 / width
    angles = np.where(np.abs(pull) > 1e-12, np.angle(pull) / 4, 0.0)
    points *= np.exp(-1j * angles)[:, np.newaxis]
    state[left], state[right] = points.real, points.imag
    return float(np.abs(angles).max())
