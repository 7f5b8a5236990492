"""Bytes to lines, and lines to records."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from app.errors import InvalidInput, Place, remedy
from app.tables.table import ReadContext

BLANKS = " "  # as a delimiter: any run of spaces and tabs

_ENCODINGS = remedy("Read it as Windows-1252", encoding="cp1252"), remedy("Read it as UTF-16", encoding="utf-16")

csv.field_size_limit(2**31 - 1)  # a record's length is bounded before it reaches the csv module


@dataclass(slots=True)
class TextRow:
    line: int  # where it starts among the lines given, from 0
    number: int  # the same, if a record of several lines counts as one
    cells: list[str]
    lines: int = 1
    evidence: list[str] | None = None  # of how numbers are written, where that is not the cells themselves

    @property
    def is_bare(self) -> bool:
        """It holds nothing but separators."""
        return not any(map(str.strip, self.cells))


def records(lines: Sequence[str], delimiter: str, *, keeps_blanks: bool = False) -> Iterator[TextRow]:
    """The records in some lines, without the blank ones. A quoted field may run over several lines."""
    if delimiter == BLANKS:
        lines = [line.replace("\t", " ") for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter == BLANKS or not keeps_blanks)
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
    """Text from UTF-8. A NUL is valid UTF-8 but never part of a table: as a rule it is half of a UTF-16 character."""
    try:
        if (fault := data.find(0)) < 0:
            return data.decode()
    except UnicodeDecodeError as error:
        fault = error.start
    line = first_line() + len(data[: fault + 1].splitlines()) - 1
    if data[fault] == 0 and 8 * data.count(0) < len(data):
        raise InvalidInput("wrong_encoding", f"Line {line} holds a NUL character. Remove it.", [Place(line=line)])
    remedies = _ENCODINGS[::-1] if 0 in data else _ENCODINGS
    raise InvalidInput("wrong_encoding", f"Line {line} is not UTF-8 text.", [Place(line=line)], remedies=remedies)


def longest_record(context: ReadContext) -> int:
    """The bytes that one record may take: room for a full row of long cells."""
    return max(8 << 20, context.limits.max_cells if context.options.transpose else 128 * context.limits.max_columns)


def refuse_long_record(context: ReadContext) -> None:
    limit = "max_cells" if context.options.transpose else "max_columns"
    what = f"A line of over {longest_record(context):,} bytes"
    context.limits.check(limit, longest_record(context) + 1, what, "Use fewer columns")  # type: ignore[arg-type]
