"""A seeded sample of rows, in flat memory: each row has a random key, and those with the lowest are kept (bottom-k).

A key depends only on the row's place in the table, so neither the format nor the cuts between blocks change the choice.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from app.core.arrays import Mask, Matrix, Vector
from app.model.encoder import Encoder
from app.pipeline.dataset import Dataset
from app.tables.table import Block


def row_keys(first_row: int, count: int) -> Vector:
    """The keys of consecutive rows, uniform in [0, 1). `first_row` counts from 0."""
    return np.random.Generator(np.random.PCG64(0).advance(first_row)).random(count)


@dataclass(frozen=True, eq=False)
class Candidates:
    """A block's rows. They get their keys when they are added to a sample, since only then is their place known."""

    rows: Matrix
    weights: Vector | None
    eligible: Mask | None  # None if all are


@dataclass(eq=False)
class Sample:
    """Up to `size` rows, in their order."""

    size: int
    first_row: int = 0
    total: int = 0  # the rows that it was drawn from
    _highest: float = 1.0  # no key above this can be kept any more
    _parts: list[tuple[Vector, Matrix, Vector]] = field(default_factory=list)  # keys, rows and weights

    def __len__(self) -> int:
        return min(self._held, self.size)

    @property
    def rows(self) -> Matrix:
        return self._compacted()[1]

    @property
    def weights(self) -> Vector:
        return self._compacted()[2]

    def add(self, later: "Candidates | Sample") -> None:
        if isinstance(later, Sample):
            for keys, rows, weights in later._parts:
                self._take(keys, rows, weights)
            self.total += later.total
        else:
            keys = row_keys(self.first_row + self.total, later.rows.shape[0])
            self._take(keys if later.eligible is None else keys + 2 * ~later.eligible, later.rows, later.weights)
            self.total += len(keys)

    def _take(self, keys: Vector, rows: Matrix, weights: Vector | None) -> None:
        if len(chosen := np.flatnonzero(keys <= self._highest)):
            self._parts.append(
                (keys[chosen], rows[chosen], np.ones(len(chosen)) if weights is None else weights[chosen])
            )
        if self._held > 2 * self.size:
            self._highest = self._compacted()[0].max()

    @property
    def _held(self) -> int:
        return sum(len(keys) for keys, _, _ in self._parts)

    def _compacted(self) -> tuple[Vector, Matrix, Vector]:
        keys, rows, weights = (np.concatenate(arrays, dtype=np.float64) for arrays in zip(*self._parts, strict=True))
        kept = np.sort(np.argsort(keys, kind="stable")[: self.size])
        self._parts = [(keys[kept], rows[kept], weights[kept])]
        return self._parts[0]


def draw_sample(dataset: Dataset, encoder: Encoder, size: int) -> Sample:
    """Up to `size` encoded rows. Under missing=estimate they keep their missing values."""
    sample = dataset.reduce_numbered(partial(_candidates, encoder), partial(_merged, size))
    assert isinstance(sample, Sample)
    return sample


def _candidates(encoder: Encoder, block: Block) -> Candidates | Sample:
    encoded = encoder.encode(block)
    eligible = encoded.usable
    if encoder.missing == "estimate" and encoded.gaps is not None:
        eligible = np.asarray(~encoded.gaps.all(axis=1) & (encoded.weights is None or encoded.weights > 0))
    return Candidates(encoded.matrix, encoded.weights, eligible)


def _merged(size: int, parts: Iterable[Candidates | Sample], first_row: int = 0) -> Candidates | Sample:
    sample = Sample(size, first_row)
    for part in parts:
        sample.add(part)
    return sample
