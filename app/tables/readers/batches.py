"""Arrow record batches as blocks: what Parquet and Arrow IPC have in common."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from itertools import starmap
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from app.core.arrays import Matrix
from app.errors import Place, clip
from app.model.markers import Markers
from app.tables.readers.arrow_labels import PANDAS_PERIOD, Texts, extension_of, texts_of
from app.tables.readers.arrow_numbers import (
    as_floats,
    fixed_length,
    float_type,
    is_numeric,
    is_text,
    is_vector,
    vector_values,
)
from app.tables.readers.cells import Locate, read_cells
from app.tables.readers.damage import reading_errors
from app.tables.readers.text.vectors import read_vectors
from app.tables.readers.values import value_reader
from app.tables.table import Block, Column, ColumnSelection, Kind, Labels, VectorColumn


def arrow_errors(format_name: str) -> AbstractContextManager[None]:
    return reading_errors(format_name, pa.ArrowException)


def columns_of(schema: pa.Schema, is_empty: Callable[[int], bool], length_of: Callable[[int], int]) -> list[Column]:
    """`length_of` gives the length of a column's vectors, or 0, where its type does not."""
    saved_index = _pandas_index(schema)

    def column(index: int, field: pa.Field) -> Column:
        kind: Kind = "text"
        length = 0
        if is_empty(index):
            kind = "empty"
        elif _holds_numbers(field):
            kind = "number"
        elif is_vector(field.type):
            kind, length = "vector", fixed_length(field.type) or length_of(index) or 1
        elif is_text(field.type) and (length := length_of(index)):
            kind = "vector"
        is_label = field.name in saved_index and not field.name.startswith("__index_level_")
        return Column(field.name.strip() or None, kind, is_label, length=length, arrow_type=field)

    return list(starmap(column, enumerate(schema)))


def model_id_in(schema: pa.Schema) -> str | None:
    return (schema.metadata or {}).get(b"pca_model_id", b"").decode(errors="replace") or None


def places_read(selected: ColumnSelection) -> list[int]:
    vector = [selected.vector.index] if selected.vector else []
    return list(dict.fromkeys([*vector, *selected.features.values(), *selected.labels.values()]))


def rows_per_block(columns: Sequence[Column], selected: ColumnSelection) -> int:
    places = places_read(selected)
    cells = sum(columns[index].length or 1 for index in places)
    return selected.columnar_rows(cells) if cells == len(places) else selected.block_rows(cells)


def decoded_bytes(rows: int, columns: Sequence[Column], selected: ColumnSelection) -> int:
    """The size of a table as float64, where each element of a vector that is analysed is a column."""
    return 8 * rows * (len(columns) + (selected.vector.length - 1 if selected.vector else 0))


class BlockMaker:
    """Turns batches into blocks. A batch has the table's columns at `places`, in that order."""

    def __init__(
        self, columns: Sequence[Column], places: Iterable[int], selected: ColumnSelection, markers: Markers
    ) -> None:
        self._columns, self._selected, self._markers = columns, selected, markers
        self._in_batch = {index: place for place, index in enumerate(places)}
        self._features = [self._in_batch[index] for index in selected.features.values()]
        fields = [columns[index].arrow_type for index in selected.features.values()]
        self._float = float_type(field.type for field in fields)
        self._is_ready = all(field.type == self._float for field in fields)

    def __call__(self, batch: pa.RecordBatch) -> Block:
        selected = self._selected

        def locate(row: int, name: str, index: int) -> Place:
            value = self._texts(batch.slice(row, 1), index)[0]
            if (vector := selected.vector) and index == vector.index and name != vector.name:  # one of its elements
                value = str(values[row, vector.names.index(name)])
            return Place(row + 1, column=clip(name), value=clip(value or "null"))

        with arrow_errors("Arrow data"):
            parts: list[Matrix] = []
            if selected.vector:
                parts.append(self._vectors(batch, selected.vector, locate))
            if selected.features:
                parts.append(self._feature_values(batch, locate))
            values: Matrix = parts[0] if len(parts) == 1 else np.hstack(parts or [np.empty((len(batch), 0))])
            labels: Labels = {name: self._texts(batch, index) for name, index in selected.labels.items()}
        typed = selected.labels.items() if selected.exact_labels else ()
        return Block(values, labels, locate, {name: self._column(batch, index) for name, index in typed})

    def _column(self, batch: pa.RecordBatch, index: int) -> pa.Array:
        return batch.column(self._in_batch[index])

    def _texts(self, batch: pa.RecordBatch, index: int) -> Texts:
        return texts_of(self._column(batch, index), self._columns[index].arrow_type)

    def _vectors(self, batch: pa.RecordBatch, vector: VectorColumn, locate: Locate) -> Matrix:
        if is_vector((array := self._column(batch, vector.index)).type):
            return vector_values(array, vector, locate)
        return read_vectors(self._texts(batch, vector.index), vector, self._markers, locate)

    def _feature_values(self, batch: pa.RecordBatch, locate: Locate) -> Matrix:
        if self._is_ready:
            return as_matrix(batch.select(self._features))
        arrays = [self._numbers(batch, name, index, locate) for name, index in self._selected.features.items()]
        return as_matrix(pa.RecordBatch.from_arrays(arrays, names=list(self._selected.features)))

    def _numbers(self, batch: pa.RecordBatch, name: str, index: int, locate: Locate) -> pa.Array:
        array = self._column(batch, index)
        if pa.types.is_dictionary(array.type) and is_numeric(array.type.value_type):
            return as_floats(array.dictionary_decode(), self._float)
        if _holds_numbers(self._columns[index].arrow_type):
            return as_floats(array, self._float)
        rows = [{index: cell} for cell in self._texts(batch, index)]
        return pa.array(read_cells(rows, {name: index}, [value_reader(self._markers)], locate)[:, 0])  # type: ignore[arg-type]


def as_matrix(batch: pa.RecordBatch) -> Matrix:
    """Columns of one float type as one array, with NaN for null."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def _holds_numbers(field: pa.Field) -> bool:
    return is_numeric(field.type) and extension_of(field)[0] != PANDAS_PERIOD


def _pandas_index(schema: pa.Schema) -> list[Any]:
    try:
        return list(orjson.loads(schema.metadata[b"pandas"])["index_columns"])
    except (TypeError, KeyError, ValueError):
        return []
