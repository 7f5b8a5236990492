"""A program that reads one sheet of a workbook. `workbook.py` runs it.

calamine lays a sheet out as a full grid, so one far cell can ask for gigabytes, and Rust aborts when it cannot have
them. Here that costs only this process, whose memory and time are bounded. It imports nothing of the service, so
that it starts quickly.
"""

import io
import json
import marshal
import resource
import sys
from collections.abc import Iterator
from typing import Any

TOO_LARGE = 4


def read(content: bytes, wanted: str | None, most_cells: int) -> Iterator[tuple[str | None, list[Any]]]:
    """The sheets' names, hidden ones last; the rows of the wanted sheet, or the first with cells; each empty sheet."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum, load_workbook

    book = load_workbook(io.BytesIO(content))
    listed = sorted(book.sheets_metadata, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible)
    names = [sheet.name for sheet in listed if sheet.typ == SheetTypeEnum.WorkSheet]
    yield None, names
    is_found = False
    for name in [wanted] if wanted in names else names:
        if not (sheet := book.get_sheet_by_name(name)).end:
            yield name, []
        elif not is_found:
            if (sheet.end[0] + 1) * (sheet.end[1] + 1) > most_cells:
                raise MemoryError
            yield name, [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False)]
            is_found = True


def _plain(cell: Any) -> float | str:
    if isinstance(cell, bool):
        return str(cell).upper()
    return (
        float(cell) if isinstance(cell, float | int) else cell.isoformat() if hasattr(cell, "isoformat") else str(cell)
    )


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
