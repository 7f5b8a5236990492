"""Parquet, read a batch at a time and only in the columns that are wanted."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from app.errors import InvalidInput, quote
from app.tables.batches import block_of, columns_of, reading_errors
from app.tables.source import Source
from app.tables.table import Block, Reading, Section, Table, Wanted


class ParquetTable(Table):
    row_count: int

    def __init__(self, source: Source, reading: Reading) -> None:
        self._source = source
        self._reading = reading
        with reading_errors("Parquet"), source.open() as file:
            parquet = pq.ParquetFile(file)
            self._metadata, self._schema = parquet.metadata, parquet.schema_arrow
            self._groups = [self._metadata.row_group(index) for index in range(self._metadata.num_row_groups)]
            self.row_count = sum(group.num_rows for group in self._groups)
            self._leaves = {self._metadata.schema.column(i).path: i for i in range(self._metadata.num_columns)}
            self.columns = columns_of(self._schema, self._is_empty)

    def blocks(self, wanted: Wanted, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        groups = range(section.start, section.stop) if section else range(len(self._groups))
        if not section:  # a job reads sections of files that may be any size
            self._check_size()
        names = {
            index: self._schema.field(index).name for index in (*wanted.features.values(), *wanted.labels.values())
        }
        counts = Counter(self._schema.names)
        if repeated := [name for name in names.values() if counts[name] > 1]:
            raise InvalidInput("repeated_name", f"Two columns are named {quote(repeated[0])}. Give each its own name.")
        # Text stays as codes into a dictionary: a tiny file can hold one long string a million times.
        text = [name for index, name in names.items() if _is_text(self._schema.field(index).type)]
        with reading_errors("Parquet"), self._source.open() as file:
            buffer = max((16 << 20) // len(names), 1 << 12)
            parquet = pq.ParquetFile(
                file, metadata=self._metadata, read_dictionary=text, buffer_size=buffer, pre_buffer=False
            )
            rows = max(wanted.block_rows(len(names)), 256 if wanted.growth == 1 else 1)
            for group in groups:
                for batch in parquet.iter_batches(rows, [group], list(names.values()), use_threads=False):
                    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                    arrays = {index: columns[name] for index, name in names.items()}
                    yield partial(block_of, arrays.__getitem__, wanted, self._reading.markers)

    def sections(self, size: int) -> list[Section]:
        sections, start, first_row, rows = [], 0, 0, 0
        for stop, group in enumerate(self._groups, 1):
            rows += group.num_rows
            if rows * len(self.columns) * 8 >= size or stop == len(self._groups):
                sections.append(Section(start, stop, first_row))
                start, first_row, rows = stop, first_row + rows, 0
        return sections

    def _check_size(self) -> None:
        """The footer says how large the rows are once decoded, before any of them is."""
        decoded = max(self.row_count * len(self.columns) * 8, sum(group.total_byte_size for group in self._groups))
        self._reading.limits.check("max_upload_bytes", decoded, f"The Parquet file, at {decoded:,} bytes decoded,")

    def _is_empty(self, index: int) -> bool:
        field = self._schema.field(index)
        if (leaf := self._leaves.get(field.name)) is None or pa.types.is_null(field.type):
            return bool(pa.types.is_null(field.type))
        counts = ((group.column(leaf).statistics, group.num_rows) for group in self._groups)
        return all(statistics is not None and statistics.null_count == rows for statistics, rows in counts)


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary())


open_table = ParquetTable
