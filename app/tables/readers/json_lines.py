"""JSON Lines: one row a line, an array or an object. A line end always ends a row, since a string cannot hold one."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

import numpy as np

from app.core.arrays import Matrix
from app.errors import Place, RowError, clip, quote, remedy
from app.tables.readers.json_array import loads
from app.tables.readers.json_numbers import matrix_of
from app.tables.readers.json_rows import BLOCK_BYTES, CELLS_PER_BYTE, LineOf, RowTable
from app.tables.readers.text.cutting import line_at
from app.tables.readers.text.vectors import length_of
from app.tables.readers.values import is_number
from app.tables.source import CHUNK_BYTES
from app.tables.table import Block, ColumnSelection, Labels, ReadContext, Section, check_cells_sent
from app.tables.upload import Upload

_SAMPLE_BYTES = 2 << 20
_FEWEST_QUICK_BYTES, _MOST_QUICK_BYTES = 1 << 15, 8 << 20
_MOST_QUICK_KEYS = 2000  # since pyarrow pays for each column of each block

Found = tuple[Matrix, dict[str, list[Any]]] | None  # the values, and the labels as they were typed
QuickRead = Callable[[bytes, int], Found]  # from some lines and their number


class JsonLinesTable(RowTable):
    def __init__(self, upload: Upload, context: ReadContext) -> None:
        self._source, self.context = upload.source, context
        _, rows = self._parse(0, self._source.read(0, self._line_end(_SAMPLE_BYTES)))
        super().__init__(rows, context, [], [])

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        read: QuickRead | None = None if self.keys else partial(self._read_arrays, selected)
        if self.keys and len(self.keys) <= _MOST_QUICK_KEYS and self._source.size > _FEWEST_QUICK_BYTES:
            from app.tables.readers.json_records import reader_of  # pyarrow is slow to load

            read = reader_of(dict(zip(self.keys, self.sample, strict=True)), selected)
        width, count = max(len(self.columns), selected.width), 0
        most = selected.block_rows(width)  # a short line can stand for many nulls
        size = BLOCK_BYTES * (4 if read and self.keys else 1)
        for start, stop in pairwise(self._cuts(section or Section(0, self._source.size), size)):
            text = self._source.read(start, stop - start)
            ends = np.flatnonzero(np.frombuffer(text, np.uint8) == ord("\n"))
            check_cells_sent((count := count + len(ends)) * width, stop, CELLS_PER_BYTE)
            for first, last in pairwise([0, *(ends[most - 1 : -1 : most] + 1).tolist(), len(text)]):
                yield partial(self._block, selected, read, start + first, text[first:last])

    def sections(self, size: int) -> list[Section]:
        cuts = self._cuts(Section(0, self._source.size), size)
        return [Section(start, stop, None if start else 0) for start, stop in pairwise(cuts)]

    def _cuts(self, section: Section, size: int) -> Iterator[int]:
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
            self.context.limits.check("max_json_bytes", start - offset, "One line of JSON")
        return self._source.size

    def _block(self, selected: ColumnSelection, read: QuickRead | None, start: int, text: bytes) -> Block:
        fallback = cache(partial(self._read_each_line, selected, start, text))
        count = (
            0
            if selected.labels and self.context.options.exact_labels
            else _count_enclosed(text, b"{}" if self.keys else b"[]")
        )
        found = read(text, count) if read and count else None
        if not found:
            return fallback()
        values, cells = found
        labels: Labels = {name: self.texts_of(column) for name, column in cells.items()}
        return Block(values, labels, lambda *cell: fallback().locate(*cell), cells)

    def _read_arrays(self, selected: ColumnSelection, text: bytes, count: int) -> Found:
        """Lines of plain numbers in one call, which makes a fit 1.7 times as fast."""
        rows = None if selected.labels or selected.vector else matrix_of(b"[%b]" % text.rstrip().replace(b"\n", b","))
        if rows is None or rows.shape != (count, self.width) or selected.empty:
            return None
        return rows[:, list(selected.features.values())], {}

    def _read_each_line(self, selected: ColumnSelection, start: int, text: bytes) -> Block:
        numbers, rows = self._parse(start, text)
        first_line = cache(partial(line_at, self._source, start))  # it reads all that lies before

        def line_of(row: int) -> int:
            return first_line() + numbers[row]

        cells = self.as_lists(rows, line_of)
        if self.keys and not self.context.expected and (late := set().union(*rows).difference(self.keys)):
            self._check_late_keys(rows, late, selected.width, line_of)
        return self.block_of(cells, selected, line_of)

    def _parse(self, start: int, text: bytes) -> tuple[list[int], list[Any]]:
        """The places among the lines of those that are not blank, and their values."""
        numbers, rows = [], []
        for number, line in enumerate(text.split(b"\n")):
            self.context.limits.check("max_json_bytes", len(line), "One line of JSON")
            if content := line.removeprefix(BOM_UTF8).rstrip():
                numbers.append(number)
                rows.append(loads(content, self._source, start.__add__))
            start += len(line) + 1
        return numbers, rows

    def _check_late_keys(self, rows: list[dict[str, Any]], late: set[str], width: int, line_of: LineOf) -> None:
        """A key that the first rows lack must not hold what would have been analysed."""
        for row, members in enumerate(rows):
            for key, cell in members.items():
                if key in late and (is_number(cell) or length_of(cell) > width):
                    names = [column.name for column in self.columns if column.kind == "number"]
                    remedies = [remedy("Analyse only the first rows' columns", feature_columns=names)] if names else []
                    complaint = f"has {quote(key)}, which the first rows lack"
                    raise RowError(
                        "late_values", [Place(row + 1, line_of(row), clip(key))], complaint, remedies=remedies
                    )


def _count_enclosed(text: bytes, brackets: bytes) -> int:
    """The number of lines, or 0 unless each starts and ends with the brackets. Then no row can span two lines."""
    if len(text) > _MOST_QUICK_BYTES:
        return 0
    codes = np.frombuffer((text.replace(b"\r\n", b"\n") if b"\r" in text else text).rstrip() + b"\n", np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    firsts = codes.take(ends + 1, mode="wrap")  # the last wraps round to the first line
    return len(ends) if (firsts == brackets[0]).all() and (codes[ends - 1] == brackets[1]).all() else 0
