"""Columns that are no measurements, and values that are codes for a missing one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import factorial

import numpy as np

from app.core.arrays import Vector
from app.errors import Notice, listing, quote, remedy
from app.model.levels import Levels
from app.pipeline.checks.profile import Profile, bounds
from app.tables.roles import as_labels
from app.tables.table import Column

_MOST_CANDIDATES = 64
_MOST_WARNINGS = 5
_DATE = re.compile(r"(.*[\W_])?(?i:date(time)?)|.*[a-z]Date|(?i:date[ _.]of[ _.]).*", re.DOTALL)
_ID = re.compile(r"(?<![^\W\d_])(?i:id)(?![^\W\d_])|(?<![A-Z])I[Dd](?![a-z])")
_NINES = np.array([float(f"{'9' * whole}.{'9' * part}") for whole in range(1, 11) for part in range(4)])
_NINES = np.union1d(_NINES, _NINES[_NINES < 10_000].astype(np.float32))  # and as single precision holds them

Codes = dict[float, list[str]]  # the columns that hold each


def counters(profile: Profile, columns: Sequence[Column]) -> dict[int, str]:
    """The named columns that provably number, identify or date the rows, each with the proof."""
    count, low, high = profile.n_rows, profile.low, profile.high
    skipped = high - low + 1 - count
    numbers_rows = ((low == 0) | (low == 1)) & (skipped >= 0) & (skipped <= max(count // 10, 3 * (count > 11)))
    is_rank = (low >= 0) & (high <= count) & (high >= 0.7 * count)
    named = [place for place, column in enumerate(columns) if column.name and "id" in column.name.lower()]
    # A spreadsheet counts days from 1900, and others write 20240131.
    is_day = ((low > 10_000) & (high < 80_000)) | ((low > 19_000_000) & (high < 21_000_000))
    found = {
        place: "is named as a date, and holds days as numbers"
        for place in np.flatnonzero(is_day).tolist()
        if _DATE.fullmatch((columns[place].name or "")[-100:]) and not columns[place].is_feature
    }
    for place in {*np.flatnonzero(numbers_rows)[:_MOST_CANDIDATES].tolist(), *named} if count >= 10 else ():
        cells, name = profile.sample[:, place], columns[place].name
        cells = cells[~np.isnan(cells)]
        if not name or columns[place].is_feature or (cells % 1).any() or not 10 <= len(np.unique(cells)) == len(cells):
            continue
        others = profile.sample[:, is_rank]  # ranks average half the rows, and ties make halves
        n_ranks = ((np.abs(others.mean(axis=0) / count - 0.5) < 0.15) & ~(others % 0.5).any(axis=0)).sum()
        is_sorted = abs(np.sign(np.diff(cells)).sum()) == len(cells) - 1
        if numbers_rows[place] and (is_sorted or (count >= 15 and skipped[place] <= count // 10 and n_ranks < 2)):
            found[place] = "numbers the rows"
        elif _ID.search(name):
            found[place] = "is named as an id, and never repeats"
    return found if len(found) < len(columns) else {}


def suspect_columns(profile: Profile, names: Sequence[str], columns: Sequence[Column]) -> Iterator[Notice]:
    found = {place: "has leading zeros" for place, column in enumerate(columns) if column.zero_padded}
    if "date" in "".join(names).lower():
        found |= {place: "is named as a date" for place, name in enumerate(names) if _DATE.fullmatch(name[-100:])}
    first = np.sign(np.diff(profile.head[:12], axis=0)).sum(axis=0)
    is_monotonic = np.abs(first) == min(profile.n_rows, 12) - 1
    for place in np.flatnonzero(is_monotonic).tolist() if 2 * is_monotonic.sum() <= len(names) else ():
        steps = np.diff(profile.sample[:, place]) * np.sign(first[place])
        rise = "rises" if first[place] > 0 else "falls"
        leading = steps[: len(profile.head) - 1]
        if len(steps) < 5 or not (steps > 0).all():
            continue
        if np.ptp(leading) <= 0.1 * leading.mean():
            found[place] = f"{rise} evenly"
        elif not (steps % 1).any() and factorial(min(len(steps), 20)) > 1000 * len(names):
            found[place] = f"{rise} through whole numbers"
    for place in sorted(found)[:_MOST_WARNINGS] if len(found) < len(names) else ():
        message = f"{quote(names[place])} was analysed, but it {found[place]}, so it may be no measurement."
        yield Notice("suspect_column", message, [names[place]], [as_labels([names[place]])])


def codes(profile: Profile, names: Sequence[str]) -> tuple[Codes, Codes]:
    """Values that seem to stand for "no reading": those with strong signs of it, and those with weak ones."""
    found: tuple[Codes, Codes] = defaultdict(list), defaultdict(list)
    for place, value in sorted(_candidates(profile)) if profile.n_rows >= 5 else ():
        if (is_strong := _judged(profile, place, value)) is not None:
            found[not is_strong][value].append(names[place])
    for value, holders in found[0].items():  # a code is one in every column
        holds = (profile.low == value) | (profile.high == value) if value < -9 else ()
        known = {*holders, *found[1].pop(value, ()), *(names[place] for place in np.flatnonzero(holds).tolist())}
        found[0][value] = [name for name in names if name in known]
    return found


def codes_among(levels: Levels) -> Codes:
    """Levels such as -999, or 99 beside words or far smaller numbers."""
    found: Codes = defaultdict(list)
    for name, spelt in levels.items():
        numbers = [float(level) for level in spelt if re.fullmatch(r"-?[0-9]+", level)]
        for value in filter(lambda value: abs(value) >= 99 and abs(value) in _NINES, numbers):
            others = [abs(other) for other in numbers if abs(other - value) > 2]
            if len(spelt) > 2 and (value < 0 or 4 * max(others, default=0) < value):
                found[value].append(name)
    return found


def code_notice(found: Mapping[float, list[str]]) -> Notice:
    texts = [f"{value:.7g}" if value % 1 and abs(value) < 10_000 else f"{value:.17g}" for value in found]
    columns = list(dict.fromkeys(name for names in found.values() for name in names))
    message = f"{' and '.join(texts[:5])} in {listing(columns, 5)} may stand for no reading: no other value is like it."
    return Notice(
        "suspect_value", message, columns, [remedy(f"Count {' and '.join(texts[:5])} as missing", na_values=texts)]
    )


def dominant_column(names: Sequence[str], scaled_std: Vector) -> Iterator[Notice]:
    variances = scaled_std**2
    place = int(variances.argmax())
    if np.count_nonzero(variances) >= 3 and (share := variances[place] / variances.sum()) > 0.9:
        message = f"{quote(names[place])} holds {share:.1%} of the variance, so the first component is little else."
        equally = remedy("Weigh the columns equally, if their units differ", scaling="standard")
        yield Notice("dominant_column", message, [names[place]], [equally])


def _candidates(profile: Profile) -> set[tuple[int, float]]:
    """Round extremes that stand clear of the rest, codes that the pass counted, and nines within a column's range."""
    sample, extremes = profile.sample, np.array([profile.low, profile.high])
    is_nines = np.isin(np.abs(extremes), _NINES)
    sides, places = np.nonzero((is_nines | (extremes % 1 == 0)) & (profile.high > profile.low))
    values = np.where(sides, profile.high[places], profile.low[places])
    found = set(list(profile.codes)[: 16 * _MOST_CANDIDATES])
    if len(places):
        cells, nines = sample[:, places], is_nines[sides, places]
        low, high = bounds(np.where(np.abs(cells - values) <= 2 * (nines & (abs(values) > 90)), np.nan, cells))
        gap = np.fmax(low - values, values - high) / (high - low)
        is_clear = (high > low) & ((gap > 1) | ((values < 0) & (low >= 0)))
        is_clear &= nines | (values < 0) | ((cells == values).sum(axis=0) > 1)
        best = np.flatnonzero(is_clear)[np.lexsort((-gap[is_clear], ~nines[is_clear]))][:_MOST_CANDIDATES]
        found |= set(zip(places[best].tolist(), values[best].tolist(), strict=True))
    for code in (999.0, 9999.0, 99999.0) if np.fmax.reduce(profile.high) >= 999 else ():
        repeating = np.flatnonzero((sample == code).sum(axis=0) > 2)
        found |= {(place, code) for place in repeating[:_MOST_CANDIDATES].tolist()}
    return found


