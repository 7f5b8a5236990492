"""Opening delimited text."""

from functools import partial

from app import memory
from app.tables.readers.ignoring import Ignoring
from app.tables.readers.text.sample import take_sample
from app.tables.readers.text.table import TextTable
from app.tables.readers.text.transpose import Transposed, flip_text
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload


def open_table(upload: Upload, context: ReadContext) -> Table:
    if context.options.transpose:
        memory.reserve(2 * upload.source.size, "A table to transpose")
        reopen, flip = partial(TextTable, upload.source), partial(flip_text, upload.scratch.spool())
        return Transposed(take_sample(upload.source, context)[0], context, reopen, flip)
    table = TextTable(upload.source, context)
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table
