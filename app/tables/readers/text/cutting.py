"""Cutting text into pieces of whole records, so that the pieces can be parsed at the same time."""

import re
from collections.abc import Iterator
from functools import cache

import numpy as np
from numpy.typing import NDArray

from app.errors import InvalidInput, Place
from app.tables.readers.text.lines import BLANKS, longest_record, refuse_long_record
from app.tables.source import Source
from app.tables.table import ReadContext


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
            refuse_long_record(context)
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


def _after_last_line_end(data: bytes, stop: int) -> int:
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
