"""Single cells to numbers, and errors that point at the cells that fail."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, Place, RowError, counted, quote
from app.tables.table import ColumnSelection, VectorColumn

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
    rows: Sequence[Sequence[Any]],
    selected: ColumnSelection,
    is_number: Callable[[Any], bool],
    length_of: Callable[[Any], int],
    locate: Locate,
) -> None:
    """A column that was set aside for being empty at the top must not turn out to be one that would be analysed."""
    reason = "a column left out for having no values near the top"

    def read(cell: Any) -> float:
        if is_number(cell):
            raise BadCell("late_values", f"{reason}. Name it in feature_columns or label_columns")
        if cell and length_of(cell) > len(selected.features):
            raise BadCell("late_values", f"{reason}. Put the rows that have vectors first, or name it in label_columns")
        return 0.0

    if selected.empty:
        read_cells(rows, selected.empty, [read] * len(selected.empty), locate)


def wrong_length(found: int, vector: VectorColumn, places: list[Place]) -> RowError:
    complaint = f"has {counted(found, 'number')} in {quote(vector.name)}, whose vectors have {vector.length}"
    return RowError("ragged_row", places, f"{complaint}. Correct it, or put the column in label_columns")


def _failures(
    rows: Sequence[Sequence[Any]], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate
) -> Iterator[Place]:
    for number, row in enumerate(rows):
        for (name, index), read in zip(columns.items(), readers, strict=True):
            try:
                read(row[index])
            except BadCell:
                yield locate(number, name, index)
