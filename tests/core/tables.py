"""Seeded tables that are hard for PCA, each in its own way."""

from typing import get_args

import numpy as np

from app.core.fitting import Recipe, Scaling, fit
from app.core.summary import summarise

SCALINGS = get_args(Scaling)


def correlated(rows, columns, seed=0):
    """Columns of unequal sizes and means that share a few factors."""
    random = np.random.default_rng(seed)
    shared = random.normal(size=(rows, 3)) @ random.normal(size=(3, columns))
    noisy = shared + random.normal(size=(rows, columns))
    return noisy * random.uniform(0.5, 5, columns) + random.uniform(-20, 20, columns)


def weights_for(rows):
    return np.random.default_rng(1).uniform(0.2, 3, rows)


def with_singular_values(rows, columns, values, seed=0):
    """A centred table with just these singular values, along random axes."""
    random = np.random.default_rng(seed)
    left = random.normal(size=(rows, len(values)))
    right = random.normal(size=(columns, len(values)))
    return np.linalg.qr(left - left.mean(axis=0)).Q * values @ np.linalg.qr(right).Q.T


def ill_conditioned(rows, columns, seed=0):
    return with_singular_values(rows, columns, np.logspace(0, -8, min(rows - 1, columns)), seed)


def uncorrelated(columns):
    """A full factorial design, whose correlations are exactly 0."""
    return np.indices([2] * columns).reshape(columns, -1).T.astype(float)


# Each table, with its rank.
HARD = {
    "tall": (correlated(300, 8), 8),
    "wide": (correlated(12, 90), 11),
    "square": (correlated(9, 9), 8),
    "just tall": (correlated(10, 9), 9),
    "two rows": (correlated(2, 5), 1),
    "one column": (correlated(20, 1), 1),
    "many blocks": (correlated(40_000, 4), 4),
    "rank-deficient": (correlated(200, 3) @ correlated(3, 7, seed=1), 3),
    "wide and rank-deficient": (correlated(10, 3) @ correlated(3, 40, seed=1), 3),
    "offset by 1e8": (correlated(300, 6) + 1e8, 6),
    "offset by 1.7e12": (correlated(300, 6) + 1.7e12, 6),
    "wide and offset": (correlated(8, 30) + 1.7e12, 7),
}


def fitted(rows, **recipe):
    """The PCA of rows that can be read again."""
    return fit(summarise(rows), Recipe(**recipe), lambda centre, rotation: summarise((rows - centre) @ rotation)).pca
