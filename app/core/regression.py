"""Predicting a target from the scores. All of it follows from a joint summary: of the d columns, then the m targets.

A target of classes is m indicator columns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from app.cancellation import check_cancelled
from app.core.arrays import Matrix, Vector
from app.core.fitting import Recipe, decompose
from app.core.pca import PCA
from app.core.summary import Summary, merge

FOLDS = 10
MOST_COUNTS = 50
_DEPENDENT = 1e-12  # the share of a score's variance under which earlier scores leave it nothing to add
_RIDGE = 1e-10  # of each score's variance, so that classes with no spread along it are still told apart by it


@dataclass(frozen=True, eq=False)
class Regression:
    """Outputs = unrotated scores @ coefficients + intercepts. For classes, their softmax gives the probabilities."""

    coefficients: Matrix  # (k, m)
    intercepts: Vector  # (m,)
    has_classes: bool
    cv_rmse: Sequence[float] = ()  # for counts 1, 2, …

    def predict(self, scores: Matrix) -> Matrix:
        outputs = scores @ self.coefficients + self.intercepts
        if not self.has_classes:
            return outputs
        odds = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def in_columns(self, pca: PCA) -> tuple[Matrix, Vector]:
        """The coefficients, (m, d), and intercepts that give the same outputs from the columns in their own units."""
        coefficients = pca.unrotated.projection @ self.coefficients
        return np.ascontiguousarray(coefficients.T), self.intercepts - pca.mean @ coefficients


def regress(joint: Summary, pca: PCA, *, has_classes: bool) -> Regression:
    """Principal component regression, or linear discriminant analysis of the scores."""
    width, rank = len(pca.mean), int(np.count_nonzero(pca.explained_variance))
    projection = pca.unrotated.projection[:, :rank]
    scatter = _scatter_of_scores(joint, projection)
    score_mean, target_mean = (joint.mean[:width] - pca.mean) @ projection, joint.mean[width:]
    if has_classes:
        coefficients, at_mean = _discriminants(scatter, target_mean, joint)
    else:
        *_, coefficients = _nested_least_squares(scatter, rank)
        at_mean = target_mean
    intercepts = at_mean - score_mean @ coefficients
    return Regression(np.pad(coefficients, ((0, pca.n_components - rank), (0, 0))), intercepts, has_classes)


def cross_validate(
    folds: Sequence[Summary], recipe: Recipe, n_targets: int, columns: Sequence[Sequence[int]] | None = None
) -> Vector:
    """The root mean squared error of held-out targets, for 1, 2, … components. Empty if the rows are too few.

    Each fold is predicted by the others, with their own scaling and components, and their own `columns` if given.
    """
    errors = []
    for number, held_out in enumerate(folds):
        check_cancelled()
        training = merge(fold for fold in folds if fold is not held_out)
        if columns:
            training, held_out = training.select(columns[number]), held_out.select(columns[number])
        errors.append(_held_out_errors(training, held_out, recipe, n_targets))
    tried = min(map(len, errors))
    squares = np.sum([each[:tried] for each in errors], axis=0)
    return np.asarray(np.sqrt(np.maximum(squares, 0) / (n_targets * sum(fold.total_weight for fold in folds))))


def best_count(cv_rmse: Sequence[float]) -> int:
    """The count of least error. Of those that differ only by rounding, the smallest."""
    squares = np.square(cv_rmse)
    return int(np.argmax(squares <= squares.min() + _DEPENDENT * squares[0])) + 1


def _held_out_errors(training: Summary, held_out: Summary, recipe: Recipe, n_targets: int) -> list[float]:
    analysed = training.select(range(training.width - n_targets))
    analysed = analysed if recipe.center else analysed.about_zero()
    if training.count <= n_targets or not analysed.varies.any():
        return []
    scale = recipe.scale_of(analysed)
    spectrum = decompose(analysed, scale)
    count = min(int(np.count_nonzero(spectrum.eigenvalues)), training.count - n_targets, MOST_COUNTS)
    projection = (spectrum.axes(count) * analysed.varies / scale).T

    # About the training mean, the held-out rows' scatter gains Σw × shift × shiftᵀ.
    shift = (held_out.origin - training.origin) + (held_out.offset - training.offset)
    shift = np.append(shift[:-n_targets] @ projection, shift[-n_targets:])
    scatter = _scatter_of_scores(held_out, projection) + held_out.total_weight * np.outer(shift, shift)
    scores, cross, targets = scatter[:count, :count], scatter[:count, count:], scatter[count:, count:]
    return [
        float(np.trace(targets) + np.vdot(b, scores[:k, :k] @ b - 2 * cross[:k]))  # Σ w‖y − Bᵀt‖²
        for k, b in enumerate(_nested_least_squares(_scatter_of_scores(training, projection), count), 1)
    ]


def _scatter_of_scores(joint: Summary, projection: Matrix) -> Matrix:
    """(k + m, k + m): the scatter of the scores and the targets."""
    width, count = projection.shape
    n_targets = joint.width - width
    basis = np.zeros((count + n_targets, joint.width))
    basis[:count, :width], basis[count:, width:] = projection.T, np.eye(n_targets)
    return joint.times(basis) @ basis.T


def _nested_least_squares(scatter: Matrix, count: int) -> Iterator[Matrix]:
    """The coefficients, (k, m), of the targets on the first k scores, for k = 1 to `count`, by Gauss–Jordan steps.

    Centred scores are uncorrelated, but those of an uncentred model are not.
    """
    equations = scatter[:count].copy()
    for k in range(count):
        if equations[k, k] > _DEPENDENT * scatter[k, k]:
            pivot = equations[k] / equations[k, k]
            equations -= np.outer(equations[:, k], pivot)
            equations[k] = pivot
        else:
            equations[k] = 0
        yield equations[: k + 1, count:].copy()


def _discriminants(scatter: Matrix, priors: Vector, joint: Summary) -> tuple[Matrix, Vector]:
    """Fisher's: Σ⁻¹μ, and −½μᵀΣ⁻¹μ + log prior, with Σ the pooled covariance and μ a class's mean less that of all."""
    count = len(scatter) - len(priors)
    total, cross = scatter[:count, :count], scatter[:count, count:]
    means = cross / (priors * joint.total_weight)
    degrees_of_freedom = joint.total_weight * max(joint.effective_count - len(priors), 1) / joint.effective_count
    within = total - means @ cross.T + np.diag(_RIDGE * total.diagonal() + (total.diagonal() == 0))
    coefficients = np.linalg.solve(within / degrees_of_freedom, means)
    return coefficients, np.log(priors) - (means * coefficients).sum(axis=0) / 2
