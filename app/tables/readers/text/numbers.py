"""Numbers as people write them (1.5, 1,5, 1 065, $1,200.00, (5), 12%), and which way each column of a sample does."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

from app.errors import Notice, Remedy, quote, remedy
from app.model.markers import Markers
from app.tables.readers.cells import BadCell, length_of, vector_length
from app.tables.table import Column, Kind, ReadContext, kind_of

UNIT = (
    r"[kcdmµμn]?(?:g|m|s|l|L|V|W|J|N|Pa|Hz|mol|Wh)[23²³]?|[MG](?:Pa|Hz|W|Wh|J|B)|hPa|m?bar|psi|mmHg|dB|pp[mb]|k?cal|rpm"
    r"|mA|K|t|h|hrs?|hours?|mins?|secs?|days?|yrs?|years?|ft|in|mi|lbs?|oz|ha|mph|deg|rad|pcs|units?|counts?|percent"
)
_CURRENCY = r"(?:[A-Z]{1,2})?\$|[€£¥₹₩₽₺₪¢]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|kr\.?|zł|Kč"
_CELL = re.compile(
    rf"(?P<lead>[-+−–(\s]*+)(?P<before>{_CURRENCY})?(?P<inner>[-−(\s]*+)"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ \xa0\u202f\u2009]*[0-9])?\.?)(?P<exponent>[eE][+-]?[0-9]+|[dD][+-][0-9]+)?"
    rf"(?P<trail>[-)\s]*+)(?P<after>{_CURRENCY}|[%‰]|°[CF]?|(?<=\s)(?:{UNIT}))?(?P<end>[)\s]*+)"
)
_NEGATIVE = {"": False, "+": False, "-": True, "−": True, "–": True, "()": True}
_INFINITY = re.compile(r"[+-]?inf(inity)?", re.IGNORECASE | re.ASCII)
_TWO_MEANINGS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_LONGEST = 400

_OTHER_MARK = {".": ",", ",": "."}
_PLAIN = {
    mark: re.compile(rf"[+-]?+(?:[0-9]++(?:[{mark}][0-9]++)?+|[{mark}][0-9]++)(?:[eE][+-]?[0-9]++)?+") for mark in ".,"
}
_UNGROUPED = {mark: re.compile(rf"[0-9]*(?:[{mark}][0-9]*)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(
        rf"(?:[1-9][0-9]{{0,2}}([{_OTHER_MARK[mark]}'’ \xa0\u202f\u2009])(?:[0-9]{{3}}\1)*{in_lakhs})"
        rf"[0-9]{{3}}(?:[{mark}][0-9]*)?"
    )
    for mark, in_lakhs in ((".", "|[1-9][0-9]?(?:,[0-9]{2})+,"), (",", ""))
}
# What pyarrow takes for a number, so that both readers agree.
_STRICT = {mark: re.compile(rf"[+-]?(?:[0-9]++[{mark}]?[0-9]*+|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?") for mark in ".,"}
_NAN = re.compile(r"[+-]?nan(\(\w*\))?", re.IGNORECASE | re.ASCII)
# These two read a column's cells joined by NULs. The second finds a mark that cannot be dividing thousands.
_PLAIN_COLUMN = {mark: re.compile(rf"(?:(?:{_PLAIN[mark].pattern})?+\0)*+") for mark in ".,"}
_SURE_DECIMAL = {
    mark: re.compile(rf"[{mark}](?:(?![0-9]{{3}}\0)|(?<![0-9].)|(?<=[\0+-]0.)|(?<=[0-9]{{4}}.))") for mark in ".,"
}
_ZERO_PADDED = re.compile(r"\x000[0-9]")
_HUNDREDS = re.compile(r"\x00[1-9][0-9]{2}\x00")
_IP_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4][0-9]|1?[0-9]{1,2})(?:\.(?=.)|$)){4}")


class Written(NamedTuple):
    """A cell that is a number under at least one decimal mark."""

    values: dict[str, float]  # by decimal mark
    sign: str  # "$", "%" or ""
    grouped: bool
    two_meanings: bool  # 1,200 or 1.200


def parse(cell: str) -> Written | None:
    if _INFINITY.fullmatch(cell):
        return Written(dict.fromkeys(".,", float(cell)), "", False, False)
    if len(cell) > _LONGEST or not (parts := _CELL.fullmatch(cell)):
        return None
    negative = _NEGATIVE.get("".join("".join(parts.group("lead", "inner", "trail", "end")).split()))
    digits, exponent = parts["digits"], (parts["exponent"] or "e0")[1:]
    plain = [mark for mark in ".," if _UNGROUPED[mark].fullmatch(digits)]
    marks = plain + [mark for mark in ".," if not parts["exponent"] and _GROUPED[mark].fullmatch(digits)]
    if negative is None or not marks:
        return None
    values = {
        mark: float(f"{'-' * negative}{re.sub(f'[^0-9{mark}]', '', digits).replace(mark, '.')}e{exponent}")
        for mark in marks
    }
    two_meanings = len(marks) == 2 and bool(_TWO_MEANINGS.fullmatch(digits))
    return Written(values, (parts["before"] or "") + (parts["after"] or ""), not plain, two_meanings)


def is_number(cell: str | float) -> bool:
    return not isinstance(cell, str) or bool(_PLAIN["."].fullmatch(cell) or parse(cell.strip()))


def is_numeric(cell: str) -> bool:
    """A number, or a vector of several. "[1]" is more often a unit."""
    return is_number(cell) or length_of(cell) > 1


@dataclass(frozen=True, slots=True)
class Notation:
    """How one column writes its numbers."""

    decimal: str = "."
    sign: str = ""
    decimal_is_sure: bool = True  # a lone decimal mark before three digits is one: 1.200 is 1.2
    thousands_is_sure: bool = False  # the other mark there divides thousands: 1,200 is 1200
    is_plain: bool = True  # the sample held nothing that a strict parser would refuse or misread
    is_boolean: bool = False

    def read(self, cell: str | float, markers: Markers) -> float:
        if not isinstance(cell, str):  # a sheet's numeric cell
            if self.sign == "%" and cell:  # the text 34% is 34, where a numeric cell shown so is 0.34
                raise BadCell("mixed_signs", "but the other percentages there are text. Write them all alike")
            return cell
        cell = cell.strip()
        is_beyond_doubt = self.is_plain and (self.decimal_is_sure or not _TWO_MEANINGS.search(cell))
        if is_beyond_doubt and _STRICT[self.decimal].fullmatch(cell):
            return float(cell.replace(",", "."))
        if markers.is_missing(cell) or _NAN.fullmatch(cell):
            return math.nan
        if self.is_boolean and cell.lower() in ("true", "false"):
            return float(cell.lower() == "true")
        if not (written := parse(cell)):
            raise BadCell
        sure = self.decimal_is_sure if self.decimal in cell.rstrip(".") else self.thousands_is_sure
        if written.two_meanings and not sure:
            raise BadCell("ambiguous_number", "which can mean two numbers", _meanings("," if "," in cell else "."))
        if (value := written.values.get(self.decimal)) is None:
            remedies = [] if self.thousands_is_sure else _meanings(_OTHER_MARK[self.decimal])[1:]
            raise BadCell("ambiguous_number", f"but that column's decimal mark is {quote(self.decimal)}", remedies)
        if written.sign != self.sign and value != 0 and value not in markers.numbers:
            shared = f"have the sign {quote(self.sign)}" if self.sign else "have no sign"
            raise BadCell("mixed_signs", f"but the other numbers there {shared}. Write them all alike")
        return value


def _meanings(mark: str) -> list[Remedy]:
    return [
        remedy(f"Read {quote(mark)} as dividing thousands", thousands=mark),
        remedy(f"Read {quote(mark)} as the decimal mark", decimal=mark),
    ]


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


def notations_of(cells: list[Sequence[str]], delimiter: str, context: ReadContext) -> list[tuple[Column, Notation]]:
    """Each column, as yet without a name, and its notation: judged from its own cells, and then from the others."""
    evidence = [_gather(column, context.markers) for column in cells]
    numeric = [column for column in evidence if column.kind == "number"]
    votes = Counter(column.marks[:1] for column in numeric)
    grouped_under = "".join({column.grouped_under for column in numeric})
    told = context.options.decimal or _OTHER_MARK.get(context.options.thousands or "")

    def verdict(column: _Evidence) -> tuple[Column, Notation]:
        decimal = told or column.marks[:1] or ("," if votes[","] > votes["."] else ".")
        other = _OTHER_MARK[decimal]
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
        guess, doubt = " and ".join(filter(guesses.get, guesses)) or None, None
        if decimal in column.thousands and not told:
            message = f"{quote(column.thousands)} can mean two numbers, and stands among whole numbers far above it."
            doubt = Notice("ambiguous_number", message, remedies=_meanings(decimal)[:: -1 if votes[decimal] else 1])
        found = Column(None, column.kind, guess=guess, doubt=doubt, length=column.length, percent=column.sign == "%")
        found = replace(found, zero_padded=column.zero_padded, holds="true or false" if column.is_boolean else "")
        is_grouped = bool(told) or decimal in grouped_under
        return found, Notation(decimal, column.sign, is_sure, is_grouped, is_plain, column.is_boolean)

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
    grouped_under = {mark for cell, mark, written in sure if written.grouped and _OTHER_MARK[mark] in cell[:-1]}
    return _Evidence(
        kind_of(len(numbers), len(telling) - len(numbers)),
        marks="".join(mark for mark, _ in Counter(mark for _, mark, _ in sure).most_common()),
        doubtful="".join({"," if "," in cell else "." for cell, written in numbers if written.two_meanings}),
        grouped_under="".join(grouped_under),
        sign=max(signs, key=signs.__getitem__, default=""),
        is_plain=all(_PLAIN["."].fullmatch(cell) or _PLAIN[","].fullmatch(cell) for cell, _ in numbers),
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
