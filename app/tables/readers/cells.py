"""Single cells to numbers, and errors that point at the cells that fail."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import MAX_PLACES, Place, Remedy, RowError, counted, listing, quote, remedy
from app.tables.roles import as_labels
from app.tables.table import VectorColumn

Locate = Callable[[int, str, int], Place]
CellReader = Callable[[Any], float]


@dataclass(eq=False)
class BadCell(Exception):
    """Raised by a cell reader, which knows what is wrong but not where."""

    code: str = "not_a_number"
    reason: str = "which is not a number"
    remedies: Sequence[Remedy] = ()


def read_cells(rows: Sequence[Any], columns: dict[str, int], readers: Sequence[CellReader], locate: Locate) -> Matrix:
    """(rows, columns), each column by its own reader."""
    pairs = list(zip(columns.values(), readers, strict=True))
    try:
        return np.array([[read(row[index]) for index, read in pairs] for row in rows]).reshape(len(rows), len(pairs))
    except BadCell as first:
        failures = list(islice(_failures(rows, columns, readers, first.code), MAX_PLACES))
        places = [locate(row, name, columns[name]) for row, name in failures]
        names, cells = [name for _, name in failures], [rows[row][columns[name]] for row, name in failures]
        remedies = [*first.remedies, as_labels(names)]
        words = list(dict.fromkeys(cell.strip() for cell in cells if isinstance(cell, str) and len(cell) < 100))
        if words and first.code == "not_a_number":
            as_category = remedy(f"Analyse {quote(names[0])} as a category", categorical_columns=names[0])
            as_missing = remedy(f"Count {listing(words, 3)} as missing", na_values=words)
            # Markers come in ones and twos, or in several columns. A column of words fails from its first row.
            is_text = len({*names}) == 1 and (
                len(words) > 2 or [row for row, _ in failures] == [*range(max(min(len(rows), MAX_PLACES), 2))]
            )
            remedies = [as_category, *remedies, as_missing] if is_text else [as_missing, *remedies, as_category]
        complaint = f"has {quote(places[0].value or '')} in {quote(names[0])}, {first.reason}"
        raise RowError(first.code, places, complaint, columns=names, remedies=remedies) from None


def wrong_length(found: int, vector: VectorColumn, places: list[Place]) -> RowError:
    complaint = f"has {counted(found, 'number')} in {quote(vector.name)}, whose vectors have {vector.length}"
    return RowError("ragged_row", places, complaint, remedies=[as_labels([vector.name])])


def _failures(
    rows: Sequence[Any], columns: dict[str, int], readers: Sequence[CellReader], code: str
) -> Iterator[tuple[int, str]]:
    for number, row in enumerate(rows):
        for (name, index), read in zip(columns.items(), readers, strict=True):
            try:
                read(row[index])
            except BadCell as bad:
                if bad.code == code:
                    yield number, name
