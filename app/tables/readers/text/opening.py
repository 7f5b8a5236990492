"""Opening delimited text, and a workbook's sheet."""

from app.tables.readers.ignoring import Ignoring
from app.tables.readers.text.table import TextTable
from app.tables.readers.text.transpose import TransposedTable
from app.tables.source import Scratch, Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    return open_text(upload.source, context, upload.scratch)


def open_workbook(upload: Upload, context: ReadContext) -> Table:
    from app.tables.readers import workbook

    return workbook.open_table(upload, context)


def open_text(source: Source, context: ReadContext, scratch: Scratch, is_divisible: bool = True) -> Table:
    if context.options.transpose:
        return TransposedTable(source, context, scratch)
    table = TextTable(source, context)
    table.is_divisible = is_divisible
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table
