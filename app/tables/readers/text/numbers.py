"""Numbers as people write them: 1.5, 1,5, 1 065, $1,200.00, (5), 12%."""

import math
import re
from dataclasses import dataclass
from typing import NamedTuple

from app.errors import Remedy, quote, remedy
from app.model.markers import Markers
from app.tables.readers.cells import BadCell
from app.tables.readers.text.vectors import length_of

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

OTHER_MARK = {".": ",", ",": "."}
PLAIN = {
    mark: re.compile(rf"[+-]?+(?:[0-9]++(?:[{mark}][0-9]++)?+|[{mark}][0-9]++)(?:[eE][+-]?[0-9]++)?+") for mark in ".,"
}
_UNGROUPED = {mark: re.compile(rf"[0-9]*(?:[{mark}][0-9]*)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(
        rf"(?:[1-9][0-9]{{0,2}}([{OTHER_MARK[mark]}'’ \xa0\u202f\u2009])(?:[0-9]{{3}}\1)*{in_lakhs})"
        rf"[0-9]{{3}}(?:[{mark}][0-9]*)?"
    )
    for mark, in_lakhs in ((".", "|[1-9][0-9]?(?:,[0-9]{2})+,"), (",", ""))
}
# What pyarrow takes for a number, so that both readers agree.
_STRICT = {mark: re.compile(rf"[+-]?(?:[0-9]++[{mark}]?[0-9]*+|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?") for mark in ".,"}
_NAN = re.compile(r"[+-]?nan(\(\w*\))?", re.IGNORECASE | re.ASCII)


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


def is_number(cell: str) -> bool:
    return bool(PLAIN["."].fullmatch(cell) or parse(cell.strip()))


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

    def read(self, cell: str, markers: Markers) -> float:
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
            raise BadCell("ambiguous_number", "which can mean two numbers", meanings("," if "," in cell else "."))
        if (value := written.values.get(self.decimal)) is None:
            remedies = [] if self.thousands_is_sure else meanings(OTHER_MARK[self.decimal])[1:]
            raise BadCell("ambiguous_number", f"but that column's decimal mark is {quote(self.decimal)}", remedies)
        if written.sign != self.sign and value != 0 and value not in markers.numbers:
            shared = f"have the sign {quote(self.sign)}" if self.sign else "have no sign"
            raise BadCell("mixed_signs", f"but the other numbers there {shared}. Write them all alike")
        return value


def meanings(mark: str) -> list[Remedy]:
    return [
        remedy(f"Read {quote(mark)} as dividing thousands", thousands=mark),
        remedy(f"Read {quote(mark)} as the decimal mark", decimal=mark),
    ]
