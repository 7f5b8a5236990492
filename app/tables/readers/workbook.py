"""Workbooks (.xlsx, .xlsm, .xls, .xlsb and .ods): which sheet is read, and that sheet as a table."""

import contextlib
import io
import json
import marshal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from app import memory
from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, Place, Remedy, TooLarge, UnsupportedFormat, counted, listing, quote, remedy
from app.names import NameIndex
from app.settings import MIB, Limits
from app.tables.names import Ignoring, Names
from app.tables.readers import workbook_process
from app.tables.readers.text.layout import LineTable, is_blank, text_of
from app.tables.readers.text.lines import TextRow
from app.tables.readers.text.sample import SAMPLE_LINES, Sample
from app.tables.readers.text.transpose import Transposed
from app.tables.roles import as_labels
from app.tables.source import Source
from app.tables.table import Block, ColumnSelection, ReadContext, Section, Table
from app.tables.upload import Upload

Cell = float | str
Cells = list[list[Cell]]  # every row of a sheet from its first, all equally long

_SAMPLE_CELLS = 1 << 17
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
    others = _choices(sheet.others)
    try:
        table = _as_table(sheet, context)
        needs_numbers = is_guess and not context.for_model and not getattr(context.options, "categorical_columns", ())
        if needs_numbers and all(column.kind in ("text", "empty") for column in table.columns):
            raise InvalidInput("no_numeric_columns", "That sheet has no column of numbers.")
    except InvalidInput as error:  # the first sheet may be a cover
        if not is_guess:
            raise
        raise error.changed(detail=f"{message} {error.detail}", remedies=error.remedies + others) from None
    if is_guess:
        table.notices = [Notice("other_sheets", message, (), others), *table.notices]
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
        raise InvalidInput("unknown_sheet", detail, remedies=_choices(sheet.names))
    return _read(upload, sheet.names[places[0]], context.limits)


def _choices(names: list[str]) -> list[Remedy]:
    return [remedy(f"Read the sheet {quote(name)}", sheet=name) for name in names[:50]]


def _as_table(sheet: Sheet, context: ReadContext) -> Table:
    if not sheet.cells:
        detail = f"The sheet has no cells. The others are {listing(sheet.others)}."
        detail = detail if sheet.others else "The workbook has no cells."
        raise InvalidInput("no_rows", detail, remedies=_choices(sheet.others))
    if context.options.transpose:
        reopen, flip = partial(_SheetTable, sheet.cells), partial(_flip, sheet.cells)
        flipped = Transposed(_sample_of(sheet.cells, context), context, reopen, flip)
        if sheet.uncalculated:
            flipped.notices = [*flipped.notices, Notice("uncalculated", _UNCALCULATED.format(""))]
        return flipped
    table = _SheetTable(sheet.cells, context)
    lines, names = set(table.lines), Names(table.columns).all
    places = sorted({column for line, column in sheet.uncalculated if line in lines and column < len(names)})
    stale = [names[place] for place in places]
    doubt = Notice("uncalculated", _UNCALCULATED.format(f", in {listing(stale)}"), stale, [as_labels(stale)])
    for place in places:
        table.columns[place] = replace(table.columns[place], doubt=doubt)
    if (hidden := lines.intersection(sheet.hidden)) and context.options.skip_hidden:
        table.lines, table.row_count = sorted(lines - hidden), len(lines - hidden)
    elif hidden:
        message = f"Read {counted(len(hidden), 'hidden row')}, starting with row {min(hidden) + 1} of the sheet."
        shown = remedy("Leave out the hidden rows", skip_hidden=True)
        table.notices = [*table.notices, Notice("hidden_rows", message, (), [shown])]
    return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table


