"""What a report says of the rows that are past a limit, or that the robust screen finds."""

from dataclasses import dataclass

from app.errors import Notice, remedy
from app.model.model import Model
from app.report.scene import Alarms, Cloud, Outliers
from app.report.wording import amount, count, joined, percent, short

_OUTLIERS_NAMED = 3
_GROSS = 2  # times the cut-off. Clean tables with long tails, such as the wine data, pass it by less


@dataclass(frozen=True, eq=False)
class OddRows:
    model: Model
    alarms: Alarms | None
    outliers: Outliers | None
    own_rows: bool  # whether they are the rows that were fitted
    chance: float | None  # that a normal row passes either limit; unknown for a caller's own limits

    def screened(self) -> Notice | None:
        if not (self.outliers and (flagged := self.outliers.flagged)):
            return None
        cloud = self.outliers.cloud
        named = [_row(cloud, row) for row in range(min(flagged, _OUTLIERS_NAMED))]
        named += [f"{flagged - len(named):,} more"] * (flagged > len(named))
        words = (
            f"A robust screen finds {count(flagged, 'row')} far from the rest: {joined(named)}. "
            f"Row {cloud.numbers[0]:,} lies at {amount(cloud.values[0, 0])} times the screen's cut-off"
        )
        if cloud.values[0, 0] < _GROSS:
            return Notice("outliers", f"{words}, which is not far past it.")
        if self.model.spec.outliers == "drop" and self.model.record.n_rows_dropped:
            return Notice("outliers", f"{words}. The fit left such rows out.")
        remedies = [remedy("Correct it, or fit again without the rows that lie far from the rest", outliers="drop")]
        return Notice("outliers", f"{words}. Such an outlier pulls the components towards itself.", (), remedies)

    def alarmed(self) -> str | None:
        if not (alarms := self.alarms):
            return None
        total, flagged = alarms.cloud.total, alarms.flagged
        if flagged:
            words = (
                f"{flagged:,} of {count(total, 'row')} ({percent(flagged / total)}) {'is' if flagged == 1 else 'are'} "
                f"past a limit for anomalies; {_row(alarms.cloud, 0)} is the furthest."
            )
        elif self.screened():
            return "The limits for T² and Q miss that: a fitted row draws the model towards itself."
        else:
            words = f"No row is past a limit for anomalies, of {total:,} checked."
        if self.chance is None:
            return f"{words} A limit was set by hand, so the number that chance would give is unknown."
        expected = self.chance * total
        by_chance = "under 1" if expected < 0.95 else f"about {expected:,.0f}"
        if self._is_beyond_chance(flagged, total):
            return f"{words} Chance would give {by_chance}, so that is far more: {self._cause()}"
        return f"{words} Chance would give {by_chance}."

    def limits(self) -> str:
        """Where the limits come from."""
        if self.chance is None:
            return "A limit was set by hand."
        if stored := self.model.record.limits:
            rate = f"{self.chance * 100:g}%"
            return f"The limits were calibrated on {stored.n_rows:,} normal rows, so that {rate} of such rows pass one."
        return (
            f"The limits come from formulas for {'rows that were fitted' if self.own_rows else 'new rows'}, by which "
            f"{self.chance * 100:.2g}% of independent, normal rows pass one. Real rows can pass far more often. For a "
            "known rate of false alarms, calibrate the model on normal rows that it has not seen."
        )

    def _is_beyond_chance(self, flagged: int, total: int) -> bool:
        """Over twice as many as expected, and as many as a binomial count reaches once in a thousand times."""
        from scipy.special import bdtrc  # SciPy is slow to load, and most requests never need it

        assert self.chance
        return bool(flagged > 2 * self.chance * total and bdtrc(flagged - 1, total, self.chance) < 0.001)

    def _cause(self) -> str:
        if self.model.record.limits:
            return "these rows differ from those that the limits were calibrated on."
        if self.own_rows:
            return "the limits assume normal rows, and these may have outliers, groups or long tails."
        return "either these rows differ from those that were fitted, or the limits are too tight for this data."


def _row(cloud: Cloud, row: int) -> str:
    number, name = cloud.numbers[row], cloud.names[row] if cloud.names else ""
    return f"row {number:,}" + (f" ('{short(name)}')" if name else "")
