"""Arrow record batches as blocks: what Parquet and Arrow IPC have in common."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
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
from app.tables.readers.arrow_sizes import cell_bytes
from app.tables.readers.cells import Locate, read_cells
from app.tables.readers.damage import reading_errors
from app.tables.readers.text.vectors import read_vectors
from app.tables.readers.values import value_reader
from app.tables.table import (
    SAMPLE_ROWS,
    Block,
    Column,
    ColumnSelection,
    Labels,
    ReadContext,
    Section,
    Table,
    VectorColumn,
    check_cells_sent,
)

_SAMPLE_TEXTS = 100  # the rows that show whether a column of text holds vectors
_COLUMN_ROWS, _MOST_CELLS = 1 << 13, 1 << 20
_CELLS_PER_BYTE = 4000  # room for 20 words in each of Spark's sparse vectors of 100,000
_BLOCK_TEXT_BYTES = 16 << 20
_TEXT_COPIES = 8  # of a cell, on its way from the file to the answer


def arrow_errors(format_name: str) -> AbstractContextManager[None]:
    return reading_errors(format_name, pa.ArrowException)


class BatchTable(Table):
    title: str
    row_count: int
    size: int  # of the file

    def __init__(self, schema: pa.Schema, rows: int, inflated_bytes: int, context: ReadContext) -> None:
        self.schema, self.row_count, self._inflated_bytes, self.context = schema, rows, inflated_bytes, context
        self.model_id = (schema.metadata or {}).get(b"pca_model_id", b"").decode(errors="replace") or None
        doubtful = self.may_be_empty()
        filled = self._first(doubtful, _MOST_CELLS // max(len(doubtful), 1) + 1, cells.count_values)
        empty = set(doubtful) - filled.keys()
        lengths = self._vector_lengths({place: kind for place, kind in enumerate(schema.types) if place not in empty})
        saved_index, categoricals = _pandas_columns(schema)
        self.columns = [
            replace(
                Column(None, "empty") if place in empty else _column(field, lengths.get(place, 0), categoricals),
                name=field.name.strip() or None,
                is_label=field.name in saved_index and not field.name.startswith("__index_level_"),
                arrow_type=field,
            )
            for place, field in enumerate(schema)
        ]

    @abstractmethod
    def batches(self, places: Sequence[int], rows: int, section: Section | None = None) -> Iterator[pa.RecordBatch]:
        """The columns at `places`, in that order, up to `rows` at a time."""

    def may_be_empty(self) -> list[int]:
        return list(range(len(self.schema)))

    def unreadable_lists(self, places: Sequence[int]) -> dict[int, int]:
        """Of these columns of lists, the mean length of those that are too large to decode."""
        return {}

    def check_size(self, decoded: int, context: ReadContext) -> None:
        context.limits.check("max_upload_bytes", decoded, f"The {self.title} data, at {decoded:,} bytes decoded,")

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        vector = [selected.vector.index] if selected.vector else []
        places = list(dict.fromkeys([*vector, *selected.features.values(), *selected.labels.values()])) or [0]
        if not section:  # a job reads sections of files that may be any size
            width = len(self.columns) + (selected.vector.length - 1 if selected.vector else 0)
            self.check_size(max(8 * self.row_count * width, self._inflated_bytes), self.context)
        width = sum(self.columns[place].length or 1 for place in places)
        self.context.limits.check("max_cells", width, "A column of lists", "Leave it out")
        check_cells_sent(self.row_count * max(selected.width, len(places)), self.size, _CELLS_PER_BYTE)
        rows = selected.block_rows(width)
        if width == len(places):  # each column's decoder costs least when it runs for long
            rows = max(selected.columnar_rows(width), int(min(_COLUMN_ROWS, _MOST_CELLS // width) / selected.growth))
        make_block = BlockMaker(self.columns, places, selected, self.context)
        kinds = {number: self.schema.field(place).type for number, place in enumerate(places)}
        if vector and cells.is_vector(kinds[0]):
            del kinds[0]
        texts = [number for number, kind in kinds.items() if not cells.is_numeric(kind)]
        with arrow_errors(self.title):
            for batch in self.batches(places, rows, section):
                yield from (partial(make_block, part) for part in self._split(batch, texts))

    def _split(self, batch: pa.RecordBatch, texts: list[int]) -> list[pa.RecordBatch]:
        """Parts that are small once the columns at `texts` are spelled out, since codes can repeat a long text."""
        if not texts or not len(batch):
            return [batch]
        sizes = np.sum([cell_bytes(batch.column(number)) for number in texts], axis=0)
        self.check_size(int(sizes.sum()), self.context)
        check_cells_sent(max(sizes.sum() // 8, sizes.max()), self.size, _CELLS_PER_BYTE)
        memory.reserve(_TEXT_COPIES * sizes.max(), f"A row of {sizes.max():,} bytes")
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _BLOCK_TEXT_BYTES)) + 1
        return [batch[start:stop] for start, stop in pairwise([0, *cuts.tolist(), len(batch)])]

    def _vector_lengths(self, kinds: dict[int, pa.DataType]) -> dict[int, int]:
        """Of the columns that hold vectors: lists of numbers, and text whose first rows are such as [1,2.5]."""
        lengths = {place: cells.fixed_length(kind) for place, kind in kinds.items() if cells.is_vector(kind)}
        lengths |= self.unreadable_lists([place for place, length in lengths.items() if not length])
        lengths |= self._first(
            [place for place, length in lengths.items() if not length], SAMPLE_ROWS, cells.list_length
        )
        lengths = {place: length or 1 for place, length in lengths.items()}
        texts = [place for place, kind in kinds.items() if cells.is_text(kind)]
        if texts and (batch := next(self.batches(texts, _SAMPLE_TEXTS), None)):
            for place, array in zip(texts, batch.columns, strict=True):
                short = array[: np.searchsorted(cell_bytes(array).cumsum(), _BLOCK_TEXT_BYTES)]
                if length := cells.text_length(short, self.schema.field(place), self.context.markers):
                    lengths[place] = length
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


class BlockMaker:
    """Turns batches into blocks. A batch has the table's columns at `places`, in that order."""

    def __init__(
        self, columns: Sequence[Column], places: Iterable[int], selected: ColumnSelection, context: ReadContext
    ) -> None:
        self._columns, self._selected, self._markers = columns, selected, context.markers
        self._texts_of = partial(cells.texts_of, keep_blanks=bool(context.options.exact_labels))
        self._in_batch = {index: place for place, index in enumerate(places)}
        self._features = [self._in_batch[index] for index in selected.features.values()]
        fields = [columns[index].arrow_type for index in selected.features.values()]
        self._float = cells.float_type(field.type for field in fields)
        self._is_ready = all(field.type == self._float for field in fields)

    def __call__(self, batch: pa.RecordBatch) -> Block:
        selected = self._selected

        def locate(row: int, name: str, index: int) -> Place:
            value = self._texts(batch.slice(row, 1), index)[0]
            if (vector := selected.vector) and index == vector.index and name != vector.name:  # one of its elements
                value = str(values[row, vector.names.index(name)])
            return Place(row + 1, column=clip(name), value=clip(value or "null"))

        with arrow_errors("Arrow data"):
            parts: list[Matrix] = []
            if selected.vector:
                parts.append(self._vectors(batch, selected.vector, locate))
            if selected.features:
                parts.append(self._feature_values(batch, locate))
            values: Matrix = parts[0] if len(parts) == 1 else np.hstack(parts or [np.empty((len(batch), 0))])
            labels: Labels = {
                name: self._texts(batch, at, selected.coded_labels) for name, at in selected.labels.items()
            }
        typed = selected.labels.items() if selected.exact_labels else ()
        return Block(values, labels, locate, {name: self._column(batch, index) for name, index in typed})

    def _column(self, batch: pa.RecordBatch, index: int) -> pa.Array:
        return batch.column(self._in_batch[index])

    def _texts(self, batch: pa.RecordBatch, index: int, coded: bool = False) -> Sequence[str | None]:
        return self._texts_of(self._column(batch, index), self._columns[index].arrow_type, coded=coded)

    def _vectors(self, batch: pa.RecordBatch, vector: VectorColumn, locate: Locate) -> Matrix:
        if cells.is_vector((array := self._column(batch, vector.index)).type):
            return cells.vector_values(array, vector, locate)
        return read_vectors(self._texts(batch, vector.index), vector, self._markers, locate)

    def _feature_values(self, batch: pa.RecordBatch, locate: Locate) -> Matrix:
        if self._is_ready:
            return as_matrix(batch.select(self._features))
        arrays = [self._numbers(batch, name, index, locate) for name, index in self._selected.features.items()]
        return as_matrix(pa.RecordBatch.from_arrays(arrays, names=list(self._selected.features)))

    def _numbers(self, batch: pa.RecordBatch, name: str, index: int, locate: Locate) -> pa.Array:
        array = self._column(batch, index)
        kind = array.type.value_type if pa.types.is_dictionary(array.type) else array.type
        if pa.types.is_boolean(kind) or _holds_numbers(self._columns[index].arrow_type.with_type(kind)):
            array = array.dictionary_decode() if pa.types.is_dictionary(array.type) else array
            return cells.as_floats(array, self._float)
        rows = [{index: cell} for cell in self._texts(batch, index)]
        return pa.array(read_cells(rows, {name: index}, [value_reader(self._markers)], locate)[:, 0])


def as_matrix(batch: pa.RecordBatch) -> Matrix:
    """Columns of one float type as one array, with NaN for null."""
    return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False).to_numpy())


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
