"""Warnings that other options would suit the table: it holds counts, vectors of length 1, or one large column."""

from typing import Any

import numpy as np

from app.core.summary import ColumnStats, Moments, moments_of
from app.errors import Notice, remedy
from app.model.encoder import Encoded, Encoder
from app.model.model import Model
from app.pipeline.checks import dominant_column

_FEWEST_COUNT_COLUMNS = 10
_UNEVEN = 5  # the most common thing counted, over the median one. Marks and ratings are far more even
_FOLLOWS = 0.7  # the R² from which a component is the rows' totals
_FEWEST_VECTOR_COLUMNS = 64
_FOR_COUNTS = remedy(
    "Compare the logarithms of counts per million", preprocess="cpm,log1p", scaling="none", most_variable=500
)


def totals_if_counts(encoder: Encoder, encoded: Encoded, rows: Any, weights: Any) -> Moments | None:
    """The moments of the rows' totals, if the block starts with counts that no step evens out."""
    if len(encoder.numeric) < _FEWEST_COUNT_COLUMNS or encoder.preprocessing.needs_whole_row or encoder.levels:
        return None
    first = encoded.values[:8] if isinstance(encoded.values, np.ndarray) else encoded.values.data[:1000]
    if (np.floor(np.abs(first)) > first).any() or (np.floor(first) < first).any():  # a missing value passes
        return None
    return moments_of(np.asarray(rows.sum(axis=1, dtype=np.float64)).reshape(-1, 1), weights)


def hints(model: Model, columns: ColumnStats, row_totals: Moments | None) -> list[Notice]:
    if not model.spec.center:
        return []
    names = model.encoder.numeric
    dominant = list(dominant_column(names, (model.pca.std / model.pca.scale)[: len(names)])) if names else []
    if row_totals and row_totals.count == columns.count and _follows_totals(model, row_totals):
        message = "The first component follows the rows' totals, so it shows how much was counted, and not what."
        return [Notice("size_effect", message, remedies=[_FOR_COUNTS]), *dominant]
    if model.spec.vector_column or _have_length_1(columns):
        message = "The vectors were centred, which changes the angles between them and so what a search finds."
        keep = remedy("Keep the origin", center=False, scaling="none")
        return [Notice("centered_vectors", message, list(filter(None, [model.spec.vector_column])), [keep]), *dominant]
    return dominant


def _follows_totals(model: Model, row_totals: Moments) -> bool:
    """A score's covariance with a column is its eigenvalue times the column's entry and scale; totals are sums."""
    pca = model.pca
    typical = model.encoder.preprocessing.invert(pca.mean)
    with np.errstate(all="ignore"):
        r_squared = pca.eigenvalues[0] * (pca.components[0] @ pca.scale / row_totals.std[0]) ** 2
    return bool(row_totals.varies[0] and r_squared > _FOLLOWS and typical.max() > max(_UNEVEN * np.median(typical), 5))


def _have_length_1(columns: ColumnStats) -> bool:
    squared_length = columns.mean @ columns.mean + columns.squares.sum() / columns.total_weight
    return columns.width >= _FEWEST_VECTOR_COLUMNS and bool(abs(squared_length - 1) < 2e-3)  # float16's rounding
