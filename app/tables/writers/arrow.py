"""Answers as Parquet and as an Arrow stream."""

import io
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.source import Spool
from app.tables.writers import Answer, Heading, Rows, Writer

_TYPES = {str: pa.string(), float: pa.float64(), bool: pa.bool_()}
_ROW_GROUP_BYTES = 16 << 20


class _Sink(io.RawIOBase):
    """Keeps what pyarrow writes until it is taken. An abandoned writer adds its footer long after the spool is gone."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        return len(self.chunks[-1])


class _ArrowWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        kinds = [*[str] * len(heading.labels), *[float] * len(heading.numbers), *heading.extras.values()]
        self._schema = pa.schema(zip(heading.names, map(_TYPES.get, kinds), strict=True))

    def encode(self, rows: Rows) -> Any:
        numbers = np.ascontiguousarray(rows.values.T)
        columns = [*rows.labels.values(), *numbers, *rows.extras()]
        # `from_pandas` is pyarrow's name for "NaN means null". It costs a slow pass, so it is asked only where needed.
        as_array = partial(pa.array, from_pandas=bool(self.heading.extras or np.isnan(numbers).any()))
        arrays = list(map(as_array, columns, self._schema.types))
        return pa.RecordBatch.from_arrays(arrays, schema=self._schema)

    def append(self, encoded: pa.RecordBatch) -> None:
        self._spool.write(memoryview(encoded.serialize()).cast("B"))

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        end_of_stream = b"\xff\xff\xff\xff\0\0\0\0"
        return Answer(self._spool, [self._schema.serialize().to_pybytes(), range(self._spool.size), end_of_stream])


class _ParquetWriter(_ArrowWriter):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._sink = _Sink()
        self._file = pq.ParquetWriter(self._sink, self._schema, use_dictionary=list(heading.labels))
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_bytes = 0

    def append(self, encoded: pa.RecordBatch) -> None:
        self._waiting.append(encoded)
        self._waiting_bytes += encoded.nbytes
        if self._waiting_bytes >= _ROW_GROUP_BYTES:
            self._write_row_group()

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        self._write_row_group()
        self._file.close()
        return Answer(self._spool, [range(self._spool.size), b"".join(self._sink.chunks)])

    def _write_row_group(self) -> None:
        if self._waiting:
            self._file.write_table(pa.Table.from_batches(self._waiting))
        self._spool.write(*self._sink.chunks)
        self._sink.chunks, self._waiting, self._waiting_bytes = [], [], 0


WRITERS = {"arrow": _ArrowWriter, "parquet": _ParquetWriter}
