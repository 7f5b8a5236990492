"""The first lines of a table, from which its layout is found."""

import io
from dataclasses import dataclass
from itertools import islice

from app.tables.readers.text.delimiter import declared_delimiter, find_delimiter
from app.tables.readers.text.footer import last_lines
from app.tables.readers.text.lines import TextRow, decoded, longest_record, records, refuse_long_record
from app.tables.source import Source
from app.tables.table import SAMPLE_ROWS, ReadContext

SAMPLE_LINES = SAMPLE_ROWS + 100
_SAMPLE_BYTES = 1 << 20
_WIDE_SAMPLE_BYTES = 16 << 20
_FEWEST_LINES = 20


@dataclass(frozen=True)
class Sample:
    """The first records among the lines that `skip_rows` and `skip_footer` leave in."""

    rows: list[TextRow]
    delimiter: str
    first_line: int  # the number in the file of the line that the rows count from
    n_lines: int
    is_whole: bool


def take_sample(source: Source, context: ReadContext) -> tuple[Sample, list[int], int]:
    """With it, the offset of each of its lines and of its end; and that of the footer, or the size of the file."""
    skipped, longest = context.options.skip_rows or 0, longest_record(context)
    offsets = [3 if source.read(0, 3) == b"\xef\xbb\xbf" else 0]
    stop = source.size
    if count := context.options.skip_footer:
        footer = last_lines(source, range(offsets[0], stop), context.options.delimiter or ",;|")
        stop = next((line.start for line in islice(footer, count - 1, None)), offsets[0])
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
                if len(lines) > SAMPLE_LINES or (offsets[-1] - offsets[0] > enough and len(lines) > 2):
                    break
    if declared := lines and declared_delimiter(lines[0]):
        lines[0] = "\n"
    delimiter = context.options.delimiter or declared or find_delimiter(lines)
    rows, is_whole = list(records(lines, delimiter)), offsets[-1] >= stop
    rows = rows if is_whole or len(rows) < 3 else rows[:-1]  # the last may be cut inside a quote
    return Sample(rows, delimiter, skipped + 1, len(lines), is_whole), offsets, stop
