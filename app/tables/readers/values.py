"""Cells that arrive already typed, as Python values: those of JSON, and the odd column of a binary format."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import orjson

from app.errors import Place, clip
from app.model.markers import Markers
from app.tables.readers.cells import BadCell, read_cells
from app.tables.readers.text.vectors import NUMBERS_OR_NULL, check_still_empty, vector_length
from app.tables.readers.text.vectors import length_of as length_of
from app.tables.readers.text.vectors import read_vectors as read_vectors
from app.tables.table import Block, Column, ColumnSelection, kind_of

_NUMBERS = frozenset([int, float])  # by exact type, since a bool is an int


def is_number(cell: object) -> bool:
    return type(cell) in _NUMBERS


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
    numbers = sum(map(_NUMBERS.__contains__, map(type, cells)))
    others = [
        cell
        for cell in (cells if numbers < len(cells) else ())
        if not (cell is None or is_number(cell) or (isinstance(cell, str) and markers.says_nothing(cell)))
    ]
    if len(others) > numbers and (length := vector_length(others)):
        return Column(name, "vector", length=length)
    return Column(name, kind_of(numbers, len(others)))


def value_reader(markers: Markers) -> Callable[[Any], float]:
    def read(cell: Any) -> float:
        if is_number(cell):
            return float(cell)
        if cell is None or (isinstance(cell, str) and markers.is_missing(cell)):
            return math.nan
        raise BadCell(reason="which is text") if isinstance(cell, str) else BadCell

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
    if set(map(type, cells)) <= NUMBERS_OR_NULL:
        values = np.array(cells, dtype=np.float64).reshape(len(rows), len(places))
    else:
        values = read_cells(rows, selected.features, [value_reader(markers)] * len(places), locate)
    if vector := selected.vector:
        values = np.hstack([read_vectors([row[vector.index] for row in rows], vector, markers, locate), values])
    check_still_empty(rows, selected, is_number, locate)
    return Block(
        values, {name: [as_text(row[index]) for row in rows] for name, index in selected.labels.items()}, locate
    )
