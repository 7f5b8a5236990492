"""A seeded sample of rows, in flat memory: each row has a random key, and those with the lowest are kept (bottom-k).

A key depends only on the row's place in the table, so neither the format nor the cuts between blocks change the choice.
"""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.model.encoder import Encoded, Encoder
from app.pipeline.dataset import Dataset
from app.tables.table import Block


def row_keys(first_row: int, count: int) -> Vector:
    """The keys of consecutive rows, uniform in [0, 1). `first_row` counts from 0."""
    return np.random.Generator(np.random.PCG64(0).advance(first_row)).random(count)


class Candidates(NamedTuple):
    """A block's rows. They get their keys when they are added to a sample, since only then is their place known."""

    encoded: Encoded
    eligible: Mask | None  # None if all are


class Sample:
    """Up to `size` rows, in their order, of the `total` that it was drawn from."""

    def __init__(self, size: int, first_row: int = 0) -> None:
        self.size, self._first_row, self.total = size, first_row, 0
        self._lowest = np.ones(size)  # the lowest keys so far, in order; 1 where there is none yet
        self._parts: list[tuple[Any, ...]] = []  # keys, then as in `arrays`

    def __len__(self) -> int:
        return int(np.count_nonzero(self._lowest < 1))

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
            block = later.encoded
            keys = row_keys(self._first_row + self.total, block.matrix.shape[0])
            self.total += len(keys)
            if len(at := self._admit(keys if later.eligible is None else np.where(later.eligible, keys, np.inf))):
                weights = np.ones(len(at)) if block.weights is None else block.weights[at]
                filled = np.zeros(len(at)) if block.gaps is None else block.gaps[at].mean(axis=1)
                self._parts.append((keys[at], block.matrix[at], weights, filled))
        if sum(len(part[0]) for part in self._parts) > 1.5 * self.size:
            self._compacted()

    def _admit(self, keys: Vector) -> Indexes:
        """The places of the keys that are among the lowest so far."""
        self._lowest = np.sort(np.append(self._lowest, keys[keys < self._lowest[-1]]))[: self.size]
        return np.flatnonzero(keys <= self._lowest[-1])

    def _compacted(self) -> tuple[Vector, Matrix, Vector, Vector]:
        if len(self._parts) > 1:
            kept = [map(itemgetter(part[0] <= self._lowest[-1]), part) for part in self._parts]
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
    return cast(Sample, dataset.reduce_numbered(partial(_candidates, encoder), partial(_merged, size)))


def _candidates(encoder: Encoder, block: Block) -> Candidates | Sample:
    encoded = encoder.encode(block)
    eligible = encoded.usable
    if encoder.missing == "estimate" and encoded.gaps is not None:
        eligible = np.asarray(~encoded.gaps.all(axis=1) & (encoded.excluded is None or ~encoded.excluded))
    return Candidates(encoded, eligible)


def _merged(size: int, parts: Iterable[Candidates | Sample], first_row: int = 0) -> Candidates | Sample:
    sample = Sample(size, first_row)
    for part in parts:
        sample.add(part)
    return sample
