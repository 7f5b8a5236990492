"""Opening a workbook: which sheet is read, and what its cells alone do not show."""

import contextlib
import io
import json
import marshal
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app import memory
from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, Remedy, TooLarge, UnsupportedFormat, counted, listing, quote, remedy
from app.names import NameIndex
from app.settings import MIB, Limits
from app.tables.names import Names
from app.tables.readers.ignoring import Ignoring
from app.tables.readers.text.transpose import Transposed
from app.tables.readers.workbook import process
from app.tables.readers.workbook.sheet import Cells, SheetTable, flip_sheet, sample_of
from app.tables.roles import as_labels
from app.tables.source import Source
from app.tables.table import ReadContext, Table
from app.tables.upload import Upload

# The most memory that calamine and Python take for each byte of a workbook once unzipped, by the part that marks it.
_GROWTH = {"xl/workbook.xml": 10, "content.xml": 10, "xl/workbook.bin": 15}
_XLS_GROWTH = 30
_UNCALCULATED = "The sheet has formulas that were never calculated{}. Open it in a spreadsheet program, and save it."


@dataclass(frozen=True)
class Sheet:
    names: list[str]  # of all the workbook's sheets
    others: list[str]  # those that may have cells too
    name: str | None = None
    cells: Cells = field(default_factory=list)
    uncalculated: list[tuple[int, int]] = field(default_factory=list)  # rows and columns, from 0
    hidden: list[int] = field(default_factory=list)  # rows


def open_table(upload: Upload, context: ReadContext) -> Table:
    sheet = chosen_sheet(upload, context)
    is_guess = sheet.others and context.options.sheet is None and sheet.name != context.sheet
    message = f"Read the sheet {quote(sheet.name or '')}, and not {listing(sheet.others)}."
    try:
        table = _as_table(sheet, context)
        needs_numbers = is_guess and not context.for_model and not getattr(context.options, "categorical_columns", ())
        if needs_numbers and all(column.kind in ("text", "empty") for column in table.columns):
            raise InvalidInput("no_numeric_columns", "That sheet has no column of numbers.")
    except InvalidInput as error:  # the first sheet may be a cover
        if not is_guess:
            raise
        raise error.changed(
            detail=f"{message} {error.detail}", remedies=error.remedies + choices(sheet.others)
        ) from None
    if is_guess:
        table.notices = [Notice("other_sheets", message, (), choices(sheet.others)), *table.notices]
    table.sheet, table.sheets = sheet.name, sheet.names
    return table


def chosen_sheet(upload: Upload, context: ReadContext) -> Sheet:
    """The one that was asked for; or else the one that the model was fitted on; or else the first that has cells."""
    asked = context.options.sheet
    sheet = _read(upload, context.sheet if asked is None else asked, context.limits)
    if asked is None or asked in sheet.names:
        return sheet
    if not (places := NameIndex([name.strip() for name in sheet.names]).places(asked.strip())):
        detail = f"sheet names {quote(asked)}, which the workbook lacks. It has {listing(sheet.names, 30)}."
        raise InvalidInput("unknown_sheet", detail, remedies=choices(sheet.names))
    return _read(upload, sheet.names[places[0]], context.limits)


def choices(names: list[str]) -> list[Remedy]:
    return [remedy(f"Read the sheet {quote(name)}", sheet=name) for name in names[:50]]


