"""A table as JSON: rows that are arrays or objects, with optional `columns`, `labels` and pandas' `index`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np

from app import memory
from app.errors import InvalidInput, Place, RowError, clip, counted, quote, remedy
from app.settings import Limits
from app.tables.readers.cells import (
    as_text,
    check_still_empty,
    is_number,
    read_cells,
    read_vectors,
    value_reader,
    vector_length,
)
from app.tables.readers.json_document import JsonArray, JsonMatrix, parse_object
from app.tables.readers.json_numbers import as_matrix
from app.tables.readers.matrix import MatrixTable
from app.tables.source import Source
from app.tables.table import (
    BLOCK_CELLS,
    SAMPLE_ROWS,
    Block,
    Column,
    ColumnSelection,
    ReadContext,
    Section,
    Table,
    check_cells_sent,
    kind_of,
)
from app.tables.upload import Upload

TABLE_MEMBERS = ("data", "columns", "labels", "index", "model_id", "model", "warnings")
BLOCK_BYTES = 1 << 18  # of text, so that a block is a short turn at the interpreter
CELLS_PER_BYTE = 100  # since an object may leave out its nulls

_SAMPLE_BYTES, _SAMPLE_VECTORS = 4 << 20, 20
_FLOATS = Column(None, "number", arrow_type=float)

LineOf = Callable[[int], int | None]


class RowTable(Table):
    """What JSON and JSON Lines have in common: rows that are arrays of one length, or objects with certain keys."""

    is_text = True

    def __init__(self, rows: Sequence[Any], context: ReadContext, names: list[str], keys: list[str]) -> None:
        """`keys` are those of the whole table, if `rows` are only its first."""
        self.context, self.keys = context, None
        if not rows:
            raise InvalidInput("no_rows", "The table has no rows.")
        if isinstance(rows[0], dict):
            objects = (row for row in rows if isinstance(row, dict))
            self.keys = names or keys or list(dict.fromkeys(chain.from_iterable(objects)))
        elif not isinstance(rows[0], list):
            raise InvalidInput("not_a_table", "Each row must be an array or an object. One row alone is [[1, 2, 3]].")
        names = names or self.keys or [""] * len(rows[0])
        self.width = len(names)
        context.limits.check("max_columns", self.width, f"A table of {self.width:,} columns", "Use fewer")
        self.sample = list(zip(*self.as_lists(rows[: _sample_rows(self.width)]), strict=True))
        self.columns = [self._column(name, cells) for name, cells in zip(names, self.sample, strict=True)]

    def as_lists(self, rows: Sequence[Any], line_of: LineOf = lambda _: None) -> Sequence[list[Any]]:
        form = list if self.keys is None else dict
        for number, row in enumerate(rows):
            if type(row) is not form or (form is list and len(row) != self.width):
                expected = "an object like the first" if form is dict else f"an array of {counted(self.width, 'value')}"
                found = f"has {counted(len(row), 'value')}, but " if type(row) is form else ""
                complaint = f"{found}must be {expected}. Use null for a missing value"
                raise RowError("ragged_row", [Place(number + 1, line_of(number))], complaint)
        return rows if self.keys is None else [list(map(row.get, self.keys)) for row in rows]

    def block_of(self, rows: Sequence[list[Any]], selected: ColumnSelection, line_of: LineOf = lambda _: None) -> Block:
        def locate(row: int, name: str, index: int) -> Place:
            return Place(row + 1, line_of(row), clip(name), clip(as_text(rows[row][index]) or "null"))

        places, markers = list(selected.features.values()), self.context.markers
        span = slice(min(places, default=0), max(places, default=-1) + 1)
        is_run = places == list(range(span.start, span.stop))
        values = as_matrix([row[span] if is_run else [row[place] for place in places] for row in rows])
        if values is None:
            read = value_reader(markers)
            readers = [partial(_read_boolean, read) if self.columns[at].arrow_type is bool else read for at in places]
            values = read_cells(rows, selected.features, readers, locate)
        if vector := selected.vector:
            vectors = [self._as_list(row[vector.index]) for row in rows]
            values = np.hstack([read_vectors(vectors, vector, markers, locate), values])
        check_still_empty(rows, selected, is_number, locate)
        labels = {name: [row[index] for row in rows] for name, index in selected.labels.items()}
        kinds = {name: self.columns[index].arrow_type for name, index in selected.labels.items()}
        typed = {name: labels[name] for name, kind in kinds.items() if kind and selected.exact_labels}
        for name, cells in typed.items():
            for row in (row for row, cell in enumerate(cells) if not _fits(cell, kinds[name])):
                place = locate(row, name, selected.labels[name])
                complaint = f"has {quote(place.value or '')} in {quote(name)}, whose first values are of another type"
                remedies = [remedy("Give labels back as text", exact_labels=False)]
                raise RowError("mixed_label", [place], complaint, remedies=remedies)
        return Block(values, {name: self.texts_of(cells) for name, cells in labels.items()}, locate, typed)

    def texts_of(self, cells: Sequence[Any]) -> list[str | None]:
        keeps_blanks = self.context.options.exact_labels
        return [cell if keeps_blanks and isinstance(cell, str) else as_text(cell) for cell in cells]

    def _column(self, name: str, cells: Sequence[Any]) -> Column:
        if (types := set(map(type, cells)) - {type(None)}) <= {int, float}:
            return Column(name.strip() or None, "number" if types else "empty", arrow_type=_label_type(cells, types))
        numbers, says_nothing = sum(map(is_number, cells)), self.context.markers.says_nothing
        others = [cell for cell in cells if not (cell is None or is_number(cell))]
        others = [cell for cell in others if not (isinstance(cell, str) and says_nothing(cell))]
        length = vector_length(list(map(self._as_list, others[:_SAMPLE_VECTORS]))) if len(others) > numbers else 0
        column = Column(name.strip() or None, "vector" if length else kind_of(numbers, len(others)), length=length)
        return replace(column, holds="true or false", arrow_type=bool) if types == {bool} else column

    def _as_list(self, cell: Any) -> Any:
        """Spark's vector struct as a list. Any other cell, or a struct that Spark would not write, stays as it is."""
        match cell:
            case {"type": 1, "values": list(values)}:
                return values
            case {"type": 0, "size": int(size), "indices": list(places), "values": list(values)}:
                is_sound = len(places) == len(values) and all(type(at) is int and 0 <= at < size for at in places)
                if is_sound and size <= self.context.limits.max_columns:
                    return list(map(dict(zip(places, values, strict=True)).get, range(size), repeat(0)))
        return cell


