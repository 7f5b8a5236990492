"""Counting missing values, and saying what was done about them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from app.core.arrays import Mask
from app.errors import Notice, counted, quote
from app.model.encoder import Encoder


@dataclass(frozen=True, eq=False)
class Gaps:
    rows: int = 0  # that have at least one
    by_column: NDArray[np.int64] | int = 0

    @classmethod
    def of(cls, mask: Mask | None) -> Self:
        return cls() if mask is None else cls(int(mask.any(axis=1).sum()), mask.sum(axis=0))

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(self.rows + other.rows, self.by_column + other.by_column) if other.rows else self

    @property
    def cells(self) -> int:
        return int(np.sum(self.by_column))

    def worst(self, columns: list[str]) -> str:
        counts = np.asarray(self.by_column)
        return ", ".join(
            f"{quote(columns[i])} ({counts[i]})" for i in np.argsort(-counts, kind="stable")[:5] if counts[i]
        )

    def notices(
        self, encoder: Encoder, dropped: str = "Gave nulls for", mean: str = "the training mean"
    ) -> list[Notice]:
        """What the encoder did about them."""
        if encoder.missing == "drop":
            return self.dropped(encoder.inputs, dropped)
        return self.filled(encoder.inputs, mean if encoder.missing == "mean" else "estimates from the other columns")

    def filled(self, columns: list[str], source: str) -> list[Notice]:
        return self._notice("values_filled", f"Filled {counted(self.cells, 'missing value')} with {source}", columns)

    def dropped(self, columns: list[str], outcome: str) -> list[Notice]:
        return self._notice("rows_dropped", f"{outcome} {counted(self.rows, 'row')} with missing values", columns)

    def _notice(self, code: str, what: str, columns: list[str]) -> list[Notice]:
        return [Notice(code, f"{what}. Most gaps: {self.worst(columns)}.")] if self.rows else []
