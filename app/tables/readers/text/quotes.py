"""Stray quotes, which would join the rows between them into one field."""

from collections.abc import Callable, Sequence

from app.errors import InvalidInput, Place
from app.tables.readers.text.lines import BLANKS, TextRow
from app.tables.readers.text.numbers import is_number


def check_quotes(
    lines: Sequence[str], record: TextRow, delimiter: str, width: int, first_line: Callable[[], int]
) -> None:
    """Refuse a record of several lines if most of them, each by itself, are rows with a number in the same column."""
    own = [line for line in lines[record.line : record.line + record.lines] if not line.isspace()]
    split = [line.split(None if delimiter == BLANKS else delimiter) for line in own]
    rows = [cells for cells in split if len(cells) == width]
    columns = zip(*rows[:50], strict=True)
    if len(rows) > max(len(own) / 2, 1) and any(sum(map(is_number, cells)) > 1 for cells in columns):
        line = first_line() + record.line
        raise InvalidInput(
            "unclosed_quote",
            f"Line {line} opens a quote that line {line + record.lines - 1} closes, but those lines look like rows. "
            'Remove both quotes, or write a field that is just a quote as """".',
            [Place(line=line)],
        )
