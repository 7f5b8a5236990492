"""JSON Lines: one row a line, an array or an object."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np
import orjson

from app.errors import InvalidInput, Place, RowError, clip, quote, remedy
from app.tables.readers.json_array import MOST_VALUES, count_values
from app.tables.readers.json_numbers import count_byte, matrix_of
from app.tables.readers.json_shape import RECORD_BYTES, LineOf, RowShape, block_of_matrix, with_label_types
from app.tables.readers.json_syntax import advice_for, repeated_key
from app.tables.readers.text.lines import decoded
from app.tables.readers.text.vectors import length_of
from app.tables.readers.values import block_of_values, is_number
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload

_SAMPLE_BYTES = 2 << 20
_LENIENT_WORDS = {ord("N"): re.compile(rb"NaN"), ord("I"): re.compile(rb"Inf(inity)?\b")}  # pyarrow takes as numbers


class JsonLinesTable(Table):
    is_text = True

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source = source
        self._context = context
        rows, _ = self._parse(0, source.read(0, self._line_end(_SAMPLE_BYTES)), is_sample=True)
        if not rows:
            raise InvalidInput("no_rows", "The table has no rows.")
        self._shape = RowShape(rows, None, context)
        self.columns = self._shape.columns

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        section = section or Section(0, self._source.size)
        size = RECORD_BYTES if self._shape.keys else RECORD_BYTES // 4  # simdjson holds the GIL, and pyarrow does not
        most = selected.block_rows(max(len(self.columns), selected.width))
        for start, stop in pairwise(self._cuts(section, size)):
            text = self._source.read(start, stop - start)
            cuts = [0, len(text)]
            if count_byte(text, "\n") > most:  # short lines can stand for many cells: nulls, or keys left out
                cuts[1:1] = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))[most - 1 : -1 : most] + 1
            for first, last in pairwise(cuts):
                yield partial(self._block, selected, start + int(first), text[first:last])

    def samples(self) -> Sequence[Sequence[Any]]:
        return self._shape.sample

    def sections(self, size: int) -> list[Section]:
        cuts = self._cuts(Section(0, self._source.size), size)
        return [Section(start, stop, None if start else 0) for start, stop in pairwise(cuts)]

    def _cuts(self, section: Section, size: int) -> Iterator[int]:
        """A line end always ends a row, since a string cannot hold one."""
        yield (offset := section.start)
        while offset < section.stop:
            yield (offset := min(self._line_end(offset + size), section.stop))

    def _line_end(self, offset: int) -> int:
        """The first offset from this one on at which a line starts, or the end of the file."""
        start, length = offset - 1, 1 << 14
        while chunk := self._source.read(start, length):
            if (found := chunk.find(b"\n")) >= 0:
                return start + found + 1
            start, length = start + len(chunk), CHUNK_BYTES
            self._context.limits.check("max_json_bytes", start - offset, "One line of JSON")
        return self._source.size

    def _block(self, selected: ColumnSelection, start: int, text: bytes) -> Block:
        return self._read_quickly(selected, start, text) or self._read_fallback(selected, start, text)

    def _read_quickly(self, selected: ColumnSelection, start: int, text: bytes) -> Block | None:
        """All the lines in one call. A fit of arrays of 100 numbers is 1.8 times as fast as line by line."""
        lines = (text.replace(b"\r\n", b"\n") if ord("\r") in text else text).removesuffix(b"\n") + b"\n"
        if len(lines) > min(8 * RECORD_BYTES, self._context.limits.max_json_bytes):
            return None
        if not (count := _count_enclosed(lines, b"{}" if self._shape.keys else b"[]")):
            return None
        if self._shape.keys:
            fallback = partial(self._read_fallback, selected, start, text)
            return self._shape.read_records(lines, count, selected, fallback) if _is_strict(lines) else None
        rows = matrix_of(b"[%b]" % lines[:-1].replace(b"\n", b","))
        if rows is None or rows.shape != (count, len(self.columns)):
            return None
        first_line = cache(partial(self._line_at, start))
        return block_of_matrix(rows, selected, lambda row: first_line() + row)

    def _read_fallback(self, selected: ColumnSelection, start: int, text: bytes) -> Block:
        rows, line_of = self._parse(start, text)
        cells = self._shape.as_lists(rows, line_of)
        if self._shape.keys and not self._context.expected:
            self._check_late_keys(rows, self._shape.keys, selected.width, line_of)
        return block_of_values(cells, selected, self._context.markers, line_of)

    def _check_late_keys(self, rows: list[dict[str, Any]], keys: list[str], width: int, line_of: LineOf) -> None:
        """A key that the first rows lack must not hold what would have been analysed."""
        known = set(keys)
        for row, members in enumerate(rows):
            for key in sorted(members.keys() - known):
                if is_number(members[key]) or length_of(members[key]) > width:
                    names = [column.name for column in self.columns if column.kind == "number"]
                    remedies = [remedy("Analyse only the first rows' columns", feature_columns=names)] if names else []
                    place, complaint = Place(row + 1, line_of(row), clip(key)), "which the first rows lack"
                    raise RowError("late_values", [place], f"has {quote(key)}, {complaint}", remedies=remedies)

    def _parse(self, start: int, text: bytes, *, is_sample: bool = False) -> tuple[list[Any], LineOf]:
        """The rows, and the way to the line that each stands on."""
        rows: list[Any] = []
        numbers: list[int] = []
        first_line = cache(partial(self._line_at, start))

        def line_of(row: int) -> int:
            return first_line() + numbers[row]

        lines = text.split(b"\n")
        self._context.limits.check("max_json_bytes", max(map(len, lines)), "One line of JSON")
        for number, line in enumerate(lines):
            if len(line) > MOST_VALUES:
                count_values(self._source, offset := start + text.index(line), offset + len(line))
            if content := decoded(line, lambda: first_line() + number).removeprefix("\ufeff").strip():  # noqa: B023
                numbers.append(number)
                try:
                    row = orjson.loads(content)
                    repeated = None if is_sample else repeated_key(content.encode(), row)
                except orjson.JSONDecodeError as error:
                    advice = (
                        advice_for(content[error.pos :].encode()) or "Put one row on each line, ended by LF or CRLF"
                    )
                    place = Place(len(numbers), line_of(-1))
                    raise RowError("invalid_json", [place], f"is not valid JSON: {error.msg}. {advice}") from None
                if repeated is not None:
                    place = Place(len(numbers), line_of(-1), clip(repeated))
                    raise RowError("repeated_name", [place], f"has two members named {quote(repeated)}")
                rows.append(row)
        return rows, line_of

    def _line_at(self, offset: int) -> int:
        """This reads all that lies before, so it is asked only for an error."""
        return 1 + sum(count_byte(chunk, "\n") for chunk in self._source.chunks(0, offset))


def _count_enclosed(lines: bytes, brackets: bytes) -> int:
    """The number of lines, or 0 unless each starts and ends with the brackets. Then no row can span two lines."""
    codes = np.frombuffer(lines, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    firsts = codes.take(ends + 1, mode="wrap")  # the last wraps round to the first line
    return len(ends) if (firsts == brackets[0]).all() and (codes[ends - 1] == brackets[1]).all() else 0


def _is_strict(lines: bytes) -> bool:
    """Whether the text is free of all that pyarrow would let pass though it is not JSON."""
    if 0 in lines or any(letter in lines and word.search(lines) for letter, word in _LENIENT_WORDS.items()):
        return False
    try:
        return lines.isascii() or bool(lines.decode())
    except UnicodeDecodeError:
        return False


def open_table(upload: Upload, context: ReadContext) -> Table:
    table = JsonLinesTable(upload.source, context)
    return with_label_types(table, context, table.samples)