class JsonTable(RowTable):
    row_count: int

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        data, names = upload.members.get("data"), _names(upload.members.get("columns"))
        if not isinstance(data, JsonMatrix | JsonArray | list):
            raise InvalidInput("not_a_table", 'The body needs rows: {"data": [[1, 2], [3, 4]]}, or just the array.')
        self._rows = data.cells if isinstance(data, JsonMatrix) else data
        self._matrix = data.values if isinstance(data, JsonMatrix) else None
        self.row_count, self._size = len(self._rows), upload.source.size
        if isinstance(data, JsonMatrix):
            self.context, self.keys, self.is_text, self.width = context, None, False, data.values.shape[1]
            self.columns = _columns_of_matrix(data, names, context)
        elif isinstance(rows := self._rows, JsonArray):
            sample = next(rows.pieces(size=_SAMPLE_BYTES, most=SAMPLE_ROWS))
            super().__init__(rows[sample], context, names, list(rows.keys))
        else:
            super().__init__(rows, context, names, [])
        labels = _labels(upload.members, self.row_count)
        self._labels = [cells for _, cells in labels]
        for name, cells in labels:
            first = cells[: _sample_rows(self.width)]
            kind = _label_type(first, set(map(type, first)) - {type(None)})
            self.columns.append(Column(name.strip() or None, "text", is_label=True, arrow_type=kind))

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        rows, matrix, width = self._rows, self._matrix, self.width + (selected.vector.length if selected.vector else 0)
        self.context.limits.check("max_upload_bytes", self.row_count * width * 8, "The table as float64")
        check_cells_sent(self.row_count * width, self._size, CELLS_PER_BYTE)
        # A label among the numbers needs the rows, since the matrix no longer knows how it was typed.
        inner = [place for place in (*selected.labels.values(), *selected.empty.values()) if place < self.width]
        is_typed = selected.exact_labels and any(self.columns[at].arrow_type for at in selected.labels.values())
        needs_rows = selected.vector or is_typed or (selected.labels and self.context.options.exact_labels)
        if matrix is not None and not needs_rows and (not inner or np.isnan(matrix[:, inner]).all()):
            return MatrixTable(self.columns, len(matrix), matrix.__getitem__, self._labels).blocks(selected)
        step = replace(selected, growth=selected.growth * 8).block_rows(width)
        spans = (slice(start, start + step) for start in range(0, self.row_count, step))
        pieces = rows.pieces(size=BLOCK_BYTES, most=step) if isinstance(rows, JsonArray) else spans
        return (partial(self._block, selected, span) for span in pieces)

    def _block(self, selected: ColumnSelection, span: slice) -> Block:
        rows = self.as_lists(self._rows[span])
        if self._labels:
            rows = [[*row, *more] for row, *more in zip(rows, *(cells[span] for cells in self._labels), strict=True)]
        return self.block_of(rows, selected)


