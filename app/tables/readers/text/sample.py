"""The first lines of a table: the mark that divides their fields, how many they have, and which hold numbers."""

import io
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TypeVar

from app.errors import InvalidInput, Notice, Place, Remedy, counted, quote, remedy
from app.tables.readers.cells import length_of
from app.tables.readers.text.lines import BLANKS, TextRow, decoded, last_lines, longest_record, records, refuse_length
from app.tables.readers.text.numbers import is_numeric
from app.tables.source import Source
from app.tables.table import SAMPLE_ROWS, ReadContext

T = TypeVar("T")

SAMPLE_LINES = SAMPLE_ROWS + 100
_SAMPLE_BYTES = 1 << 20
_WIDE_SAMPLE_BYTES = 16 << 20
_FEWEST_LINES = 20
_MARKS = "\t;|,"  # in a tie the first wins: it is the least likely to be part of a cell
_DECLARED = re.compile(r'"?sep=([^\w"\r\n\x80-\U0010ffff])"?[,;\t]*\s*', re.IGNORECASE)  # as Excel reads it
_LAST_ROWS = 8
_LONGEST_NOTES = 100
_PROBED_CELLS = 32
_HASHED = re.compile(r"#(?!\s*(?i:of)\b)")  # "# of kids" is a name
_SPLIT_VECTOR = re.compile(r"(?:^|\0)\[[-+0-9.eE]++(?:\0[-+0-9.eE]++){2,}+\]")  # in cells joined by NULs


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
                    refuse_length(context)
                if number <= skipped:
                    offsets[0] += len(line)
                    continue
                lines.append(decoded(line.encode("latin-1"), lambda: skipped + len(lines) + 1))
                offsets.append(offsets[-1] + len(line))
                enough = _SAMPLE_BYTES if len(lines) >= _FEWEST_LINES else _WIDE_SAMPLE_BYTES
                if len(lines) > SAMPLE_LINES or (offsets[-1] - offsets[0] > enough and len(lines) > 2):
                    break
    if declared := lines and _DECLARED.fullmatch(lines[0]):
        lines[0] = "\n"
    delimiter = context.options.delimiter or (declared[1] if declared else _find_delimiter(lines))
    rows, is_whole = list(records(lines, delimiter)), offsets[-1] >= stop
    rows = rows if is_whole or len(rows) < 3 else rows[:-1]  # the last may be cut inside a quote
    return Sample(rows, delimiter, skipped + 1, len(lines), is_whole), offsets, stop


