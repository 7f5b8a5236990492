"""Cells that arrive already typed, as Python values: those of JSON, and the odd column of a binary format."""

import math
from collections.abc import Callable
from typing import Any

import orjson

from app.model.markers import Markers
from app.tables.readers.cells import BadCell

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


def value_reader(markers: Markers) -> Callable[[Any], float]:
    def read(cell: Any) -> float:
        if is_number(cell):
            return float(cell)
        if cell is None or (isinstance(cell, str) and markers.is_missing(cell)):
            return math.nan
        raise BadCell(reason="which is text") if isinstance(cell, str) else BadCell

    return read
