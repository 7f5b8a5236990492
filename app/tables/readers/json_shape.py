"""What JSON and JSON Lines have in common: rows that are arrays or objects, and the ways to read them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import InvalidInput, Place, RowError, clip, counted
from app.tables.readers.values import column_of_values
from app.tables.table import BLOCK_CELLS, SAMPLE_ROWS, Block, ColumnSelection, ReadContext, Table

if TYPE_CHECKING:
    from app.tables.readers.json_records import RecordReader

RECORD_BYTES = 1 << 20  # of text in a block
_FEWEST_QUICK_BYTES = 1 << 15  # for fewer, the fallback reader is the quicker
_MOST_QUICK_KEYS = 2000  # and for more, since pyarrow pays for each column of each block

LineOf = Callable[[int], int]


class RowShape:
    """What the rows look like: arrays of one length, or objects with certain keys."""

    def __init__(
        self, rows: Sequence[Any], names: list[str] | None, context: ReadContext, keys: list[str] | None = None
    ) -> None:
        """`keys` are those of the whole table, if `rows` are only its first."""
        self.keys = None
        if isinstance(rows[0], dict):
            objects = (row for row in rows if isinstance(row, dict))
            self.keys = names or keys or list(dict.fromkeys(chain.from_iterable(objects)))
        elif not isinstance(rows[0], list):
            raise InvalidInput("not_a_table", "Each row must be an array or an object. One row alone is [[1, 2, 3]].")
        self.names: Sequence[str | None] = names or self.keys or [None] * len(rows[0])
        context.limits.check("max_columns", len(self.names), f"A table of {len(self.names):,} columns", "Use fewer")
        self.sample = list(zip(*self.as_lists(rows[: sample_rows(len(self.names))]), strict=True))
        self.columns = [
            column_of_values((name or "").strip() or None, cells, context.markers)
            for name, cells in zip(self.names, self.sample, strict=True)
        ]
        self._markers = context.markers
        self._reader: tuple[ColumnSelection, RecordReader] | None = None

    def as_lists(self, rows: Sequence[Any], line_of: LineOf | None = None) -> Sequence[list[Any]]:
        form, width = (list, len(self.names)) if self.keys is None else (dict, None)
        for number, row in enumerate(rows):
            if type(row) is not form or (width is not None and len(row) != width):
                place = Place(number + 1, line_of(number) if line_of else None)
                expected = "an object, like the first" if width is None else f"an array of {counted(width, 'value')}"
                found = f"has {counted(len(row), 'value')}, but " if type(row) is form else ""
                raise RowError("ragged_row", [place], f"{found}must be {expected}. Use null for a missing value")
        return rows if self.keys is None else [list(map(row.get, self.keys)) for row in rows]

    def read_records(
        self, lines: bytes, count: int, selected: ColumnSelection, fallback: Callable[[], Block]
    ) -> Block | None:
        """`count` objects by the quick path, or None. `fallback` reads them again if a cell must be pointed at."""
        keys = self.keys or []
        if not _FEWEST_QUICK_BYTES <= len(lines) <= 8 * RECORD_BYTES or len(keys) > _MOST_QUICK_KEYS:
            return None
        if len(set(keys)) < len(keys) or max(selected.features.values(), default=0) >= len(keys):
            return None
        if (reader := self._reader) is None or reader[0] is not selected:
            from app.tables.readers.json_records import RecordReader  # pyarrow is slow to load

            sample = dict(zip(keys, self.sample, strict=True))
            reader = self._reader = selected, RecordReader(sample, selected, self._markers)
        if (found := reader[1].read(lines, count)) is None:
            return None
        fallback_block = cache(fallback)
        return Block(*found, lambda row, name, index: fallback_block().locate(row, name, index))


def with_label_types(table: Table, context: ReadContext, samples: Callable[[], Sequence[Sequence[Any]]]) -> Table:
    """`samples` gives the first values of each column."""
    if not context.options.exact_labels:
        return table
    from app.tables.readers.json_labels import TypedLabels  # pyarrow is slow to load

    return TypedLabels(table, samples())


def sample_rows(width: int) -> int:
    """How many of the first rows decide what each column holds."""
    return min(SAMPLE_ROWS, max(BLOCK_CELLS // max(width, 1), 8))


def block_of_matrix(rows: Matrix, selected: ColumnSelection, line_of: LineOf | None = None) -> Block | None:
    """None if a label or an empty column holds a number: the array no longer knows how that was typed."""
    others = [*selected.labels.values(), *selected.empty.values()]
    if selected.vector or (others and not np.isnan(rows[:, others]).all()):
        return None

    def locate(row: int, name: str, index: int) -> Place:
        value = "null" if np.isnan(rows[row, index]) else str(rows[row, index])
        return Place(row + 1, line_of(row) if line_of else None, clip(name), value)

    places = list(selected.features.values())
    values = rows if places == list(range(rows.shape[1])) else rows[:, places]
    return Block(values, {name: [None] * len(rows) for name in selected.labels}, locate)
