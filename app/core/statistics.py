"""How far rows lie from the centre within a model (T²) and from the model itself (Q), and each column's part."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from app.core.arrays import Mask, Matrix, Rows, Vector
from app.core.pca import PCA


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
