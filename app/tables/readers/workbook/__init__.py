"""Workbooks: .xlsx, .xlsm, .xls, .xlsb and .ods."""

from app.tables.readers.workbook.opening import chosen_sheet, open_table

__all__ = ["chosen_sheet", "open_table"]
