"""Numbers and users' names as they are shown."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from os.path import commonprefix

FULL_NAME = 300  # letters: the most that a sentence or a table shows of a name

# XML cannot hold most control characters, and a change of direction would spill into the words around a name.
_UNSHOWABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def showable(text: str) -> str:
    return _UNSHOWABLE.sub(lambda found: " " if found[0].isspace() else "\ufffd", text)


def short(name: str, width: int = FULL_NAME) -> str:
    """The name in about this many letters' width. Its middle goes, since long names often differ only at the end."""
    if any(unicodedata.east_asian_width(letter) in "WF" for letter in name[:width]):
        width = width * 3 // 5
    return showable(name if len(name) <= width else f"{name[: width // 2]}…{name[1 - width // 2 :]}")


def shortened(names: Iterable[str], width: int) -> list[str]:
    """Short names that differ if the names do. Those that `short` would make alike keep the words that differ."""
    names = list(names)
    alike: dict[str, list[str]] = {}
    for name in dict.fromkeys(names):
        alike.setdefault(short(name, width), []).append(name)
    found: dict[str, str] = {}
    for cut, group in alike.items():
        start = _shared_words(group)
        stop = _shared_words([name[start:][::-1] for name in group])
        if len(group) == 1 or not start + stop:
            found |= dict.fromkeys(group, cut)
            continue
        cores = shortened((name[start : len(name) - stop] for name in group), max(width - 2, 8))
        head = showable(group[0][: max(min(start, width - 2 - max(map(len, cores))), 0)])
        for name, core in zip(group, cores, strict=True):
            found[name] = head + "…" * (len(head) < start) + core + "…" * bool(stop)
    seen: Counter[str] = Counter()
    for name, cut in found.items():  # names can differ only in what cannot be shown
        seen[cut] += 1
        found[name] = cut if seen[cut] == 1 else f"{cut} ({seen[cut]})"
    return [found[name] for name in names]


def _shared_words(names: list[str]) -> int:
    """The length of the names' common start, less the letters of a short word that it would cut."""
    shared = commonprefix(names)  # noqa: RUF071
    word = re.search(r"[\W_]([^\W_]{0,10})$", shared[-11:])
    return len(shared) - len(word[1]) if word else len(shared)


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
    return (f"{value:,.0f}" if 100 <= abs(value) < 1e7 else f"{value:z.3g}").replace("-", "−")


def apart(one: float, other: float) -> tuple[str, str]:
    """Two figures to three significant digits, or to as many as show two digits of their difference."""
    size, gap = max(abs(one), abs(other)), abs(one - other)
    if not 0 < gap < math.inf:
        return f"{one:g}", f"{other:g}"
    places = max(2 - math.floor(math.log10(size)), 1 - math.floor(math.log10(gap)))
    commas = "," * bool(size >= 1e4)  # so that a year stays one
    form = f"z{commas}.{max(places, 0)}f" if 1e-4 <= size < 1e12 else f"z.{places + math.floor(math.log10(size)) + 1}g"
    return format(one, form).replace("-", "−"), format(other, form).replace("-", "−")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def joined(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def is_number(text: str) -> bool:
    try:
        return abs(float(text)) < 1e300
    except ValueError:
        return False
