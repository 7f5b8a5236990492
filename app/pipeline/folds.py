"""A summary for each fold of the rows, gathered in one pass. Row i of those that a fit keeps is in fold i mod n."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from app.core.arrays import Matrix, Vector
from app.core.moments import merge_moments
from app.core.summary import Summary, merge

_PILE = 8  # summaries merge far more cheaply several at a time


@dataclass(eq=False)
class Folds:
    count: int  # of rows
    piles: list[list[Any]]  # for each fold, Summaries or Moments that are yet to be merged

    @classmethod
    def of(cls, rows: Matrix, weights: Vector | None, n_folds: int, summarise: Callable[..., Any]) -> Self:
        """A block does not know its place in the table, so it numbers its folds from 0."""
        spans = [slice(first, None, n_folds) for first in range(min(n_folds, len(rows)))]
        piles = [[summarise(rows[span], None if weights is None else weights[span])] for span in spans]
        return cls(len(rows), piles + [[] for _ in range(n_folds - len(piles))])

    def add(self, later: "Folds") -> None:
        for number, summaries in enumerate(later.piles):
            pile = self.piles[(self.count + number) % len(self.piles)]
            pile += summaries
            if len(pile) >= _PILE:
                pile[:] = [merged(pile)]
        self.count += later.count

    def summaries(self) -> list[Any]:
        """Of the folds that have rows."""
        self.piles = [pile and [merged(pile)] for pile in self.piles]
        return [pile[0] for pile in self.piles if pile]


def merged(summaries: Sequence[Any]) -> Any:
    return merge(summaries) if isinstance(summaries[0], Summary) else merge_moments(summaries)