def _as_table(sheet: Sheet, context: ReadContext) -> Table:
    if not sheet.cells:
        detail = f"The sheet has no cells. The others are {listing(sheet.others)}."
        raise InvalidInput(
            "no_rows", detail if sheet.others else "The workbook has no cells.", remedies=choices(sheet.others)
        )
    if context.options.transpose:
        reopen, flip = partial(SheetTable, sheet.cells), partial(flip_sheet, sheet.cells)
        flipped = Transposed(sample_of(sheet.cells, context), context, reopen, flip)
        flipped.notices = [
            *flipped.notices,
            *[Notice("uncalculated", _UNCALCULATED.format(""))] * bool(sheet.uncalculated),
        ]
        return flipped
    table = SheetTable(sheet.cells, context)
    lines, names = set(table.lines), Names(table.columns).all
    places = sorted({column for line, column in sheet.uncalculated if line in lines and column < len(names)})
    stale = [names[place] for place in places]
    doubt = Notice("uncalculated", _UNCALCULATED.format(f", in {listing(stale)}"), stale, [as_labels(stale)])
    for place in places:
        table.columns[place] = replace(table.columns[place], doubt=doubt)
    if hidden := sorted(lines.intersection(sheet.hidden)):
        shown = remedy("Leave out the hidden rows", skip_hidden=True)
        message = f"Read {counted(len(hidden), 'hidden row')}, starting with row {hidden[0] + 1} of the sheet."
        if context.options.skip_hidden:
            table.lines = sorted(lines.difference(hidden))
        else:
            table.notices = [*table.notices, Notice("hidden_rows", message, (), [shown])]
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table


def _read(upload: Upload, wanted: str | None, limits: Limits) -> Sheet:
    if wanted not in upload.cache:
        records, status = _run(upload.source, wanted, limits)
        names = records.pop(None, [])
        found = [(name, *content) for name, content in records.items() if content]
        if status == 1 and not found:
            detail = "The workbook is damaged, encrypted or far too large. Save its table again, as .xlsx or CSV."
            raise InvalidInput("unreadable_file", detail)
        if status and not found:
            raise TooLarge(
                "max_cells",
                f"The sheet spans more cells than PCA_MAX_CELLS, which is {limits.max_cells:,}, or far more than it "
                "fills. Delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV.",
            )
        upload.cache[wanted] = Sheet(names, [name for name in names if name not in records], *next(iter(found), ()))
    sheet: Sheet = upload.cache[wanted]
    return sheet


def _run(source: Source, wanted: str | None, limits: Limits) -> tuple[dict[Any, Any], int]:
    """What `process.read` yields until it ends or dies, and its exit status."""
    needed = _memory_for(source, limits)
    memory.reserve(needed, "The workbook")
    seconds = 30 + needed // (10 * MIB)
    task = json.dumps({"sheet": wanted, "memory": 256 * MIB + needed, "seconds": seconds, "cells": limits.max_cells})
    records: dict[Any, Any] = {}
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.writelines(source.chunks())
        sent.seek(0)
        command = [sys.executable, "-P", process.__file__, task]
        with subprocess.Popen(command, stdin=sent, stdout=received, stderr=subprocess.DEVNULL) as child:
            try:
                while child.poll() is None:
                    check_cancelled()
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        child.wait(0.01)
            finally:
                child.kill()
        memory.reserve(5 * received.seek(0, io.SEEK_END), "The sheet")
        received.seek(0)
        with contextlib.suppress(EOFError):
            while True:
                records.update([marshal.load(received)])
    return records, child.returncode


def _memory_for(source: Source, limits: Limits) -> int:
    limits.check("max_workbook_bytes", source.size, "The workbook", "Save the sheet as CSV")
    if source.read(0, 2) != b"PK":
        return _XLS_GROWTH * source.size
    sizes: dict[str, int] = {}
    with contextlib.suppress(zipfile.BadZipFile, ValueError, RuntimeError), source.open() as file:
        sizes = {part.filename.replace("\\", "/").lower(): part.file_size for part in zipfile.ZipFile(file).infolist()}
    if not (marks := sizes.keys() & _GROWTH.keys()):
        detail = "This zip archive is not a whole workbook. Save the table itself as .xlsx or CSV."
        raise UnsupportedFormat("workbook", detail)
    limits.check("max_workbook_bytes", sum(sizes.values()), "The workbook, once unzipped,", "Save the sheet as CSV")
    return _GROWTH[min(marks)] * sum(sizes.values())
