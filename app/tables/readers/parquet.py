"""Parquet, read a batch at a time and only in the columns that are wanted."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import pyarrow as pa

from app.errors import InvalidInput, quote
from app.tables.readers.arrow_numbers import SAMPLE_TEXTS, fixed_length, is_text, is_vector, list_length, text_length
from app.tables.readers.batches import (
    BlockMaker,
    arrow_errors,
    columns_of,
    decoded_bytes,
    model_id_in,
    places_read,
    rows_per_block,
)
from app.tables.readers.parquet_groups import Decode, RowGroups
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload

_SAMPLE_CELLS = 1 << 14
_COLUMN_ROWS, _MOST_CELLS = 1 << 13, 1 << 20


class ParquetTable(Table):
    row_count: int

    def __init__(self, upload: Upload, context: ReadContext) -> None:
        source, self._context = upload.source, context
        with arrow_errors("Parquet"):
            self._groups = RowGroups(source, context.limits)
            schema, self.row_count = self._groups.schema, sum(self._groups.rows)
            self._repeated = {name for name, count in Counter(schema.names).items() if count > 1}
            fields = [field for field in schema if field.name not in self._repeated]
            empty = self._find_empty([field.name for field in fields if not field.type.num_fields])
            lengths = self._text_lengths([field for field in fields if is_text(field.type) and field.name not in empty])
            lengths |= self._list_lengths([f.name for f in fields if is_vector(f.type) and not fixed_length(f.type)])
            names = schema.names
            self.columns = columns_of(schema, lambda i: names[i] in empty, lambda i: lengths.get(names[i], 0))
            self.model_id = model_id_in(schema)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        limits, groups = self._context.limits, self._groups
        if not section:  # a job reads sections of files that may be any size
            decoded = max(decoded_bytes(self.row_count, self.columns, selected), groups.decompressed_bytes)
            limits.check("max_upload_bytes", decoded, f"The Parquet file, at {decoded:,} bytes decoded,")
        places = places_read(selected) or [0]  # with no column, there would be no rows
        names = [groups.schema.field(index).name for index in places]
        if repeated := self._repeated.intersection(names):
            raise InvalidInput(
                "repeated_name", f"Two columns are named {quote(min(repeated))}. Give each its own name."
            )
        longest = max(self.columns[index].length for index in places)
        limits.check("max_cells", longest, "A column of lists", "Leave it out")
        make_block = BlockMaker(self.columns, places, selected, self._context.markers)
        rows = rows_per_block(self.columns, selected)
        if longest:  # decoding a list takes several times the memory of its values
            rows = min(rows, max(_MOST_CELLS // longest, 1))
        else:  # each column's decoder costs least when it runs for long
            rows = max(rows, int(min(_COLUMN_ROWS, _MOST_CELLS // len(names)) / selected.growth))

        def block(decode: Decode) -> Block:
            with arrow_errors("Parquet"):
                return make_block(decode())

        with arrow_errors("Parquet"):
            for group in range(section.start, section.stop) if section else range(len(groups.rows)):
                for decode in groups.batches(group, names, rows, threads=1 if section else pa.cpu_count()):
                    yield partial(block, decode)

    def sections(self, size: int) -> list[Section]:
        sections, start, first_row, rows = [], 0, 0, 0
        row_bytes = 8 * sum(column.length or 1 for column in self.columns)
        for stop, count in enumerate(self._groups.rows, 1):
            rows += count
            if rows * row_bytes >= size or stop == len(self._groups.rows):
                sections.append(Section(start, stop, first_row))
                start, first_row, rows = stop, first_row + rows, 0
        return sections

    def _find_empty(self, names: list[str]) -> set[str]:
        """The columns of nulls alone. A null takes about a bit, so only small chunks need to be read."""
        for group, rows in enumerate(self._groups.rows):
            chunks = self._groups.chunks(group, names)
            names = [
                name
                for name, chunk in chunks
                if chunk.total_uncompressed_size < rows // 4 + 1024 and chunk.path_in_schema == name
            ]
        if not names or self.row_count * len(names) * 8 > self._context.limits.max_upload_bytes:
            return set()
        empty = set(names)
        for group in range(len(self._groups.rows)):
            for decode in self._groups.batches(group, list(empty), (1 << 20) // len(empty) + 1):
                batch = decode()
                filled = zip(batch.schema.names, batch.columns, strict=True)
                empty -= {name for name, column in filled if column.null_count < len(column)}
                if not empty:
                    return empty
        return empty

    def _text_lengths(self, fields: list[pa.Field]) -> dict[str, int]:
        """The length of the vectors that each column of text holds, going by its first rows; 0 if it holds none."""
        for group in range(len(self._groups.rows)) if fields else ():
            for decode in self._groups.batches(group, [field.name for field in fields], SAMPLE_TEXTS):
                columns = zip(fields, decode().columns, strict=True)
                return {field.name: text_length(column, field, self._context.markers) for field, column in columns}
        return {}

    def _list_lengths(self, names: list[str]) -> dict[str, int]:
        """From each column's first vectors or, where they are not safe to decode, from the footer's count of values."""
        groups, lengths = self._groups, dict[str, int]()
        for group, rows in enumerate(groups.rows):
            means: dict[str, int] = {}
            for name, chunk in groups.chunks(group, [name for name in names if name not in lengths]):
                if 0 < rows < chunk.num_values:
                    is_safe = groups.unstored_values(group, chunk) <= self._context.limits.max_cells
                    (means if is_safe else lengths)[name] = -(-chunk.num_values // rows)
            for decode in groups.batches(group, list(means), _SAMPLE_CELLS // sum(means.values()) + 1) if means else ():
                columns = zip(means, decode().columns, strict=True)
                lengths = {name: length for name, column in columns if (length := list_length(column))} | lengths
                if lengths.keys() >= means.keys():
                    break
        return lengths
