"""A bounded choice of the rows that go by: an even sample, and the most extreme."""

import numpy as np

from app.core.arrays import Matrix, Vector
from app.errors import clip
from app.report.scene import MOST_GROUPS, Cloud
from app.tables.table import Labels

_SAMPLE = 2000
_EXTREMES = 50


class Sampler:
    """Each row draws a seeded lot, in order, so the choice does not depend on how the table was cut into blocks."""

    def __init__(self, label_columns: list[str]) -> None:
        self.total = 0
        self._seen = 0
        self._random = np.random.default_rng(0)
        self._label_columns = label_columns
        self._kept: list[np.ndarray] = []

    def add(self, oddness: Vector, values: Matrix, labels: Labels) -> None:
        """The next rows. One whose oddness is NaN keeps its number, but is never chosen."""
        count, usable = len(values), ~np.isnan(oddness)
        cells = (np.array(labels[name], dtype=object) for name in self._label_columns)
        rows = self._random.random(count), oddness, self._seen + 1 + np.arange(count), values, *cells
        self._seen, self.total = self._seen + count, self.total + int(usable.sum())
        kept = [part[usable] for part in rows]
        if self._kept:
            kept = [np.concatenate(parts) for parts in zip(self._kept, kept, strict=True)]
        lots, oddness = kept[:2]
        if len(lots) > _SAMPLE + _EXTREMES:
            chosen = lots <= np.partition(lots, _SAMPLE - 1)[_SAMPLE - 1]
            odd = np.flatnonzero(oddness >= np.partition(oddness, -_EXTREMES)[-_EXTREMES])
            chosen[odd[np.argsort(-oddness[odd], kind="stable")[:_EXTREMES]]] = True
            kept = [part[chosen] for part in kept]
        self._kept = kept

    def cloud(self, color_by: str | None) -> Cloud | None:
        """None if no row was usable. Unless told otherwise, the first label that makes a few groups colours them."""
        if not self.total:
            return None
        order = np.argsort(-self._kept[1], kind="stable")
        _, _, numbers, values, *cells = (part[order] for part in self._kept)
        labels: Labels = {
            name: [cell and clip(cell, 1000) for cell in column]
            for name, column in zip(self._label_columns, cells, strict=True)
        }
        groupings = (name for name, column in labels.items() if 1 < len(set(filter(None, column))) <= MOST_GROUPS)
        return Cloud(numbers, values, labels, color_by or next(groupings, None), self.total)
