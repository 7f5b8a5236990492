"""Bytes to lines and records. A file is cut into pieces of whole records, which can be parsed at the same time."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.cancellation import check_cancelled
from app.errors import InvalidInput, Place, remedy
from app.tables.source import CHUNK_BYTES, Source
from app.tables.table import ReadContext

BLANKS = " "  # as a delimiter: any run of spaces and tabs
_STEP_BACK = 1 << 14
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


def refuse_length(context: ReadContext) -> None:
    limit = "max_cells" if context.options.transpose else "max_columns"
    what = f"A line of over {longest_record(context):,} bytes"
    context.limits.check(limit, longest_record(context) + 1, what, "Use fewer columns")


def pieces(source: Source, span: range, size: int, delimiter: str, context: ReadContext) -> Iterator[tuple[int, bytes]]:
    """Each piece of about `size` bytes with its offset. The span must start where a record does."""
    offset, length = span.start, size
    while offset < span.stop:
        data = source.read(offset, min(length, span.stop - offset))
        is_last = offset + length >= span.stop
        end = len(data) if is_last else _after_last_line_end(data, len(data) - data.endswith(b"\r"))
        opening = None
        while (stop := _before_open_quote(data, end, delimiter)) < end:
            opening, end = opening if opening is not None else stop, _after_last_line_end(data, stop)
        if end:
            yield offset, data[:end]
            offset, length = offset + end, size
        elif not is_last and length <= longest_record(context):
            length *= 2
        elif opening is None:
            refuse_length(context)
        else:
            line = line_at(source, offset + opening)
            detail = f'Line {line} opens a quote that is not closed. Close it, or write a quote inside a field as "".'
            raise InvalidInput("unclosed_quote", detail, [Place(line=line)])


def line_at(source: Source, offset: int, start: int = 0) -> int:
    """The number of the line that holds an offset, counted from `start`. It reads all between, so it is for errors."""
    line, after_cr = 1, False
    for chunk in source.chunks(start, offset):
        line += chunk.count(b"\n") + chunk.count(b"\r") - chunk.count(b"\r\n") - (after_cr and chunk[0] == 10)
        after_cr = chunk.endswith(b"\r")
    return line


def last_lines(source: Source, span: range, separators: str) -> Iterator[range]:
    """The bytes of each line that holds more than separators, from the last to the first, without its line end."""
    filler, stop = b" \t\r\n\x1a" + separators.encode(), span.stop
    while (end := _search_back(source, span.start, stop, lambda chunk: len(chunk.rstrip(filler)))) > span.start:
        rest = source.read(end, min(CHUNK_BYTES, stop - end))
        stop = _search_back(source, span.start, end, _after_last_line_end)
        yield range(stop, end + len(rest and rest.splitlines()[0].rstrip(b"\x1a")))


def _search_back(source: Source, first: int, last: int, find: Callable[[bytes], int]) -> int:
    """The last offset between these two that `find` gives within a chunk, where 0 means none; or else `first`."""
    for stop in range(last, first, -_STEP_BACK):
        check_cancelled()
        start = max(first, stop - _STEP_BACK)
        if found := find(source.read(start, stop - start)):
            return start + found
    return first


def _after_last_line_end(data: bytes, stop: int | None = None) -> int:
    newline = data.rfind(b"\n", 0, stop)
    return max(newline, data.rfind(b"\r", newline + 1, stop)) + 1


def _before_open_quote(data: bytes, stop: int, delimiter: str) -> int:
    """`stop`, or the start of the quoted field that is still open there."""
    if data.find(b'"', 0, stop) < 0 or _quotes_pair_up(np.frombuffer(data, np.uint8, stop), delimiter):
        return stop
    closed = _closed_fields(delimiter).match(data, 0, stop)
    return closed.end() if closed else 0


def _quotes_pair_up(codes: NDArray[np.uint8], delimiter: str) -> bool:
    """Whether quotes open and close fields by turns. With the regex alone, an all-quoted file fits 2.7 times slower."""
    quotes = np.flatnonzero(codes == ord('"'))
    outside = codes.take(quotes[::2] - 1, mode="clip"), codes.take(quotes[1::2] + 1, mode="clip")
    allowed = f'{delimiter}"\r\n'.encode()
    return len(quotes) % 2 == 0 and not any(side.tobytes().translate(None, allowed) for side in outside)


@cache
def _closed_fields(delimiter: str) -> re.Pattern[bytes]:
    ends = (r" \t" if delimiter == BLANKS else re.escape(delimiter)) + r"\r\n"
    fields = (
        rf'[^"]*[{ends}]',  # any number of fields with no quote in them
        rf' *+"[^"\r\n]*+(?:""[^"\r\n]*+)*+"[^{ends}]*+',  # a quoted field on one line
        rf' *+"[^"]*+(?:""[^"]*+)*+" *(?![^{ends}])',  # one on several lines, which must end at its closing quote
        rf' *+[^" {ends}][^{ends}]*+',  # a field such as 5" pipe, where the quote opens nothing
        r" ++\Z",
    )
    return re.compile(f"(?:{'|'.join(fields)})*+".encode())
