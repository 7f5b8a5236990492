"""Decoding one row group on several threads.

A column can be decoded only in order, and a row group may be too large to hold. So its columns are split into stripes,
and a thread takes its block's rows from each stripe in turn, while the next block's thread follows one stripe behind.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

_FEWEST_COLUMNS = 8  # in a stripe, so that it repays the cost of a call

Decode = Callable[[], pa.RecordBatch]


def striped_batches(parquet: pq.ParquetFile, group: int, names: list[str], rows: int, threads: int) -> Iterator[Decode]:
    """For each batch of a row group, a call that decodes it. The calls may be made on any thread, in any order."""
    width = len(names) if threads == 1 else max(len(names) // (2 * threads), _FEWEST_COLUMNS)
    stripes = [_Stripe(parquet, group, names[start : start + width], rows) for start in range(0, len(names), width)]
    for _ in range(0, parquet.metadata.row_group(group).num_rows, rows):
        yield partial(_joined, [stripe.reserve() for stripe in stripes], names)


class _Stripe:
    def __init__(self, parquet: pq.ParquetFile, group: int, names: list[str], rows: int) -> None:
        self._names, self._rows, self._rows_left = names, rows, parquet.metadata.row_group(group).num_rows
        self._batches = parquet.iter_batches(rows, [group], names, use_threads=False)
        self._lock = threading.Lock()
        self._waiting: deque[Future[pa.RecordBatch]] = deque()

    def reserve(self) -> Decode:
        """The call that gives the next batch. It first decodes any earlier ones, and leaves them for their calls."""
        self._waiting.append(turn := Future[pa.RecordBatch]())
        return partial(self._take, turn)

    def _take(self, turn: Future[pa.RecordBatch]) -> pa.RecordBatch:
        with self._lock:
            while not turn.done():
                first = self._waiting.popleft()
                try:
                    first.set_result(self._next())
                except Exception as error:
                    first.set_exception(error)
        return turn.result()

    def _next(self) -> pa.RecordBatch:
        batch = next(self._batches, None)
        if batch is None or len(batch) != min(self._rows, self._rows_left):
            raise ValueError("A column does not have the number of rows that the footer gives.")
        self._rows_left -= len(batch)
        return batch if batch.schema.names == self._names else batch.select(self._names)


def _joined(parts: list[Decode], names: list[str]) -> pa.RecordBatch:
    batches = [decode() for decode in parts]
    if len(batches) == 1:
        return batches[0]
    return pa.RecordBatch.from_arrays([column for batch in batches for column in batch.columns], names=names)
