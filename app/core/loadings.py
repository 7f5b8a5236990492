"""What each component means in terms of the columns, and rotations that make each column follow few components."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Matrix, Vector
from app.core.pca import PCA, component_names, signs_of
from app.errors import InvalidInput, remedy

Rotation = Literal["none", "varimax", "promax", "oblimin"]

_PROMAX_POWER = 4
_STARTS = 12
_TRIAL_STEPS = 25  # that every start takes before the best is chosen
_FEWEST_STEPS = 40  # even plain structure needs these, so a shape that affords fewer is refused at once
_MOST_STEPS = 2000
_WORK = 1e10  # multiplications to spend before giving up: under a second
_MEMORY = 5  # of L-BFGS, in steps
_AIM, _CONVERGED = 1e-9, 1e-6  # for the gradient's length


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


class _Points(NamedTuple):
    """One rotation for each start, with the criterion to minimise and its derivatives by E."""

    rotations: Matrix  # (starts, k, k)
    values: Matrix  # (starts, 1, 1)
    gradients: Matrix  # (starts, k, k)
    curvatures: Matrix  # (starts, k, k): roughly the Hessian's diagonal


_Criterion = Callable[[Matrix, Matrix], _Points]  # of the loadings, and of matrices that are nearly rotations


def rotation_matrix(loadings: Matrix, method: Rotation) -> Matrix:
    """(k, k): W, for which uncorrelated scores of variance 1 times W are the rotated scores, of variance 1 too.

    With A the (d, k) loadings, the pattern is A W⁻ᵀ, the structure is A W, and the components' correlations are WᵀW.
    """
    length = np.linalg.norm(loadings, axis=1, keepdims=True)
    normalised = loadings / np.where(length > 1e-12, length, np.inf)  # Kaiser's normalisation
    best = _minimum(_quartimin if method == "oblimin" else _varimax, normalised)
    return best @ _promax(loadings @ best) if method == "promax" else best


def _promax(pattern: Matrix) -> Matrix:
    """Hendrickson and White (1964): the oblique least-squares fit to a power of the varimax loadings."""
    target = pattern * np.abs(pattern / np.abs(pattern).max(axis=0)) ** (_PROMAX_POWER - 1)
    weights = np.linalg.inv(np.linalg.lstsq(pattern, target)[0]).T
    return np.asarray(weights / np.linalg.norm(weights, axis=0))


def _varimax(loadings: Matrix, near: Matrix) -> _Points:
    """Minus the variance of each component's squared loadings, summed (Kaiser, 1958)."""
    q, r = np.linalg.qr(near)
    rotations = q * np.sign(r.diagonal(axis1=1, axis2=2))[:, np.newaxis]
    pattern = rotations.mT @ loadings.T
    squares = pattern**2
    squares -= squares.mean(axis=2, keepdims=True)
    variances = np.vecdot(squares, squares)[..., np.newaxis] / len(loadings)
    slopes = (pattern * squares) @ pattern.mT * (2 / len(loadings))
    return _Points(rotations, -variances.sum(axis=1, keepdims=True), slopes - slopes.mT, 2 * (variances + variances.mT))


def _quartimin(loadings: Matrix, near: Matrix) -> _Points:
    """Oblimin with γ = 0: the mean, over the columns, of the products of their squared loadings in pairs."""
    rotations = near / np.linalg.norm(near, axis=1, keepdims=True)
    pattern = np.linalg.inv(rotations) @ loadings.T
    squares = pattern**2
    others = (squares.sum(axis=1, keepdims=True) - squares) * (4 / len(loadings))
    slopes = -(pattern * others) @ pattern.mT
    gradients = slopes - rotations.mT @ rotations * slopes.diagonal(axis1=1, axis2=2)[:, np.newaxis]
    return _Points(rotations, _dots(squares, others) / 4, gradients, others @ squares.mT)


def _minimum(criterion: _Criterion, loadings: Matrix) -> Matrix:
    """By gradient projection (Jennrich, 2001 and 2002): a step takes a rotation T to T(I + E), and back onto rotations.

    E comes from L-BFGS, scaled by the Hessian's diagonal so that weak components turn as quickly as strong ones. The
    criteria have local optima, so several starts descend together and the best goes on.
    """
    width, count = loadings.shape
    steps = min(int(_WORK / (count * (5 * count + 100) * (width + 5 * count))), _MOST_STEPS)
    if steps >= _FEWEST_STEPS:
        shape = min(max(steps // (3 * _TRIAL_STEPS), 1), _STARTS), count, count
        found = _descend(criterion, loadings, np.linalg.qr(np.random.default_rng(0).normal(size=shape)).Q, _TRIAL_STEPS)
        found = _descend(criterion, loadings, found.rotations[[found.values.argmin()]], steps)
        if np.linalg.norm(found.gradients) < _CONVERGED:
            return np.asarray(found.rotations[0])
    detail = f"Rotating {count} components of {width} columns is too costly: they are too many, or mostly noise."
    fewer = min(count // 2, 10)
    raise InvalidInput("rotation_too_costly", detail, remedies=[remedy(f"Rotate {fewer}", n_components=fewer)])


def _descend(criterion: _Criterion, loadings: Matrix, starts: Matrix, steps: int) -> _Points:
    """A step that would raise the criterion is not taken, and the next is shorter."""
    here, sizes = criterion(loadings, starts), np.ones((len(starts), 1, 1))
    history: deque[tuple[Matrix, Matrix, Matrix]] = deque(maxlen=_MEMORY)
    for _ in range(steps):
        check_cancelled()
        if _dots(here.gradients, here.gradients).max() < _AIM**2:
            break
        moves = -_direction(here, history)
        moves *= sizes / np.abs(2 * moves).max(axis=(1, 2), keepdims=True).clip(min=1)
        there = criterion(loadings, here.rotations + here.rotations @ moves)
        changes, taken = there.gradients - here.gradients, there.values <= here.values + 1e-14
        products = _dots(moves, changes)
        history.append((moves, changes, 1 / np.where(products > 1e-40, products, np.inf)))
        sizes = np.where(taken, 1, sizes / 4)
        here = there if taken.all() else _Points(*(np.where(taken, *pair) for pair in zip(there, here, strict=True)))
    return here


def _direction(here: _Points, history: Sequence[tuple[Matrix, Matrix, Matrix]]) -> Matrix:
    """L-BFGS's two loops (Nocedal, 1980): the gradient times the inverse Hessian that the last steps suggest."""
    direction, weights = here.gradients.copy(), []
    for move, change, inverse in reversed(history):
        weights.append(inverse * _dots(move, direction))
        direction -= weights[-1] * change
    direction /= here.curvatures + 1e-9
    for move, change, inverse in history:
        direction += (weights.pop() - inverse * _dots(change, direction)) * move
    return direction


def _dots(left: Matrix, right: Matrix) -> Matrix:
    """(starts, 1, 1): each start's inner product."""
    return left.reshape(len(left), 1, -1) @ right.reshape(len(left), -1, 1)
