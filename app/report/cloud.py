"""What a plot keeps of the rows that go by: an even sample, the most extreme, and each group's moments."""

from collections.abc import Collection, Sequence

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.associations import LevelSums
from app.errors import clip
from app.pipeline.sample import row_keys
from app.report.scene import MOST_GROUPS, Cloud, Group, Measures
from app.report.wording import is_number
from app.tables.table import Labels

_LABEL_LENGTH = 1000
_MOST_ELLIPSES = 50  # a label with more values is not followed as groups
_EXTREMES = 50


class Sampler:
    """Each row's place gives it a random key, so the choice does not depend on how the blocks were cut."""

    def __init__(self, label_columns: Collection[str], size: int = 2000) -> None:
        self._label_columns, self._size = label_columns, size
        self._seen = self._total = self._flagged = 0
        self._kept: Measures = {}

    def add(self, measures: Measures, labels: Labels) -> None:
        """The next rows. One whose "distance" is over 1 is flagged, and one whose distance is NaN is passed over."""
        count, usable = len(measures["distance"]), ~np.isnan(measures["distance"])
        rows = measures | {f"label {name}": np.array(labels[name], dtype=object) for name in self._label_columns}
        rows |= {"key": row_keys(self._seen, count), "number": self._seen + 1 + np.arange(count)}
        self._seen, self._total = self._seen + count, self._total + int(usable.sum())
        self._flagged += int(np.count_nonzero(measures["distance"] > 1))
        kept = {name: np.concatenate([self._kept.get(name, new[:0]), new[usable]]) for name, new in rows.items()}
        keys, distances = kept["key"], kept["distance"]
        if len(keys) > self._size + _EXTREMES:
            chosen = keys <= np.partition(keys, self._size - 1)[self._size - 1]
            far = np.flatnonzero(distances >= np.partition(distances, -_EXTREMES)[-_EXTREMES])
            chosen[far[np.argsort(-distances[far], kind="stable")[:_EXTREMES]]] = True
            kept = {name: values[chosen] for name, values in kept.items()}
        self._kept = kept

    def cloud(self, color_by: str | None = None, quantities: Collection[str] = ()) -> Cloud | None:
        """None if no row was usable. Unless told otherwise, the first label that makes a few groups colours them.

        The first label that tells the rows apart names them; text is preferred, and `quantities` are never names.
        """
        if not self._total:
            return None
        order = np.argsort(-self._kept["distance"], kind="stable")
        rows = {name: values[order] for name, values in self._kept.items()}
        numbers, labels = rows["number"], {}
        for name in self._label_columns:
            labels[name] = [cell and clip(cell, _LABEL_LENGTH) for cell in rows.pop(f"label {name}")]
        distinct = {name: set(filter(None, column)) for name, column in labels.items()}
        apart = [name for name in labels if len(distinct[name]) > max(len(numbers) / 2, 2) and name not in quantities]
        texts = [name for name in apart if not all(map(is_number, distinct[name]))]
        codes = [name for name in apart if labels[name] != list(map(str, numbers))]
        names = None
        if texts:
            names = [cell or "" for cell in labels[color_by if color_by in texts else texts[0]]]
        elif codes:
            names = [f"{codes[0]} {cell}" if cell else "" for cell in labels[codes[0]]]
        groupings = (name for name in labels if 1 < len(distinct[name]) <= MOST_GROUPS and name not in texts[:1])
        return Cloud(numbers, rows, labels, color_by or next(groupings, None), names, self._total, self._flagged)


def group_sums(cells: Sequence[str | None], scores: Matrix, weights: Vector | None) -> LevelSums:
    """For each of a label's values in a block, the sums of the scores, of their products in pairs, and of weights."""
    each, places = np.ones(len(scores)) if weights is None else weights, dict.fromkeys(cells)
    if len(places) > _MOST_ELLIPSES:
        return LevelSums(_MOST_ELLIPSES, None)
    codes = np.fromiter(map({cell: code for code, cell in enumerate(places)}.get, cells), np.intp, len(cells))
    terms = np.column_stack([scores, *(scores * scores[:, [axis]] for axis in range(scores.shape[1])), each])
    kept, names = ~np.isnan(scores[:, 0]) & (each > 0), [clip(cell or "", _LABEL_LENGTH) for cell in places]
    return LevelSums.of(names, codes[kept], terms[kept], each[kept], _MOST_ELLIPSES)


def groups_of(totals: LevelSums, n_axes: int) -> dict[str, Group]:
    groups = {}
    for level, sums in (totals.sums or {}).items():
        centre, products, (mean_weight,) = np.split(sums[1:] / sums[0], [n_axes, -1])
        count, scatter = sums[0] / mean_weight, products.reshape(n_axes, -1) - np.outer(centre, centre)
        groups[level] = Group(count, centre, scatter / (1 - 1 / count))
    return groups
