"""A text file as a table: judged from its first lines, trimmed at its end, and read in pieces."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

from app.errors import Notice
from app.tables.readers.text.cutting import pieces
from app.tables.readers.text.layout import detect_layout, is_total
from app.tables.readers.text.lines import records, take_sample
from app.tables.readers.text.piece import Piece
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

PIECE_BYTES = 1 << 20


class TextTable(Table):
    is_text = True
    piece_bytes = PIECE_BYTES
    small_bytes = 1 << 11  # for a file up to this size the careful reader is the quicker

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source, self._context = source, context
        sample = take_sample(source, context)
        self._layout = detect_layout(sample, context)
        self.columns, self.notices = self._layout.columns, self._layout.notices
        start = sample.offsets[self._layout.lines_above]
        self._span = range(start, self._end_of_content(start, source.size))
        total = self._start_of_total() if self._layout.may_end_in_total else None
        if total and context.every_row:
            self.notices = [*self.notices, Notice("total_row", "The last row is labelled Total, but got a result too.")]
        elif total:
            self._span = range(start, self._end_of_content(start, total))
            self.notices = [*self.notices, Notice("total_row", "Left out the last row, because it is labelled Total.")]

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        span = range(section.start, section.stop) if section else self._span
        for offset, data in self._pieces(span, max(int(self.piece_bytes / selected.growth), 1)):
            yield partial(self._read, Piece(self._source, offset, data, self._layout, self._context), selected)

    def sections(self, size: int) -> list[Section]:
        """Only a pass from the start can tell a line end inside a quote from one outside, so this reads the file."""
        cuts = [self._span.start]
        for offset, _ in self._pieces(self._span, min(size, self.piece_bytes)):
            if offset - cuts[-1] >= size:
                cuts.append(offset)
        spans = pairwise([*cuts, self._span.stop])
        return [Section(start, stop, 0 if start == cuts[0] else None) for start, stop in spans]

    def _pieces(self, span: range, size: int) -> Iterator[tuple[int, bytes]]:
        return pieces(self._source, span, size, self._layout.delimiter, self._context)

    def _read(self, piece: Piece, selected: ColumnSelection) -> Block:
        if self._source.size <= self.small_bytes:
            return piece.read(selected)
        from app.tables.readers.text.fast import read_quickly  # pyarrow is slow to load

        return read_quickly(piece, selected) or piece.read(selected)

    def _end_of_content(self, start: int, stop: int) -> int:
        """Where the last line ends that holds more than separators."""
        filler = b" \t\r\n\x1a" + self._layout.delimiter.encode()
        end = stop
        while end > start:
            chunk = self._source.read(first := max(start, end - (1 << 16)), end - first)
            end = first + len(chunk.rstrip(filler))
            if end > first:
                rest = self._source.read(end, min(CHUNK_BYTES, stop - end))
                return end + len(rest.splitlines()[0].rstrip(b"\x1a") if rest else b"")
        return start

    def _start_of_total(self) -> int | None:
        length = min(len(self._span), 64 * len(self.columns) + 1000)
        lines = self._source.read(self._span.stop - length, length).splitlines()
        if len(lines) < 2 or lines[-1].count(b'"') % 2:  # an odd quote closes a field that began on an earlier line
            return None
        last = records([lines[-1].decode(errors="replace")], self._layout.delimiter)
        return self._span.stop - len(lines[-1]) if any(is_total(record.cells) for record in last) else None


open_table = TextTable
