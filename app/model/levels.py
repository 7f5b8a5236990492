"""The levels of a categorical column."""

import re
from collections.abc import Iterable, Sequence

import numpy as np

from app.core.arrays import Indexes
from app.model.markers import Markers

Levels = dict[str, list[str]]  # for each categorical column, sorted

MISSING, UNSEEN = -1, -2

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")


def level_of(cell: str | None, markers: Markers) -> str | None:
    """None if the cell is missing. A whole number is one level however it is written: 1, 1.0 or 1.0e+00."""
    if cell is None or markers.is_missing(cell):
        return None
    if number := _NUMBER.fullmatch(cell):
        if (value := float(cell)) in markers.numbers:
            return None
        if number[1] and value.is_integer() and abs(value) < 2**53:
            return str(int(value))
    return cell


def levels_of(cells: Iterable[str | None], markers: Markers) -> list[str]:
    return sorted(filter(None, {level_of(cell, markers) for cell in set(cells)}))


def codes_of(cells: Sequence[str | None], levels: list[str], markers: Markers) -> Indexes:
    """(n,): each cell's place among the levels, or MISSING, or UNSEEN."""
    places = {None: MISSING} | {level: place for place, level in enumerate(levels)}
    codes = {cell: places.get(level_of(cell, markers), UNSEEN) for cell in set(cells)}
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def joined(one: Levels, other: Levels) -> Levels:
    return {name: sorted({*levels, *other[name]}) for name, levels in one.items()}
