"""Answers as CSV."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from app.cancellation import check_cancelled
from app.errors import Notice, remedy
from app.tables.source import Spool
from app.tables.writers.json import number_rows, to_json, vector_cells
from app.tables.writers.writer import Answer, Heading, Rows, Writer

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_NUMBER = re.compile(r"[+-]?[0-9]+\.?[0-9]*([eE][+-]?[0-9]+)?")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')
_ESCAPED = Notice(
    "labels_escaped",
    "Text that a spreadsheet would run as a formula has a ' in front.",
    remedies=[remedy("Give the text unchanged", exact_labels=True)],
)


def to_csv(header: Sequence[str], rows: Iterable[Iterable[Any]]) -> bytes:
    """An array in a row fills as many fields as it has numbers, which is far quicker than one number at a time."""
    fields = _Fields(exact=False)
    lines = [fields.line(header)]
    for row in rows:
        check_cancelled()
        lines.append(fields.line(row))
    return b"".join(lines)


class CsvWriter(Writer):
    def __init__(self, heading: Heading, spool: Spool) -> None:
        super().__init__(heading, spool)
        self._fields = _Fields(exact=heading.exact_labels)
        self.append(self._fields.line(heading.names))

    def encode(self, rows: Rows) -> bytes:
        if self.heading.vector:
            numbers = vector_cells(rows.values, b'"[%s]"', null=b"")
        else:
            numbers = number_rows(rows.values)
            if np.isnan(rows.values).any():
                numbers = [row.replace(b"null", b"") for row in numbers]
        labels = [map(self._fields.one, cells) for cells in rows.labels.values()]
        joined = cache(lambda cells: b",".join(map(self._fields.one, cells)))  # most rows have the same extras
        extras = [map(joined, zip(*columns, strict=True))] if (columns := rows.extras()) else []
        return b"".join((b",".join(fields) or b'""') + b"\n" for fields in zip(*labels, numbers, *extras, strict=True))

    def append(self, encoded: bytes) -> None:
        super().append(encoded)
        self.notices = [_ESCAPED] if self._fields.has_escaped else []

    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        return Answer(self._spool, [range(self._spool.size)])


class _Fields:
    """Cells as CSV. Unless `exact`, text that starts like a formula gets a ', so that a spreadsheet only shows it."""

    def __init__(self, *, exact: bool) -> None:
        self._exact = exact
        self.has_escaped = False

    def line(self, cells: Iterable[Any]) -> bytes:
        return b",".join(map(self.one, cells)) + b"\n"

    def one(self, cell: Any) -> bytes:
        if not isinstance(cell, str):
            return to_json(cell).strip(b"[]").replace(b"null", b"")
        text = cell
        if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) and not self._exact:
            text, self.has_escaped = "'" + cell, True
        return ('"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text).encode()
