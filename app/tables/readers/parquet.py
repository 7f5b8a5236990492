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

from app.errors import InvalidInput, quote
from app.tables.readers.batches import block_of, columns_of, reading_errors
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table


class ParquetTable(Table):
    row_count: int

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source = source
        self._context = context
        with reading_errors("Parquet"), source.open() as file:
            parquet = pq.ParquetFile(file)
            self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
            self._groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
            self.row_count = sum(group.num_rows for group in self._groups)
            self._paths = [parquet.schema.column(leaf).path for leaf in range(self._metadata.num_columns)]
            self._unsized = {field.name for field in self._schema if not _has_fixed_size(field.type)}
            empty = self._find_empty(file)
            self.columns = columns_of(self._schema, lambda index: self._schema.field(index).name in empty)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        groups = range(section.start, section.stop) if section else range(len(self._groups))
        if not section:  # a job reads sections of files that may be any size
            self._check_size()
        names = {
            index: self._schema.field(index).name for index in (*selected.features.values(), *selected.labels.values())
        }
        counts = Counter(self._schema.names)
        if repeated := [name for name in names.values() if counts[name] > 1]:
            raise InvalidInput("repeated_name", f"Two columns are named {quote(repeated[0])}. Give each its own name.")
        with reading_errors("Parquet"), self._source.open() as file:
            for group in groups:
                for batch in self._batches(file, group, list(names.values()), selected.columnar_rows(len(names))):
                    places = {name: place for place, name in enumerate(batch.schema.names)}
                    in_batch = {index: places[name] for index, name in names.items()}
                    yield partial(block_of, batch, in_batch, selected, self._context.markers)

    def sections(self, size: int) -> list[Section]:
        sections, start, first_row, rows = [], 0, 0, 0
        for stop, group in enumerate(self._groups, 1):
            rows += group.num_rows
            if rows * len(self.columns) * 8 >= size or stop == len(self._groups):
                sections.append(Section(start, stop, first_row))
                start, first_row, rows = stop, first_row + rows, 0
        return sections

    def _batches(self, file: BinaryIO, group: int, names: list[str], rows: int) -> Iterator[pa.RecordBatch]:
        coded, most_rows = self._guard_text(file, group, self._unsized.intersection(names))
        buffer = max((16 << 20) // len(names), 1 << 12)
        parquet = pq.ParquetFile(
            file, metadata=self._metadata, read_dictionary=coded, buffer_size=buffer, pre_buffer=False
        )
        yield from parquet.iter_batches(min(rows, most_rows), [group], names, use_threads=False)

    def _chunks(self, file: BinaryIO, group: int, leaves: list[int]) -> list[pq.ColumnChunkMetaData]:
        """Reading no rows of them first turns damage into an exception."""
        if leaves:
            parquet = pq.ParquetFile(file, metadata=self._metadata, buffer_size=1, pre_buffer=False)
            next(parquet.reader.iter_batches(0, [group], leaves, use_threads=False), None)
        return [self._groups[group].column(leaf) for leaf in leaves]

    def _guard_text(self, file: BinaryIO, group: int, unsized: set[str]) -> tuple[list[str], int]:
        """The columns to keep as codes into a dictionary, and the most rows that are safe to decode at once.

        A tiny file can hold one long string a million times, or a list of a billion zeros. Where pyarrow cannot keep
        the codes, a value is known only to be no longer than its whole column.
        """
        limits, coded, longest = self._context.limits, [], 1
        leaves = [leaf for leaf, path in enumerate(self._paths) if unsized and _is_in(path, unsized)]
        for chunk in self._chunks(file, group, leaves):
            repeats = chunk.num_values - self._groups[group].num_rows
            limits.check("max_cells", repeats, "A column of lists", "Leave it out")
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

    def _check_size(self) -> None:
        """The footer says how large the rows are once decoded, before any of them is."""
        decoded = max(self.row_count * len(self.columns) * 8, sum(group.total_byte_size for group in self._groups))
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
            for batch in self._batches(file, group, list(empty), (1 << 20) // len(empty) + 1):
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