class Shape:
    def __init__(self, sample: Sample, context: ReadContext) -> None:
        if not (rows := [row for row in sample.rows if not row.is_bare]):
            raise InvalidInput("no_rows", "The table has no rows, or none that skip_rows and skip_footer leave.")
        self.rows, self.delimiter, self.context, self.first_line = rows, sample.delimiter, context, sample.first_line
        plain = [row for row in rows if not is_hashed(row)]
        plain = plain if any(is_numeric(cell) for row in plain for cell in row.cells[:64]) else list(rows)
        self.width = _usual_width(plain)
        self.body = [row for row in plain if len(row.cells) == self.width]
        if _SPLIT_VECTOR.search("\0".join(self.body[-1].cells)):
            complaint = "holds a vector that the delimiter splits. Put each vector in quotes, or use another delimiter"
            raise self.refusal(self.body[-1], complaint)
        self.numeric = self._numeric_places(self.body[len(self.body) // 2 :]) or self._numeric_places(self.body[1:])

    def _numeric_places(self, rows: Sequence[TextRow]) -> list[int]:
        rows = rows[:: max(len(rows) // 12, 1)]
        counts = {place: self.tally([row.cells[place] for row in rows]) for place in _ends(range(self.width))}
        return [place for place, (numbers, words) in counts.items() if numbers and numbers >= words]

    def tally(self, cells: Sequence[str]) -> tuple[int, int]:
        """How many of the cells are numbers, and how many words. A missing one is neither."""
        telling = [cell for cell in cells if not self.context.markers.says_nothing(cell)]
        numbers = sum(map(is_numeric, telling))
        return numbers, len(telling) - numbers

    def over_numbers(self, row: TextRow) -> list[str]:
        """The row's cells in the columns where the other rows have numbers."""
        return [row.cells[place].strip() for place in self.numeric if place < len(row.cells)]

    def has_numbers(self, row: TextRow, share: float = 0) -> bool:
        return self.tally(self.over_numbers(row))[0] > share * len(self.numeric)

    def first_with_numbers(self, share: float = 0) -> int:
        for index, row in enumerate(self.rows):
            is_comment = is_hashed(row) and (len(row.cells) != self.width or 0 in self.numeric)
            fits = len(trimmed(row.cells)) <= self.width <= len(row.cells) + 1 and not is_comment
            full = len(row.cells) >= self.width or not any(other.cells[-1].strip() for other in self.body)
            if fits and full and self.has_numbers(row, share):
                return index
        return self.first_with_numbers() if share else self.rows.index(self.body[0])

    def first_of_rows(self) -> int:
        """The first with a number, or an earlier one whose values are all missing."""
        index = self.first_with_numbers()
        while index and len((row := self.rows[index - 1]).cells) == self.width and not is_hashed(row):
            cells = self.over_numbers(row)
            is_padded_title = not (any(cells) or self.context.every_row)
            if is_padded_title or any(self.tally(cells)):
                break
            index -= 1
        return index

    def start_of_header(self, index: int) -> int:
        """The first of the lines that run down to this one and stand over the columns, as a title does not."""
        if self.context.options.skip_rows is not None:
            return 0
        while index and self.touches_next(index - 1):
            row = self.rows[index - 1]
            used = len(trimmed(row.cells))
            fits = used <= self.width <= len(row.cells) + 1 and (used >= min(self.width, 3) or not row.cells[0].strip())
            if not fits or is_hashed(row) != is_hashed(self.rows[index]):
                break
            index -= 1
        return index

    def end_of_header(self, index: int) -> int:
        while index < len(self.rows) - 2 and self.lacks_numbers(index + 1):
            index += 1
        return index

    def lacks_numbers(self, index: int) -> bool:
        numbers, words = self.tally(self.over_numbers(self.rows[index]))
        return bool(self.numeric) and (not numbers or words > numbers)

    def n_lines(self, first: int, last: int) -> int:
        return self.rows[last].number - self.rows[first].number + 1

    def touches_next(self, index: int) -> bool:
        """No blank line parts it from the next, or none but those that part all the rows."""
        gaps = [after.line - before.line for before, after in pairwise(self.rows[index : index + 3])]
        return gaps[0] <= max([1, *gaps[1:]])

    def without_hash(self, row: TextRow) -> list[str]:
        """A header's names, without any mark of a comment. Where later names start with # too, it is no mark."""
        if not is_hashed(row) or any(cell.startswith("#") for cell in row.cells[1:]):
            return row.cells
        if first := row.cells[0].lstrip("#").strip():
            return [first, *row.cells[1:]]
        return row.cells[1:] if len(row.cells) > self.width or self.delimiter == BLANKS else row.cells

    def check_one_delimiter(self, above: Sequence[TextRow]) -> None:
        """Lines above the table must not be its rows under another delimiter."""
        lines = {index: self.delimiter.join(row.cells) for index, row in enumerate(above) if not is_hashed(row)}
        for mark in (_MARKS + BLANKS).replace(self.delimiter, "") if self.numeric and self.width > 1 else ():
            split = {index: line.split(None if mark == BLANKS else mark) for index, line in lines.items()}
            rows = [index for index, cells in split.items() if len(cells) == self.width and self._is_all_numbers(cells)]
            # With one column of numbers, a few such lines are as likely to be settings: "Gain,5".
            if len(rows) > (0 if len(self.numeric) > 1 else 30):
                complaint = f"is split by {quote(mark)}, but the rows below by {quote(self.delimiter)}"
                raise self.refusal(above[rows[-1]], complaint, skip_to(self.last_line(above[rows[-1]])))

    def _is_all_numbers(self, cells: list[str]) -> bool:
        numbers, words = self.tally([cells[place].strip('" ') for place in self.numeric])
        return not words and numbers >= min(len(self.numeric), 2)

    def skipped(self, above: Sequence[TextRow]) -> Notice:
        message = f"Left out {counted(len(above), 'line')} above the table, starting with {self.shown(above[0])}."
        return Notice("skipped_lines", message, (), [remedy("Start the table at the first line", skip_rows=0)])

    def last_line(self, row: TextRow) -> int:
        return self.first_line + row.line + row.lines - 1

    def shown(self, row: TextRow) -> str:
        return quote(self.delimiter.join(trimmed(row.cells[:40])))

    def refusal(self, row: TextRow, complaint: str, *remedies: Remedy, code: str = "unclear_layout") -> InvalidInput:
        line = self.first_line + row.line
        detail = f"Line {line}, {self.shown(row)}, {complaint}."
        return InvalidInput(code, detail, [Place(line=line)], remedies=remedies)


def is_hashed(row: TextRow) -> bool:
    return bool(_HASHED.match(row.cells[0]))


def skip_to(line: int) -> Remedy:
    return remedy(f"Start the table below line {line}", skip_rows=line)


def trimmed(cells: list[str]) -> list[str]:
    stop = len(cells)
    while stop and not cells[stop - 1].strip():
        stop -= 1
    return cells[:stop]


def padded(cells: list[str], width: int) -> list[str]:
    return cells if len(cells) == width else (cells + [""] * width)[:width]


def _find_delimiter(lines: Sequence[str]) -> str:
    """The mark that splits the rows evenly and leaves the most digits in cells that are numbers."""
    if lines and length_of(lines[-1]):  # a single column of them, whose commas and blanks divide nothing
        return "\t"
    text = "".join(lines)
    marks, has_blanks = [mark for mark in _MARKS if mark in text], BLANKS in text
    if len(marks) + has_blanks <= 1:
        return marks[0] if marks else BLANKS if has_blanks else ","
    lines = _without_notes(lines, marks)
    splits = {mark: _Split(lines, mark) for mark in marks}
    best = max(marks, key=lambda mark: splits[mark].score)
    if not has_blanks or (blanks := _Split(lines, BLANKS)).score <= splits[best].score:
        return best
    # Labels are full of blanks and numbers, so a mark that makes a sound table wins even with fewer digits.
    stands_outside_numbers = sum(any(best in cell and not is_numeric(cell) for cell in row) for row in blanks.rows)
    is_sound = best == "\t" or stands_outside_numbers * 2 > len(blanks.rows)
    is_sound |= splits[best].has_header and splits[best].digits * 4 > blanks.digits
    return best if splits[best].is_table and is_sound else BLANKS


def _usual_width(rows: Sequence[TextRow]) -> int:
    """The number of fields where the last rows hold the most numbers. Titles and notes hold few or none."""
    stops = range(len(rows), 0, -1)[:_LONGEST_NOTES]
    stop = next((stop for stop in stops if any(map(is_numeric, _ends(rows[stop - 1].cells)))), len(rows))
    last = rows[max(stop - _LAST_ROWS, 0) : stop]
    widths = Counter(len(row.cells) for row in last)
    numbers: Counter[int] = Counter()
    for row in last if len(widths) > 1 else ():
        numbers[len(row.cells)] += sum(map(is_numeric, _ends(row.cells)))
    return max(widths, key=lambda width: (numbers[width], widths[width], width))


def _ends(columns: Sequence[T]) -> list[T]:
    """Those at either end, which say enough of a wide table's shape."""
    return [*columns[:_PROBED_CELLS], *columns[_PROBED_CELLS:][-_PROBED_CELLS:]]


class _Split:
    """What one mark makes of the lines, judged by the last rows that have the usual number of fields."""

    def __init__(self, lines: Sequence[str], mark: str) -> None:
        found = [row for row in records(lines, mark) if not row.is_bare]
        found = [row for row in found if not row.cells[0].startswith("#")] or found
        last = found[-_LAST_ROWS:]
        width = _usual_width(last) if last else 0
        self.rows = [_ends(row.cells) for row in last if len(row.cells) == width > 1]
        first = next((row.cells for row in found if len(row.cells) == width), [])
        self.has_header = not any(map(is_numeric, _ends(first)))
        self.digits = sum(map(str.isdigit, "".join(cell for row in self.rows for cell in row if is_numeric(cell))))
        self.is_table = len(self.rows) * 2 > len(last) and self.digits > 0
        self.score = self.is_table, self.digits, len(self.rows)


def _without_notes(lines: Sequence[str], marks: Sequence[str]) -> Sequence[str]:
    """Up to the last line in which some mark finds a number. Between blanks, one number may be part of a sentence."""

    def count(line: str, mark: str | None) -> int:
        return sum(is_numeric(cell.strip('"\r\n')) for cell in _ends(line.split(mark)))

    for stop in range(len(lines), 0, -1)[:_LONGEST_NOTES]:
        line = lines[stop - 1]
        has_numbers = any(count(line, mark) for mark in marks) or count(line, None) > (len(line.split()) > 3)
        if has_numbers or line.count('"') % 2:
            return lines[:stop]
    return lines
