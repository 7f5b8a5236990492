"""The openers of delimited text and of workbooks."""

from app.tables.readers.ignoring import Ignoring
from app.tables.readers.text.table import TextTable
from app.tables.readers.text.transpose import TransposedTable
from app.tables.source import Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    return _open_text(upload, upload.source, context)


def open_workbook(upload: Upload, context: ReadContext) -> Table:
    from app.tables.readers.workbook import Sheet, read_sheet  # few requests need it

    key = context.options.sheet, context.options.decimal, context.options.thousands
    if key not in upload.cache:
        upload.cache[key] = read_sheet(upload.source, context, upload.scratch)
    sheet: Sheet = upload.cache[key]
    return sheet.open(lambda text: _open_text(upload, text, context.changed(delimiter="\t")), context)


def _open_text(upload: Upload, text: Source, context: ReadContext) -> Table:
    if context.options.transpose:
        return TransposedTable(text, context, upload.scratch)
    table = TextTable(text, context)
    table.is_divisible = text is upload.source
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table
