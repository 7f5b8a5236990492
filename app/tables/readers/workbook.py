"""Excel workbooks."""

from app.errors import UnsupportedFormat
from app.tables.source import Source
from app.tables.table import ReadContext, Table


def open_table(source: Source, context: ReadContext) -> Table:
    raise UnsupportedFormat("workbook", "This is a workbook or a zip archive. Save the sheet as CSV and send that.")
