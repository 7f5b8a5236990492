"""Setting a table's label columns against its scores, block by block."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeVar

import numpy as np

from app.core.arrays import Indexes, Matrix, Vector
from app.core.associations import Association, LabelTotals, LevelSums
from app.errors import RowError
from app.model.levels import codes_of, levels_of
from app.model.model import Model
from app.pipeline.dataset import Uploaded
from app.pipeline.scan import Scan
from app.tables.names import Names
from app.tables.table import Block, Column

T = TypeVar("T")

_MOST_CODES = 30  # distinct whole numbers that may stand for groups
_MOST_LEVELS = 10_000  # of one label
_MOST_SUMS = 4_000_000  # over all the labels, levels and scores


class LabelSurvey:
    """`totals_of` may run on any thread, and `add` takes its results in the rows' order."""

    def __init__(self, scan: Scan, model: Model, n_scores: int) -> None:
        labels, names = scan.selected.labels, Names(scan.table.columns)
        self.weight_column = model.spec.weight_column if model.spec.weight_column in labels else None
        analysed = {*model.encoder.levels, self.weight_column}
        self.columns = {name: index for name, index in labels.items() if name not in analysed}
        self._quantities = {name for name, index in self.columns.items() if _may_be_quantity(names, index)}
        if (target := model.encoder.target) and target.name in labels:  # the model knows which it is
            (self._quantities.discard if target.classes else self._quantities.add)(target.name)
        self._markers, self._fold_case = scan.context.markers, model.encoder.fold_case
        self._most_levels = min(max(_MOST_SUMS // ((n_scores + 20) * max(len(self.columns), 1)), 50), _MOST_LEVELS)
        self._totals: dict[str, LabelTotals] = {}

    def run(self, rows: Uploaded, as_text: dict[str, int], passes: Callable[[Uploaded], T]) -> T:
        """`passes`, given the rows with these labels read too. `as_text` holds the labels that it reads itself.

        The reader parses the labels that it takes for numbers, since only it knows their decimal mark. A label may
        hold anything, though, so one that turns out to hold words is read again as text.
        """
        labels, columns = rows.scan.selected.labels, rows.scan.table.columns
        numbers = {name: labels[name] for name in sorted(self._quantities) if _is_parsed(columns[labels[name]])}
        weights = {self.weight_column: labels[self.weight_column]} if self.weight_column else {}
        while True:
            text = {name: index for name, index in self.columns.items() if name not in numbers}
            try:
                return passes(rows.selecting(labels=as_text | text, supplementary=numbers | weights))
            except RowError as error:
                if not (with_words := numbers.keys() & error.columns):
                    raise
                numbers = {name: index for name, index in numbers.items() if name not in with_words}
                self._quantities, self._totals = self._quantities - with_words, {}

    def weights_of(self, block: Block) -> Vector | None:
        return block.supplementary[self.weight_column] if self.weight_column else None

    def totals_of(self, block: Block, scores: Matrix) -> dict[str, LabelTotals]:
        """A row counts if it has scores, weight and a value."""
        weights, totals = self.weights_of(block), {}
        usable = ~np.isnan(scores[:, 0]) & (True if weights is None else weights > 0)
        for name in self.columns:
            if (known := self._totals.get(name)) and known.products is None and known.levels.sums is None:
                continue
            if (numbers := self.numbers_of(block, name)) is None:
                levels = levels_of(block.labels[name], self._markers, self._fold_case)
                codes = codes_of(block.labels[name], levels, self._markers, self._fold_case)
                kept = usable & (codes >= 0)
            else:
                kept = usable & np.isfinite(numbers)
            if not kept.any():
                continue
            part = slice(None) if kept.all() else kept
            each, numbers = (None if vector is None else vector[part] for vector in (weights, numbers))
            coded = (levels, codes[part]) if numbers is None else _as_codes(numbers)
            most = self._most_levels
            sums = LevelSums.of(*coded, scores[part], each, most) if coded else LevelSums(most, None)
            totals[name] = LabelTotals.of(scores[part], each, numbers, sums)
        return totals

    def add(self, totals: dict[str, LabelTotals]) -> None:
        for name, later in totals.items():
            self._totals[name] = self._totals[name].merged(later) if name in self._totals else later

    def associations(self) -> dict[str, Association]:
        """In the table's order, without the labels that are passed over."""
        with np.errstate(all="ignore"):
            found = {name: self._totals[name].association() for name in self.columns if name in self._totals}
        return {name: association for name, association in found.items() if association}

    def numbers_of(self, block: Block, name: str) -> Vector | None:
        """A label's values with NaN for those that are missing, if they are numbers."""
        numbers = block.supplementary.get(name)
        if numbers is None and name in self._quantities:
            cells = ("nan" if cell is None or self._markers.is_missing(cell) else cell for cell in block.labels[name])
            with suppress(ValueError):
                numbers = np.fromiter(map(float, cells), np.float64)
        return None if numbers is None else np.where(np.isin(numbers, self._markers.numbers), np.nan, numbers)


def _as_codes(numbers: Vector) -> tuple[list[str], Indexes] | None:
    """The levels and codes of a few distinct whole numbers."""
    if (numbers != np.rint(numbers)).any():
        return None
    levels, codes = np.unique(numbers, return_inverse=True)
    return ([str(int(level)) for level in levels], codes) if len(levels) <= _MOST_CODES else None


def _is_parsed(column: Column) -> bool:
    """A column that is empty in the first rows may have numbers later."""
    return column.kind == "number" or (column.kind == "empty" and not column.is_label)


def _may_be_quantity(names: Names, index: int) -> bool:
    """Whether a label may measure something, and is no identifier. JSON's labels have no kind until they are read."""
    column = names.columns[index]
    is_number = _is_parsed(column) or column.is_label
    as_number = Names([replace(column, name=names.all[index], kind="number")])
    return is_number and not (column.zero_padded or index in names.saved_indexes or as_number.why_label(0))
