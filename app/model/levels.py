"""The levels of a categorical column."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Indexes
from app.model.markers import Markers

Levels = dict[str, list[str]]  # for each categorical column, sorted

MISSING, UNSEEN = -1, -2

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*)?([eE][+-][0-9]+)?|[+-]?[0-9]+(,00?)")
_ESCAPE = re.compile(r"^'(?=[=+\-@])")  # which keeps a spreadsheet from taking our own CSV's text for a formula
_AS_SPELT = re.compile(r"[+-]?(0[0-9].*|[1-9][0-9]{0,2}\.000)")  # a code with leading zeros, or perhaps thousands


@dataclass(frozen=True, eq=False)
class Coded(Sequence[str]):
    """A dictionary-encoded column: each cell is a place among the distinct ones, and no Python object."""

    distinct: Sequence[str | None]
    places: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, row: Any) -> Any:
        return self.distinct[self.places[row]]

    def __contains__(self, cell: object) -> bool:
        return cell in self.distinct


class NewLevel(Exception):
    """A row has a level that the table's first rows lack."""


def level_of(cell: str | None, markers: Markers, fold_case: bool = False) -> str | None:
    """None if the cell is missing. Programs spell some values in several ways, which are one level.

    Those are whole numbers (1, 1.0, 1,0 and 1e+00, but not 01 or 1.000), and true and false in any case.
    """
    if cell is None or markers.is_missing(cell):
        return None
    cell = _ESCAPE.sub("", cell.strip())
    if number := _NUMBER.fullmatch(cell):
        if (value := float(cell.replace(",", "."))) in markers.numbers:
            return None
        if number.lastindex and value.is_integer() and abs(value) < 2**53 and not _AS_SPELT.fullmatch(cell):
            return str(int(value))
    return cell.lower() if fold_case or cell.lower() in ("true", "false") else cell


def levels_of(cells: Iterable[str | None], markers: Markers, fold_case: bool = False) -> list[str]:
    distinct = cells.distinct if isinstance(cells, Coded) else set(cells)
    return sorted(filter(None, {level_of(cell, markers, fold_case) for cell in distinct}))


def codes_of(cells: Sequence[str | None], levels: list[str], markers: Markers, fold_case: bool = False) -> Indexes:
    """(n,): each cell's place among the levels, or MISSING, or UNSEEN."""
    if isinstance(cells, Coded):
        return codes_of(cells.distinct, levels, markers, fold_case)[cells.places]
    places = {None: MISSING} | {level: place for place, level in enumerate(levels)}
    codes = {cell: places.get(level_of(cell, markers, fold_case), UNSEEN) for cell in set(cells)}
    return np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))


def joined(one: Levels, other: Levels) -> Levels:
    return {name: sorted({*levels, *other[name]}) for name, levels in one.items()}


def differing_in_case(old: Levels, new: Levels) -> Iterator[tuple[str, list[str]]]:
    """The column, and levels that differ only in case, of which at least one is not in `old`."""
    for name, levels in new.items():
        for _, group in groupby(sorted(levels, key=str.lower), str.lower):
            if len(spellings := list(group)) > 1 and not {*spellings} <= {*old[name]}:
                yield name, spellings


def lookalikes(old: Levels, new: Levels) -> Iterator[tuple[str, str, str]]:
    """The column, a level that is only in `new`, and an old one that is the same number, written otherwise."""

    def meaning(level: str) -> float | str:
        return float(level.replace(",", ".")) if _NUMBER.fullmatch(level.replace(",", ".")) else level

    for name, levels in old.items():
        known = {meaning(level): level for level in levels}
        for level in sorted({*new[name]} - {*levels}):
            if meaning(level) in known:
                yield name, level, known[meaning(level)]
