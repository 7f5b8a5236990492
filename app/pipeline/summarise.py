"""What one pass over the rows gathers for a fit: their summary, and their gaps."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np

from app.core.arrays import Matrix, Vector
from app.core.summary import Summary, merge, summarise
from app.model.model import Missing
from app.pipeline.gaps import Gaps
from app.pipeline.scan import Scan
from app.pipeline.threads import Workers
from app.settings import Limits
from app.tables.readers.cells import find_gaps
from app.tables.table import Block


@dataclass(frozen=True, eq=False)
class Pass:
    """How to treat the rows on one pass. Rows with gaps are left out unless there are values to fill them with."""

    missing: Missing
    fill: Vector | None = None
    rotation: tuple[Vector, Matrix] | None = None  # summarise (rows − centre) @ matrix in place of the rows


@dataclass(eq=False)
class Totals:
    rows: int
    gaps: Gaps
    means: Vector | float  # of each column's values that are present; only on a pass that looks for them
    summary: Summary | None


def tally(scan: Scan, how: Pass, workers: Workers | None) -> Totals:
    if how.missing != "drop" and scan.table.row_count and not scan.section:
        check_shape(scan.table.row_count, len(scan.selected.features), scan.context.limits)
    return combine(scan.features_only().map(partial(_tally_block, scan, how), workers), scan.context.limits)


def combine(tallies: Iterable[Totals], limits: Limits) -> Totals:
    """Merge tallies as they arrive, holding only a few at a time."""
    total = Totals(0, Gaps(), 0.0, None)

    def summaries() -> Iterator[Summary]:
        count = 0
        for part in tallies:
            total.rows, total.gaps = total.rows + part.rows, total.gaps + part.gaps
            share = (part.rows - part.gaps.by_column) / np.maximum(total.rows - total.gaps.by_column, 1)
            total.means = total.means + (part.means - total.means) * share
            if part.summary:
                count += part.summary.count
                if part.summary.width > limits.max_rank:  # more rows cannot make this table tall enough to be let off
                    check_shape(count, part.summary.width, limits)
                yield part.summary

    with np.errstate(all="ignore"):  # an overflow is refused by the fit
        stream = summaries()
        if first := next(stream, None):
            total.summary = merge(chain([first], stream))
    return total


def check_shape(rows: int, columns: int, limits: Limits) -> None:
    shape = f"{rows:,} or more rows and {columns:,} columns"
    limits.check("max_rank", min(rows, columns), f"The rank of {shape}", "Choose fewer with feature_columns")
    if rows <= columns:
        limits.check("max_cells", rows * columns, f"A wide table of {shape}", "Choose fewer with feature_columns")


def _tally_block(scan: Scan, how: Pass, block: Block) -> Totals:
    values = block.values
    gaps = find_gaps(block, scan.selected, scan.context.markers, allowed=how.missing != "error")
    means: Vector | float = 0.0
    if how.missing == "mean" and how.fill is None:
        means = _means_of(values if gaps is None else np.where(gaps, np.nan, values))
    if gaps is not None:
        values = values[~gaps.any(axis=1)] if how.fill is None else np.where(gaps, how.fill, values)
    if how.rotation:
        values = (values - how.rotation[0]) @ how.rotation[1]
    return Totals(len(block.values), Gaps.of(gaps), means, summarise(values) if len(values) else None)


def _means_of(values: Matrix) -> Vector:
    """Each column's mean without its NaNs, taken from one of its values so that an offset costs no digits; else 0."""
    origin = np.nan_to_num(np.fmax.reduce(values, axis=0))
    return np.asarray(origin + np.nansum(values - origin, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1))
