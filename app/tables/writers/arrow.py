"""Answers as Parquet and as an Arrow stream."""

import contextlib
import io
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.core.arrays import Matrix
from app.errors import InvalidInput, clip, remedy
from app.tables.source import Spool
from app.tables.writers.writer import Answer, Heading, Rows, Writer

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ROW_GROUP_BYTES = 8 << 20


class ArrowWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._schema = _schema_of(heading)
        self._sink = io.BytesIO()  # not the spool, since an abandoned writer adds its footer long after that is gone
        self._file = self._open()

    def encode(self, rows: Rows) -> pa.RecordBatch:
        # Parquet's text is read as codes into a dictionary, and spelled out only here, once its size is checked.
        cells = rows.labels | {name: _taken(rows.typed_labels[name], rows.sources) for name in self.heading.label_types}
        labels = [pa.array(column, field.type) for column, field in zip(cells.values(), self._schema, strict=False)]
        if self.heading.vector:
            numbers = [_vectors(rows.values)]
        else:
            # `from_pandas` is pyarrow's name for "NaN means null". It costs a slow pass, so it is asked only if needed.
            has_gaps = bool(np.isnan(rows.values).any())
            numbers = [pa.array(column, from_pandas=has_gaps) for column in np.ascontiguousarray(rows.values.T)]
        kinds = self.heading.extras.values()
        extras = [
            pa.array(cells, _TYPES[kind], from_pandas=True) for cells, kind in zip(rows.extras(), kinds, strict=True)
        ]
        return pa.RecordBatch.from_arrays([*labels, *numbers, *extras], schema=self._schema)

    def append(self, encoded: pa.RecordBatch) -> None:
        self._file.write(encoded)
        self._spool.write(self._sink.getvalue())
        self._sink.seek(0)
        self._sink.truncate()

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        self._file.close()
        return Answer(self._spool, [range(self._spool.size), self._sink.getvalue()])

    def _open(self) -> Any:
        return pa.ipc.new_stream(self._sink, self._schema)


class ParquetWriter(ArrowWriter):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        label_types = {name: _without_views(_field(name, kind)) for name, kind in heading.label_types.items()}
        super().__init__(replace(heading, label_types=label_types), spool)
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0

    def append(self, encoded: pa.RecordBatch) -> None:
        self._waiting.append(encoded)
        self._waiting_bytes += encoded.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        self._write_row_group()
        return super().finish(head, tail)

    def _open(self) -> pq.ParquetWriter:
        with _refusing_other_types():
            return pq.ParquetWriter(self._sink, self._schema, use_dictionary=list(self.heading.labels))

    def _write_row_group(self) -> None:
        if self._waiting:
            with _refusing_other_types():
                super().append(pa.Table.from_batches(self._waiting))
        self._waiting, self._waiting_bytes = [], 0


@contextlib.contextmanager
def _refusing_other_types() -> Iterator[None]:
    try:
        yield
    except pa.ArrowNotImplementedError as error:
        remedies = [remedy("Answer as Arrow", format="arrow"), remedy("Give labels as text", exact_labels=False)]
        detail = f"Parquet cannot hold a label's type ({clip(str(error), 200)})."
        raise InvalidInput("conflicting_options", detail, remedies=remedies) from None


def _schema_of(heading: Heading) -> pa.Schema:
    number = pa.from_numpy_dtype(heading.dtype)
    labels = [_field(name, heading.label_types.get(name, str)) for name in heading.labels]
    if heading.vector:
        numbers = [(heading.vector, pa.list_(number, len(heading.numbers)))]
    else:
        numbers = [(name, number) for name in heading.numbers]
    extras = [_field(name, kind) for name, kind in heading.extras.items()]
    return pa.schema([*labels, *numbers, *extras], {"pca_model_id": heading.model_id} if heading.model_id else None)


def _field(name: str, kind: pa.Field | type) -> pa.Field:
    return pa.field(name, _TYPES[kind]) if isinstance(kind, type) else kind.with_name(name)


def _without_views(field: pa.Field) -> pa.Field:
    """Polars' categories are a dictionary of string views, which pyarrow cannot write to Parquet."""
    kind = field.type
    if pa.types.is_dictionary(kind) and kind.value_type == pa.string_view():
        return field.with_type(pa.dictionary(kind.index_type, pa.large_string(), kind.ordered))
    return field


def _taken(cells: pa.Array | list[Any], places: list[int] | None) -> pa.Array | list[Any]:
    if places is None:
        return cells
    if isinstance(cells, list):
        return [cells[place] for place in places]
    try:
        return cells.take(pa.array(places, pa.int64()))
    except pa.ArrowNotImplementedError:  # string views
        return pa.concat_arrays([cells[:0], *(cells[place : place + 1] for place in places)])


def _vectors(values: Matrix) -> pa.FixedSizeListArray:
    gaps = np.isnan(values)
    elements = pa.array(values.ravel(), mask=gaps.ravel() if gaps.any() else None)
    absent = pa.array(gaps.all(axis=1)) if elements.null_count else None
    return pa.FixedSizeListArray.from_arrays(elements, values.shape[1], mask=absent)
