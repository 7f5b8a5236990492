"""Checks on a fit's numbers, for signs that the table was misread or holds codes. Each gives a warning.

They read only the rows at either end, a few from between, and the columns' moments, so they cost little.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from app.core.arrays import Indexes, Matrix, Vector
from app.errors import Notice, Remedy, listing, quote, remedy
from app.tables.roles import as_labels
from app.tables.table import SAMPLE_ROWS, Column

_CHECKED_COLUMNS = 1024
_HEAD_CELLS = 1 << 17
_NEIGHBOURS = 20  # the rows that an end row is compared with
_LONGEST_RUN = 3  # of odd rows at one end, which would hide each other if taken singly
_TAIL_ROWS = _NEIGHBOURS + _LONGEST_RUN
_STRIDE = 31  # between sampled rows; a prime, so that it keeps step with no common period
_MOST_CANDIDATES = 32
_MOST_WARNINGS = 5

_DATE = re.compile(r"(.*[\W_])?(?i:date(time)?)|.*[a-z]Date|(?i:date[ _.]of[ _.]).*", re.DOTALL)
_CODE = re.compile(r"-?(9+[6-9]|9{2,}\.9+|8{3,}|7{3,}|3276[78]|65535|214748364[78]|.*e\+.*)")


@dataclass(frozen=True, eq=False)
class Edges:
    """The first and last rows of a table, and some from all along it, in its first columns, with NaN for gaps."""

    head: Matrix
    tail: Matrix
    between: Matrix
    n_rows: int

    @classmethod
    def of(cls, values: Matrix) -> Self:
        checked = values[:, :_CHECKED_COLUMNS]
        most = _head_rows(checked)
        return cls(checked[:most], checked[-_TAIL_ROWS:], checked[:: _step(len(values), most)], len(values))

    def then(self, later: Self) -> Self:
        head, tail = self.head, later.tail
        if (room := _head_rows(head) - len(head)) > 0:
            head = np.concatenate([head, later.head[:room]])
        if len(tail) < _TAIL_ROWS:
            tail = np.concatenate([self.tail[len(tail) - _TAIL_ROWS :], tail])
        total = self.n_rows + later.n_rows
        step = _step(total, _head_rows(head))
        thinned = [part.between[:: max(round(step * len(part.between) / part.n_rows), 1)] for part in (self, later)]
        return type(self)(head, tail, np.concatenate(thinned), total)


def _step(n_rows: int, most: int) -> int:
    """Between the sampled rows of a table. It doubles as the table grows, so that there are at most `most`."""
    return _STRIDE << (n_rows // (_STRIDE * most)).bit_length()


def _head_rows(values: Matrix) -> int:
    return min(SAMPLE_ROWS, _HEAD_CELLS // max(int(values.shape[1]), 1))


def suspicions(
    edges: Edges,
    names: Sequence[str],
    mean: Vector,
    std: Vector,
    *,
    scale: Vector | None,
    columns: Sequence[Column] | None,
    end_remedies: tuple[Remedy | None, Remedy | None],
    allows_gaps: bool,
) -> list[Notice]:
    """All the checks. `mean`, `std` and `scale` are (d,), for the numeric columns that `names` lists.

    `scale` is None where `scaling` cannot be changed, and `columns` where the caller chose them. `end_remedies`
    would leave out the first row, and the last.
    """
    width = edges.head.shape[1]
    if not width or not edges.n_rows:
        return []
    sample = edges.head
    if edges.n_rows > len(sample):  # no row may count twice, or its values would seem to repeat
        sample = np.concatenate([sample, edges.between[len(edges.between) * len(sample) // edges.n_rows + 1 :]])
    with np.errstate(all="ignore"):
        return [
            *_suspect_rows(edges, mean[:width], end_remedies),
            *(_suspect_columns(edges.head, names[:width], columns[:width]) if columns and width > 1 else ()),
            *_suspect_values(sample, names, mean[:width], std[:width], allows_gaps=allows_gaps),
            *(dominant_column(names, std / scale) if scale is not None else ()),
        ]


def _suspect_rows(edges: Edges, mean: Vector, remedies: tuple[Remedy | None, Remedy | None]) -> Iterator[Notice]:
    if edges.n_rows < 4:
        return
    compared = edges.n_rows - min(_LONGEST_RUN, edges.n_rows // 8)  # the other end may be odd too
    if _stands_out(inward := edges.head[:compared]) and _is_far(inward, inward[:0]):
        finding = "The first row lies far from all the others, as a header or a row of codes would."
        yield _row_notice(finding, remedies[0])
    inward = edges.tail[::-1][:compared]
    if not _stands_out(inward):
        return
    # A row that is the sum of the others is half of the sum of all.
    is_sum = np.abs(edges.n_rows * mean / 2 - inward[0]) < 0.002 * np.abs(inward[0])
    if np.count_nonzero(is_sum) > max(len(mean) / 2, 1):
        yield _row_notice("The last row is the sum of the others.", remedies[1])
    elif _is_far(inward, edges.head[_LONGEST_RUN : max(edges.n_rows - _TAIL_ROWS, 0)]):
        yield _row_notice("The last row lies far from all the others, as a total or a note would.", remedies[1])


def _row_notice(finding: str, leave_out: Remedy | None) -> Notice:
    return Notice("suspect_row", finding, remedies=[leave_out] if leave_out else [])


def _stands_out(inward: Matrix) -> bool:
    """A quick screen: in most columns that vary, the end row is outside the range of the rows a little further in."""
    low, high = _bounds(inward[min(_LONGEST_RUN, len(inward) // 3) : _TAIL_ROWS])
    return bool(2 * np.count_nonzero((inward[0] < low) | (inward[0] > high)) > np.count_nonzero(high > low))


def _is_far(inward: Matrix, others: Matrix) -> bool:
    """Whether, in most columns, the end rows lie outside all the rest, and several ranges from their neighbours.

    The neighbours set the scale, so that a trend or a sorted table does not count. Two ranges of twenty normal values
    reach 9 sds from their mean. The margin is wider where chance plays more part: with few rows or few columns.
    """
    for run in range(1, min(_LONGEST_RUN, len(inward) // 3) + 1):
        ends, neighbours = inward[:run], inward[run : run + _NEIGHBOURS]
        low, high = _bounds(neighbours)
        least, most = _bounds(np.concatenate([inward[run:], others]))
        varying = np.count_nonzero(high > low)
        margin = (1.5 + 200 / len(neighbours) ** 2) * (10 if varying < 2 else 1)
        far = (np.maximum(low - ends, ends - high) > margin * (high - low)) & ((ends < least) | (ends > most))
        far &= (low <= 0) | (ends < low) | (ends / high > (high / low) ** 1.5)  # sizes are spread on a log scale
        if 2 * np.count_nonzero(far.all(axis=0) & (high > low)) > varying:
            return True
    return False


def _suspect_columns(head: Matrix, names: Sequence[str], columns: Sequence[Column]) -> Iterator[Notice]:
    found = {place: "has leading zeros" for place, column in enumerate(columns) if column.zero_padded}
    if "date" in "".join(names).lower():
        found |= {place: "is named as a date" for place, name in enumerate(names) if _DATE.fullmatch(name[-100:])}
    if len(head) >= 6:
        for place in (head[5] - head[0] == 5).nonzero()[0].tolist():
            if head[1, place] - head[0, place] == 1 and (np.diff(head[:, place]) == 1).all():
                found[place] = "counts the rows"
    for place in sorted(found)[:_MOST_WARNINGS] if len(found) < len(names) else ():
        message = f"{quote(names[place])} was analysed, but it {found[place]}, so it may be no measurement."
        yield Notice("suspect_column", message, [names[place]], [as_labels([names[place]])])


def _suspect_values(
    head: Matrix, names: Sequence[str], mean: Vector, std: Vector, *, allows_gaps: bool
) -> Iterator[Notice]:
    if len(head) < 8:
        return
    places, values = _extremes(head, mean, std)
    if not len(places):
        return
    cells, texts = head[:, places], [str(value).removesuffix(".0") for value in values]
    is_code = np.array([bool(_CODE.fullmatch(text)) for text in texts])
    if np.count_nonzero(cells == values) == len(values) and np.count_nonzero(is_code) < 2:  # none repeats
        return
    rest = np.where(np.abs(cells - values) <= 2 * is_code, np.nan, cells)  # codes come in families: 97, 98, 99
    low, high = _bounds(rest)
    ranges_away = np.maximum(low - values, values - high) / (high - low)
    wrong_sign = (values < 0) & (low >= 0)
    found: dict[str, dict[str, int]] = defaultdict(dict)
    for index in ((high > low) & ((ranges_away > 1.5) | wrong_sign)).nonzero()[0]:
        count = int(np.count_nonzero(cells[:, index] == values[index]))
        levels = len(np.unique(rest[:, index]))
        # Any other value needs more evidence: the top of a series of doses repeats too, and so may a large count.
        is_beyond_chance = ranges_away[index] > 5 and count > 2 and levels > 10
        is_impossible = wrong_sign[index] and count > 1 and (levels > 10 or ranges_away[index] > 1.5)
        if is_beyond_chance or is_impossible or (is_code[index] and (count > 1 or abs(values[index]) > 99)):
            found[texts[index]][names[places[index]]] = count
    repeated = [(text, counts) for text, counts in found.items() if sum(counts.values()) > 1]
    for text, counts in repeated[:_MOST_WARNINGS]:
        message = f"{text} repeats in {listing(counts, 5)}, far from the other values, as a code for no reading would."
        count_out = remedy(f"Count {text} as missing", na_values=text, **({} if allows_gaps else {"missing": "mean"}))
        yield Notice("suspect_value", message, list(counts), [count_out])


def _extremes(head: Matrix, mean: Vector, std: Vector) -> tuple[Indexes, Vector]:
    """The columns' least and greatest values that could be codes, each with its column, the likeliest first.

    A rare code is many sds out. A common one leaves two clumps, for which the variance nears its bound of
    (greatest − mean)(mean − least) (Bhatia and Davis, 2000).
    """
    bounds = np.array(_bounds(np.asfortranarray(head) if head.shape[1] < 32 else head))  # NumPy is slow on short rows
    distances = np.abs(bounds - mean) / std
    score = np.maximum(distances / 4, 2.5 / (distances[0] * distances[1]))
    size = np.abs(bounds)
    is_round = (size >= 9) & ((np.rint(100 * bounds) / 100 == bounds) | (size > 1e15))
    sides, places = (is_round & ((score > 1) | (bounds < 0))).nonzero()
    if len(places) > _MOST_CANDIDATES:
        best = np.sort(np.argsort(-score[sides, places])[:_MOST_CANDIDATES])
        sides, places = sides[best], places[best]
    return places, bounds[sides, places]


def dominant_column(names: Sequence[str], scaled_std: Vector) -> Iterator[Notice]:
    variances = scaled_std**2
    place = int(variances.argmax())
    if (share := variances[place] / variances.sum()) > 0.9 and np.count_nonzero(variances) >= 3:
        message = f"{quote(names[place])} holds {share:.1%} of the variance, so the first component is little else."
        equally = remedy("Weigh the columns equally, if their units differ", scaling="standard")
        yield Notice("dominant_column", message, [names[place]], [equally])


def _bounds(rows: Matrix) -> tuple[Vector, Vector]:
    """Each column's least and greatest value, gaps aside."""
    return np.fmin.reduce(rows), np.fmax.reduce(rows)