def members_of(source: Source, limits: Limits) -> dict[str, Any]:
    limits.check("max_json_bytes", source.size, "The JSON body", "Save the table as CSV, JSON Lines or Parquet")
    memory.reserve(4 * source.size, "The JSON body")
    return parse_object(source, ("data",), bare="data")


def _sample_rows(width: int) -> int:
    """How many of the first rows decide what each column holds."""
    return min(SAMPLE_ROWS, max(BLOCK_CELLS // max(width, 1), 8))


def _read_boolean(read_number: Callable[[Any], float], cell: Any) -> float:
    return float(cell) if type(cell) is bool else read_number(cell)


def _label_type(cells: Sequence[Any], types: set[type]) -> type | None:
    """A label whose first values are all numbers, or all booleans, can keep that type."""
    kind = next((kind for kind in (bool, int) if types == {kind}), float if types <= {int, float} else None)
    largest = int(max(map(abs, filter(None, cells)), default=0)) if kind and int in types else None
    return kind if types and kind and _fits(largest, kind) else None


def _fits(cell: Any, kind: type) -> bool:
    if type(cell) is int and kind is not bool:
        return -(2**63) <= cell < 2**63 if kind is int else abs(cell) <= 2**53
    if type(cell) is float and kind is int:
        return cell.is_integer() and abs(cell) <= 2**53
    return cell is None or type(cell) is kind


def _columns_of_matrix(matrix: JsonMatrix, names: list[str], context: ReadContext) -> list[Column]:
    width = matrix.values.shape[1]
    if names and len(names) != width:
        detail = f"columns has {counted(len(names), 'name')}, but each row has {counted(width, 'value')}."
        raise InvalidInput("wrong_column_count", detail)
    if not context.options.transpose:
        context.limits.check("max_columns", width, "The number of columns", "Use fewer")
    columns = [Column(name.strip() or None, "number", arrow_type=float) for name in names] or [_FLOATS] * width
    sample = matrix.values[: _sample_rows(width)]
    is_empty = np.asarray(np.isnan(sample).all(axis=0))
    is_whole = ~((sample > np.floor(sample)) | (np.abs(sample) >= 2**63)).any(axis=0)
    for index in np.flatnonzero(is_whole).tolist():
        name = columns[index].name
        columns[index] = Column(name, "empty") if is_empty[index] else Column(name, "number", arrow_type=int)
    return columns


def _names(columns: Any) -> list[str]:
    if columns is not None and not isinstance(columns, list):
        raise InvalidInput("not_a_table", "columns must be an array of names.")
    return [name if isinstance(name, str) else as_text(name) or "" for name in columns or ()]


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
