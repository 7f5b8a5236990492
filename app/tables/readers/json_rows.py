"""A table as JSON: rows that are arrays or objects, with optional `columns`, `labels` and pandas' `index`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from app import memory
from app.errors import InvalidInput, counted, quote
from app.settings import Limits
from app.tables.readers.json_array import JsonArray
from app.tables.readers.json_document import JsonMatrix, parse_object
from app.tables.readers.json_shape import RECORD_BYTES, RowShape, block_of_matrix, sample_rows, with_label_types
from app.tables.readers.matrix import UNNAMED, check_unlabelled
from app.tables.readers.values import as_text, block_of_values
from app.tables.source import Source
from app.tables.table import SAMPLE_ROWS, Block, Column, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload

TABLE_MEMBERS = ("data", "columns", "labels", "index", "model_id", "model", "warnings")

_SAMPLE_BYTES = 4 << 20


class JsonTable(Table):
    row_count: int

    def __init__(self, members: dict[str, Any], context: ReadContext) -> None:
        self._data = data = members.get("data")
        self._markers, self._limits = context.markers, context.limits
        if not isinstance(data, JsonMatrix | JsonArray | list):
            raise InvalidInput("not_a_table", 'The body needs rows: {"data": [[1, 2], [3, 4]]}, or just the array.')
        if not data:
            raise InvalidInput("no_rows", "The table has no rows.")
        names = _names(members.get("columns"))
        if isinstance(data, JsonMatrix):
            self.row_count, self.columns = len(data.values), _columns_of_matrix(data, names, context)
        else:
            if isinstance(data, JsonArray):
                sample = data[next(data.pieces(size=_SAMPLE_BYTES, most=SAMPLE_ROWS))]
                self._shape = RowShape(sample, names, context, list(data.keys))
            else:
                self._shape = RowShape(data, names, context)
            self.row_count, self.columns = len(data), list(self._shape.columns)
            context.limits.check("max_upload_bytes", len(data) * len(self.columns) * 8, "The table as float64")
        self.is_text = not isinstance(data, JsonMatrix)  # a matrix was converted when the body was parsed
        self._width = len(self.columns)
        labels = _labels(members, self.row_count)
        self._labels = [cells for _, cells in labels]
        self.columns += [Column(name.strip() or None, "text", is_label=True) for name, _ in labels]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        data, width = self._data, self._width + (selected.vector.length if selected.vector else 0)
        if selected.vector:
            self._limits.check("max_upload_bytes", self.row_count * width * 8, "The table as float64")
        in_rows = replace(selected, labels={name: at for name, at in selected.labels.items() if at < self._width})
        if isinstance(data, JsonMatrix):
            check_unlabelled(selected, self._width)
        is_numbers = isinstance(data, JsonMatrix) and not in_rows.labels
        # Blocks that may become Python objects are smaller, so that each is a short turn at the interpreter.
        step = replace(selected, growth=selected.growth * (1 if is_numbers else 8)).block_rows(width)
        if isinstance(data, JsonArray):
            spans = data.pieces(size=RECORD_BYTES, most=selected.block_rows(width) if self._shape.keys else step)
        else:
            spans = (slice(start, start + step) for start in range(0, self.row_count, step))
        return (partial(self._block, selected, in_rows, span) for span in spans)

    def samples(self) -> Sequence[Sequence[Any]]:
        first, data = slice(sample_rows(self._width)), self._data
        inner = zip(*data.cells[first], strict=True) if isinstance(data, JsonMatrix) else self._shape.sample
        return [*inner, *(cells[first] for cells in self._labels)]

    def _block(self, selected: ColumnSelection, in_rows: ColumnSelection, span: slice) -> Block:
        """`in_rows` is the selection without the labels that stand apart from the rows."""
        data, block = self._data, None
        if isinstance(data, JsonMatrix):
            block = block_of_matrix(data.values[span], in_rows)
        elif isinstance(data, JsonArray) and data.object_count == len(data):
            fallback = partial(self._read_fallback, selected, span)
            block = self._shape.read_records(data.as_lines(span), span.stop - span.start, in_rows, fallback)
        if block is None:
            return self._read_fallback(selected, span)
        labels = {
            name: block.labels[name] if at < self._width else list(map(as_text, self._labels[at - self._width][span]))
            for name, at in selected.labels.items()
        }
        return Block(block.values, labels, block.locate)

    def _read_fallback(self, selected: ColumnSelection, span: slice) -> Block:
        data: Any = self._data
        rows = data.cells[span] if isinstance(data, JsonMatrix) else self._shape.as_lists(data[span])
        if self._labels:
            rows = [[*row, *more] for row, *more in zip(rows, *(cells[span] for cells in self._labels), strict=True)]
        return block_of_values(rows, selected, self._markers)


def members_of(source: Source, limits: Limits) -> dict[str, Any]:
    limits.check("max_json_bytes", source.size, "The JSON body", "Save the table as CSV, JSON Lines or Parquet")
    memory.reserve(4 * source.size, "The JSON body")
    return parse_object(source, ("data",), bare="data")


def open_table(upload: Upload, context: ReadContext) -> Table:
    table = JsonTable(upload.members, context)
    return with_label_types(table, context, table.samples)


def _columns_of_matrix(matrix: JsonMatrix, names: list[str] | None, context: ReadContext) -> list[Column]:
    width = matrix.values.shape[1]
    if names and len(names) != width:
        detail = f"columns has {counted(len(names), 'name')}, but each row has {counted(width, 'value')}."
        raise InvalidInput("wrong_column_count", detail)
    if not context.options.transpose:
        context.limits.check("max_columns", width, "The number of columns", "Use fewer")
    columns = [Column(name.strip() or None, "number") for name in names] if names else [UNNAMED] * width
    for index in np.flatnonzero(np.isnan(matrix.values[: sample_rows(width)]).all(axis=0)):
        columns[index] = replace(columns[index], kind="empty")
    return columns


def _names(columns: Any) -> list[str] | None:
    if columns is not None and not isinstance(columns, list):
        raise InvalidInput("not_a_table", "columns must be an array of names.")
    return [name if isinstance(name, str) else as_text(name) or "" for name in columns] if columns else None


def _labels(members: dict[str, Any], row_count: int) -> list[tuple[str, list[Any] | JsonArray]]:
    given = members.get("labels")
    if given is not None and given != [] and not isinstance(given, dict):
        raise InvalidInput("not_a_table", 'labels must be an object of arrays, such as {"site": ["a", "b"]}.')
    labels = [("index", members["index"])] if members.get("index") not in (None, []) else []
    labels += (given or {}).items()
    for name, cells in labels:
        if not isinstance(cells, list | JsonArray) or len(cells) != row_count:
            detail = f"The label {quote(name)} must be an array with one entry for each row, {row_count} in all."
            raise InvalidInput("wrong_label_count", detail, columns=[name])
    return labels
