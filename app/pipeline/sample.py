"""A seeded sample of rows, in flat memory: each row has a random key, and those with the lowest are kept (bottom-k).

A key depends only on the row's place in the table, so neither the format nor the cuts between blocks change the choice.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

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
    missing: Mask | None = None  # (n, inputs): the cells that were filled


@dataclass(eq=False)
class Sample:
    """Up to `size` rows, in their order."""

    size: int
    first_row: int = 0
    total: int = 0  # the rows that it was drawn from
    _lowest: Vector = field(default_factory=lambda: np.empty(0))  # the keys of the rows that are kept so far
    _parts: list[tuple[Any, ...]] = field(default_factory=list)  # keys, then as in `arrays`

    def __len__(self) -> int:
        return len(self._lowest)

    @property
    def arrays(self) -> tuple[Matrix, Vector, Vector]:
        """The rows, which are sparse if the blocks were; their weights; and the share of each that was filled."""
        return self._compacted()[1:]

    @property
    def rows(self) -> Matrix:
        return dense(self.arrays[0])

    @property
    def weights(self) -> Vector:
        return self.arrays[1]

    def add(self, later: "Candidates | Sample") -> None:
        if isinstance(later, Sample):
            self._parts += later._parts
            self._admit(later._lowest)
            self.total += later.total
        else:
            keys = row_keys(self.first_row + self.total, later.rows.shape[0])
            self.total += len(keys)
            eligible = np.flatnonzero((keys <= self._highest) & (later.eligible is None or later.eligible))
            self._admit(keys[eligible])
            if len(at := eligible[keys[eligible] <= self._highest]):
                weights = np.ones(len(at)) if later.weights is None else later.weights[at]
                filled = np.zeros(len(at)) if later.missing is None else later.missing[at].mean(axis=1)
                self._parts.append((keys[at], later.rows[at], weights, filled))
        if sum(len(part[0]) for part in self._parts) > 3 * self.size:
            self._compacted()

    @property
    def _highest(self) -> float:
        """No key above this can be kept any more."""
        return float(self._lowest[-1]) if len(self._lowest) == self.size else 1.0

    def _admit(self, keys: Vector) -> None:
        self._lowest = np.sort(np.append(self._lowest, keys))[: self.size]

    def _compacted(self) -> tuple[Vector, Matrix, Vector, Vector]:
        if len(self._parts) > 1:
            kept = [[array[part[0] <= self._highest] for array in part] for part in self._parts]
            # The parts of a job that was not counted share their keys, so more than `size` can tie.
            self._parts = [tuple(_stacked(arrays)[: self.size] for arrays in zip(*kept, strict=True))]
        return self._parts[0]


def _stacked(arrays: tuple[Any, ...]) -> Any:
    if isinstance(arrays[0], np.ndarray):
        return np.concatenate(arrays)
    from scipy.sparse import vstack  # loaded already, if the rows are sparse

    return vstack(arrays, "csr")


def dense(rows: Any) -> Matrix:
    return np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)


def draw_sample(dataset: Dataset, encoder: Encoder, size: int) -> Sample:
    """Up to `size` encoded rows. Under missing=estimate they keep their missing values."""
    sample = dataset.reduce_numbered(partial(_candidates, encoder), partial(_merged, size))
    assert isinstance(sample, Sample)
    return sample


def _candidates(encoder: Encoder, block: Block) -> Candidates | Sample:
    encoded = encoder.encode(block)
    eligible = encoded.usable
    if encoder.missing == "estimate" and encoded.gaps is not None:
        eligible = np.asarray(~encoded.gaps.all(axis=1) & (encoded.excluded is None or ~encoded.excluded))
    return Candidates(encoded.matrix, encoded.weights, eligible)


def _merged(size: int, parts: Iterable[Candidates | Sample], first_row: int = 0) -> Candidates | Sample:
    sample = Sample(size, first_row)
    for part in parts:
        sample.add(part)
    return sample
