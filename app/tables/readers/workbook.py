"""Workbooks: which sheet is read, and its cells."""

import contextlib
import csv
import io
import json
import marshal
import subprocess
import sys
import tempfile
import zipfile
from typing import Any

from app import memory
from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, Remedy, TooLarge, UnsupportedFormat, listing, quote, remedy
from app.names import NameIndex
from app.settings import MIB, Limits
from app.tables.readers import sheet_process
from app.tables.readers.text.numbers import OTHER_MARK
from app.tables.readers.text.opening import open_text
from app.tables.source import Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload

Sheets = dict[str, list[list[Any]] | None]  # each sheet's rows, or None if they were not read


def open_table(upload: Upload, context: ReadContext) -> Table:
    asked, sheets = context.options.sheet, _read(upload, context.options.sheet, context.limits)
    if asked is not None and asked not in sheets:
        names = list(sheets)
        if not (places := NameIndex([name.strip() for name in names]).places(asked.strip())):
            detail = f"sheet names {quote(asked)}, which the workbook lacks. It has {listing(names, 30)}."
            raise InvalidInput("unknown_sheet", detail, remedies=_choices(names))
        sheets = _read(upload, names[places[0]], context.limits)
    others = [name for name, rows in sheets.items() if rows is None]
    if not (found := [(name, rows) for name, rows in sheets.items() if rows]):
        detail = (
            f"The sheet has no cells. The others are {listing(others)}." if others else "The workbook has no cells."
        )
        raise InvalidInput("no_rows", detail, remedies=_choices(others))
    [(name, rows)] = found
    if asked is not None or not others:
        return _as_table(rows, upload, context)
    choice = Notice("other_sheets", f"Read the sheet {quote(name)}, and not {listing(others)}.", (), _choices(others))
    try:  # the first sheet may be a cover, so a refusal of it offers the others
        table = _as_table(rows, upload, context)
        needs_numbers = not context.for_model and not dict(context.options).get("categorical_columns")
        if needs_numbers and all(column.kind in ("text", "empty") for column in table.columns):
            raise InvalidInput("no_numeric_columns", "That sheet has no column of numbers.")
    except InvalidInput as error:
        detail, remedies = f"{choice.message} {error.detail}", [*error.remedies, *choice.remedies]
        raise error.changed(detail=detail, remedies=remedies) from None
    table.notices = [choice, *table.notices]
    return table


def _as_table(rows: list[list[Any]], upload: Upload, context: ReadContext) -> Table:
    decimal = context.options.decimal or OTHER_MARK.get(context.options.thousands or "", ".")
    writer = csv.writer(text := io.StringIO(), delimiter="\t")
    for row in rows:
        cells = [cell if isinstance(cell, str) else repr(cell).removesuffix(".0").replace(".", decimal) for cell in row]
        # A title or a note on one line, so that skip_rows and skip_footer count the sheet's rows.
        writer.writerow([" ".join(cell.split()) for cell in cells] if cells.count("") == len(row) - 1 else cells)
    source = upload.scratch.spool(text.getvalue().encode())
    return open_text(source, context.changed(delimiter="\t"), upload.scratch, is_divisible=False)


def _choices(names: list[str]) -> list[Remedy]:
    return [remedy(f"Read the sheet {quote(name)}", sheet=name) for name in names[:50]]


def _read(upload: Upload, sheet: str | None, limits: Limits) -> Sheets:
    if sheet in upload.cache:
        return dict(upload.cache[sheet])
    # calamine and Python hold up to about 150 bytes for a cell, which takes at least 15 in the file.
    needed = 10 * _unzipped_size(upload.source, limits)
    memory.reserve(needed, "The workbook")
    task = {
        "sheet": sheet,
        "memory": 256 * MIB + needed,
        "seconds": 30 + needed // (10 * MIB),
        "cells": limits.max_cells,
    }
    command = [sys.executable, "-P", sheet_process.__file__, json.dumps(task)]
    records: dict[Any, list[Any]] = {}
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.writelines(upload.source.chunks())
        sent.seek(0)
        with subprocess.Popen(command, stdin=sent, stdout=received, stderr=subprocess.DEVNULL) as child:
            try:
                while child.poll() is None:
                    check_cancelled()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(0.02)
            finally:
                child.kill()
        memory.reserve(5 * received.tell(), "The sheet")
        received.seek(0)
        with contextlib.suppress(EOFError), io.BytesIO(received.read()) as output:
            while True:
                records.update([marshal.load(output)])
    sheets: Sheets = dict.fromkeys(records.pop(None, ())) | records
    if child.returncode == 1 and not any(records.values()):
        raise InvalidInput("unreadable_file", "The workbook is damaged. Open it and save it again, as .xlsx or CSV.")
    if child.returncode and not any(records.values()):
        raise TooLarge(
            "max_cells",
            f"The sheet spans more cells than PCA_MAX_CELLS, which is {limits.max_cells:,}, or far more than it fills. "
            "Delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV.",
        )
    upload.cache[sheet] = sheets
    return sheets


def _unzipped_size(source: Source, limits: Limits) -> int:
    limits.check("max_workbook_bytes", source.size, "The workbook", "Save the sheet as CSV")
    try:
        with source.open() as file, zipfile.ZipFile(file) as archive:
            archive.getinfo("xl/workbook.xml")
            size = sum(member.file_size for member in archive.infolist())
    except (zipfile.BadZipFile, LookupError, ValueError, RuntimeError):
        detail = "This is not a whole .xlsx workbook. Save the table itself as .xlsx or CSV."
        raise UnsupportedFormat("workbook", detail) from None
    limits.check("max_workbook_bytes", size, "The workbook, once unzipped,", "Save the sheet as CSV")
    return size
