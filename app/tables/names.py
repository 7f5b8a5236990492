"""A table's columns by name: which of them look like labels, and the table without some of them."""

import difflib
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from app.errors import InvalidInput, listing, quote
from app.names import NameIndex
from app.tables.table import Block, Column, ColumnSelection, Section, Table, Wrapper

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__|\.\.\.1")
_STAND_IN = re.compile(r"(Unnamed: |\.\.\.)[\d.]+")  # what pandas and readr call a column that has no name
_IDENTIFIER = re.compile(r"(?i:index|timestamp|#|(.*[\W_\d])?id\W*)|.*[a-z]I[dD]|.*[A-Z]Id", re.DOTALL)


class Names(NameIndex):
    """A table's columns by name. One without a name is x1, x2, … by its place, and a saved row index is `index`."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.plain = [index for index, column in enumerate(columns) if not column.is_label]
        self.unnamed = all(columns[index].name is None for index in self.plain)
        self.all = [column.name or f"x{index + 1}" for index, column in enumerate(columns)]
        by_name = [i for i, name in enumerate(self.all) if _SAVED_INDEX.fullmatch(name) and not columns[i].is_feature]
        levels = 0 if self.unnamed else _leading_nameless(columns)
        self.saved_indexes = [index for index in sorted({*range(levels), *by_name}) if not self.is_ignored(index)]
        if self.saved_indexes and "index" not in self.all:
            self.all[self.saved_indexes[0]] = "index"
        super().__init__(self.all)

    def require(self, names: Sequence[str], option: str) -> dict[str, int]:
        """The columns that an option lists, under the table's own spelling."""
        found: dict[str, int] = {}
        for name in names:
            if (index := self.find(name)) is None:
                near = difflib.get_close_matches(name[:100], [known[:100] for known in self.all[:2000]], n=1)
                hint = f"Did you mean {quote(near[0])}?" if near else f"It has {listing(self.all)}."
                hint += " For several, repeat the option." if "," in name else ""
                detail = f"{option} names {quote(name)}, which the table lacks. {hint}"
                raise InvalidInput("unknown_column", detail, columns=[name])
            if self.all[index] in found:
                raise InvalidInput("repeated_name", f"{option} names {quote(name)} twice.", columns=[name])
            found[self.all[index]] = index
        return found

    def without(self, ignored: Sequence[str]) -> list[int]:
        """The places of the other columns. A repeated name leaves out every column that has it, and x3 the third."""
        by_place = {f"x{place + 1}": [place] for place in range(len(self.all))}
        gone: set[int] = set()
        for name in ignored:
            gone.update(self.places(name) or by_place.get(name) or self.require([name], "ignore_columns").values())
        if len(gone) == len(self.all):
            raise InvalidInput("not_a_table", "ignore_columns names every column. Leave at least one.")
        return [place for place in range(len(self.all)) if place not in gone]

    def is_ignored(self, index: int) -> bool:
        return not self.columns[index].name and self.columns[index].kind == "empty"

    def why_label(self, index: int) -> str | None:
        """Why the column is not analysed unless asked for, or None if it is."""
        column = self.columns[index]
        if index in self.saved_indexes:
            return "a saved row index"
        if column.kind != "number":
            return {"empty": "no values", "vector": "vectors"}.get(column.kind, column.holds or "text")
        return "an identifier" if not column.is_feature and _IDENTIFIER.fullmatch(self.all[index][-100:]) else None

    def without_trailing_blanks(self, places: list[int]) -> list[int]:
        stop = len(places)
        while stop and self.is_ignored(places[stop - 1]):
            stop -= 1
        return places[:stop]


class Ignoring(Wrapper):
    def __init__(self, whole: Table, ignored: Sequence[str]) -> None:
        super().__init__(whole)
        self._places = Names(whole.columns).without(ignored)
        self.columns = [whole.columns[place] for place in self._places]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        features, labels, empty = (
            {name: self._places[index] for name, index in group.items()}
            for group in (selected.features, selected.labels, selected.empty)
        )
        vector = selected.vector and replace(selected.vector, index=self._places[selected.vector.index])
        in_whole = replace(selected, features=features, labels=labels, empty=empty, vector=vector)
        return (partial(self._block, read) for read in self.inner.blocks(in_whole, section))

    def _block(self, read: Callable[[], Block]) -> Block:
        block = read()
        return replace(block, locate=lambda row, name, index: block.locate(row, name, self._places[index]))


def _leading_nameless(columns: Sequence[Column]) -> int:
    """The levels of a saved index: the first columns that have no name, if all the later ones that hold values do."""
    named = (place for place, column in enumerate(columns) if column.name and not _STAND_IN.fullmatch(column.name))
    count = next(named, 0)
    return count if count and all(column.name or column.kind == "empty" for column in columns[count:]) else 0
