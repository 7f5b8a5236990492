"""Single cells to numbers, and errors that point at the cells that fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, Self

import numpy as np

from app.core.arrays import Mask, Matrix
from app.errors import MAX_PLACES, InvalidInput, Place, quote
from app.tables.markers import Markers
from app.tables.table import Block, Wanted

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


class RowError(InvalidInput):
    """An error at rows that a block counts from its own start, since blocks are read at the same time."""

    @classmethod
    def at(cls, code: str, places: Sequence[Place], complaint: str) -> Self:
        return cls(code, f"{_where(places[0])} {complaint}.", places)

    def after(self, rows: int | None) -> Self:
        """The same error, counted from `rows` earlier; None leaves only the lines."""
        places = [
            replace(place, row=None if rows is None or not place.row else place.row + rows) for place in self.places
        ]
        return type(self)(self.code, _where(places[0]) + self.detail.removeprefix(_where(self.places[0])), places)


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
        raise RowError.at(first.code, places, complaint) from None


def check_still_empty(
    rows: Sequence[Sequence[Any]], wanted: Wanted, is_number: Callable[[Any], bool], locate: Locate
) -> None:
    """A column that was set aside for being empty at the top must not turn out to hold numbers."""

    def read(cell: Any) -> float:
        if is_number(cell):
            reason = "a column left out for having no values near the top. Name it in feature_columns or label_columns"
            raise BadCell("late_values", reason)
        return 0.0

    if wanted.empty:
        read_cells(rows, wanted.empty, [read] * len(wanted.empty), locate)


def find_gaps(block: Block, wanted: Wanted, markers: Markers, *, allowed: bool) -> Mask | None:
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
            block, wanted, infinite, "not_finite", "has an infinite value in {}. Correct it, or list it in na_values"
        )
    if not allowed:
        is_note = gaps[gaps.any(axis=1)][0].all() and gaps.shape[1] > 1
        remedy = ", or in any other. If it is a note, remove it; if not, send" if is_note else ". Send"
        raise error_at(
            block, wanted, gaps, "missing_value", f"has no value in {{}}{remedy} missing=drop or missing=mean"
        )
    return gaps


def error_at(block: Block, wanted: Wanted, cells: Mask, code: str, complaint: str) -> RowError:
    features = list(wanted.features.items())
    places = [block.locate(int(row), *features[column]) for row, column in np.argwhere(cells)[:MAX_PLACES]]
    return RowError.at(code, places, complaint.format(quote(places[0].column or "")))


def _failures(
    rows: Sequence[Sequence[Any]], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate
) -> Iterator[Place]:
    for number, row in enumerate(rows):
        for (name, index), read in zip(columns.items(), readers, strict=True):
            try:
                read(row[index])
            except BadCell:
                yield locate(number, name, index)


def _where(place: Place) -> str:
    if place.row and place.line:
        return f"Row {place.row} (line {place.line})"
    return f"Row {place.row}" if place.row else f"Line {place.line}"
