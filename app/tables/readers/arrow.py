"""Arrow IPC, in its file form or its stream form."""

import mmap
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from app.tables.readers.arrow_sizes import batch_sizes
from app.tables.readers.batches import block_of, columns_of, reading_errors
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table


class ArrowTable(Table):
    def __init__(self, source: Source, context: ReadContext) -> None:
        self._markers = context.markers
        self._view = source.view()
        self._content = pa.py_buffer(self._view)
        self._is_file = source.read(0, 6) == b"ARROW1"
        with reading_errors("Arrow IPC"):
            schema = self._reader().schema
            sizes = list(batch_sizes(self._content, is_file=self._is_file))
            self.row_count = sum(rows for rows, _ in sizes)
            decoded = max(self.row_count * len(schema) * 8, sum(inflated for _, inflated in sizes))
            context.limits.check("max_upload_bytes", decoded, f"The Arrow data, at {decoded:,} bytes decoded,")
            largest = max((inflated for _, inflated in sizes), default=0)
            context.limits.check("max_cells", largest // 8, "A compressed batch, held whole,", "Write smaller batches")
            empty = set(range(len(schema)))
            for batch in self._batches():
                if not (empty := {index for index in empty if batch.column(index).null_count == len(batch)}):
                    break
            self.columns = columns_of(schema, empty.__contains__)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        step = selected.columnar_rows(len(selected.features) + len(selected.labels))
        with reading_errors("Arrow IPC"):
            for batch in self._batches():
                for start in range(0, len(batch), step):
                    yield partial(block_of, batch.slice(start, step), range(len(self.columns)), selected, self._markers)
                    if isinstance(self._view, mmap.mmap):  # pages already read need not stay resident
                        self._view.madvise(mmap.MADV_DONTNEED)

    def _reader(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(self._content)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        reader = self._reader()
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            batch.validate(full=True)  # pyarrow trusts a batch's offsets unless told to check them
            yield batch


open_table = ArrowTable
