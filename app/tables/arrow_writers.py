"""Answers as Parquet and as an Arrow stream."""

import io
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.core.arrays import Matrix
from app.errors import InvalidInput, clip, remedy
from app.tables.source import Spool
from app.tables.writers import Answer, Heading, Rows, Writer

_TYPES = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
_ROW_GROUP_BYTES = 8 << 20


class ArrowWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        number = pa.from_numpy_dtype(heading.dtype)
        labels = [_field(name, heading.label_types.get(name, str)) for name in heading.labels]
        if heading.vector:
            numbers = [(heading.vector, pa.list_(number, len(heading.numbers)))]
        else:
            numbers = [(name, number) for name in heading.numbers]
        extras = [_field(name, kind) for name, kind in heading.extras.items()]
        metadata = {"pca_model_id": heading.model_id} if heading.model_id else None
        self._schema = pa.schema([*labels, *numbers, *extras], metadata)
        self._sink = io.BytesIO()  # not the spool, since an abandoned writer adds its footer long after that is gone

    def encode(self, rows: Rows) -> pa.RecordBatch:
        # Parquet's text is read as codes into a dictionary, and spelled out only here, once its size is checked.
        cells = rows.labels | {name: rows.typed_labels[name] for name in self.heading.label_types}
        labels = [pa.array(column, field.type) for column, field in zip(cells.values(), self._schema, strict=False)]
        if self.heading.vector:
            numbers = [_vectors(rows.values)]
        else:
            # `from_pandas` is pyarrow's name for "NaN means null". It costs a slow pass, so it is asked only if needed.
            has_gaps = bool(np.isnan(rows.values).any())
            numbers = [pa.array(column, from_pandas=has_gaps) for column in np.ascontiguousarray(rows.values.T)]
        kinds = [_TYPES[kind] for kind in self.heading.extras.values()]
        extras = [pa.array(cells, kind, from_pandas=True) for cells, kind in zip(rows.extras(), kinds, strict=True)]
        return pa.RecordBatch.from_arrays([*labels, *numbers, *extras], schema=self._schema)

    def append(self, encoded: pa.RecordBatch) -> None:
        self._file.write(encoded)
        self._spool.write(self._sink.getvalue())
        self._sink.seek(0)
        self._sink.truncate()

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        self._file.close()
        return Answer(self._spool, [range(self._spool.size), self._sink.getvalue()])

    @cached_property
    def _file(self) -> Any:
        return pa.ipc.new_stream(self._sink, self._schema)


class ParquetWriter(ArrowWriter):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0

    def append(self, encoded: pa.RecordBatch) -> None:
        self._waiting.append(encoded)
        self._waiting_bytes += encoded.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        if self._waiting or not self._spool.size:
            self._write_row_group()
        return super().finish(head, tail)

    @cached_property
    def _file(self) -> pq.ParquetWriter:
        return pq.ParquetWriter(self._sink, self._schema, use_dictionary=list(self.heading.labels))

    def _write_row_group(self) -> None:
        try:
            super().append(pa.Table.from_batches(self._waiting, self._schema))
        except pa.ArrowNotImplementedError as error:
            remedies = [remedy("Answer as Arrow", format="arrow"), remedy("Give labels as text", exact_labels=False)]
            detail = f"Parquet cannot hold a label's type ({clip(str(error), 200)})."
            raise InvalidInput("conflicting_options", detail, remedies=remedies) from None
        self._waiting, self._waiting_bytes = [], 0


def joined(kind: pa.Field | type, *parts: Any) -> pa.Array | None:
    """A typed label's cells from several blocks. None if the type cannot hold them, as with too many categories."""
    try:
        return pa.concat_arrays([pa.array(part, _field("", kind).type) for part in parts])
    except pa.ArrowException:
        return None


def _field(name: str, kind: pa.Field | type) -> pa.Field:
    """Polars' categories are a dictionary of string views, which pyarrow cannot write to Parquet."""
    if isinstance(kind, type):
        return pa.field(name, _TYPES[kind])
    if pa.types.is_dictionary(kind.type) and kind.type.value_type == pa.string_view():
        kind = kind.with_type(pa.dictionary(kind.type.index_type, pa.large_string(), kind.type.ordered))
    return kind.with_name(name)


def _vectors(values: Matrix) -> pa.FixedSizeListArray:
    gaps = np.isnan(values)
    elements = pa.array(values.ravel(), mask=gaps.ravel() if gaps.any() else None)
    absent = pa.array(gaps.all(axis=1)) if elements.null_count else None
    return pa.FixedSizeListArray.from_arrays(elements, values.shape[1], mask=absent)
