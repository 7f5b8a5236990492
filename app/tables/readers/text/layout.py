"""From a sample of lines to a layout. Every guess about a text file or a sheet is made from here."""

from dataclasses import dataclass, replace

from app.errors import Notice, Remedy, listing, remedy
from app.model.markers import TOTAL
from app.tables.readers.text.header import HeaderFinder
from app.tables.readers.text.notations import detect_notations
from app.tables.readers.text.numbers import Notation, is_numeric
from app.tables.readers.text.sample import Sample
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

    def could_be_header(self, cells: list[str]) -> bool:
        """It has several different words where the rows have numbers."""
        words = [cell for column, cell in zip(self.columns, cells, strict=False) if column.kind == "number" and cell]
        return len(set(words)) == len(words) > 1 and all(word.lstrip()[:1].isalpha() for word in words)


def detect_layout(sample: Sample, context: ReadContext) -> Layout:
    narrowest = min((len(row.cells) for row in sample.rows[-2:]), default=0)
    context.limits.check("max_columns", narrowest - 1, "The number of columns", "Use fewer")
    finder = HeaderFinder(sample, context)
    rows, delimiter = finder.rows, sample.delimiter
    top = finder.find_top()
    width = top.width
    first_row = rows[top.first_row].line if top.first_row < len(rows) else sample.n_lines
    if top.names or not top.first_row:  # then bare separators before the first row are rows too
        last_above = rows[top.first_row - 1].line if top.first_row else -1
        first_row = next((row.line for row in sample.rows if row.line > last_above), first_row)

    below = (row.evidence or row.cells for row in rows[top.first_row :] if len(row.cells) >= width - 1)
    body = [(cells + [""] * width)[:width] for cells in below]
    # Where several rows are labelled Total, it is a category like any other.
    may_end_in_total = not any(map(is_total, body[: -1 if sample.is_whole else None]))
    if may_end_in_total and sample.is_whole and len(body) > 1 and is_total(body[-1]):
        body.pop()
    cells = list(zip(*body or [[""] * width], strict=True))
    judged = detect_notations(cells, delimiter, context.options, context.markers)
    names = top.names or [""] * width
    columns = [replace(column, name=name or None) for name, (column, _) in zip(names, judged, strict=True)]
    columns = columns if context.expected else _with_second_table(columns, body)
    fewest = max((place for place, column in enumerate(columns, 1) if column.name or column.kind != "empty"), default=1)
    notations = [notation for _, notation in judged]
    remedies = finder.without_first_row(top), finder.longer_header(top)
    return Layout(delimiter, first_row, columns, notations, fewest, may_end_in_total, top.notices, *remedies)


def _with_second_table(columns: list[Column], rows: list[list[str]]) -> list[Column]:
    """Past an empty column, numbers with row names of their own, or fewer or more rows, or the same names again."""
    first = next((place for place, column in enumerate(columns) if column.kind == "number"), len(columns))
    gaps = (
        place for place, column in enumerate(columns) if place > first and column.kind == "empty" and not column.name
    )
    for gap in gaps:
        left, right = columns[:gap], [column for column in columns[gap:] if column.kind != "empty"]
        if all(column.kind != "number" for column in right):
            break
        is_uneven = any(rows[-1][:gap]) != any(rows[-1][gap:])
        if right[0].kind == "text" or is_uneven or {column.name for column in left} & {c.name for c in right} - {None}:
            places = [place for place in range(gap, len(columns)) if columns[place].kind != "empty"]
            names = [columns[place].name or f"x{place + 1}" for place in places]
            without = remedy("Leave out the table on the right", ignore_columns=[f"x{place + 1}" for place in places])
            doubt = Notice(
                "second_table", f"A second table seems to stand beside the first: {listing(names)}.", names, [without]
            )
            return left + [
                replace(column, doubt=doubt) if column.kind != "empty" else column for column in columns[gap:]
            ]
    return columns


def is_total(cells: list[str]) -> bool:
    return any(map(TOTAL.fullmatch, [*cells[:4], cells[-1]]))
