"""Opening delimited text, and a workbook's sheet."""

from app.tables.readers.ignoring import Ignoring
from app.tables.readers.text.table import TextTable
from app.tables.readers.text.transpose import TransposedTable
from app.tables.source import Scratch, Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    return _open_text(upload.source, context, upload.scratch)


def open_workbook(upload: Upload, context: ReadContext) -> Table:
    from app.tables.readers.workbook import read_sheet  # few requests need it

    key = context.options.sheet, context.options.decimal, context.options.thousands
    if key not in upload.cache:
        upload.cache[key] = read_sheet(upload.source, context, upload.scratch)
    as_tabbed = context.changed(delimiter="\t")
    table: Table = upload.cache[key].open(lambda text: _open_text(text, as_tabbed, upload.scratch, False), context)
    return table


def _open_text(source: Source, context: ReadContext, scratch: Scratch, is_divisible: bool = True) -> Table:
    if context.options.transpose:
        return TransposedTable(source, context, scratch)
    table = TextTable(source, context)
    table.is_divisible = is_divisible
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table
