"""Numbers and users' names as they are shown."""

import math
import re
import unicodedata
from collections.abc import Sequence

# XML cannot hold most control characters, and a change of direction would spill into the words around a name.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def showable(text: str) -> str:
    return _UNSHOWABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def short(name: str, width: int = 24) -> str:
    """The name in about this many letters' width. Its middle goes, since long names often differ only at the end."""
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in name[:width]):
        width = width * 3 // 5
    return showable(name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}")


def percent(share: float) -> str:
    """Rounding never turns some into none, or most into all."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-12 else f"{share:.1%}"


def fixed(value: float, digits: int = 2) -> str:
    """A dash stands for what is undefined."""
    if value != value:
        return "–"
    return (f"{value:z,.{digits}f}" if abs(value) < 1e7 else f"{value:.3g}").replace("-", "−")


def amount(value: float) -> str:
    """Three significant digits or more, for a figure of any size."""
    return f"{value:,.0f}" if 100 <= value < 1e7 else f"{value:.3g}"


def apart(one: float, other: float) -> tuple[str, str]:
    """Two figures to three significant digits, or to as many as show two digits of their difference."""
    size, gap = max(abs(one), abs(other)), abs(one - other)
    if not 0 < gap < math.inf:
        return f"{one:g}", f"{other:g}"
    places = max(2 - math.floor(math.log10(size)), 1 - math.floor(math.log10(gap)))
    form = f"z,.{max(places, 0)}f" if 1e-4 <= size < 1e12 else f"z.{places + math.floor(math.log10(size)) + 1}g"
    return format(one, form).replace("-", "−"), format(other, form).replace("-", "−")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def is_number(text: str) -> bool:
    try:
        return abs(float(text)) < 1e300
    except ValueError:
        return False
