"""Parquet, read a batch at a time and only in the columns that are wanted.

pyarrow aborts the process if asked about a damaged column chunk. So chunks come from `_chunks` alone, and their
statistics, which nothing can check beforehand, are never read.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from app.cancellation import check_cancelled
from app.errors import InvalidInput, quote
from app.tables.readers.arrow_numbers import usual_length
from app.tables.readers.batches import (
    BlockMaker,
    check_vector,
    columns_of,
    model_id_in,
    places_read,
    reading_errors,
    rows_per_block,
)
from app.tables.readers.parquet_stripes import Decode, striped_batches
from app.tables.source import Source
from app.tables.table import BLOCK_CELLS, Block, ColumnSelection, ReadContext, Section, Table

# Spark's INT96 times go up to the year 9999, which nanoseconds in 64 bits do not reach.
_open = partial(pq.ParquetFile, pre_buffer=False, page_checksum_verification=True, coerce_int96_timestamp_unit="us")


class ParquetTable(Table):
    row_count: int

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source = source
        self._context = context
        with reading_errors("Parquet"), source.open() as file:
            parquet = _open(file)
            self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
            self._groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
            self.row_count = sum(group.num_rows for group in self._groups)
            self._paths = [parquet.schema.column(leaf).path for leaf in range(self._metadata.num_columns)]
            self._unsized = {field.name for field in self._schema if not _has_fixed_size(field.type)}
            empty = self._find_empty(file)
            names = self._schema.names
            self.columns = columns_of(
                self._schema, lambda index: names[index] in empty, lambda index: self._vector_length(file, names[index])
            )
            self.model_id = model_id_in(self._schema)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        groups = range(section.start, section.stop) if section else range(len(self._groups))
        added = check_vector(selected, self._context.limits)
        if not section:  # a job reads sections of files that may be any size
            self._check_size(len(self.columns) + added)
        places = places_read(selected) or [0]  # with no column, there would be no rows
        names = [self._schema.field(index).name for index in places]
        counts = Counter(self._schema.names)
        if repeated := [name for name in names if counts[name] > 1]:
            raise InvalidInput("repeated_name", f"Two columns are named {quote(repeated[0])}. Give each its own name.")
        longest = max(self.columns[index].length for index in places)
        self._context.limits.check("max_cells", longest, "A column of lists", "Leave it out")
        make_block = BlockMaker(self.columns, places, selected, self._context.markers)
        rows = rows_per_block(self.columns, selected)

        def block(decode: Decode) -> Block:
            with reading_errors("Parquet"):
                return make_block(decode())

        with reading_errors("Parquet"), self._source.open() as file:
            for group in groups:
                for decode in self._decoders(file, group, names, rows, threads=1 if section else pa.cpu_count()):
                    yield partial(block, decode)

    def sections(self, size: int) -> list[Section]:
        sections, start, first_row, rows = [], 0, 0, 0
        row_bytes = 8 * sum(column.length or 1 for column in self.columns)
        for stop, group in enumerate(self._groups, 1):
            rows += group.num_rows
            if rows * row_bytes >= size or stop == len(self._groups):
                sections.append(Section(start, stop, first_row))
                start, first_row, rows = stop, first_row + rows, 0
        return sections

    def _decoders(self, file: BinaryIO, group: int, names: list[str], rows: int, threads: int = 1) -> Iterator[Decode]:
        coded, most_rows = self._guard_text(file, group, self._unsized.intersection(names))
        buffer = max((16 << 20) // len(names), 1 << 12)
        parquet = _open(self._source.cursor(), metadata=self._metadata, read_dictionary=coded, buffer_size=buffer)
        for decode in striped_batches(parquet, group, names, min(rows, most_rows), threads):
            check_cancelled()
            yield decode

    def _chunks(self, file: BinaryIO, group: int, leaves: list[int]) -> list[pq.ColumnChunkMetaData]:
        """Reading no rows of them first turns damage into an exception."""
        if leaves:
            parquet = _open(file, metadata=self._metadata, buffer_size=1)
            next(parquet.reader.iter_batches(0, [group], leaves, use_threads=False), None)
        return [self._groups[group].column(leaf) for leaf in leaves]

    def _guard_text(self, file: BinaryIO, group: int, unsized: set[str]) -> tuple[list[str], int]:
        """The columns to keep as codes into a dictionary, and the most rows that are safe to decode at once.

        A tiny file can hold one long string a million times, or a list of a billion zeros. Where pyarrow cannot keep
        the codes, a value is known only to be no longer than its whole column.
        """
        limits, coded, longest = self._context.limits, [], 1
        for chunk in self._chunks(file, group, self._leaves(unsized)):
            repeats = self._unstored_values(chunk, group)
            limits.check("max_cells", repeats, "A column of lists", "Leave it out, write smaller row groups")
            if chunk.physical_type != "BYTE_ARRAY":
                continue
            if (
                not any(encoding.startswith("DELTA") for encoding in chunk.encodings)
                and chunk.path_in_schema in unsized
            ):
                coded.append(chunk.path_in_schema)
            else:
                longest = max(longest, chunk.total_uncompressed_size)
        return coded, max(limits.max_upload_bytes // longest, 1)

    def _leaves(self, names: set[str]) -> list[int]:
        return [leaf for leaf, path in enumerate(self._paths) if _is_in(path, names)] if names else []

    def _unstored_values(self, chunk: pq.ColumnChunkMetaData, group: int) -> int:
        """The values that a chunk's lists add to its rows, unless the file spends at least four bits on each."""
        added: int = chunk.num_values - self._groups[group].num_rows
        return added if added > 2 * chunk.total_compressed_size else 0

    def _vector_length(self, file: BinaryIO, name: str) -> int:
        """From the first vectors or, where they are not safe to decode, from the footer's count of values."""
        leaves = self._leaves({name})[:1]
        for group, metadata in enumerate(self._groups):
            for chunk in self._chunks(file, group, leaves):
                if not 0 < metadata.num_rows < chunk.num_values:
                    continue
                mean_length: int = -(-chunk.num_values // metadata.num_rows)
                if self._unstored_values(chunk, group) > self._context.limits.max_cells:
                    return mean_length
                decoders = self._decoders(file, group, [name], BLOCK_CELLS // 16 // mean_length + 1)
                return usual_length(decode().column(0) for decode in decoders)
        return 1

    def _check_size(self, width: int) -> None:
        """The footer says how large the rows are once decoded, before any of them is."""
        decoded = max(self.row_count * width * 8, sum(group.total_byte_size for group in self._groups))
        self._context.limits.check("max_upload_bytes", decoded, f"The Parquet file, at {decoded:,} bytes decoded,")

    def _find_empty(self, file: BinaryIO) -> set[str]:
        """The columns of nulls alone. A null takes about a bit, so only small chunks need to be read."""
        flat = set(self._schema.names)
        leaves = [leaf for leaf, path in enumerate(self._paths) if path in flat]
        for group, metadata in enumerate(self._groups):
            sizes = [chunk.total_uncompressed_size for chunk in self._chunks(file, group, leaves)]
            leaves = [leaf for leaf, size in zip(leaves, sizes, strict=True) if size < metadata.num_rows // 4 + 1024]
        if not leaves or self.row_count * len(leaves) * 8 > self._context.limits.max_upload_bytes:
            return set()
        empty = {self._paths[leaf] for leaf in leaves}
        for group in range(len(self._groups)):
            for decode in self._decoders(file, group, list(empty), (1 << 20) // len(empty) + 1):
                batch = decode()
                filled = zip(batch.schema.names, batch.columns, strict=True)
                empty -= {name for name, column in filled if column.null_count < len(column)}
                if not empty:
                    return empty
        return empty


def _has_fixed_size(kind: pa.DataType) -> bool:
    return bool(pa.types.is_primitive(kind) or pa.types.is_decimal(kind))


def _is_in(path: str, names: set[str]) -> bool:
    """Whether a leaf's dotted path is one of the columns, or lies within one."""
    return path in names or path.partition(".")[0] in names


open_table = ParquetTable
