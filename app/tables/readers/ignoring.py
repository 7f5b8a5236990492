"""A table without the columns that `ignore_columns` names."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from app.errors import InvalidInput
from app.tables.names import Names
from app.tables.table import Block, ColumnSelection, Section, Table, Wrapper


def kept_places(names: Names, ignored: Sequence[str]) -> list[int]:
    """The places of the other columns. A repeated name leaves out every column that has it, and x3 the third."""
    by_place = {f"x{place + 1}": [place] for place in range(len(names.all))}
    gone = {
        place
        for name in ignored
        for place in names.places(name) or by_place.get(name) or names.require([name], "ignore_columns").values()
    }
    if len(gone) == len(names.all):
        raise InvalidInput("not_a_table", "ignore_columns names every column. Leave at least one.")
    return [place for place in range(len(names.all)) if place not in gone]


class Ignoring(Wrapper):
    def __init__(self, whole: Table, ignored: Sequence[str]) -> None:
        super().__init__(whole)
        self._places = kept_places(Names(whole.columns), ignored)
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
