"""A text file as a table: laid out from its first lines, trimmed at its end, and read in pieces."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice, pairwise, takewhile

from app.cancellation import check_cancelled
from app.errors import Notice, Remedy, RowError, remedy
from app.tables.arriving import StartAgain
from app.tables.readers.text.cutting import line_at, pieces
from app.tables.readers.text.footer import end_of_content, last_lines
from app.tables.readers.text.layout import detect_layout, is_total
from app.tables.readers.text.lines import records, take_sample
from app.tables.readers.text.piece import Piece
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table

_LONGEST_FOOTER = 100


class TextTable(Table):
    is_text = True
    is_divisible = True  # false of text that was made from another file, which each part would have to make again
    piece_bytes = 1 << 20
    small_bytes = 1 << 11  # for a file up to this size the csv module is the quicker

    def __init__(self, source: Source, context: ReadContext) -> None:
        self._source, self._context = source, context
        sample = take_sample(source, context)
        self._layout = detect_layout(sample, context)
        self.columns, self.notices = self._layout.columns, self._layout.notices
        self._span = range(sample.offsets[self._layout.lines_above], sample.stop)
        self._lines_below = context.options.skip_footer or 0
        self._has_seen_end = False
        total = self._trim_end() if source.is_whole else None
        if total and context.every_row:
            self.notices = [*self.notices, Notice("total_row", "The last row is labelled Total, but got a result too.")]
        elif total:
            self._end_at(range(self._span.start, total))
            self._lines_below += 1
            self.notices = [*self.notices, Notice("total_row", "Left out the last row, because it is labelled Total.")]
        self.end_remedies = self._layout.without_first_row, self._without_last(1)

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
        if not self.is_divisible:
            return [None]
        cuts = [self._span.start]
        for offset, _ in self._pieces(self._span, min(size, self.piece_bytes)):
            if offset - cuts[-1] >= size:
                cuts.append(offset)
        spans = pairwise([*cuts, self._span.stop])
        return [Section(start, stop, 0 if start == cuts[0] else None) for start, stop in spans]

    def explain(self, error: RowError) -> RowError:
        """A fault among lines at either end that do not look like rows is told how to leave those lines out."""
        if not self._has_seen_end:
            raise StartAgain
        if (line := error.places[0].line or 0) in self._layout.longer_header:
            return error.changed(remedies=[self._layout.longer_header[line], *error.remedies])
        notes = list(islice(takewhile(self._is_note, self._last_lines()), _LONGEST_FOOTER + 1))
        is_footer = 0 < len(notes) <= _LONGEST_FOOTER and notes[-1].start > self._span.start
        if is_footer and line >= line_at(self._source, notes[-1].start):
            return error.changed(remedies=[self._without_last(len(notes)), *error.remedies])
        return error

    def _without_last(self, count: int) -> Remedy:
        lines = "line" if count == 1 else f"{count} lines"
        return remedy(f"Leave out the last {lines}", skip_footer=self._lines_below + count)

    def _pieces(self, span: range, size: int) -> Iterator[tuple[int, bytes]]:
        return pieces(self._source, span, size, self._layout.delimiter, self._context)

    def _arriving_pieces(self, span: range, size: int) -> Iterator[tuple[int, bytes]]:
        """The pieces, on the guess that the file ends in an ordinary row, which is checked once the end is there."""
        for offset, data in self._pieces(span, size):
            if self._source.is_whole:
                if self._trim_end() or self._span.stop < offset:
                    raise StartAgain
                yield from self._pieces(range(offset, self._span.stop), size)
                return
            yield offset, data

    def _read(self, piece: Piece, selected: ColumnSelection) -> Block:
        return (self._source.size > self.small_bytes and piece.read_quickly(selected)) or piece.read(selected)

    def _trim_end(self) -> int | None:
        """Leave out the blank lines at the end. Gives the offset of the last row, if that is a total."""
        self._end_at(self._span)
        self._has_seen_end = True
        if not self._layout.may_end_in_total:
            return None
        last = next(self._last_lines(), self._span)
        return last.start if last.start > self._span.start and is_total(self._cells(last) or [""]) else None

    def _end_at(self, span: range) -> None:
        self._span = range(span.start, end_of_content(self._source, span, self._layout.delimiter))

    def _last_lines(self) -> Iterator[range]:
        return last_lines(self._source, self._span, self._layout.delimiter)

    def _cells(self, line: range) -> list[str] | None:
        """None if the line is too long to be worth a look, or has an odd quote, which closes a field from above."""
        if len(line) > 64 * len(self.columns) + 10_000:
            return None
        if (data := self._source.read(line.start, len(line))).count(b'"') % 2:
            return None
        return next((row.cells for row in records([data.decode(errors="replace")], self._layout.delimiter)), None)

    def _is_note(self, line: range) -> bool:
        cells = self._cells(line)
        return not self._layout.could_be_row(cells) if cells else len(line) < 1000
