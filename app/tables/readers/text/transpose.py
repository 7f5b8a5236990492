"""A text file with a variable in each row: flip it, then read it as usual."""

import csv
import io
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from app.errors import InvalidInput, Notice, Place, counted
from app.tables.readers.text.cutting import line_at, pieces
from app.tables.readers.text.delimiter import usual_width
from app.tables.readers.text.layout import split_sample
from app.tables.readers.text.lines import BLANKS, decoded, records, split_lines, take_sample
from app.tables.readers.text.table import PIECE_BYTES, TextTable
from app.tables.source import Scratch, Source
from app.tables.table import ReadContext, Table

_BAND = 256  # cells are kept joined in bands of this many columns; apart, each would take 60 bytes


def open_transposed(source: Source, context: ReadContext, scratch: Scratch) -> Table:
    sample = take_sample(source, context)
    delimiter, found = split_sample(sample, context)
    rows = [row for row in found if not row.is_bare]
    if not rows:
        raise InvalidInput("no_rows", "The table has no rows. Send at least one, and check skip_rows.")
    width = usual_width(rows)
    titles = 0
    while context.options.skip_rows is None and titles < len(rows) - 1 and _is_title(rows[titles].cells, width):
        titles += 1

    bands: list[list[str]] = [[] for _ in range(0, width, _BAND)]
    for count, cells in enumerate(_rows(source, sample.offsets[rows[titles].line], width, delimiter, context), 1):
        context.limits.check("max_cells", count * width, "A table to transpose")
        context.limits.check("max_columns", count, "The number of rows to transpose", "Send fewer")
        for number, band in enumerate(bands):
            band.append("\0".join(cells[number * _BAND : (number + 1) * _BAND]))

    delimiter = "\t" if delimiter == BLANKS else delimiter
    spool = scratch.spool()
    while bands:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerows(zip(*(part.split("\0") for part in bands.pop(0)), strict=True))
        spool.write(text.getvalue().encode())
    options = context.options.model_copy(update={"delimiter": delimiter, "skip_rows": None})
    table = TextTable(spool, replace(context, options=options))
    if titles:
        message = f"Left out {counted(titles, 'line')} above the table. To choose yourself, send skip_rows."
        table.notices = [Notice("skipped_lines", message), *table.notices]
    return table


def _is_title(cells: list[str], width: int) -> bool:
    return cells[0].startswith("#") or sum(bool(cell.strip()) for cell in cells) == 1 < width - 1


def _rows(source: Source, start: int, width: int, delimiter: str, context: ReadContext) -> Iterator[list[str]]:
    for offset, data in pieces(source, range(start, source.size), PIECE_BYTES, delimiter, context):
        text = decoded(data, partial(line_at, source, offset))
        for record in records(split_lines(text), delimiter):
            cells = record.cells
            if (offset, record.line) == (start, 0) and len(cells) == width - 1:
                cells = ["", *cells]  # R's header leaves out the corner
            if record.is_bare:
                continue
            if len(cells) != width:
                line = line_at(source, offset) + record.line
                detail = f"Line {line} has {counted(len(cells), 'field')}, but the others have {width}."
                raise InvalidInput("ragged_row", f"{detail} Correct it, or send skip_rows.", [Place(line=line)])
            yield cells
