"""Arrow record batches as blocks: what Parquet and Arrow IPC have in common."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from app.core.arrays import Matrix
from app.errors import InvalidInput, Place, clip
from app.model.markers import Markers
from app.tables.readers.cells import Locate, read_cells
from app.tables.readers.values import as_text, value_reader
from app.tables.table import Block, Column, ColumnSelection


@contextlib.contextmanager
def reading_errors(format_name: str) -> Iterator[None]:
    """Report what pyarrow raises on a damaged file as bad input."""
    try:
        yield
    except (
        pa.ArrowException,
        OSError,
        ValueError,
        OverflowError,
        EOFError,
        IndexError,
        KeyError,
        struct.error,
    ) as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # the machine's fault, not the file's
            raise
        detail = f"The file cannot be read as {format_name}: {clip(str(error), 200)} Check that it is whole."
        raise InvalidInput("unreadable_file", detail) from None


def columns_of(schema: pa.Schema, is_empty: Callable[[int], bool]) -> list[Column]:
    saved_index = _pandas_index(schema)
    return [
        Column(
            field.name.strip() or None,
            "empty" if is_empty(index) else "number" if _is_numeric(field.type) else "text",
            is_label=field.name in saved_index and not field.name.startswith("__index_level_"),
        )
        for index, field in enumerate(schema)
    ]


def block_of(
    batch: pa.RecordBatch, in_batch: Sequence[int] | dict[int, int], selected: ColumnSelection, markers: Markers
) -> Block:
    """`in_batch` gives, for a column's place in the table, its place in the batch."""

    def column(index: int) -> pa.Array:
        return batch.column(in_batch[index])

    def locate(row: int, name: str, index: int) -> Place:
        return Place(row + 1, column=clip(name), value=clip(_texts(column(index).slice(row, 1))[0] or "null"))

    with reading_errors("Arrow data"):
        features = batch.select([in_batch[index] for index in selected.features.values()])
        if not all(map(pa.float64().equals, features.schema.types)):
            arrays = [
                _numbers(column(index), name, index, markers, locate) for name, index in selected.features.items()
            ]
            features = pa.RecordBatch.from_arrays(arrays, names=features.schema.names)
        labels = {name: _texts(column(index)) for name, index in selected.labels.items()}
        return Block(as_matrix(features), labels, locate)


def as_matrix(batch: pa.RecordBatch) -> Matrix:
    """Columns of float64 as one array, with NaN for null."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


def _is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_decimal(kind))


def _numbers(array: pa.Array, name: str, index: int, markers: Markers, locate: Locate) -> pa.Array:
    if pa.types.is_decimal(array.type):
        array = pc.cast(array, pa.string())  # through its digits, since the direct cast does not round to nearest
    elif pa.types.is_dictionary(array.type) and _is_numeric(array.type.value_type):
        array = array.dictionary_decode()
    elif not _is_numeric(array.type):
        rows = [{index: cell} for cell in _texts(array)]
        return pa.array(read_cells(rows, {name: index}, [value_reader(markers)], locate)[:, 0])  # type: ignore[arg-type]
    return pc.cast(array, pa.float64(), safe=False)


def _texts(array: pa.Array) -> list[str | None]:
    if pa.types.is_dictionary(array.type):  # each entry once, so that a long one repeated costs no memory
        used, dictionary = pc.unique(array.indices.drop_null()), array.dictionary
        dictionary = dictionary.cast(pa.large_string()) if dictionary.type == pa.string_view() else dictionary
        entries = dict(zip(used.to_pylist(), _texts(dictionary.take(used)), strict=True))
        return list(map(entries.get, array.indices.to_pylist()))
    if pa.types.is_temporal(array.type) or pa.types.is_decimal(array.type):
        with contextlib.suppress(pa.ArrowNotImplementedError):
            array = pc.cast(array, pa.string())
    return [cell.hex() if isinstance(cell, bytes) else as_text(cell) for cell in array.to_pylist()]


def _pandas_index(schema: pa.Schema) -> list[Any]:
    try:
        return list(orjson.loads(schema.metadata[b"pandas"])["index_columns"])
    except (TypeError, KeyError, ValueError):
        return []
