"""Rows that are objects, read by pyarrow, which gives way to the fallback reader on anything unusual.

A fit of 100 columns is 1.7 times as fast this way from JSON, and 2.3 times from JSON Lines.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.json

from app.core.arrays import Matrix
from app.errors import Place, RowError
from app.model.markers import Markers
from app.tables.readers.arrow_numbers import vector_values
from app.tables.readers.text.vectors import read_vectors
from app.tables.readers.values import as_text
from app.tables.table import ColumnSelection, Labels, VectorColumn

_EXACT_TYPES = (pa.string(), pa.int64(), pa.bool_(), pa.null())  # whose values read back as they were typed


class RecordReader:
    """Each key must keep the type that it has in the sample, and no other key may appear."""

    def __init__(self, sample: Mapping[str, Sequence[Any]], selected: ColumnSelection, markers: Markers) -> None:
        self._selected, self._markers = selected, markers
        features, labels = set(selected.features.values()), set(selected.labels.values())
        types = [
            pa.float64() if index in features else _type_of(cells, as_label=index in labels)
            for index, cells in enumerate(sample.values())
        ]
        self._is_able = all(types[index] in _EXACT_TYPES for index in labels)
        self._options = pyarrow.json.ParseOptions(
            pa.schema(zip(sample, types, strict=True)), unexpected_field_behavior="error"
        )

    def read(self, lines: bytes, count: int) -> tuple[Matrix, Labels] | None:
        """The values and labels of `count` objects, whose text must be valid UTF-8 and free of NaN and Infinity."""
        if not self._is_able:
            return None
        selected = self._selected
        try:
            whole = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines) + 1)
            [batch] = pyarrow.json.read_json(pa.BufferReader(lines), whole, self._options).to_batches()
            batch.validate(full=b"\\u" in lines if ord("\\") in lines else False)  # an escape can be half a character
            parts = [self._vectors(batch.column(selected.vector.index), selected.vector)] if selected.vector else []
        except (pa.ArrowException, ValueError, RowError):
            return None
        if batch.num_rows != count or not all(map(_has_no_number, map(batch.column, selected.empty.values()))):
            return None
        if selected.features:
            parts.append(batch.select(list(selected.features.values())).to_tensor(null_to_nan=True).to_numpy())
        labels: Labels = {
            name: list(map(as_text, batch.column(index).to_pylist())) for name, index in selected.labels.items()
        }
        return parts[0] if len(parts) == 1 else np.hstack([np.empty((count, 0)), *parts]), labels

    def _vectors(self, column: pa.Array, vector: VectorColumn) -> Matrix:
        if column.type == pa.list_(pa.float64()):
            return vector_values(column, vector, lambda *_: Place())
        return read_vectors(column.to_pylist(), vector, self._markers, lambda *_: Place())


def _type_of(cells: Sequence[Any], *, as_label: bool) -> pa.DataType:
    """A column that has no one type gets the type of null, which any of its values then fails."""
    try:
        kind = pa.infer_type(cells)
    except (pa.ArrowException, OverflowError):
        return pa.null()
    if kind == pa.list_(pa.int64()):
        return pa.list_(pa.float64())
    return pa.float64() if kind == pa.int64() and not as_label else kind


def _has_no_number(column: pa.Array) -> bool:
    return bool(column.null_count == len(column) or column.type == pa.string())
