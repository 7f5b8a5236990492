"""What each component means, in terms of the columns, and how far another sample would turn it."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.pca import PCA, component_names, signs_of
from app.core.rotation import Rotation, rotation_matrix
from app.errors import InvalidInput, remedy


@dataclass(frozen=True, eq=False)
class Loadings:
    """NaN marks what is undefined: a constant column correlates with nothing."""

    names: list[str]
    ratios: Vector  # (k,): each component's share of the variance
    correlations: Matrix  # (d, k): of each column with each score
    pattern: Matrix  # (d, k): each column's standardised regression on the scores; the same, if those are uncorrelated
    contributions: Matrix  # (d, k): each column's share of a component; they sum to 1
    communalities: Vector  # (d,): the share of each column's variance that the components carry
    component_correlations: Matrix  # (k, k)

    @property
    def is_oblique(self) -> bool:
        return bool(np.abs(self.component_correlations - np.eye(len(self.names))).max() > 1e-9)

    def top_columns(self, component: int, most: int = 5) -> list[int]:
        """The columns that contribute most to a component, largest first."""
        return self.largest(self.contributions[:, component], most)

    def strongest(self, component: int, most: int) -> list[int]:
        """The columns that load most on a component. Unless they are standardised, others can contribute more."""
        return self.largest(np.abs(self.pattern[:, component]), most)

    def largest(self, sizes: Vector, most: int) -> list[int]:
        order = np.argsort(-sizes.round(12), kind="stable")[:most]
        return [int(column) for column in order if not np.isnan(self.communalities[column])]


def in_order(pattern: Matrix, columns: Iterable[int]) -> list[int]:
    """Grouped by the component that each loads most on, and then the largest loading first."""
    chosen = np.array(sorted(columns), int)
    size = np.abs(pattern[chosen]).round(12)
    group = np.where(np.isnan(size[:, 0]), size.shape[1], size.argmax(axis=1))
    return list(chosen[np.lexsort([-size.max(axis=1), group])].tolist())


def loadings_of(pca: PCA, n_components: int | None = None, rotation: Matrix | None = None) -> Loadings:
    """Of the first components. With `rotation`, (j, j), they are the first of those that it makes of the first j."""
    covariances, correlations = _with_scores(pca, n_components if rotation is None else len(rotation))
    count = n_components or covariances.shape[1]
    if rotation is None:
        shares, carried = pca.components[:count].T ** 2, (correlations**2).sum(axis=1)
        names = component_names(count)
        return Loadings(names, pca.ratios[:count], correlations, correlations, shares, carried, np.eye(count))

    weights, inverse = rotation[:, :count], np.linalg.inv(rotation).T[:, :count]
    squares = (covariances @ inverse) ** 2
    return Loadings(
        names=component_names(count, "RC"),
        ratios=_variances(covariances, rotation)[:count] / pca.total_variance,
        correlations=(correlations @ weights).clip(-1, 1),
        pattern=correlations @ inverse,
        contributions=squares / squares.sum(axis=0),
        communalities=((correlations @ np.linalg.qr(weights).Q) ** 2).sum(axis=1),
        component_correlations=weights.T @ weights,
    )


def rotation_of(pca: PCA, method: Rotation, n_components: int | None = None) -> Matrix:
    """(k, k): from whitened scores to rotated ones, in order of variance, each with its largest loading positive."""
    covariances, correlations = _with_scores(pca, n_components)
    if (rank := np.count_nonzero(pca.eigenvalues)) < covariances.shape[1]:
        remedies = [remedy(f"Rotate the first {rank}", n_components=rank)]
        raise InvalidInput("cannot_rotate", f"Component {rank + 1} has no variance to rotate.", remedies=remedies)
    rotation = rotation_matrix(correlations[pca.varies], method)
    rotation = rotation[:, np.argsort(-_variances(covariances, rotation), kind="stable")]
    return np.ascontiguousarray(rotation * signs_of((correlations[pca.varies] @ np.linalg.inv(rotation).T).T))


def axis_uncertainty(pca: PCA, *, out_of_model: bool = False) -> Vector:
    """(k,): about how many degrees another sample would turn each kept axis, or turn it out of the kept ones' span.

    For normal rows, axis i moves towards axis j with variance λᵢλⱼ ÷ ((n − 1)(λᵢ − λⱼ)²) (Anderson, 1963).
    Eigenvalues that the model does not know are taken as equal, which can only understate it.
    """
    shares, kept = pca.ratios, pca.n_components
    if pca.is_partial and (unknown := min(pca.n_samples - pca.center, len(pca.mean)) - kept):
        shares = np.append(shares, np.full(unknown, (1 - pca.retained_ratio) / unknown))
    variances = np.empty(kept)
    with np.errstate(divide="ignore", invalid="ignore"):
        for axis, own in enumerate(shares[:kept]):
            others = shares[kept:] if out_of_model else np.delete(shares, axis)
            variances[axis] = (own * others / (own - others) ** 2).sum() if own else np.inf
    return np.degrees(np.arctan(np.sqrt(variances / (pca.effective_count - 1))))


def _with_scores(pca: PCA, count: int | None) -> tuple[Matrix, Matrix]:
    """(d, k): the scaled columns' covariances with the first principal scores, whitened; and their correlations."""
    covariances = pca.components[:count].T * np.sqrt(pca.explained_variance[:count])
    return covariances, np.clip(covariances / np.where(pca.varies, pca.std / pca.scale, np.nan)[:, np.newaxis], -1, 1)


def _variances(covariances: Matrix, rotation: Matrix) -> Vector:
    """(k,): the sums of pattern times structure. They add up to the kept variance even if the components correlate."""
    return np.asarray(((covariances @ np.linalg.inv(rotation).T) * (covariances @ rotation)).sum(axis=0))
