"""A table as JSON: rows that are arrays or objects, with optional `columns`, `labels` and pandas' `index`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

from app.errors import InvalidInput, Place, RowError, counted, quote
from app.tables.readers.json_document import JsonMatrix
from app.tables.readers.matrix import UNNAMED, MatrixTable
from app.tables.readers.values import as_text, block_of_values, kind_of_values
from app.tables.table import BLOCK_CELLS, SAMPLE_ROWS, Block, Column, ColumnSelection, ReadContext, Section, Table

TABLE_MEMBERS = ("data", "columns", "labels", "index", "model_id", "model", "warnings")


class RowShape:
    """What the rows look like: arrays of one length, or objects with certain keys."""

    def __init__(self, rows: Sequence[Any], names: list[str] | None, context: ReadContext) -> None:
        self.keys = None
        if isinstance(rows[0], dict):
            self.keys = names or list(dict.fromkeys(chain.from_iterable(row for row in rows if isinstance(row, dict))))
        elif not isinstance(rows[0], list):
            raise InvalidInput("not_a_table", "Each row must be an array or an object. One row alone is [[1, 2, 3]].")
        self.names: Sequence[str | None] = names or self.keys or [None] * len(rows[0])
        context.limits.check("max_columns", len(self.names), f"A table of {len(self.names):,} columns", "Send fewer")
        sample = self.as_lists(rows[: min(SAMPLE_ROWS, max(BLOCK_CELLS // max(len(self.names), 1), 8))])
        self.columns = [
            Column((name or "").strip() or None, kind_of_values(cells, context.markers))
            for name, cells in zip(self.names, zip(*sample, strict=True), strict=True)
        ]

    def as_lists(self, rows: Sequence[Any], line_of: Callable[[int], int] | None = None) -> Sequence[list[Any]]:
        form, width = (list, len(self.names)) if self.keys is None else (dict, None)
        for number, row in enumerate(rows):
            if type(row) is not form or (width is not None and len(row) != width):
                place = Place(number + 1, line_of(number) if line_of else None)
                expected = "an object, like the first" if width is None else f"an array of {counted(width, 'value')}"
                found = f"has {counted(len(row), 'value')}, but " if type(row) is form else ""
                raise RowError("ragged_row", [place], f"{found}must be {expected}. Use null for a missing value")
        return rows if self.keys is None else [list(map(row.get, self.keys)) for row in rows]


class JsonTable(Table):
    row_count: int

    def __init__(self, members: dict[str, Any], context: ReadContext) -> None:
        self._data = data = members.get("data")
        self._markers = context.markers
        if not isinstance(data, JsonMatrix | list):
            raise InvalidInput("not_a_table", 'The body needs rows: {"data": [[1, 2], [3, 4]]}, or just the array.')
        if not data:
            raise InvalidInput("no_rows", "The table has no rows. Send at least one.")
        names = _names(members.get("columns"))
        if isinstance(data, JsonMatrix):
            self.row_count, width = data.values.shape
            if names and len(names) != width:
                detail = f"columns has {counted(len(names), 'name')}, but each row has {counted(width, 'value')}."
                raise InvalidInput("wrong_column_count", detail)
            self.columns = [Column(name.strip() or None, "number") for name in names] if names else [UNNAMED] * width
        else:
            self._shape = RowShape(data, names, context)
            self.row_count, self.columns = len(data), list(self._shape.columns)
            context.limits.check("max_upload_bytes", len(data) * len(self.columns) * 8, "The table as float64")
        self._width = len(self.columns)
        labels = _labels(members, self.row_count)
        self._labels = [cells for _, cells in labels]
        self.columns += [Column(name.strip() or None, "text", is_label=True) for name, _ in labels]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        data = self._data
        # A label taken from among the numbers must read as it was typed, which the array no longer knows.
        if isinstance(data, JsonMatrix) and min(selected.labels.values(), default=self._width) >= self._width:
            table = MatrixTable(self.columns, self.row_count, lambda start, stop: data.values[start:stop], self._labels)
            return table.blocks(selected)
        step = replace(selected, growth=selected.growth * 8).block_rows(self._width)  # short turns at the interpreter
        return (partial(self._block, selected, slice(start, start + step)) for start in range(0, self.row_count, step))

    def _block(self, selected: ColumnSelection, span: slice) -> Block:
        data: Any = self._data
        rows = data.cells[span] if isinstance(data, JsonMatrix) else self._shape.as_lists(data[span])
        if self._labels:
            rows = [[*row, *more] for row, *more in zip(rows, *(cells[span] for cells in self._labels), strict=True)]
        return block_of_values(rows, selected, self._markers)


def _names(columns: Any) -> list[str] | None:
    if columns is not None and not isinstance(columns, list):
        raise InvalidInput("not_a_table", "columns must be an array of names.")
    return [name if isinstance(name, str) else as_text(name) or "" for name in columns] if columns else None


def _labels(members: dict[str, Any], row_count: int) -> list[tuple[str, list[Any]]]:
    given = members.get("labels")
    if given is not None and given != [] and not isinstance(given, dict):
        raise InvalidInput("not_a_table", 'labels must be an object of arrays, such as {"site": ["a", "b"]}.')
    labels = [("index", members["index"])] if members.get("index") not in (None, []) else []
    labels += (given or {}).items()
    for name, cells in labels:
        if not isinstance(cells, list) or len(cells) != row_count:
            detail = f"The label {quote(name)} must be an array with one entry for each row, {row_count} in all."
            raise InvalidInput("wrong_label_count", detail)
    return labels