def _judged(profile: Profile, place: int, value: float) -> bool | None:
    """Whether the signs that a value is a code are strong or weak; None if there are none."""
    cells, size = profile.sample[:, place], abs(value)
    is_nines = size in _NINES and (value < 0 or size > 90)
    rest = cells[np.abs(cells - value) > 2 * (is_nines and size > 90)]  # codes come in families: 97, 98, 99
    levels, repeats = np.unique(rest[rest != 0], return_counts=True)
    if len(rest) < 4 or not len(levels) or not np.ptp(rest):
        return None
    exact = profile.codes.get((place, value), 0)
    count, seen = (exact, profile.n_rows) if exact else (max(int((cells == value).sum()), 1), len(cells))
    gap = max(rest.min() - value, value - rest.max()) / np.ptp(rest)  # in ranges of the rest
    has_wrong_sign = value < 0 <= rest.min()
    # How often a value of the rest is repeated: by the chance that two are equal, and by the commonest.
    usual = seen * max(((repeats * (repeats - 1)).sum() + 1) / len(rest) ** 2, (repeats.max() - 2) / len(cells) / 2)
    is_repeated = count >= 3 + 5 * usual and len(levels) > 10
    if value > 0 and ((rest % 10 == 9).mean() > 0.5 or value < min(1.25 * rest.max(), 900)):  # prices, or percentages
        is_nines = False
    if is_nines:
        # The chance of so far a value under a Pareto tail, times that of its being all nines in one of the columns.
        middle, extremes = np.median(rest), np.abs(profile.low if value < 0 else profile.high)
        tail = min(np.abs(rest - middle).max() / abs(value - middle), 1) ** 2 / (200 if has_wrong_sign else 1)
        rivals = 1 + np.count_nonzero((extremes > size / 3) & (extremes < 3 * size) & (extremes != size))
        chance = tail * rivals / size ** min(count, 2) / (10 if (rest % 1).any() else 1)
        if (is_repeated and (size > 90 or has_wrong_sign)) or ((gap > 1 or has_wrong_sign) and chance < 1e-4):
            return True
    elif value < 0:
        is_round, is_alone = value % 100 == 0 and size > 100, count == 1
        if has_wrong_sign and (is_repeated or (gap > 1.5 and size >= 9 and (is_round or not is_alone))):
            return True
        if gap > 3 and not is_alone and (value % 10 == 0 or count > 3):
            return True
    is_weak = gap > (1.5 if value == 0 or is_nines or value < 0 else 5) and count > 1 + (value > 0 and not is_nines)
    return False if is_weak and len(levels) > (4 if value <= 0 or is_nines else 10) else None
