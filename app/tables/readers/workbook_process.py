"""A program that reads one sheet of a workbook. `workbook.py` runs it.

calamine lays a sheet out as a full grid, so one far cell can ask for gigabytes, and Rust aborts when it cannot have
them. Here that costs only this process, whose memory and time are bounded. It imports nothing of the service, so
that it starts quickly.
"""

import contextlib
import datetime
import io
import json
import marshal
import re
import resource
import sys
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

TOO_LARGE = 4

_WORTH_PARSING = re.compile(rb"<(?:\w+:)?f[ >/]| hidden=.[1t]")


def read(content: bytes, wanted: str | None, most_cells: int) -> Iterator[tuple[str | None, Any]]:
    """The sheets' names, hidden ones last; the wanted sheet, or else the first with cells; and each empty sheet."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    book = load_workbook(io.BytesIO(content))
    listed = sorted(book.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in listed if sheet.typ == SheetTypeEnum.WorkSheet]
    yield None, names
    is_found = False
    for name in [wanted] if wanted in names else names:
        if not (sheet := book.get_sheet_by_name(name)).end:
            yield name, ()
        elif not is_found:
            if (sheet.end[0] + 1) * (sheet.end[1] + 1) > most_cells:
                raise MemoryError
            rows = [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False)]
            _fill_merged(rows, sheet.merged_cell_ranges or [])
            yield name, (rows, *_uncalculated_and_hidden(content, name))
            is_found = True


def _plain(cell: Any) -> float | str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    if isinstance(cell, datetime.timedelta):
        return cell.total_seconds()
    return cell if isinstance(cell, str) else float(cell)


def _fill_merged(rows: list[list[Any]], ranges: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A title or a note, which is text alone in its row, stays one cell."""
    for (top, left), (bottom, right) in ranges:
        for value in rows[top][left : left + 1] if top < len(rows) else ():
            if not (isinstance(value, str) and rows[top].count("") == len(rows[top]) - 1 and right > left):
                for row in rows[top : bottom + 1]:
                    row[left : right + 1] = [value] * len(row[left : right + 1])


def _uncalculated_and_hidden(content: bytes, sheet: str) -> tuple[list[tuple[int, int]], list[int]]:
    """The cells whose formulas were never calculated, and the hidden rows. calamine tells neither; .xlsx's XML does."""
    with contextlib.suppress(zipfile.BadZipFile, LookupError):
        archive = zipfile.ZipFile(io.BytesIO(content))
        parts = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        book, links = (
            ElementTree.fromstring(archive.read(parts[f"xl/{name}"]))
            for name in ("workbook.xml", "_rels/workbook.xml.rels")
        )
        entry = {each.get("name"): each for each in book.iterfind("{*}sheets/{*}sheet")}[sheet]
        link = {name.rpartition("}")[2]: value for name, value in entry.items()}["id"]
        target = {each.get("Id"): each.attrib["Target"] for each in links}[link].lower()
        xml = archive.read(parts[target[1:] if target.startswith("/") else f"xl/{target}"])
        formulas, hidden = _formulas_and_hidden(xml) if _WORTH_PARSING.search(xml) else ({}, [])
        # XlsxWriter saves 0 for every formula, and asks for them all to be calculated on loading.
        asks = any(each.get("fullCalcOnLoad") in ("1", "true") for each in book.iterfind("{*}calcPr"))
        are_all_stale = asks and {*formulas.values()} <= {"", "0"}
        return [cell for cell, saved in formulas.items() if are_all_stale or not saved], hidden
    return [], []


def _formulas_and_hidden(xml: bytes) -> tuple[dict[tuple[int, int], str], list[int]]:
    """Each formula's saved value, by row and column from 0, unless it is text; and the hidden rows."""
    formulas, hidden, line = {}, [], -1
    for _, row in ElementTree.iterparse(io.BytesIO(xml)):
        if row.tag.endswith("}row"):
            line = int(row.get("r", line + 2)) - 1
            hidden += [line] * (row.get("hidden") in ("1", "true"))
            for place, cell in enumerate(row):
                if cell.find("{*}f") is not None and cell.get("t") != "str":
                    letters = cell.get("r", "").rstrip("0123456789")
                    column = sum(26**power * (ord(letter) - 64) for power, letter in enumerate(reversed(letters)))
                    formulas[line, column - 1 if letters else place] = cell.findtext("{*}v") or ""
            row.clear()
    return formulas, hidden


def _bound(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


if __name__ == "__main__":
    task = json.loads(sys.argv[1])
    _bound(resource.RLIMIT_CORE, 0)
    _bound(resource.RLIMIT_CPU, task["seconds"])
    if sys.platform == "linux":  # macOS refuses this limit
        _bound(resource.RLIMIT_DATA, task["memory"])
    try:
        for record in read(sys.stdin.buffer.read(), task["sheet"], task["cells"]):
            marshal.dump(record, sys.stdout.buffer)
            sys.stdout.flush()  # so that it survives a later sheet that is too large
    except Exception as error:  # calamine has no class for its own limit on cells
        sys.exit(TOO_LARGE if isinstance(error, MemoryError) or "cells" in str(error) else 1)
