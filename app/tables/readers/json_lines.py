"""JSON Lines: one row a line, an array or an object."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson

from app.errors import InvalidInput, Place, RowError, clip, quote
from app.tables.readers.json_rows import RowShape
from app.tables.readers.text.lines import decoded
from app.tables.readers.values import block_of_values, is_number
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table


class JsonLinesTable(Table):
    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source = source
        self._context = context
        first_line, lines = next(self._pieces(2 * CHUNK_BYTES), (1, []))
        rows, _ = _parse(first_line, lines)
        if not rows:
            raise InvalidInput("no_rows", "The table has no rows. Send at least one.")
        self._shape = RowShape(rows, None, context)
        self.columns = self._shape.columns

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        size = int(CHUNK_BYTES / 4 / selected.growth)
        return (partial(self._block, selected, *piece) for piece in self._pieces(size))

    def _pieces(self, size: int) -> Iterator[tuple[int, list[bytes]]]:
        limits, first_line, length = self._context.limits, 1, 0
        lines: list[bytes] = []
        with self._source.open() as file:
            while line := file.readline(limits.max_json_bytes + 1):
                limits.check("max_json_bytes", len(line), "One line of JSON")
                lines.append(line)
                if (length := length + len(line)) >= size:
                    yield first_line, lines
                    first_line, lines, length = first_line + len(lines), [], 0
        if lines:
            yield first_line, lines

    def _block(self, selected: ColumnSelection, first_line: int, lines: list[bytes]) -> Block:
        rows, numbers = _parse(first_line, lines)
        cells = self._shape.as_lists(rows, numbers.__getitem__)
        if self._shape.keys and not self._context.expected:
            known = set(self._shape.keys)
            for row, members in enumerate(rows):
                for key in () if members.keys() <= known else members:
                    if key not in known and is_number(members[key]):
                        complaint = (
                            f"has {quote(key)}, which the first rows lack. Put it there, or send feature_columns"
                        )
                        raise RowError("late_values", [Place(row + 1, numbers[row], clip(key))], complaint)
        return block_of_values(cells, selected, self._context.markers, numbers.__getitem__)


def _parse(first_line: int, lines: list[bytes]) -> tuple[list[Any], list[int]]:
    """The rows, and the number of the line that each stands on."""
    rows, numbers = [], []
    for number, line in enumerate(lines, first_line):
        if text := decoded(line, partial(int, number)).removeprefix("\ufeff").strip():
            try:
                rows.append(orjson.loads(text))
            except orjson.JSONDecodeError as error:
                complaint = f"is not valid JSON: {error.msg}. Put one row on each line"
                raise RowError("invalid_json", [Place(len(rows) + 1, number)], complaint) from None
            numbers.append(number)
    return rows, numbers


open_table = JsonLinesTable
