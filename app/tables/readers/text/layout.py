"""From a sample of lines to a layout. Every guess about a text file is made from here."""

from dataclasses import dataclass, replace

from app.errors import Notice, Remedy
from app.model.markers import TOTAL
from app.tables.readers.text.delimiter import declared_delimiter, find_delimiter
from app.tables.readers.text.header import HeaderFinder
from app.tables.readers.text.lines import Sample, TextRow, records
from app.tables.readers.text.notations import detect_notations
from app.tables.readers.text.numbers import Notation, is_numeric
from app.tables.table import Column, ReadContext


@dataclass(frozen=True)
class Layout:
    delimiter: str
    lines_above: int  # of the sample's lines, those before the first row
    columns: list[Column]
    notations: list[Notation]
    fewest_fields: int  # a row may stop short of the columns at the end that have neither a name nor values
    may_end_in_total: bool
    notices: list[Notice]
    without_first_row: Remedy | None
    longer_header: dict[int, Remedy]  # for each line at the top that was taken for a row, but holds no numbers

    def fits(self, cells: list[str]) -> bool:
        return len(cells) >= self.fewest_fields and not "".join(cells[len(self.columns) :]).strip()

    def could_be_row(self, cells: list[str]) -> bool:
        pairs = zip(self.columns, cells, strict=False)
        return self.fits(cells) and any(column.kind != "text" and is_numeric(cell) for column, cell in pairs)


def detect_layout(sample: Sample, context: ReadContext) -> Layout:
    delimiter, everything = split_sample(sample, context)
    rows = [row for row in everything if not row.is_bare]
    narrowest = min((len(row.cells) for row in rows[-2:]), default=0)
    context.limits.check("max_columns", narrowest - 1, "The number of columns", "Use fewer")
    finder = HeaderFinder(rows, delimiter, context, sample.first_line)
    top = finder.find_top()
    width = top.width
    first_row = rows[top.first_row].line if top.first_row < len(rows) else len(sample.lines)
    if top.names or not top.first_row:  # then bare separators before the first row are rows too
        last_above = rows[top.first_row - 1].line if top.first_row else -1
        first_row = next((row.line for row in everything if row.line > last_above), first_row)

    body = [(row.cells + [""] * width)[:width] for row in rows[top.first_row :] if len(row.cells) >= width - 1]
    # Where several rows are labelled Total, it is a category like any other.
    may_end_in_total = not any(map(is_total, body[: -1 if sample.is_whole else None]))
    if may_end_in_total and sample.is_whole and len(body) > 1 and is_total(body[-1]):
        body.pop()
    cells = list(zip(*body or [[""] * width], strict=True))
    judged = detect_notations(cells, delimiter, context.options, context.markers)
    names = top.names or [""] * width
    columns = [replace(column, name=name or None) for name, (column, _) in zip(names, judged, strict=True)]
    fewest = max((place for place, column in enumerate(columns, 1) if column.name or column.kind != "empty"), default=1)
    notations = [notation for _, notation in judged]
    remedies = finder.without_first_row(top), finder.longer_header(top)
    return Layout(delimiter, first_row, columns, notations, fewest, may_end_in_total, top.notices, *remedies)


def split_sample(sample: Sample, context: ReadContext) -> tuple[str, list[TextRow]]:
    """The delimiter, and the sample's whole records."""
    lines = sample.lines
    declared = declared_delimiter(lines[0]) if lines else None
    lines = ["\n", *lines[1:]] if declared else lines
    delimiter = context.options.delimiter or declared or find_delimiter(lines)
    found = list(records(lines, delimiter))
    return delimiter, found if sample.is_whole or len(found) < 3 else found[:-1]  # the last may be cut inside a quote


def is_total(cells: list[str]) -> bool:
    return any(map(TOTAL.fullmatch, [*cells[:4], cells[-1]]))
