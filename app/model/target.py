"""The column that a model predicts. A fit summarises it beside the analysed columns, which it never shapes."""

from dataclasses import dataclass

import numpy as np

from app.core.arrays import Indexes, Matrix


@dataclass(frozen=True)
class Target:
    name: str
    classes: list[str] | None = None  # sorted; None if it holds numbers

    @property
    def outputs(self) -> list[str]:
        """What a prediction has a value for, and the summary a column."""
        return ["prediction"] if self.classes is None else self.classes

    def indicators(self, codes: Indexes) -> Matrix:
        """(n, classes), from each row's place among the classes. NaN for a row that has none."""
        places = np.arange(len(self.outputs) or 1)
        return np.where(codes[:, np.newaxis] < 0, np.nan, codes[:, np.newaxis] == places)
