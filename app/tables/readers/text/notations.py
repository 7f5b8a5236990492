"""How each column of a sample writes its numbers, judged from its own cells and then from the rest of the file."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from app.errors import Notice, quote
from app.model.markers import Markers
from app.tables.options import ReadOptions
from app.tables.readers.text.numbers import OTHER_MARK, PLAIN, Notation, meanings, parse
from app.tables.readers.text.vectors import vector_length
from app.tables.table import Column, Kind, kind_of

# These two read a column's cells joined by NULs. The second finds a mark that cannot be dividing thousands.
_PLAIN_COLUMN = {mark: re.compile(rf"(?:(?:{PLAIN[mark].pattern})?+\0)*+") for mark in ".,"}
_SURE_DECIMAL = {
    mark: re.compile(rf"[{mark}](?:(?![0-9]{{3}}\0)|(?<![0-9].)|(?<=[\0+-]0.)|(?<=[0-9]{{4}}.))") for mark in ".,"
}
_ZERO_PADDED = re.compile(r"\x000[0-9]")
_HUNDREDS = re.compile(r"\x00[1-9][0-9]{2}\x00")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(?:\.(?=.)|$)){4}")


class _Evidence(NamedTuple):
    kind: Kind
    marks: str = ""  # the decimal marks that alone explain some cell, the commoner first
    doubtful: str = ""  # the marks seen in a number such as 1,200
    grouped_under: str = ""  # the decimal marks under which the other mark surely divided thousands
    sign: str = ""
    is_plain: bool = True
    length: int = 0
    zero_padded: bool = False
    is_boolean: bool = False
    thousands: str = ""  # a number such as 1.200, if it stands among whole numbers such as 950
    nears_thousands: bool = False  # they are all whole, and reach the hundreds


def detect_notations(
    columns: Sequence[Sequence[str]], delimiter: str, options: ReadOptions, markers: Markers
) -> list[tuple[Column, Notation]]:
    """Each column, as yet without a name, and its notation."""
    evidence = [_gather(cells, markers) for cells in columns]
    numeric = [column for column in evidence if column.kind == "number"]
    votes = Counter(column.marks[:1] for column in numeric)
    grouped_under = "".join({column.grouped_under for column in numeric})
    told = options.decimal or OTHER_MARK.get(options.thousands or "")

    def verdict(column: _Evidence) -> tuple[Column, Notation]:
        decimal = told or column.marks[:1] or ("," if votes[","] > votes["."] else ".")
        other = OTHER_MARK[decimal]
        # With nothing to go by, a point is a decimal point; but not where semicolons hint at decimal commas.
        is_sure = bool(told or column.marks) or (not votes[other] and (votes[decimal] > 0 or delimiter != ";"))
        is_sure &= bool(told or votes[decimal]) or not column.nears_thousands
        is_plain = column.is_plain and other not in column.marks + column.doubtful
        is_plain &= is_sure or decimal not in column.doubtful
        guesses = {
            "with decimal commas": not told and decimal == "," and "," in column.marks + column.doubtful,
            f"with {quote(other)} between thousands": not told and (column.grouped_under or other in column.doubtful),
            f"without the sign {quote(column.sign)}": column.sign,
        }
        notation = Notation(
            decimal, column.sign, is_sure, bool(told) or decimal in grouped_under, is_plain, column.is_boolean
        )
        found = Column(
            None,
            column.kind,
            guess=" and ".join(filter(guesses.get, guesses)) or None,
            length=column.length,
            zero_padded=column.zero_padded,
            holds="true or false" if column.is_boolean else "",
            percent=column.sign == "%",
        )
        if decimal in column.thousands and not told:
            message = f"{quote(column.thousands)} can mean two numbers, and stands among whole numbers far above it."
            remedies = meanings(decimal)[:: -1 if votes[decimal] else 1]
            found = replace(found, doubt=Notice("ambiguous_number", message, remedies=remedies))
        return found, notation

    verdicts = {column: verdict(column) for column in set(evidence)}  # even a wide table has only a few kinds
    return [verdicts[column] for column in evidence]


def _gather(cells: Sequence[str], markers: Markers) -> _Evidence:
    if evidence := _of_plain_numbers(cells):
        return evidence
    telling = [cell.strip() for cell in cells if not markers.says_nothing(cell)]
    if evidence := _of_plain_numbers(telling):
        return evidence
    if {*map(str.lower, telling)} <= {"true", "false"}:
        return _Evidence("text", is_plain=False, is_boolean=True)
    if all(map(_IP_ADDRESS.fullmatch, telling)):  # 192.168.100.200 is no number in the billions
        return _Evidence("text")
    if length := vector_length(telling):
        return _Evidence("vector", length=length)
    numbers = [(cell, written) for cell in telling if (written := parse(cell))]
    sure = [(cell, min(written.values), written) for cell, written in numbers if len(written.values) == 1]
    signs = Counter(written.sign for _, written in numbers if not {0, *markers.numbers} >= {*written.values.values()})
    return _Evidence(
        kind_of(len(numbers), len(telling) - len(numbers)),
        marks="".join(mark for mark, _ in Counter(mark for _, mark, _ in sure).most_common()),
        doubtful="".join({"," if "," in cell else "." for cell, written in numbers if written.two_meanings}),
        grouped_under="".join(
            {mark for cell, mark, written in sure if written.grouped and OTHER_MARK[mark] in cell[:-1]}
        ),
        sign=max(signs, key=signs.__getitem__, default=""),
        is_plain=all(PLAIN["."].fullmatch(cell) or PLAIN[","].fullmatch(cell) for cell, _ in numbers),
    )


def _of_plain_numbers(cells: Sequence[str]) -> _Evidence | None:
    """The usual case, settled without a look at each cell, with which a fit of 178 × 13 takes 6 times as long."""
    joined = "\0".join(("", *cells, ""))
    for mark in ".,":
        if _PLAIN_COLUMN[mark].fullmatch(joined):
            if _SURE_DECIMAL[mark].search(joined):
                return _Evidence("number", marks=mark)
            if mark in joined:
                return _Evidence("number", doubtful=mark, thousands=_like_thousands(cells, mark))
            is_padded, is_near = bool(_ZERO_PADDED.search(joined)), bool(_HUNDREDS.search(joined))
            return _Evidence("number" if any(cells) else "empty", zero_padded=is_padded, nears_thousands=is_near)
    return None


def _like_thousands(cells: Sequence[str], mark: str) -> str:
    """A cell such as 1.200, if as decimals those are far below the whole numbers. A code such as 999 is no evidence."""
    marked = [cell for cell in cells if mark in cell]
    whole = [int(cell) for cell in cells if re.fullmatch("(?!9+$)[1-9][0-9]{0,2}", cell)]
    as_decimals = median(abs(float(cell.replace(",", "."))) for cell in marked)
    # 1.200 comes from a fixed number of decimals, which would have written 950 as 950.000.
    has_zeros = any(cell.endswith("0") for cell in marked)
    return marked[0] if whole and (has_zeros or median(whole) > 20 * as_decimals) else ""
