"""How far rows lie from the centre within a model (T²) and from the model (Q), and which columns are to blame."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Indexes, Mask, Matrix, Rows, Vector
from app.core.fitting import Recipe
from app.core.pca import PCA

BLAMED_COLUMNS = 3
_NODES = 32  # on the half circle; they give about seven digits
_LEAST_ANGLE = 1e-5
_MOST_LEVERAGE = 1 - 1e-6
_SLIGHT = 0.02  # a share of a column's sum of squares that hardly changes its scale
_CONSTANT = 1e-10  # a share of a column's sum of squares that is only rounding


@dataclass(frozen=True)
class ControlLimits:
    t2: float
    q: float | None  # None when the model leaves no variance out, or does not know how that is spread


@dataclass(frozen=True, eq=False)
class Statistics:
    """Each statistic is a weighted sum of a row's k squared scores and its squared residual. NaN if it is incomplete.

    For a new row the weights, or gains, are 1 ÷ λ for the scores in T², and 1 for the residual in Q.
    """

    axes: Matrix  # (k, d): the components that have variance
    standardised: Matrix  # (n, d)
    scores: Matrix  # (n, k)
    residuals: Matrix  # (n, d)
    squares: Matrix  # (n, k + 1)
    t2_gains: Matrix  # (n, k + 1)
    q_gains: Matrix  # (n, k + 1)
    residual_gains: Matrix  # those of Q, in the fit's own scale
    sole_changes: Mask | None = None  # (n, d), of fitted rows: the cells without which their column is constant

    @classmethod
    def of(cls, pca: PCA, rows: Rows) -> "Statistics":
        axes = pca.components[: np.count_nonzero(pca.explained_variance)]
        standardised = pca.standardise(rows)
        scores = standardised @ axes.T
        residuals = scores @ axes
        np.subtract(standardised, residuals, out=residuals)
        squares = np.column_stack([scores**2, np.einsum("ij,ij->i", residuals, residuals)])
        t2_gains = np.broadcast_to(np.append(1 / pca.eigenvalues[: len(axes)], 0), squares.shape)
        q_gains = np.broadcast_to(np.append(np.zeros(len(axes)), 1), squares.shape)
        return cls(axes, standardised, scores, residuals, squares, t2_gains, q_gains, q_gains)

    @cached_property
    def t2(self) -> Vector:
        return np.asarray(np.einsum("ij,ij->i", self.squares, self.t2_gains))

    @cached_property
    def q(self) -> Vector:
        return np.asarray(np.einsum("ij,ij->i", self.squares, self.q_gains))

    def image(self, gains: Matrix, rows: Mask | slice = slice(None)) -> Matrix:
        """Mz for each of these rows, where zᵀMz is the statistic that has these gains."""
        return (self.scores[rows] * gains[:, :-1]) @ self.axes + self.residuals[rows] * gains[:, -1:]

    def parts(self, limits: ControlLimits, novel: Mask, rows: Mask | slice = slice(None)) -> Matrix:
        """zⱼ (Mz)ⱼ for each column j, which sum to T² ÷ its limit + Q ÷ its limit (Yue and Qin's combined index).

        A fault spreads over the residuals of its column's neighbours, but those have not moved, so their zⱼ is small.
        `novel`, (n, d or more), marks what the fit never saw. Each such cell gets a part that outweighs all the others.
        """
        least = 1e-100  # a calibrated limit can be 0
        gains = self.t2_gains[rows] / max(limits.t2, least)
        if limits.q is not None:
            gains += self.q_gains[rows] / max(limits.q, least)
        parts = np.zeros(novel[rows].shape)
        parts[:, : self.axes.shape[1]] = self.standardised[rows] * self.image(gains, rows)
        return np.where(novel[rows], 1 + np.maximum(parts, 0).sum(axis=1, keepdims=True), parts)


def leaves_variance_out(pca: PCA) -> bool:
    if pca.is_partial:
        return pca.n_components < len(pca.mean) and pca.retained_ratio < 1 - 1e-9
    return bool(pca.eigenvalues[pca.n_components :].any())


def has_q(pca: PCA) -> bool:
    """Whether a normal new row has a residual. It does under every component too, if the rows were too few."""
    spanned = np.count_nonzero(pca.explained_variance)
    return leaves_variance_out(pca) or bool(pca.n_samples - pca.center == spanned < pca.varies.sum())


@dataclass(frozen=True, eq=False)
class Anomalies:
    """An incomplete row has NaN statistics and is not flagged. The arrays after `flagged` cover the f flagged rows."""

    t2: Vector  # (n,)
    q: Vector  # (n,)
    flagged: Mask  # (n,)
    blamed: Indexes  # (f, ≤ 3): the columns with the largest parts in the statistics; from d on, those of `novel`
    contributions: Matrix  # (f, ≤ 3): their shares of all the positive parts
    deviations: Matrix  # (f, ≤ 3): their signed sds from the mean; NaN for a column that was constant
    seen: Matrix  # (f, ≤ 3): their cells, in the columns' units
    expected: Matrix  # (f, ≤ 3): the cells' reconstruction where Q is to blame, and the mean where T² is


def find_anomalies(pca: PCA, rows: Matrix, limits: ControlLimits, statistics: Statistics, novel: Mask) -> Anomalies:
    """A row is flagged if it is over either limit, or if `novel`, (n, d or more), marks any of its cells."""
    t2, q, q_limit = statistics.t2, statistics.q, np.inf if limits.q is None else limits.q
    flagged = (t2 > limits.t2) | (q > q_limit) | novel.any(axis=1)
    parts = np.maximum(statistics.parts(limits, novel, flagged), 0)
    blamed = np.argsort(-parts, axis=1, kind="stable")[:, :BLAMED_COLUMNS]
    shares = np.take_along_axis(parts, blamed, axis=1) / parts.sum(axis=1, keepdims=True)

    def of_blamed(cells: Matrix) -> Matrix:
        within = np.take_along_axis(cells, np.minimum(blamed, rows.shape[1] - 1), axis=1)
        return np.where(blamed < rows.shape[1], within, np.nan)

    with np.errstate(divide="ignore", invalid="ignore"):  # a calibrated limit can be 0
        by_q = ((q / q_limit > t2 / limits.t2) | (t2 <= limits.t2))[flagged, np.newaxis]
    errors = statistics.image(statistics.residual_gains[flagged], flagged) * pca.scale
    in_sds = statistics.standardised[flagged] * (pca.scale / np.where(pca.varies, pca.std, np.nan))
    cells = in_sds, rows[flagged], np.where(by_q, rows[flagged] - errors, pca.mean)
    return Anomalies(t2, q, flagged, blamed, shares, *map(of_blamed, cells))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """T² and Q of a fitted row, as the model of all the other rows would give them, without fitting that model.

    Leaving out a row with scores t turns the covariance Λ into A = Λ − γ ttᵀ. By Sherman and Morrison's formula,

        (ζ − A)⁻¹ t = (ζ − Λ)⁻¹ t ÷ (1 + γ g(ζ)),   where g(ζ) = Σⱼ tⱼ² ÷ (ζ − λⱼ).

    The eigenvalues of A interlace those of Λ, so for every row the circle |ζ| = λₖ₊₁ parts the k kept from the rest.
    With P the projection onto the kept, Cauchy's integral formula makes both statistics means over that circle:

        (I − P) t = mean of ζ (ζ − A)⁻¹ t        A⁻¹P t = −mean of (ζ − A)⁻¹ t

    A model has only its first k axes, so a row's residual is taken to be spread over the others as the variance is.
    """

    pca: PCA
    recipe: Recipe
    residual_eigenvalue: float | None = None  # Σλ² ÷ Σλ over the components left out, if the PCA does not list them

    @cached_property
    def kept(self) -> Vector:
        return self.pca.explained_variance[self.pca.explained_variance > 0]

    def statistics(self, rows: Rows, shares: Vector) -> Statistics:
        """`shares` are the rows' weights over the fit's total weight. A row whose share is 0 is scored as a new one."""
        fitted = Statistics.of(self.pca, rows)
        t2_gains, q_gains = self.gains(fitted.squares, shares)
        is_new = shares == 0
        t2_gains[is_new], q_gains[is_new] = fitted.t2_gains[is_new], fitted.q_gains[is_new]
        rescaling, sole_changes = self._rescaling(fitted.standardised, shares)
        found = replace(fitted, t2_gains=t2_gains, q_gains=q_gains, residual_gains=q_gains, sole_changes=sole_changes)
        if rescaling is not None:
            errors = fitted.image(q_gains) ** 2 if has_q(self.pca) else fitted.standardised**2
            factors = (np.einsum("ij,ij->i", errors, rescaling) + 1e-300) / (errors.sum(axis=1) + 1e-300)
            found = replace(found, t2_gains=t2_gains * factors[:, np.newaxis], q_gains=q_gains * factors[:, np.newaxis])
        return found

    def gains(self, squares: Matrix, shares: Vector) -> tuple[Matrix, Matrix]:
        """The gains of `Statistics` in T² and in Q, with the columns scaled as they were in the fit."""
        nodes, weights, resolvents, inverses = self._contour
        removed = squares * self._downdate(shares)
        # No row has a leverage over 1, but rounding or the assumed spread of its residual can give it one.
        leverage = removed[:, :-1] @ inverses[:-1]
        removed[:, :-1] *= _MOST_LEVERAGE / np.maximum(leverage, _MOST_LEVERAGE)[:, np.newaxis]
        fitting = np.minimum(np.maximum(1 - leverage, 0) / (removed[:, -1] * inverses[-1] + 1e-300), 1)
        removed[:, -1] *= fitting

        # Complex arrays are viewed as pairs of reals, so that BLAS computes only the real parts that are wanted.
        terms = (weights / (1 + (removed @ resolvents.view(np.float64)).view(np.complex128))).view(np.float64)
        t2, q = (terms @ np.conj(factor * resolvents).view(np.float64).T for factor in (-1, nodes))
        t2[:, -1] *= fitting  # this gain is negative, and only that much of the residual is in step with it
        shift = (1 - shares[:, np.newaxis] * self.pca.center) ** -2.0  # the mean of the other rows is further away
        return t2 * (shift * self._remaining(shares)), q * shift

    def _rescaling(self, standardised: Matrix, shares: Vector) -> tuple[Matrix | None, Mask]:
        """(n, d): each column's squared scale over what it would be without the row; and where it is then constant."""
        pca, numeric = self.pca, len(self.pca.mean) - self.recipe.indicators
        own = np.square(standardised)
        own *= (pca.scale / np.where(pca.varies, pca.std, np.inf)) ** 2
        own *= self._downdate(shares)  # each cell's share of its column's sum of squares
        sole_changes = own > 1 - _CONSTANT
        if not pca.center or self.recipe.scaling == "none" or not (own > _SLIGHT).any():
            return None, sole_changes
        left = np.subtract(1, own, out=own)
        rescaling = np.divide(self._remaining(shares), np.maximum(left, _CONSTANT, out=left), out=left)
        if self.recipe.scaling == "pareto":
            np.sqrt(rescaling, out=rescaling)
        np.copyto(rescaling, pca.scale**2, where=sole_changes)  # a constant column is left in its own units
        rescaling[:, numeric:] = 1
        return rescaling, sole_changes

    def _downdate(self, shares: Vector) -> Matrix:
        """(n, 1): γ."""
        return (shares / (1 - shares * self.pca.center) / (1 - 1 / self.pca.effective_count))[:, np.newaxis]

    def _remaining(self, shares: Vector) -> Matrix:
        """(n, 1): the share of the degrees of freedom that the other rows have."""
        return np.maximum(1 - shares / (1 - 1 / self.pca.effective_count), 1e-3)[:, np.newaxis]

    @cached_property
    def _contour(self) -> tuple[NDArray[Any], Vector, NDArray[Any], Vector]:
        """ζ and its weights; then 1 ÷ (ζ − λ) and 1 ÷ λ for each kept λ, and last their means over the others."""
        others, shares = self._left_out()
        if len(others):  # just outside λₖ₊₁, which a light row hardly moves
            radius = others.max() * min(1.001, np.sqrt(self.kept[-1] / others.max()))
        else:
            radius = self.kept[-1] * (1e-3 if has_q(self.pca) else 1e-9)
        angles, weights = _quadrature()
        nodes = radius * np.exp(1j * angles)
        resolvents = np.vstack([1 / (nodes - self.kept[:, np.newaxis]), shares @ (1 / (nodes - others[:, np.newaxis]))])
        return nodes, weights, resolvents, np.append(1 / self.kept, shares @ (1 / others))

    def _left_out(self) -> tuple[Vector, Vector]:
        """The eigenvalues after the kept ones, and each one's share of their sum."""
        if self.residual_eigenvalue:
            # For noise those shares lie on a semicircle, by Marchenko and Pastur's law. It must end by the last kept.
            pca, centre = self.pca, min(self.residual_eigenvalue, self.kept[-1])
            count = min(pca.n_samples - pca.center, int(pca.varies.sum())) - len(self.kept)
            mean = np.clip((pca.total_variance - self.kept.sum()) / max(count, 1), 0, centre)
            radius, angles = min(2 * np.sqrt(mean * (centre - mean)), self.kept[-1] - centre), np.arange(1, 33) / 33
            values, shares = centre + radius * np.cos(np.pi * angles), np.sin(np.pi * angles) ** 2
        else:
            values = shares = self.pca.eigenvalues[len(self.kept) : np.count_nonzero(self.pca.eigenvalues)]
        return values, shares / shares.sum()


@cache
def _quadrature() -> tuple[Vector, Vector]:
    """Angles in (0, π) and weights that sum to 1: Gauss and Legendre's in log θ, since poles crowd towards θ = 0."""
    points, weights = np.polynomial.legendre.leggauss(_NODES)
    half_span = np.log(np.pi / _LEAST_ANGLE) / 2
    angles = np.pi * np.exp((points - 1) * half_span)
    weights = weights * angles * half_span / np.pi
    weights[0] += _LEAST_ANGLE / np.pi
    return angles, weights
