"""Cells that arrive already typed, as Python values: those of JSON, and the odd column of a binary format."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson

from app.core.arrays import Matrix
from app.errors import Place, RowError, clip, quote
from app.model.markers import Markers
from app.tables.readers.cells import BadCell, Locate, check_still_empty, read_cells, wrong_length
from app.tables.readers.json_numbers import matrix_of
from app.tables.table import Block, Column, ColumnSelection, VectorColumn, kind_of

_NUMBERS = frozenset([int, float])  # by exact type, since a bool is an int
_NUMBERS_OR_NULL = _NUMBERS | {type(None)}


def is_number(cell: object) -> bool:
    return type(cell) in _NUMBERS


def length_of(cell: object) -> int:
    """Of a vector; 0 for any other value."""
    return 0 if (elements := _elements(cell)) is None else len(elements)


def as_text(cell: object) -> str | None:
    """A value as a label."""
    if cell is None or isinstance(cell, str):
        return cell and cell.strip()
    if isinstance(cell, bool | list | dict):
        try:
            return orjson.dumps(cell, default=str).decode()
        except orjson.JSONEncodeError:  # nested too deeply
            return "[…]"
    return str(cell)


def column_of_values(name: str | None, cells: Sequence[Any], markers: Markers) -> Column:
    """A column holds vectors if most of its values are vectors, and at least half have one length."""
    numbers = sum(map(_NUMBERS.__contains__, map(type, cells)))
    others = [
        cell
        for cell in (cells if numbers < len(cells) else ())
        if not (cell is None or is_number(cell) or (isinstance(cell, str) and markers.says_nothing(cell)))
    ]
    if others:
        half = (numbers + len(others)) / 2
        lengths = Counter(len(elements) for elements in map(_elements, others) if elements is not None)
        for length, count in lengths.most_common(1):
            if length and lengths.total() > half and count >= half:
                return Column(name, "vector", length=length)
    return Column(name, kind_of(numbers, len(others)))


def value_reader(markers: Markers) -> Callable[[Any], float]:
    def read(cell: Any) -> float:
        if is_number(cell):
            return float(cell)
        if cell is None or (isinstance(cell, str) and markers.is_missing(cell)):
            return math.nan
        if isinstance(cell, str):
            raise BadCell(reason="which is text. Send it as a number, list it in na_values, or use label_columns")
        raise BadCell

    return read


def block_of_values(
    rows: Sequence[Sequence[Any]],
    selected: ColumnSelection,
    markers: Markers,
    line_of: Callable[[int], int] | None = None,
) -> Block:
    def locate(row: int, name: str, index: int) -> Place:
        return Place(row + 1, line_of(row) if line_of else None, clip(name), clip(as_text(rows[row][index]) or "null"))

    places = list(selected.features.values())
    cells = [row[index] for row in rows for index in places]
    if set(map(type, cells)) <= _NUMBERS_OR_NULL:
        values = np.array(cells, dtype=np.float64).reshape(len(rows), len(places))
    else:
        values = read_cells(rows, selected.features, [value_reader(markers)] * len(places), locate)
    if vector := selected.vector:
        values = np.hstack([read_vectors([row[vector.index] for row in rows], vector, markers, locate), values])
    check_still_empty(rows, selected, is_number, length_of, locate)
    return Block(
        values, {name: [as_text(row[index]) for row in rows] for name, index in selected.labels.items()}, locate
    )


def read_vectors(cells: Sequence[Any], vector: VectorColumn, markers: Markers, locate: Locate) -> Matrix:
    """(rows, length). A missing vector is a row of NaN."""
    values = np.full((len(cells), vector.length), np.nan)
    for row, cell in enumerate(cells):
        if cell is None or (isinstance(cell, str) and markers.is_missing(cell)):
            continue
        if (elements := _elements(cell)) is None:
            place = locate(row, vector.name, vector.index)
            found = f"has {quote(place.value or '')} in {quote(vector.name)}, which is not an array of numbers"
            raise RowError("not_a_number", [place], f"{found}. Correct it, or put the column in label_columns")
        if len(elements) != vector.length:
            raise wrong_length(len(elements), vector, [locate(row, vector.name, vector.index)])
        values[row] = elements
    return values


def _elements(cell: object) -> list[Any] | Matrix | None:
    """The numbers and nulls of an array, or of text such as "[1,2.5,3]". None for any other value."""
    if isinstance(cell, list):
        return cell if set(map(type, cell)) <= _NUMBERS_OR_NULL else None
    if isinstance(cell, str) and cell.lstrip().startswith("["):
        matrix = matrix_of(f"[{cell}]".encode())
        return matrix[0] if matrix is not None and len(matrix) == 1 else None
    return None
