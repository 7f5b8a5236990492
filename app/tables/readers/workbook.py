"""Excel workbooks. A sheet is turned into text, and then read as its CSV would be."""

import contextlib
import json
import posixpath
import re
import select
import subprocess
import sys
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from xml.etree import ElementTree

from app import memory
from app.cancellation import check_cancelled
from app.errors import InvalidInput, Notice, Remedy, TooLarge, UnsupportedFormat, listing, quote, remedy
from app.names import NameIndex
from app.settings import MIB, Limits
from app.tables.readers import sheet_to_text
from app.tables.readers.text.numbers import OTHER_MARK
from app.tables.source import CHUNK_BYTES, Scratch, Source
from app.tables.table import ReadContext, Table

_WORKBOOK = "xl/workbook.xml"
_LONGEST_INDEX = 16 * MIB
_CELL_VALUE = re.compile(rb"<(?:\w+:)?(?:v|is)[\s>]")
_DAMAGE = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, EOFError, LookupError, ValueError, RuntimeError)


@dataclass(frozen=True)
class Sheet:
    text: Source  # tab-separated
    choice: Notice | None  # for a caller who named no sheet, if there were several

    def open(self, open_text: Callable[[Source], Table], context: ReadContext) -> Table:
        """The first sheet may be a cover, so a refusal of it names the others."""
        if not self.choice:
            return open_text(self.text)
        try:
            table = open_text(self.text)
            needs_numbers = not context.for_model and not dict(context.options).get("categorical_columns")
            if needs_numbers and all(column.kind in ("text", "empty") for column in table.columns):
                raise InvalidInput("no_numeric_columns", "That sheet has no column of numbers.")
        except InvalidInput as error:
            detail, remedies = f"{self.choice.message} {error.detail}", [*error.remedies, *self.choice.remedies]
            raise error.changed(detail=detail, remedies=remedies) from None
        table.notices = [self.choice, *table.notices]
        return table


def read_sheet(source: Source, context: ReadContext, scratch: Scratch) -> Sheet:
    options = context.options
    sheets, unzipped = _contents(source, context.limits)
    filled = [name for name, has_cells in sheets.items() if has_cells]
    if options.sheet is None:
        name = next(iter(filled), "")
    elif (name := _find(options.sheet, list(sheets))) not in filled:
        name = ""
    if not name:
        detail = f"The sheet has no cells, unlike {listing(filled)}." if filled else "The workbook has no cells."
        raise InvalidInput("no_rows", detail, remedies=_choices(filled))
    message = f"Read the sheet {quote(name)}, and not {listing(filled[1:])}."
    choice = Notice("other_sheets", message, (), _choices(filled[1:])) if filled[1:] and options.sheet is None else None
    decimal = options.decimal or OTHER_MARK.get(options.thousands or "", ".")  # as the cells of text will be read
    return Sheet(_as_text(source, name, decimal, unzipped, context.limits, scratch), choice)


def _choices(names: list[str]) -> list[Remedy]:
    return [remedy(f"Read the sheet {quote(name)}", sheet=name) for name in names[:10]]


def _find(asked: str, names: list[str]) -> str:
    if not (places := NameIndex([name.strip() for name in names]).places(asked.strip())):
        detail = f"sheet names {quote(asked)}, which the workbook lacks. It has {listing(names, 30)}."
        raise InvalidInput("unknown_sheet", detail, remedies=_choices(names))
    return asked if asked in names else names[places[0]]


def _contents(source: Source, limits: Limits) -> tuple[dict[str, bool], int]:
    """Whether each sheet has cells, the hidden sheets last, and the workbook's size once unzipped."""
    advice = "Save the sheet as CSV"
    limits.check("max_workbook_bytes", source.size, "The workbook", advice)
    with source.open() as file:
        try:
            archive = zipfile.ZipFile(file)
            archive.getinfo(_WORKBOOK)
        except _DAMAGE:
            detail = "This zip archive is not a whole .xlsx workbook. Save the table itself as .xlsx or CSV."
            raise UnsupportedFormat("workbook", detail) from None
        unzipped = sum(member.file_size for member in archive.infolist())
        limits.check("max_workbook_bytes", unzipped, "The workbook, once unzipped,", advice)
        try:
            paths = _sheet_paths(archive)
            filled = {path: _has_cells(archive, path) for path in set(paths.values())}
        except _DAMAGE:
            raise _damaged() from None
    return {name: filled[path] for name, path in paths.items()}, unzipped


def _sheet_paths(archive: zipfile.ZipFile) -> dict[str, str]:
    def parse(path: str) -> ElementTree.Element:
        with archive.open(path) as member:
            return ElementTree.fromstring(member.read(_LONGEST_INDEX))

    targets = {link.attrib["Id"]: link.attrib["Target"] for link in parse("xl/_rels/workbook.xml.rels")}
    sheets = sorted(
        parse(_WORKBOOK).iterfind("{*}sheets/{*}sheet"), key=lambda s: s.get("state", "visible") != "visible"
    )
    return {
        sheet.attrib["name"]: posixpath.join("xl", targets[link]).lstrip("/")
        for sheet in sheets
        for attribute, link in sheet.items()
        if attribute.endswith("}id") and link
    }


def _has_cells(archive: zipfile.ZipFile, path: str) -> bool:
    with archive.open(path) as member:
        chunk = b""
        while more := member.read(1 << 16):
            check_cancelled()
            if _CELL_VALUE.search(chunk := chunk[-64:] + more):
                return True
    return False


def _as_text(source: Source, sheet: str, decimal: str, unzipped: int, limits: Limits, scratch: Scratch) -> Source:
    # calamine holds up to about 150 bytes for a cell, which takes at least 15 in the file.
    memory.reserve(10 * unzipped, "The workbook")
    bounds = {"memory": 256 * MIB + 10 * unzipped, "seconds": 30 + unzipped // MIB, "cells": limits.max_cells}
    command = [sys.executable, "-P", sheet_to_text.__file__, json.dumps({"sheet": sheet, "decimal": decimal, **bounds})]
    spool, pipe = scratch.spool(), subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as child:
        assert child.stdin
        assert child.stdout
        try:
            with contextlib.suppress(BrokenPipeError), open(child.stdin.fileno(), "wb", closefd=False) as stdin:
                stdin.writelines(source.chunks())
            child.stdin.close()
            while True:
                check_cancelled()
                if select.select([child.stdout], [], [], 0.2)[0] and not spool.write(child.stdout.read(CHUNK_BYTES)):
                    break
                limits.check("max_upload_bytes", spool.size, "The sheet, as text,")
        except BaseException:
            child.kill()
            raise
    if child.returncode < 0 or child.returncode == sheet_to_text.TOO_LARGE:
        raise TooLarge(
            "max_cells",
            f"The sheet {quote(sheet)} spans more cells than PCA_MAX_CELLS, which is {limits.max_cells:,}, or far more "
            "than it fills. Delete any stray cell far from the table (Ctrl+End finds it), or save the table as CSV.",
        )
    if child.returncode:
        raise _damaged()
    return spool


def _damaged() -> InvalidInput:
    return InvalidInput("unreadable_file", "The workbook is damaged. Open it and save it again, as .xlsx or CSV.")
