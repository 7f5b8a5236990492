"""Parquet, read a batch at a time and only in the columns that are wanted.

pyarrow aborts the process if asked about a damaged column chunk. So chunks come from `_chunks` alone, and their
statistics, which nothing can check beforehand, are never read.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise

import pyarrow as pa
import pyarrow.parquet as pq

from app.tables.readers.arrow import BatchTable
from app.tables.readers.arrow_cells import cell_bytes
from app.tables.source import release_pages
from app.tables.table import ReadContext, Section, reading_errors
from app.tables.upload import Upload

_SMALL_CHUNK_BYTES = 4 << 20
_BATCH_CELLS, _BATCH_TEXT_BYTES = 1 << 20, 256 << 20
_FEWEST_DELTA_ROWS = 32

# Spark's INT96 times go up to the year 9999, which nanoseconds in 64 bits do not reach.
_open = partial(pq.ParquetFile, pre_buffer=False, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


class ParquetTable(BatchTable):
    title = "Parquet"

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        self._source = source = upload.source
        self.size, self.context = source.size, context
        self._view = source.view() if source.is_spooled else b""  # which saves two copies of every page
        with reading_errors(self.title):
            self._file = _open(source.open(), buffer_size=1)
            metadata, schema = self._file.metadata, self._file.schema_arrow
            self._groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
            # A leaf is a column as Parquet stores it. A nested column has several.
            self._leaves = [range(*span) for span in pairwise(accumulate(map(_leaves, schema.types), initial=0))]
            rows, inflated = sum(g.num_rows for g in self._groups), sum(g.total_byte_size for g in self._groups)
            super().__init__(schema, rows, inflated)

    def sections(self, size: int) -> list[Section]:
        sections, start, first_row, rows = [], 0, 0, 0
        row_bytes = 8 * sum(column.length or 1 for column in self.columns)
        for stop, group in enumerate(self._groups, 1):
            rows += group.num_rows
            if rows * row_bytes >= size or stop == len(self._groups):
                sections.append(Section(start, stop, first_row))
                start, first_row, rows = stop, first_row + rows, 0
        return sections

    def batches(self, places: Sequence[int], rows: int, section: Section | None = None) -> Iterator[pa.RecordBatch]:
        leaves = [leaf for place in places for leaf in self._leaves[place]]
        for group in range(section.start, section.stop) if section else range(len(self._groups)):
            coded, most = self._plan(group, places, rows)
            left = self._groups[group].num_rows
            for batch in self._reader(coded, len(leaves)).iter_batches(most, [group], leaves, use_threads=not section):
                left -= len(batch)
                yield batch
                release_pages(self._view)
            if left:
                raise ValueError("a column does not have the number of rows that the footer gives")

    def may_be_empty(self) -> list[int]:
        """Nulls and NaNs take next to no room, unless left uncompressed, and then a first page is cheap to read."""
        places = list(range(len(self.schema)))
        for number, group in enumerate(self._groups):
            filled = {place for place, _, chunk in self._chunks(number, places) if _is_filled(chunk, group.num_rows)}
            places = [place for place in places if place not in filled]
        return places if self.row_count * len(places) * 8 <= self.context.limits.max_upload_bytes else []

    def unreadable_lists(self, places: Sequence[int]) -> dict[int, int]:
        return {
            place: -(-chunk.num_values // max(group.num_rows, 1))
            for number, group in enumerate(self._groups)
            for place, _, chunk in self._chunks(number, places)
            if _unstored_values(chunk, group.num_rows) > self.context.limits.max_cells
        }

    def _chunks(self, group: int, places: Sequence[int]) -> list[tuple[int, int, pq.ColumnChunkMetaData]]:
        """Each chunk with its column's place and its leaf. Reading no rows first turns damage into an exception."""
        leaves = {leaf: place for place in places for leaf in self._leaves[place]}
        if leaves:
            next(self._file.reader.iter_batches(0, [group], list(leaves), use_threads=False), None)
        return [(place, leaf, self._groups[group].column(leaf)) for leaf, place in leaves.items()]

    def _reader(self, coded: list[int], leaves: int) -> pq.ParquetReader:
        file = pa.BufferReader(self._view) if self._view else self._source.open().detach()  # pyarrow buffers it
        buffer = 0 if self._view else min(max((16 << 20) // leaves, 1 << 12), 1 << 20)
        return _open(file, metadata=self._file.metadata, read_dictionary=coded, buffer_size=buffer).reader

    def _plan(self, group: int, places: Sequence[int], rows: int) -> tuple[list[int], int]:
        """The leaves to keep as codes into a dictionary, and how many of `rows` are safe to decode at once.

        A tiny file can hold one long string a million times, or a list of a billion zeros. Where pyarrow cannot keep
        the codes, a value is known only to be no longer than its whole chunk. But pyarrow adds every value that it
        meets to the dictionary, so a large chunk is kept as codes only if it needs to be.
        """
        coded: list[int] = []
        large: list[int] = []
        count = max(self._groups[group].num_rows, 1)
        unsized = [place for place in places if not pa.types.is_primitive(self.schema.field(place).type)]
        for place, leaf, chunk in self._chunks(group, unsized):
            unstored, size = _unstored_values(chunk, count), max(chunk.total_uncompressed_size, 1)
            self.context.limits.check("max_cells", unstored, "A column of lists", "Leave it out, write smaller groups")
            cells = -(-chunk.num_values // count) * max(self._file.schema.column(leaf).length // 8, 1)
            rows = min(rows, max(_BATCH_CELLS // max(cells, 1), 1))
            if chunk.physical_type != "BYTE_ARRAY":
                continue
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                rows = min(rows, max(_BATCH_TEXT_BYTES // size, _FEWEST_DELTA_ROWS))
            elif "DELTA_LENGTH_BYTE_ARRAY" not in chunk.encodings:
                is_nested = self.schema.field(place).type.num_fields
                (coded if is_nested or size <= _SMALL_CHUNK_BYTES else large).append(leaf)
        if large:  # the first row comes with the whole of the file's dictionary
            first = next(self._reader(large, len(large)).iter_batches(1, [group], large, use_threads=False), None)
            for leaf, array in zip(large, first.columns if first else (), strict=False):
                longest = cell_bytes(array.dictionary).max(initial=0) if pa.types.is_dictionary(array.type) else 0
                coded += [leaf] if longest * rows * len(large) > _BATCH_TEXT_BYTES else []
        return coded, rows


def _leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    return sum(_leaves(kind.field(index).type) for index in range(kind.num_fields)) or 1


def _is_filled(chunk: pq.ColumnChunkMetaData, rows: int) -> bool:
    if chunk.physical_type not in ("FLOAT", "DOUBLE"):
        return bool(chunk.num_values > rows or chunk.total_uncompressed_size > rows // 4 + 1024)
    is_packed = chunk.compression != "UNCOMPRESSED" or chunk.has_dictionary_page
    return bool(chunk.num_values > rows or (is_packed and chunk.total_compressed_size > rows // 2 + 1024))


def _unstored_values(chunk: pq.ColumnChunkMetaData, rows: int) -> int:
    """The values that a chunk's lists add to its rows, unless the file spends at least four bits on each."""
    added: int = chunk.num_values - rows
    return added if added > 2 * chunk.total_compressed_size else 0
