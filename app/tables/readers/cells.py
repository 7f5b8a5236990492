"""Single cells to numbers, and errors that point at the cells that fail."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from app.core.arrays import Mask, Matrix
from app.errors import MAX_PLACES, Place, RowError, quote
from app.model.markers import Markers
from app.tables.table import Block, ColumnSelection

Locate = Callable[[int, str, int], Place]
CellReader = Callable[[Any], float]


class BadCell(Exception):
    """Raised by a cell reader, which knows what is wrong but not where."""

    def __init__(
        self,
        code: str = "not_a_number",
        reason: str = "which is not a number. Correct it, put the column in label_columns, "
        "or list it in na_values, repeating that option for each such word",
    ) -> None:
        self.code = code
        self.reason = reason


def read_cells(
    rows: Sequence[Sequence[Any]], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate
) -> Matrix:
    """(rows, columns), each column by its own reader."""
    pairs = list(zip(columns.values(), readers, strict=True))
    try:
        return np.array([[read(row[index]) for index, read in pairs] for row in rows]).reshape(len(rows), len(pairs))
    except BadCell as first:
        places = list(islice(_failures(rows, columns, readers, locate), MAX_PLACES))
        complaint = f"has {quote(places[0].value or '')} in {quote(places[0].column or '')}, {first.reason}"
        raise RowError(first.code, places, complaint) from None


def check_still_empty(
    rows: Sequence[Sequence[Any]], selected: ColumnSelection, is_number: Callable[[Any], bool], locate: Locate
) -> None:
    """A column that was set aside for being empty at the top must not turn out to hold numbers."""

    def read(cell: Any) -> float:
        if is_number(cell):
            reason = "a column left out for having no values near the top. Name it in feature_columns or label_columns"
            raise BadCell("late_values", reason)
        return 0.0

    if selected.empty:
        read_cells(rows, selected.empty, [read] * len(selected.empty), locate)


def find_gaps(block: Block, selected: ColumnSelection, markers: Markers, *, allowed: bool) -> Mask | None:
    """Which values are missing, or None if none is. Infinity is always an error, and a gap is unless `allowed`."""
    finite = np.isfinite(block.values)
    marked = np.isin(block.values, markers.numbers) if markers.numbers else None
    if finite.all() and (marked is None or not marked.any()):
        return None
    gaps, infinite = ~finite, np.isinf(block.values)
    if marked is not None:
        gaps, infinite = gaps | marked, infinite & ~marked
    if infinite.any():
        raise error_at(
            block, selected, infinite, "not_finite", "has an infinite value in {}. Correct it, or list it in na_values"
        )
    if not allowed:
        is_note = gaps[gaps.any(axis=1)][0].all() and gaps.shape[1] > 1
        remedy = ", or in any other. If it is a note, remove it; if not, send" if is_note else ". Send"
        raise error_at(
            block, selected, gaps, "missing_value", f"has no value in {{}}{remedy} missing=drop or missing=mean"
        )
    return gaps


def error_at(block: Block, selected: ColumnSelection, cells: Mask, code: str, complaint: str) -> RowError:
    features = selected.value_columns
    places = [block.locate(int(row), *features[column]) for row, column in np.argwhere(cells)[:MAX_PLACES]]
    return RowError(code, places, complaint.format(quote(places[0].column or "")))


def _failures(
    rows: Sequence[Sequence[Any]], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate
) -> Iterator[Place]:
    for number, row in enumerate(rows):
        for (name, index), read in zip(columns.items(), readers, strict=True):
            try:
                read(row[index])
            except BadCell:
                yield locate(number, name, index)
