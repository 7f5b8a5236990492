"""A Parquet file's row groups, decoded in bounded memory and on several threads.

pyarrow aborts the process if asked about a damaged column chunk. So chunks come from `RowGroups.chunks` alone, and
their statistics, which nothing can check beforehand, are never read.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from itertools import accumulate

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from app.cancellation import check_cancelled
from app.settings import Limits
from app.tables.source import Source, release_pages

_STRIPE_COLUMNS = 8  # the fewest that repay the cost of a call
_SMALL_CHUNK_BYTES = 4 << 20
_BATCH_TEXT_BYTES = 256 << 20
_WRONG_LENGTH = "A column does not have the number of rows that the footer gives."

Decode = Callable[[], pa.RecordBatch]
_Turn = Future[pa.RecordBatch]  # one stripe of one batch

# Spark's INT96 times go up to the year 9999, which nanoseconds in 64 bits do not reach.
_open = partial(pq.ParquetFile, pre_buffer=False, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


class RowGroups:
    def __init__(self, source: Source, limits: Limits) -> None:
        self._source, self._limits = source, limits
        self._view = source.view() if source.is_spooled else b""  # which saves two copies of every page
        self._file = _open(source.open(), buffer_size=1)
        self._metadata, self.schema = self._file.metadata, self._file.schema_arrow
        self._groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
        self.rows: list[int] = [group.num_rows for group in self._groups]
        self.decompressed_bytes: int = sum(group.total_byte_size for group in self._groups)
        self._unsized = {field.name for field in self.schema if not _has_fixed_size(field.type)}
        # A leaf is a column as Parquet stores it. Its dotted path is a name, or starts with that of a nested column.
        self._leaves: dict[str, list[int]] = {name: [] for name in self.schema.names}
        for leaf in range(self._metadata.num_columns):
            for path in accumulate(self._file.schema.column(leaf).path.split("."), "{}.{}".format):
                self._leaves.get(path, []).append(leaf)

    def chunks(self, group: int, names: Iterable[str]) -> list[tuple[str, pq.ColumnChunkMetaData]]:
        """Each column's chunks, with its name. Reading no rows of them first turns damage into an exception."""
        leaves = [(name, leaf) for name in names for leaf in self._leaves[name]]
        if leaves:
            next(
                self._file.reader.iter_batches(0, [group], list({leaf for _, leaf in leaves}), use_threads=False), None
            )
        return [(name, self._groups[group].column(leaf)) for name, leaf in leaves]

    def unstored_values(self, group: int, chunk: pq.ColumnChunkMetaData) -> int:
        """The values that a chunk's lists add to its rows, unless the file spends at least four bits on each."""
        added: int = chunk.num_values - self.rows[group]
        return added if added > 2 * chunk.total_compressed_size else 0

    def batches(self, group: int, names: list[str], rows: int, threads: int = 1) -> Iterator[Decode]:
        """For each batch of up to `rows`, a call that decodes it. The calls may be made on any thread, in any order.

        A column can be decoded only in order, and a row group may be too large to hold. So its columns are split into
        stripes. A thread takes its rows from each stripe that is free, and comes back for those that were not.
        """
        coded, rows = self._guard_text(group, self._unsized.intersection(names), rows)
        parquet, total = self._reader(coded, len(names)), self.rows[group]
        width = len(names) if threads == 1 else max(len(names) // (2 * threads), _STRIPE_COLUMNS)
        parts = (names[start : start + width] for start in range(0, len(names), width))
        stripes = [_Stripe(parquet.iter_batches(rows, [group], part, use_threads=False), part) for part in parts]
        for start in range(0, total, rows):
            check_cancelled()
            yield partial(_joined, {stripe: stripe.reserve() for stripe in stripes}, names, min(rows, total - start))
            release_pages(self._view)

    def _reader(self, coded: list[str], columns: int) -> pq.ParquetFile:
        if self._view:
            return _open(pa.BufferReader(self._view), metadata=self._metadata, read_dictionary=coded)
        buffer = min(max((16 << 20) // columns, 1 << 12), 1 << 20)
        return _open(self._source.cursor(), metadata=self._metadata, read_dictionary=coded, buffer_size=buffer)

    def _guard_text(self, group: int, unsized: set[str], rows: int) -> tuple[list[str], int]:
        """The columns to keep as codes into a dictionary, and how many of `rows` are safe to decode at once.

        A tiny file can hold one long string a million times, or a list of a billion zeros. Where pyarrow cannot keep
        the codes, a value is known only to be no longer than its whole column. But pyarrow adds every value that it
        meets to the dictionary, so a large column is kept as codes only if it needs to be.
        """
        coded: list[str] = []
        large: list[str] = []
        for name, chunk in self.chunks(group, unsized):
            values, size = self.unstored_values(group, chunk), chunk.total_uncompressed_size
            self._limits.check("max_cells", values, "A column of lists", "Leave it out, write smaller row groups")
            if chunk.physical_type != "BYTE_ARRAY":
                continue
            if chunk.path_in_schema != name or any(encoding.startswith("DELTA") for encoding in chunk.encodings):
                rows = min(rows, max(self._limits.max_upload_bytes // max(size, 1), 1))
            else:
                (large if size > _SMALL_CHUNK_BYTES else coded).append(name)
        if large and self.rows[group] > 0:  # the first row comes with the whole of the file's dictionary
            first = next(self._reader(large, len(large)).iter_batches(1, [group], large, use_threads=False))
            coded += [name for name in large if _longest_entry(first[name]) * rows * len(large) > _BATCH_TEXT_BYTES]
        return coded, rows


class _Stripe:
    def __init__(self, batches: Iterator[pa.RecordBatch], names: list[str]) -> None:
        self._batches, self._names = batches, names
        self._lock = threading.Lock()
        self._waiting: deque[_Turn] = deque()

    def reserve(self) -> _Turn:
        self._waiting.append(turn := _Turn())
        return turn

    def decode(self, turn: _Turn, *, may_wait: bool) -> None:
        """Decode the batches up to this one, unless another thread has the stripe and this one may not wait."""
        if turn.done() or not self._lock.acquire(blocking=may_wait):
            return
        try:
            while not turn.done():
                first = self._waiting.popleft()
                try:
                    first.set_result(self._next())
                except Exception as error:
                    first.set_exception(error)
        finally:
            self._lock.release()

    def _next(self) -> pa.RecordBatch:
        if (batch := next(self._batches, None)) is None:
            raise ValueError(_WRONG_LENGTH)
        return batch if batch.schema.names == self._names else batch.select(self._names)


def _joined(turns: dict[_Stripe, _Turn], names: list[str], rows: int) -> pa.RecordBatch:
    for may_wait in False, True:
        for stripe, turn in turns.items():
            stripe.decode(turn, may_wait=may_wait)
    batch, *more = (turn.result() for turn in turns.values())
    if more:
        batch = pa.RecordBatch.from_arrays([column for part in (batch, *more) for column in part.columns], names=names)
    if len(batch) != rows:
        raise ValueError(_WRONG_LENGTH)
    return batch


def _has_fixed_size(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _longest_entry(array: pa.Array) -> int:
    """In bytes; 0 for a type that pyarrow does not give as codes."""
    entries = array.dictionary if pa.types.is_dictionary(array.type) else pa.array([], pa.binary())
    return pc.max(pc.binary_length(entries.cast(pa.large_binary()))).as_py() or 0
