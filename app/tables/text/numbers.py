"""Numbers as people write them: 1.5, 1,5, 1 065, $1,200.00, (5), 12%."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from app.errors import quote
from app.tables.cells import BadCell
from app.tables.markers import Markers
from app.tables.options import ReadOptions
from app.tables.table import Kind, kind_of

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

_OTHER = {".": ",", ",": "."}
_PLAIN = {
    mark: re.compile(rf"[+-]?+(?:[0-9]++(?:[{mark}][0-9]++)?+|[{mark}][0-9]++)(?:[eE][+-]?[0-9]++)?+") for mark in ".,"
}
_PLAIN_COLUMN = {mark: re.compile(rf"(?:(?:{_PLAIN[mark].pattern})?+\0)*+") for mark in ".,"}
_SURE_DECIMAL = {
    mark: re.compile(rf"[{mark}](?:(?![0-9]{{3}}\0)|(?<![0-9].)|(?<=[\0+-]0.)|(?<=[0-9]{{4}}.))") for mark in ".,"
}
_UNGROUPED = {mark: re.compile(rf"[0-9]*(?:[{mark}][0-9]*)?") for mark in ".,"}
_GROUPED = {
    mark: re.compile(
        rf"[1-9][0-9]{{0,2}}([{_OTHER[mark]}'’ \xa0\u202f\u2009])"
        rf"(?:(?:[0-9]{{3}}\1)*|(?:[0-9]{{2}},)*)[0-9]{{3}}(?:[{mark}][0-9]*)?"
    )
    for mark in ".,"
}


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
    return bool(_PLAIN["."].fullmatch(cell) or parse(cell.strip()))


@dataclass(frozen=True, slots=True)
class Notation:
    """How one column writes its numbers."""

    decimal: str = "."
    sign: str = ""
    decimal_is_sure: bool = True  # a lone decimal mark before three digits is one: 1.200 is 1.2
    thousands_is_sure: bool = False  # the other mark there divides thousands: 1,200 is 1200
    is_plain: bool = True  # the sample held nothing that a strict parser would refuse or misread

    def read(self, cell: str, markers: Markers) -> float:
        if self.is_plain and _PLAIN[self.decimal].fullmatch(cell):
            return float(cell.replace(",", "."))
        if markers.is_missing(cell):
            return math.nan
        if not (written := parse(cell.strip())):
            raise BadCell
        sure = self.decimal_is_sure if self.decimal in cell.rstrip(".") else self.thousands_is_sure
        if written.two_meanings and not sure:
            reason = "which can mean two numbers. Say which mark is which, with thousands or decimal"
            raise BadCell("ambiguous_number", reason)
        if (value := written.values.get(self.decimal)) is None:
            reason = (
                f"but that column's decimal mark is {quote(self.decimal)}. Correct it, or send decimal and thousands"
            )
            raise BadCell("ambiguous_number", reason)
        if written.sign != self.sign and value != 0 and value not in markers.numbers:
            shared = f"have the sign {quote(self.sign)}" if self.sign else "have no sign"
            raise BadCell("mixed_signs", f"but the other numbers there {shared}. Write them all alike")
        return value


@dataclass
class _Evidence:
    numbers: int = 0
    words: int = 0
    marks: Counter[str] = field(default_factory=Counter)  # cells that only this decimal mark explains
    signs: Counter[str] = field(default_factory=Counter)
    grouped_under: set[str] = field(default_factory=set)  # decimal marks seen beside the other mark as thousands
    two_meanings: set[str] = field(default_factory=set)  # marks seen in a number such as 1,200
    is_plain: bool = True


def judge_columns(
    columns: Sequence[Sequence[str]], delimiter: str, options: ReadOptions, markers: Markers
) -> list[tuple[Kind, Notation, str | None]]:
    """For each column of a sample: its kind, its notation, and the guess that reading it involves, if any."""
    evidence = [_gather(cells, markers) for cells in columns]
    numeric = [column for column in evidence if column.numbers >= column.words]
    votes = Counter(column.marks.most_common(1)[0][0] for column in numeric if column.marks)
    grouped = {mark for column in numeric for mark in column.grouped_under}
    told = options.decimal or _OTHER.get(options.thousands or "")
    usual = "," if votes[","] > votes["."] else "."

    judged: list[tuple[Kind, Notation, str | None]] = []
    for column in evidence:
        decimal = told or (column.marks.most_common(1)[0][0] if column.marks else usual)
        # With nothing to go by, a point is a decimal point; but not where semicolons hint at decimal commas.
        by_file = not votes[_OTHER[decimal]] and (votes[decimal] > 0 or delimiter != ";")
        decimal_is_sure = bool(told or column.marks or by_file)
        sign = column.signs.most_common(1)[0][0] if column.signs else ""
        is_plain = column.is_plain and not column.marks[_OTHER[decimal]] and _OTHER[decimal] not in column.two_meanings
        is_plain &= decimal_is_sure or decimal not in column.two_meanings
        guesses = (
            ["with decimal commas"] if decimal == "," and not told and (column.marks or column.two_meanings) else []
        )
        if not told and (column.grouped_under or _OTHER[decimal] in column.two_meanings):
            guesses.append(f"with {quote(_OTHER[decimal])} between thousands")
        guesses += [f"without the sign {quote(sign)}"] if sign else []
        notation = Notation(decimal, sign, decimal_is_sure, bool(told) or decimal in grouped, is_plain)
        judged.append((kind_of(column.numbers, column.words), notation, " and ".join(guesses) or None))
    return judged


def _gather(cells: Sequence[str], markers: Markers) -> _Evidence:
    joined = "\0".join(("", *cells, ""))
    for mark in ".,":
        if _PLAIN_COLUMN[mark].fullmatch(joined):  # the usual case, settled without a look at each cell
            sure = bool(_SURE_DECIMAL[mark].search(joined))
            unsure = {mark} if mark in joined and not sure else set()
            return _Evidence(len(cells) - cells.count(""), marks=Counter(mark * sure), two_meanings=unsure)
    evidence = _Evidence()
    for cell, count in Counter(map(str.strip, cells)).items():
        if markers.says_nothing(cell):
            continue
        if not (written := parse(cell)):
            evidence.words += count
            continue
        evidence.numbers += count
        evidence.is_plain &= any(pattern.fullmatch(cell) for pattern in _PLAIN.values())
        if any(value != 0 and value not in markers.numbers for value in written.values.values()):
            evidence.signs[written.sign] += count
        if written.two_meanings:
            evidence.two_meanings.add("," if "," in cell else ".")
        elif len(written.values) == 1:
            (mark,) = written.values
            evidence.marks[mark] += count
            if written.grouped and _OTHER[mark] in cell.rstrip("."):
                evidence.grouped_under.add(mark)
    return evidence