class _SheetTable(LineTable):
    """Its layout is found as a text file's is, but a numeric cell is only ever its own value."""

    def __init__(self, cells: Cells, context: ReadContext) -> None:
        super().__init__(_sample_of(cells, context), context)
        lines = _lines(cells, context)[self.lines_above :]
        filled = [line for line in lines if not is_blank(cells[line])]
        if len(filled) > 1 and self._drops_total(list(map(text_of, cells[filled[-1]]))):
            filled.pop()
        self._cells = cells
        self.lines: Sequence[int] = range(lines.start, filled[-1] + 1) if context.every_row and filled else filled
        self.row_count = len(self.lines)

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        step = selected.block_rows(len(self.columns))
        return (partial(self._read, self.lines[at : at + step], selected) for at in range(0, len(self.lines), step))

    def rows(self) -> Iterator[list[Cell]]:
        return (self._cells[line] for line in self.lines)

    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        filled = (line for line in reversed(self.lines) if not is_blank(self._cells[line]))
        return ((line + 1, list(map(text_of, self._cells[line]))) for line in filled)

    def _read(self, lines: Sequence[int], selected: ColumnSelection) -> Block:
        def locate(row: int, name: str, column: int) -> Place:
            return self.place(row, name, column, lines[row] + 1, self._cells[lines[row]])

        return self.read_rows([self._cells[line] for line in lines], selected, locate)


def _sample_of(cells: Cells, context: ReadContext) -> Sample:
    """A numeric cell says nothing of how the cells of text write their numbers, so as evidence it is a plain 1."""
    lines = _lines(cells, context)
    first = lines[: min(SAMPLE_LINES, max(_SAMPLE_CELLS // len(cells[0]), 20))]
    rows = [
        TextRow(number, number, list(map(text_of, row)), evidence=[c if isinstance(c, str) else "1" for c in row])
        for number, row in enumerate(cells[line] for line in first)
    ]
    return Sample(rows, "\t", lines.start + 1, len(first), first == lines)


def _flip(cells: Cells, rows: Iterable[list[Cell]], context: ReadContext) -> _SheetTable:
    """The header comes as text, so its numeric cells are found again among the sheet's first rows."""
    header, *below = rows
    numbers = {text_of(cell): cell for row in cells[:SAMPLE_LINES] for cell in row if isinstance(cell, float)}
    typed = [numbers.get(text_of(name), name) for name in header]
    return _SheetTable(list(map(list, zip(typed, *below, strict=True))), context)


def _lines(cells: Cells, context: ReadContext) -> range:
    """The rows that `skip_rows` and `skip_footer` leave in, without the blank ones at either end unless told."""
    filled = [line for line, row in enumerate(cells) if not is_blank(row)]
    kept = filled[: max(len(filled) - (context.options.skip_footer or 0), 0)]
    skipped = context.options.skip_rows
    return range(filled[0] if skipped is None and filled else skipped or 0, kept[-1] + 1 if kept else 0)


def _read(upload: Upload, wanted: str | None, limits: Limits) -> Sheet:
    if wanted not in upload.cache:
        records, status = _run(upload.source, wanted, limits)
        names = records.pop(None, [])
        found = [(name, *content) for name, content in records.items() if content]
        if status == 1 and not found:
            detail = "The workbook is damaged, encrypted or far too large. Save its table again, as .xlsx or CSV."
            raise InvalidInput("unreadable_file", detail)
        if status and not found:
            detail = (
                f"The sheet spans more cells than PCA_MAX_CELLS, which is {limits.max_cells:,}, or far more than it "
                "fills. Delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV."
            )
            raise TooLarge("max_cells", detail)
        upload.cache[wanted] = Sheet(names, [name for name in names if name not in records], *next(iter(found), ()))
    sheet: Sheet = upload.cache[wanted]
    return sheet


def _run(source: Source, wanted: str | None, limits: Limits) -> tuple[dict[Any, Any], int]:
    """What `workbook_process.read` yields until it ends or dies, and its exit status."""
    needed = _memory_for(source, limits)
    memory.reserve(needed, "The workbook")
    seconds = 30 + needed // (10 * MIB)
    task = json.dumps({"sheet": wanted, "memory": 256 * MIB + needed, "seconds": seconds, "cells": limits.max_cells})
    records: dict[Any, Any] = {}
    with tempfile.TemporaryFile() as sent, tempfile.TemporaryFile() as received:
        sent.writelines(source.chunks())
        sent.seek(0)
        command = [sys.executable, "-P", workbook_process.__file__, task]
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
