"""Arrow IPC, in its file form or its stream form."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from app import memory
from app.tables.readers.arrow_sizes import batch_sizes
from app.tables.readers.batches import BatchTable, arrow_errors
from app.tables.source import release_pages
from app.tables.table import ReadContext, Section
from app.tables.upload import Upload


class ArrowTable(BatchTable):
    title = "Arrow IPC"

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        self._view, self.size = upload.source.view(), upload.source.size
        self._is_file = upload.source.read(0, 6) == b"ARROW1"
        self._open = pa.ipc.open_file if self._is_file else pa.ipc.open_stream
        with arrow_errors(self.title):
            schema = self._open(pa.py_buffer(self._view)).schema
            sizes = list(batch_sizes(pa.py_buffer(self._view), is_file=self._is_file))
            rows, inflated = sum(rows for rows, _ in sizes), [size for _, size in sizes]
            self.check_size(max(rows * len(schema) * 8, sum(inflated)), context)
            what, largest = "A compressed batch, held whole,", max(inflated, default=0)
            context.limits.check("max_cells", largest // 8, what, "Write smaller batches")
            memory.reserve(2 * largest, what)
            super().__init__(schema, rows, sum(inflated), context)

    def batches(self, places: Sequence[int], rows: int, section: Section | None = None) -> Iterator[pa.RecordBatch]:
        reader = self._open(pa.py_buffer(self._view))
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            chosen = batch.select(places)
            chosen.validate(full=True)  # pyarrow trusts a batch's offsets unless told to check them
            for start in range(0, len(chosen), rows):
                yield chosen.slice(start, rows)
                release_pages(self._view)
