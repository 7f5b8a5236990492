"""Rotations towards simple structure, in which each column follows few components.

Varimax and oblimin are found by gradient projection (Jennrich, 2001 and 2002): a step takes a rotation T to T(I + E),
and back onto the rotations. E comes from L-BFGS, scaled by the Hessian's diagonal so that weak components turn as
quickly as strong ones. The criteria have local optima, so several starts descend together and the best goes on.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Matrix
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
