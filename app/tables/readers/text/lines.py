"""Bytes to lines, and lines to records."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from app.errors import InvalidInput, Place, remedy
from app.tables.readers.text.footer import last_lines
from app.tables.source import Source
from app.tables.table import SAMPLE_ROWS, ReadContext

BLANKS = " "  # as a delimiter: any run of spaces and tabs

_SAMPLE_BYTES = 1 << 20
_WIDE_SAMPLE_BYTES = 16 << 20
_FEWEST_LINES = 20
_ENCODINGS = remedy("Read it as Windows-1252", encoding="cp1252"), remedy("Read it as UTF-16", encoding="utf-16")

csv.field_size_limit(2**31 - 1)  # a record's length is bounded before it reaches the csv module


@dataclass(frozen=True, slots=True)
class TextRow:
    line: int  # where it starts among the lines given, from 0
    number: int  # the same, if a record of several lines counts as one
    cells: list[str]
    lines: int = 1

    @property
    def is_bare(self) -> bool:
        """It holds nothing but separators."""
        return not any(map(str.strip, self.cells))


@dataclass(frozen=True)
class Sample:
    """The first lines of a file, among those that `skip_rows` and `skip_footer` leave in."""

    lines: list[str]
    offsets: list[int]  # of each line in the file, and of the end of the last
    first_line: int
    stop: int  # the offset of the footer, or the size of the file

    @property
    def is_whole(self) -> bool:
        return self.offsets[-1] >= self.stop


def records(lines: Sequence[str], delimiter: str) -> Iterator[TextRow]:
    """The records in some lines, without the blank ones. A quoted field may run over several lines."""
    if delimiter == BLANKS:
        lines = [line.replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    start = 0
    for number, cells in enumerate(reader):
        last = lines[reader.line_num - 1]
        if delimiter == BLANKS and last.rstrip("\r\n").endswith(" ") and not cells[-1]:
            cells.pop()
        if len(cells) > 1 or reader.line_num > start + 1 or not last.isspace():
            yield TextRow(start, number, cells, reader.line_num - start)
        start = reader.line_num


def split_lines(text: str) -> list[str]:
    """At CR, LF and CRLF alone; `str.splitlines` also splits at characters that a label may hold."""
    return list(io.StringIO(text, newline=""))


def decoded(data: bytes, first_line: Callable[[], int]) -> str:
    """Text from UTF-8. A NUL is valid UTF-8 but never part of a table: it is half of a UTF-16 character."""
    try:
        if (fault := data.find(0)) < 0:
            return data.decode()
    except UnicodeDecodeError as error:
        fault = error.start
    line = first_line() + len(data[: fault + 1].splitlines()) - 1
    remedies = _ENCODINGS[::-1] if 0 in data else _ENCODINGS
    raise InvalidInput("wrong_encoding", f"Line {line} is not UTF-8 text.", [Place(line=line)], remedies=remedies)


def longest_record(context: ReadContext) -> int:
    """The bytes that one record may take: room for a full row of long cells."""
    return max(8 << 20, context.limits.max_cells if context.options.transpose else 128 * context.limits.max_columns)


def refuse_long_record(context: ReadContext) -> None:
    limit = "max_cells" if context.options.transpose else "max_columns"
    what = f"A line of over {longest_record(context):,} bytes"
    context.limits.check(limit, longest_record(context) + 1, what, "Use fewer columns")  # type: ignore[arg-type]


def take_sample(source: Source, context: ReadContext) -> Sample:
    skipped, longest = context.options.skip_rows or 0, longest_record(context)
    offsets = [3 if source.read(0, 3) == b"\xef\xbb\xbf" else 0]
    stop = _start_of_footer(source, offsets[0], context)
    lines: list[str] = []
    with source.open() as file:
        file.seek(offsets[0])
        # Latin-1 maps bytes to characters one for one, so it finds the line ends and keeps the offsets.
        with io.TextIOWrapper(file, "latin-1", newline="") as raw:
            for number, line in enumerate(iter(lambda: raw.readline(longest + 1), ""), 1):
                if offsets[-1] >= stop:
                    break
                if len(line) > longest:
                    refuse_long_record(context)
                if number <= skipped:
                    offsets[0] += len(line)
                    continue
                lines.append(decoded(line.encode("latin-1"), number.__int__))
                offsets.append(offsets[-1] + len(line))
                enough = _SAMPLE_BYTES if len(lines) >= _FEWEST_LINES else _WIDE_SAMPLE_BYTES
                if len(lines) > SAMPLE_ROWS + 100 or (offsets[-1] - offsets[0] > enough and len(lines) > 2):
                    break
    return Sample(lines, offsets, skipped + 1, stop)


def _start_of_footer(source: Source, start: int, context: ReadContext) -> int:
    if not (count := context.options.skip_footer):
        return source.size
    lines = last_lines(source, range(start, source.size), context.options.delimiter or ",;|")
    return next((line.start for line in islice(lines, count - 1, None)), start)
