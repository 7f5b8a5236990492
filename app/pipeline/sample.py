"""A seeded sample of a fit's rows, in flat memory: each row draws a random key, and the lowest are kept (bottom-k)."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.model.encoder import Encoder
from app.pipeline.dataset import Dataset
from app.tables.table import Block


@dataclass(frozen=True, eq=False)
class Sample:
    total: int  # the rows that it was drawn from
    keys: Vector
    rows: Matrix
    weights: Vector

    def only(self, kept: Mask | Indexes) -> "Sample":
        return Sample(self.total, self.keys[kept], self.rows[kept], self.weights[kept])


def draw_sample(dataset: Dataset, encoder: Encoder, size: int) -> Sample | None:
    """Up to `size` encoded rows in their order, if there are any. Under missing=estimate they keep their gaps."""
    sample: Sample | None = dataset.reduce(partial(_draw, encoder), partial(_merged, size))
    return sample


def _draw(encoder: Encoder, block: Block) -> Sample | None:
    encoded = encoder.encode(block)
    weights = np.ones(len(encoded.matrix)) if encoded.weights is None else encoded.weights
    kept = encoded.usable
    if encoder.missing == "estimate" and encoded.gaps is not None:
        kept = (weights > 0) & ~encoded.gaps.all(axis=1)
    # A block does not know its place in the table, so its own cells seed it.
    random = np.random.default_rng(zlib.crc32(encoded.matrix[:: max(len(weights) // 64, 1)].tobytes()))
    sample = Sample(len(weights), random.random(len(weights)), encoded.matrix, weights)
    return sample if kept is None else sample.only(kept)


def _merged(size: int, samples: Iterable[Sample | None]) -> Sample | None:
    pile: list[Sample] = []
    highest = 1.0  # no key above this can be kept any more
    for sample in filter(None, samples):
        pile.append(sample.only(sample.keys <= highest))
        if sum(len(piled.keys) for piled in pile) > 2 * size:
            pile = [_lowest(pile, size)]
            highest = pile[0].keys.max()
    return _lowest(pile, size) if any(len(piled.keys) for piled in pile) else None


def _lowest(pile: list[Sample], size: int) -> Sample:
    keys, weights = np.concatenate([part.keys for part in pile]), np.concatenate([part.weights for part in pile])
    rows = np.concatenate([part.rows for part in pile], dtype=np.float64)
    whole = Sample(sum(part.total for part in pile), keys, rows, weights)
    return whole.only(np.sort(np.argsort(keys, kind="stable")[:size]))
