"""A program that writes one sheet of a workbook as tab-separated text. `workbook.py` runs it.

calamine lays a sheet out as a full grid, so one far cell can ask for gigabytes, and Rust aborts when it cannot have
them. Here that costs only this process, whose memory and time are bounded. It imports nothing of the service, so
that it starts quickly.
"""

import csv
import datetime
import io
import json
import resource
import sys
from typing import Any

UNREADABLE = 3
TOO_LARGE = 4


def write_sheet(name: str, decimal: str, most_cells: int) -> int:
    import python_calamine

    try:
        sheet = python_calamine.load_workbook(io.BytesIO(sys.stdin.buffer.read())).get_sheet_by_name(name)
    except python_calamine.CalamineError as error:
        return TOO_LARGE if "cells" in str(error) else UNREADABLE
    if not sheet.start or not sheet.end:
        return 0
    width = sheet.end[1] + 1
    if (sheet.end[0] + 1) * width > most_cells:
        return TOO_LARGE
    with io.TextIOWrapper(sys.stdout.buffer, "utf-8", newline="") as out:
        writer = csv.writer(out, delimiter="\t")
        for row in sheet.iter_rows():
            cells = [""] * (width - len(row)) + [_text(cell, decimal) for cell in row]
            # A title or a note on one line, so that skip_rows and skip_footer count the sheet's rows.
            writer.writerow([" ".join(cell.split()) for cell in cells] if cells.count("") == width - 1 else cells)
    return 0


def _text(cell: Any, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell).upper() if isinstance(cell, bool) else str(cell)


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
        sys.exit(write_sheet(task["sheet"], task["decimal"], task["cells"]))
    except MemoryError:
        sys.exit(TOO_LARGE)
