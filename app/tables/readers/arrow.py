"""Arrow IPC, in its file form or its stream form."""

from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from app.tables.readers.arrow_numbers import SAMPLE_TEXTS, fixed_length, is_text, is_vector, list_length, text_length
from app.tables.readers.arrow_sizes import batch_sizes
from app.tables.readers.batches import (
    BlockMaker,
    arrow_errors,
    columns_of,
    decoded_bytes,
    model_id_in,
    rows_per_block,
)
from app.tables.source import release_pages
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload


class ArrowTable(Table):
    row_count: int

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        source, self._context = upload.source, context
        self._view = source.view()
        self._content = pa.py_buffer(self._view)
        self._is_file = source.read(0, 6) == b"ARROW1"
        with arrow_errors("Arrow IPC"):
            schema = self._reader().schema
            sizes = list(batch_sizes(self._content, is_file=self._is_file))
            self.row_count = sum(rows for rows, _ in sizes)
            self._check_size(max(self.row_count * len(schema) * 8, sum(inflated for _, inflated in sizes)))
            largest = max((inflated for _, inflated in sizes), default=0)
            context.limits.check("max_cells", largest // 8, "A compressed batch, held whole,", "Write smaller batches")
            empty = set(range(len(schema)))
            for batch in self._batches():
                if not (empty := {index for index in empty if batch.column(index).null_count == len(batch)}):
                    break
            lengths = self._vector_lengths(schema)
            self.columns = columns_of(schema, empty.__contains__, lambda index: lengths.get(index, 0))
            self.model_id = model_id_in(schema)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        self._check_size(decoded_bytes(self.row_count, self.columns, selected))
        step = rows_per_block(self.columns, selected)
        make_block = BlockMaker(self.columns, range(len(self.columns)), selected, self._context.markers)
        with arrow_errors("Arrow IPC"):
            for batch in self._batches():
                for start in range(0, len(batch), step):
                    yield partial(make_block, batch.slice(start, step))
                    release_pages(self._view)

    def _check_size(self, decoded: int) -> None:
        self._context.limits.check("max_upload_bytes", decoded, f"The Arrow data, at {decoded:,} bytes decoded,")

    def _vector_lengths(self, schema: pa.Schema) -> dict[int, int]:
        """Of the columns of text, from their first rows; of the lists, from the first batch in which they have any."""
        texts = [index for index, kind in enumerate(schema.types) if is_text(kind)]
        lists = [index for index, kind in enumerate(schema.types) if is_vector(kind) and not fixed_length(kind)]
        lengths: dict[int, int] = {}
        for batch in filter(len, self._batches()) if texts or lists else ():
            top, markers = batch[:SAMPLE_TEXTS], self._context.markers
            lengths |= {index: text_length(top.column(index), schema.field(index), markers) for index in texts}
            lengths |= {index: list_length(batch.column(index)) for index in lists}
            texts, lists = [], [index for index in lists if not lengths[index]]
            if not lists:
                break
        return lengths

    def _reader(self) -> pa.ipc.RecordBatchFileReader | pa.ipc.RecordBatchStreamReader:
        return (pa.ipc.open_file if self._is_file else pa.ipc.open_stream)(self._content)

    def _batches(self) -> Iterator[pa.RecordBatch]:
        reader = self._reader()
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            batch.validate(full=True)  # pyarrow trusts a batch's offsets unless told to check them
            yield batch
