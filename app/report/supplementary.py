"""How label columns relate to the scores, over all the rows: the groups that they form, and their correlations."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from app.core.arrays import Mask, Matrix, Vector
from app.core.summary import Summary, merge, summarise
from app.errors import clip
from app.report.cloud import LABEL_LENGTH
from app.report.scene import Group
from app.tables.table import Labels

_MOST_VALUES = 50  # a column with more is not followed as groups


@dataclass(eq=False)
class LabelTotals:
    """A column that is absent from either of two blocks' totals is absent from their sum."""

    groups: dict[str, dict[str, Summary]] = field(default_factory=dict)  # of the plotted scores, by column and value
    pairs: dict[str, Summary | None] = field(default_factory=dict)  # of a column of numbers, followed by the scores
    counters: set[str] = field(default_factory=set)  # the columns that rise by 1 from each row to the next

    @classmethod
    def of(
        cls, scores: Matrix, axes: list[int], labels: Labels, numbers: dict[str, Vector], weights: Vector | None
    ) -> Self:
        """Of one block. Rows count if they have scores and weight."""
        usable = ~np.isnan(scores[:, 0]) & (True if weights is None else weights > 0)

        def summary(values: Matrix, rows: Mask) -> Summary | None:
            rows = rows & usable
            return summarise(values[rows], None if weights is None else weights[rows]) if rows.any() else None

        totals, plotted = cls(), scores[:, axes]
        for name, cells in labels.items():
            if len(values := dict.fromkeys(cells)) <= _MOST_VALUES:
                codes = np.array(list(map({value: code for code, value in enumerate(values)}.get, cells)))
                found = {value: summary(plotted, codes == code) for code, value in enumerate(values) if value}
                totals.groups[name] = {clip(value, LABEL_LENGTH): part for value, part in found.items() if part}
        for name, column in numbers.items():
            totals.pairs[name] = summary(np.column_stack([column, scores]), np.isfinite(column))
        totals.counters = {name for name, column in numbers.items() if (np.diff(column) == 1).all()}
        return totals

    def __add__(self, later: "LabelTotals") -> "LabelTotals":
        groups = {name: _merged(one, later.groups[name]) for name, one in self.groups.items() if name in later.groups}
        pairs = _merged(self.pairs, later.pairs)
        return LabelTotals(
            {name: values for name, values in groups.items() if len(values) <= _MOST_VALUES},
            {name: pairs.get(name) for name in self.pairs if name in later.pairs},
            self.counters & later.counters,
        )

    def groups_of(self, column: str | None) -> dict[str, Group]:
        return {
            value: Group(part.effective_count, part.mean, part.times(np.eye(part.width)) / part.degrees_of_freedom)
            for value, part in self.groups.get(column or "", {}).items()
        }

    def correlations(self) -> dict[str, Vector]:
        """Pearson's, of each column with each score. A column that is constant or counts the rows has none."""
        found = {
            name: pair.times(np.eye(1, pair.width))[0, 1:] / np.sqrt(pair.squares[0]) / np.sqrt(pair.squares[1:])
            for name, pair in self.pairs.items()
            if pair and pair.count > 2 and pair.varies.all() and name not in self.counters
        }
        return {name: values.clip(-1, 1) for name, values in found.items() if np.isfinite(values).all()}


def as_numbers(labels: Labels) -> dict[str, Vector]:
    """Those of the columns whose cells are all plain numbers, with NaN for gaps."""
    numbers = {}
    for name, cells in labels.items():
        with contextlib.suppress(ValueError):
            numbers[name] = np.array([cell or "nan" for cell in cells], dtype=np.float64)
    return numbers


def _merged(one: Mapping[str, Summary | None], other: Mapping[str, Summary | None]) -> dict[str, Summary]:
    parts = {key: [part for part in (one.get(key), other.get(key)) if part] for key in (*one, *other)}
    return {key: merge(found) for key, found in parts.items() if found}
