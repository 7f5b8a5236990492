"""A text file's last lines, found by reading backwards."""

from collections.abc import Iterator

from app.cancellation import check_cancelled
from app.tables.source import CHUNK_BYTES, Source

_STEP = 1 << 14


def last_lines(source: Source, span: range, separators: str) -> Iterator[range]:
    """The bytes of each line that holds more than separators, from the last to the first, without its line end."""
    stop = span.stop
    while (end := end_of_content(source, range(span.start, stop), separators)) > span.start:
        stop = _start_of_line(source, range(span.start, end))
        yield range(stop, end)


def end_of_content(source: Source, span: range, separators: str) -> int:
    """Where the last line ends that holds more than separators."""
    filler = b" \t\r\n\x1a" + separators.encode()
    for start, chunk in _backwards(source, span):
        if length := len(chunk.rstrip(filler)):
            rest = source.read(start + length, min(CHUNK_BYTES, span.stop - start - length))
            return start + length + len(rest.splitlines()[0].rstrip(b"\x1a") if rest else b"")
    return span.start


def _start_of_line(source: Source, span: range) -> int:
    for start, chunk in _backwards(source, span):
        if (end := max(chunk.rfind(b"\n"), chunk.rfind(b"\r"))) >= 0:
            return start + end + 1
    return span.start


def _backwards(source: Source, span: range) -> Iterator[tuple[int, bytes]]:
    for stop in range(span.stop, span.start, -_STEP):
        check_cancelled()
        start = max(span.start, stop - _STEP)
        yield start, source.read(start, stop - start)
