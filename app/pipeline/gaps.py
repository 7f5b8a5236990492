"""Counting missing values, and saying what was done about them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Mask
from app.errors import Notice, Remedy, counted, quote
from app.model.encoder import Encoded, Encoder
from app.model.spec import MISSING_REMEDIES

_MOST_DROPPED = 0.1  # of the rows, for dropping them to be good advice


@dataclass(frozen=True, eq=False)
class Gaps:
    scanned: int = 0  # rows, with gaps or without
    rows: int = 0  # that have at least one
    by_column: NDArray[np.int64] | int = 0
    blank: int = 0  # rows that have nothing else
    first_blank: int = 0  # the number of the first of those, from 1

    @classmethod
    def of(cls, encoded: Encoded) -> Self:
        blank = None if encoded.gaps is None else np.asarray(encoded.gaps.all(axis=1))
        return cls.of_mask(encoded.gaps_read, encoded.matrix.shape[0], blank)

    @classmethod
    def of_mask(cls, mask: Mask | None, count: int, blank: Mask | None = None) -> Self:
        if mask is None:
            return cls(count)
        blank = np.asarray(mask.all(axis=1)) if blank is None else blank
        return cls(count, int(mask.any(axis=1).sum()), mask.sum(axis=0), int(blank.sum()), int(blank.argmax()) + 1)

    def __add__(self, later: "Gaps") -> "Gaps":
        first = self.first_blank if self.blank else self.scanned + later.first_blank
        sums = self.scanned + later.scanned, self.rows + later.rows, self.by_column + later.by_column
        return Gaps(*sums, self.blank + later.blank, first)

    def outcome(self, encoder: Encoder) -> tuple[int, int]:
        """The rows that the encoder left out for their gaps, and the cells that it filled."""
        if encoder.missing in ("drop", "error"):  # under error, only empty rows get this far
            return self.rows, 0
        left_out = self.blank if encoder.missing == "estimate" else 0
        return left_out, int(np.sum(self.by_column)) - left_out * len(encoder.inputs)

    def notices(self, encoder: Encoder, verb: str = "Gave nulls for", mean: str = "the training mean") -> list[Notice]:
        left_out, filled = self.outcome(encoder)
        rows, notices = counted(left_out, "row"), []
        where = f"Most gaps: {self.worst(encoder.needed)}." if self.rows else ""
        columns = self.columns(encoder.needed)
        if self.rows and not encoder.for_fit and np.asarray(self.by_column)[len(encoder.read) :].any():
            where += " A level that the model never saw counts as a gap."
        if left_out and encoder.missing != "estimate":
            fills = encoder.missing_remedies[:1] if left_out > _MOST_DROPPED * self.scanned else []
            fills = [remedy for remedy in fills if remedy != MISSING_REMEDIES["drop"]]
            notices.append(Notice("rows_dropped", f"{verb} {rows} with missing values. {where}", columns, fills))
        elif left_out:
            message = f"{verb} {rows} with no value to estimate from, starting with row {self.first_blank}."
            notices.append(Notice("rows_dropped", message, remedies=[MISSING_REMEDIES["mean"]]))
        if filled:
            source = mean if encoder.missing == "mean" else "estimates from the other columns"
            message = f"Filled {counted(filled, 'missing value')} with {source}."
            notices.append(Notice("values_filled", f"{message} {where}", columns))
        return notices

    def columns(self, names: list[str]) -> list[str]:
        """Those that have gaps."""
        return [names[index] for index in np.flatnonzero(self.by_column)]

    def remedies(self, encoder: Encoder) -> list[Remedy]:
        """For a fit that was refused. Dropping rows comes first only where it loses few."""
        drop = MISSING_REMEDIES["drop"]
        is_cheap = self.rows <= _MOST_DROPPED * self.scanned
        return sorted(encoder.missing_remedies, key=lambda remedy: (remedy == drop) != is_cheap)

    def worst(self, columns: list[str]) -> str:
        counts = np.asarray(self.by_column)
        return ", ".join(
            f"{quote(columns[i])} ({counts[i]})" for i in np.argsort(-counts, kind="stable")[:5] if counts[i]
        )
