"""A text file as a table: laid out from its first lines, trimmed at its end, and read in pieces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise

from app.cancellation import check_cancelled
from app.errors import RowError
from app.tables.readers.text.cutting import line_at, pieces
from app.tables.readers.text.footer import end_of_content, last_lines
from app.tables.readers.text.layout import detect_layout
from app.tables.readers.text.line_table import LineTable
from app.tables.readers.text.lines import records
from app.tables.readers.text.piece import Piece
from app.tables.readers.text.sample import take_sample
from app.tables.source import Source, StartAgain
from app.tables.table import Block, ColumnSelection, ReadContext, Section


class TextTable(LineTable):
    is_text = True
    piece_bytes = 1 << 20
    small_bytes = 1 << 11  # for a file up to this size the csv module is the quicker

    def __init__(self, source: Source, context: ReadContext) -> None:
        sample, offsets, stop = take_sample(source, context)
        super().__init__(detect_layout(sample, context), context)
        self._source, self._span = source, range(offsets[self._layout.lines_above], stop)
        self._has_seen_end = False
        if source.is_whole:
            self._trim_end()

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        span = range(section.start, section.stop) if section else self._span
        cut = self._pieces if self._has_seen_end else self._arriving_pieces
        for offset, data in cut(span, max(int(self.piece_bytes / selected.growth), 1)):
            yield partial(self._read, Piece(self._source, offset, data, self._layout, self._context), selected)

    def rows(self) -> Iterator[list[str]]:
        for offset, data in self._pieces(self._span, self.piece_bytes):
            check_cancelled()
            yield from Piece(self._source, offset, data, self._layout, self._context).rows()

    def sections(self, size: int) -> Sequence[Section | None]:
        """Only a pass from the start can tell a line end inside a quote from one outside, so this reads the file."""
        cuts = [self._span.start]
        for offset, _ in self._pieces(self._span, min(size, self.piece_bytes)):
            if offset - cuts[-1] >= size:
                cuts.append(offset)
        spans = pairwise([*cuts, self._span.stop])
        return [Section(start, stop, 0 if start == cuts[0] else None) for start, stop in spans]

    def explain(self, error: RowError) -> RowError:
        if not self._has_seen_end:
            raise StartAgain
        return super().explain(error)

    def _pieces(self, span: range, size: int) -> Iterator[tuple[int, bytes]]:
        return pieces(self._source, span, size, self._layout.delimiter, self._context)

    def _arriving_pieces(self, span: range, size: int) -> Iterator[tuple[int, bytes]]:
        """The pieces, on the guess that the file ends in an ordinary row, which is checked once the end is there."""
        for offset, data in self._pieces(span, size):
            if self._source.is_whole:
                known = len(self.notices)
                self._trim_end()
                if len(self.notices) > known or self._span.stop < offset:
                    raise StartAgain
                yield from self._pieces(range(offset, self._span.stop), size)
                return
            yield offset, data

    def _read(self, piece: Piece, selected: ColumnSelection) -> Block:
        return (self._source.size > self.small_bytes and piece.read_quickly(selected)) or piece.read(selected)

    def _trim_end(self) -> None:
        """Leave out the blank lines at the end, and a total."""
        span, delimiter = self._span, self._layout.delimiter
        last = next(last_lines(self._source, span, delimiter), span)
        if last.start > span.start and self._drops_total(self._cells(last)):
            span = range(span.start, last.start)
        self._span, self._has_seen_end = range(span.start, end_of_content(self._source, span, delimiter)), True

    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        number, stop = line_at(self._source, self._span.stop), self._span.stop
        for line in last_lines(self._source, self._span, self._layout.delimiter):
            number -= line_at(self._source, stop, start=line.stop) - 1
            stop = line.start
            yield number, self._cells(line)

    def _cells(self, line: range) -> list[str]:
        """One blank if the line is too long for a look, or has an odd quote, which closes a field from above."""
        if (
            len(line) > 64 * len(self.columns) + 10_000
            or (data := self._source.read(line.start, len(line))).count(b'"') % 2
        ):
            return [""]
        return next((row.cells for row in records([data.decode(errors="replace")], self._layout.delimiter)), [""])
