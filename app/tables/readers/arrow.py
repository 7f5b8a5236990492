"""Arrow record batches as blocks. Arrow IPC holds them as they are, and Parquet is decoded into them."""

import struct
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from app import memory
from app.cancellation import check_cancelled
from app.core.arrays import Matrix
from app.errors import Place, clip
from app.tables.readers import arrow_cells as cells
from app.tables.readers.cells import read_cells, read_vectors, value_reader, vector_length
from app.tables.source import release_pages
from app.tables.table import (
    SAMPLE_ROWS,
    Block,
    Column,
    ColumnSelection,
    ReadContext,
    Section,
    Table,
    check_cells_sent,
    reading_errors,
)
from app.tables.upload import Upload

_SAMPLE_TEXTS = 100  # the rows that show whether a column of text holds vectors
_COLUMN_ROWS, _MOST_CELLS = (128, 1 << 13), 1 << 20
_CELLS_PER_BYTE = 4000  # room for 20 words in each of Spark's sparse vectors of 100,000
_BLOCK_TEXT_BYTES = 16 << 20
_TEXT_COPIES = 8  # of a cell, on its way from the file to the answer
_DICTIONARY_BATCH, _RECORD_BATCH = 2, 3


class BatchTable(Table):
    title: str
    row_count: int
    size: int  # of the file
    context: ReadContext

    def __init__(self, schema: pa.Schema, rows: int, inflated_bytes: int) -> None:
        self.schema, self.row_count, self._inflated_bytes = schema, rows, inflated_bytes
        self.model_id = (schema.metadata or {}).get(b"pca_model_id", b"").decode(errors="replace") or None
        doubtful = self.may_be_empty()
        filled = self._first(doubtful, _MOST_CELLS // max(len(doubtful), 1) + 1, cells.count_values)
        empty = set(doubtful) - filled.keys()
        lengths = self._vector_lengths({place: kind for place, kind in enumerate(schema.types) if place not in empty})
        saved_index, categoricals = _pandas_columns(schema)
        self.columns = []
        for place, field in enumerate(schema):
            column = Column(None, "empty") if place in empty else _column(field, lengths.get(place, 0), categoricals)
            is_label = field.name in saved_index and not field.name.startswith("__index_level_")
            self.columns.append(replace(column, name=field.name.strip() or None, is_label=is_label, arrow_type=field))

    @abstractmethod
    def batches(self, places: Sequence[int], rows: int, section: Section | None = None) -> Iterator[pa.RecordBatch]:
        """The columns at `places`, in that order, up to `rows` at a time."""

    def may_be_empty(self) -> list[int]:
        return list(range(len(self.schema)))

    def unreadable_lists(self, places: Sequence[int]) -> dict[int, int]:
        """Of these columns of lists, the mean length of those that are too large to decode."""
        return {}

    def check_size(self, decoded: int) -> None:
        self.context.limits.check("max_upload_bytes", decoded, f"The {self.title} data, at {decoded:,} bytes decoded,")

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        vector = [selected.vector.index] if selected.vector else []
        places = list(dict.fromkeys([*vector, *selected.features.values(), *selected.labels.values()])) or [0]
        if not section:  # a job reads sections of files that may be any size
            width = len(self.columns) + (selected.vector.length - 1 if selected.vector else 0)
            self.check_size(max(8 * self.row_count * width, self._inflated_bytes))
        width = sum(self.columns[place].length or 1 for place in places)
        self.context.limits.check("max_cells", width, "A column of lists", "Leave it out")
        check_cells_sent(self.row_count * max(selected.width, len(places)), self.size, _CELLS_PER_BYTE)
        rows = selected.block_rows(width)
        if width == len(places):  # each column's decoder costs least when it runs for long
            rows = max(rows, int(np.clip(_MOST_CELLS // width, *_COLUMN_ROWS) / selected.growth))
        in_batch = {place: number for number, place in enumerate(places)}
        kinds = {place: self.schema.field(place).type for place in places}
        floats = cells.float_type(kinds[place] for place in selected.features.values())
        is_ready = all(kinds[place] == floats for place in selected.features.values())
        numeric = [place for place in vector if cells.is_vector(kinds[place])]
        texts = [in_batch[place] for place in places if place not in numeric and not cells.is_numeric(kinds[place])]
        with reading_errors(self.title):
            for batch in self.batches(places, rows, section):
                for part in self._split(batch, texts):
                    yield partial(self._block, selected, in_batch, None if is_ready else floats, part)

    def _block(self, selected: ColumnSelection, in_batch: dict[int, int], cast: Any, batch: pa.RecordBatch) -> Block:
        """`in_batch` gives the batch's column for each of the table's. The features may need a `cast` to one type."""
        vector, markers = selected.vector, self.context.markers

        def texts(place: int, rows: pa.RecordBatch = batch, *, coded: bool = False) -> Sequence[str | None]:
            array, keep_blanks = rows.column(in_batch[place]), bool(self.context.options.exact_labels)
            return cells.texts_of(array, self.schema.field(place), keep_blanks=keep_blanks, coded=coded)

        def locate(row: int, name: str, place: int) -> Place:
            value = texts(place, batch.slice(row, 1))[0]
            if vector and place == vector.index and name != vector.name:  # one of its elements
                value = str(values[row, vector.names.index(name)])
            return Place(row + 1, column=clip(name), value=clip(value or "null"))

        def numbers(name: str, place: int) -> pa.Array:
            array = batch.column(in_batch[place])
            kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
            if pa.types.is_boolean(kind) or _holds_numbers(self.schema.field(place).with_type(kind)):
                return cells.as_floats(array if array.type == kind else array.dictionary_decode(), cast)
            rows = [{place: cell} for cell in texts(place)]
            return pa.array(read_cells(rows, {name: place}, [value_reader(markers)], locate)[:, 0])

        with reading_errors(self.title):
            parts: list[Matrix] = []
            if vector and cells.is_vector((array := batch.column(in_batch[vector.index])).type):
                parts.append(cells.vector_values(array, vector, locate))
            elif vector:
                parts.append(read_vectors(texts(vector.index), vector, markers, locate))
            if selected.features:
                if cast is None:
                    features = batch.select([in_batch[place] for place in selected.features.values()])
                else:
                    features = pa.record_batch({name: numbers(name, at) for name, at in selected.features.items()})
                parts.append(features.to_tensor(null_to_nan=True, row_major=False).to_numpy())
            values: Matrix = parts[0] if len(parts) == 1 else np.hstack(parts or [np.empty((len(batch), 0))])
            labels = {name: texts(place, coded=selected.coded_labels) for name, place in selected.labels.items()}
        typed = selected.labels.items() if selected.exact_labels else ()
        return Block(values, labels, locate, {name: batch.column(in_batch[place]) for name, place in typed})

    def _split(self, batch: pa.RecordBatch, texts: list[int]) -> list[pa.RecordBatch]:
        """Parts that are small once the columns at `texts` are spelled out, since codes can repeat a long text."""
        if not texts or not len(batch):
            return [batch]
        sizes = np.sum([cells.cell_bytes(batch.column(number)) for number in texts], axis=0)
        self.check_size(int(sizes.sum()))
        check_cells_sent(max(sizes.sum() // 8, sizes.max()), self.size, _CELLS_PER_BYTE)
        memory.reserve(_TEXT_COPIES * sizes.max(), f"A row of {sizes.max():,} bytes")
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BLOCK_TEXT_BYTES)) + 1
        return [batch[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(batch)])]

    def _vector_lengths(self, kinds: dict[int, pa.DataType]) -> dict[int, int]:
        """Of the columns that hold vectors: lists of numbers, and text whose first rows are such as [1,2.5]."""
        lengths = {place: cells.fixed_length(kind) for place, kind in kinds.items() if cells.is_vector(kind)}
        lengths |= self.unreadable_lists([place for place, length in lengths.items() if not length])
        unknown = [place for place, length in lengths.items() if not length]
        lengths |= dict.fromkeys(unknown, 1) | self._first(unknown, SAMPLE_ROWS, cells.list_length)
        texts = [place for place, kind in kinds.items() if kind in cells.STRINGS]
        if texts and (batch := next(self.batches(texts, _SAMPLE_TEXTS), None)):
            for place, array in zip(texts, batch.columns, strict=True):
                short = array[: np.searchsorted(cells.cell_bytes(array).cumsum(), _BLOCK_TEXT_BYTES)]
                sample = filter(None, cells.texts_of(short, self.schema.field(place)))
                lengths[place] = vector_length([cell for cell in sample if not self.context.markers.says_nothing(cell)])
        return lengths

    def _first(self, places: list[int], rows: int, measure: Callable[[pa.Array], int]) -> dict[int, int]:
        """For each column, the first measure of a batch of it that is not 0."""
        found: dict[int, int] = {}
        for batch in self.batches(places, rows) if places else ():
            check_cancelled()
            arrays = zip(places, batch.columns, strict=True)
            found |= {place: size for place, array in arrays if place not in found and (size := measure(array))}
            if len(found) == len(places):
                break
        return found


class ArrowTable(BatchTable):
    """In its file form or its stream form."""

    title = "Arrow IPC"

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        self._view, self.size, self.context = upload.source.view(), upload.source.size, context
        self._is_file = upload.source.read(0, 6) == b"ARROW1"
        self._open = pa.ipc.open_file if self._is_file else pa.ipc.open_stream
        with reading_errors(self.title):
            schema = self._open(pa.py_buffer(self._view)).schema
            sizes = list(_batch_sizes(pa.py_buffer(self._view), is_file=self._is_file))
            rows, inflated = sum(rows for rows, _ in sizes), [size for _, size in sizes]
            self.check_size(max(rows * len(schema) * 8, sum(inflated)))
            what, largest = "A compressed batch, held whole,", max(inflated, default=0)
            context.limits.check("max_cells", largest // 8, what, "Write smaller batches")
            memory.reserve(2 * largest, what)
            super().__init__(schema, rows, sum(inflated))

    def batches(self, places: Sequence[int], rows: int, section: Section | None = None) -> Iterator[pa.RecordBatch]:
        reader = self._open(pa.py_buffer(self._view))
        for batch in map(reader.get_batch, range(reader.num_record_batches)) if self._is_file else reader:
            chosen = batch.select(places)
            chosen.validate(full=True)  # pyarrow trusts a batch's offsets unless told to check them
            for start in range(0, len(chosen), rows):
                yield chosen.slice(start, rows)
                release_pages(self._view)


def _holds_numbers(field: pa.Field) -> bool:
    return cells.is_numeric(field.type) and cells.extension_of(field)[0] != cells.PANDAS_PERIOD


def _column(field: pa.Field, length: int, categoricals: set[str]) -> Column:
    if length:
        element = cells.element_type(field.type)
        return Column(None, "vector", length=length, is_single=cells.is_numeric(element) and element.bit_width <= 32)
    if field.name in categoricals or pa.types.is_boolean(field.type):
        return Column(None, "text", holds="categories" if field.name in categoricals else "true or false")
    return Column(None, "number" if _holds_numbers(field) else "text")


def _pandas_columns(schema: pa.Schema) -> tuple[list[Any], set[str]]:
    """The saved index, and the Categoricals, of which Parquet keeps only those of text as a dictionary."""
    try:
        saved = orjson.loads(schema.metadata[b"pandas"])
        categoricals = {column["field_name"] for column in saved["columns"] if column["pandas_type"] == "categorical"}
        return list(saved["index_columns"]), categoricals
    except (TypeError, KeyError, ValueError):
        return [], set()


def _batch_sizes(content: pa.Buffer, *, is_file: bool) -> Iterator[tuple[int, int]]:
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


class _FlatTable:
    """pyarrow does not expose the sizes in a batch's header. They are FlatBuffers: see Message.fbs and File.fbs."""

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
