"""How large Arrow data is once decompressed or spelled out, known before pyarrow spends the memory.

pyarrow does not expose the sizes in a batch's header. They are FlatBuffers, laid out by Message.fbs and File.fbs.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from app.tables.readers.arrow_cells import LISTS, storage_of

_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3
_SAMPLE_ITEMS = 1 << 20


def cell_bytes(array: pa.Array) -> NDArray[np.int64]:
    """About what each cell takes as text. Dictionaries, views and runs can all repeat a value at no cost."""
    array = storage_of(array)
    kind = array.type
    if pa.types.is_dictionary(kind):
        codes = np.asarray(array.indices.cast("int64").fill_null(-1))
        return np.asarray(np.append(cell_bytes(array.dictionary), 0)[codes])
    if pa.types.is_run_end_encoded(kind):
        return np.broadcast_to(cell_bytes(array.values).max(initial=0), len(array))
    if pa.types.is_string_view(kind) or pa.types.is_binary_view(kind):  # a view is 16 bytes, the length first
        lengths = np.frombuffer(array.buffers()[1] or b"", np.int32)[4 * array.offset :: 4][: len(array)]
        return np.where(array.is_valid().to_numpy(zero_copy_only=False), lengths, 0).astype(np.int64)
    if kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return np.asarray(pc.binary_length(array).fill_null(0), np.int64)
    if pa.types.is_map(kind):
        return cell_bytes(pa.ListArray.from_arrays(array.offsets, array.values))
    if isinstance(kind, LISTS):  # by the mean item. Views may overlap, so flattening them would spell them out
        is_view = isinstance(kind, pa.ListViewType | pa.LargeListViewType)
        items = cell_bytes((array.values if is_view else array.flatten())[:_SAMPLE_ITEMS])
        return np.asarray(pc.list_value_length(array).fill_null(0), np.int64) * int(items.sum() / max(len(items), 1))
    if pa.types.is_struct(kind):
        return np.asarray(sum(map(cell_bytes, array.flatten()), np.zeros(len(array), np.int64)))
    return np.broadcast_to(np.int64(kind.byte_width if pa.types.is_fixed_size_binary(kind) else 8), len(array))


class _FlatTable:
    def __init__(self, data: Any, pointer: int = 0) -> None:
        self._data = data
        self._start = pointer + self._read("I", pointer)
        self._slots = self._start - self._read("i", self._start)

    def number(self, field: int, kind: str) -> int:
        return self._read(kind, place) if (place := self._place(field)) else 0

    def table(self, field: int) -> "_FlatTable | None":
        return _FlatTable(self._data, place) if (place := self._place(field)) else None

    def structs(self, field: int, layout: str) -> Iterator[tuple[int, ...]]:
        if place := self._place(field):
            start = place + self._read("I", place)
            size = self._read("I", start) * struct.calcsize("<" + layout)
            yield from struct.iter_unpack("<" + layout, self._data[start + 4 : start + 4 + size])

    def _place(self, field: int) -> int | None:
        slot = 4 + 2 * field
        offset = self._read("H", self._slots + slot) if slot < self._read("H", self._slots) else 0
        return self._start + offset if offset else None

    def _read(self, kind: str, place: int) -> int:
        return int(struct.unpack_from("<" + kind, self._data, place)[0])


def batch_sizes(content: pa.Buffer, *, is_file: bool) -> Iterator[tuple[int, int]]:
    """For each batch: its rows (0 for a dictionary), and its bytes once decompressed (0 if it is plain)."""
    for message in _file_messages(content) if is_file else pa.ipc.MessageReader.open_stream(content):
        root = _FlatTable(message.metadata.to_pybytes())
        kind, batch = root.number(1, "B"), root.table(2)
        if kind == _DICTIONARY_BATCH and batch:
            batch = batch.table(1)
        if kind in (_DICTIONARY_BATCH, _RECORD_BATCH) and batch:
            # Each compressed buffer starts with its full length.
            starts = [offset for offset, length in batch.structs(2, "qq") if length] if batch.table(3) else []
            inflated = sum(max(struct.unpack_from("<q", message.body, start)[0], 0) for start in starts)
            yield max(batch.number(0, "q"), 0) if kind == _RECORD_BATCH else 0, inflated


def _file_messages(content: pa.Buffer) -> Iterator[pa.ipc.Message]:
    (length,) = struct.unpack_from("<i", content, content.size - 10)
    footer = _FlatTable(content[content.size - 10 - length : content.size - 10].to_pybytes())
    for field in 2, 3:  # the dictionaries, then the record batches
        for offset, _, _ in footer.structs(field, "qi4xq"):
            yield pa.ipc.read_message(content[offset:])
