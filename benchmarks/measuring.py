"""A race: the sides take turns, their answers are compared, and each side's figure is its median."""

import statistics
import time
from dataclasses import dataclass

import numpy as np

_TOLERANCE = 1e-9
_SETTLE_SECONDS = 0.2  # BLAS threads spin for a while after their work, which would slow the next side


@dataclass(frozen=True)
class Plan:
    scale: float
    rounds: int | None  # in place of each race's own number

    def sized(self, count):
        return max(round(count * self.scale), 1)

    def race(self, sides, rounds, *, warm_up=True, pause=_SETTLE_SECONDS, tolerance=_TOLERANCE):
        """Each side returns a figure and an answer, which is None if the side does no PCA."""
        figures, answers = {name: [] for name in sides}, {}
        names = list(sides)
        for turn in range(warm_up + (self.rounds or rounds)):
            for name in names[::-1] if turn % 2 else names:
                time.sleep(pause)
                figure, answers[name] = sides[name]()
                figures[name].append(figure)
            check_alike(answers, tolerance)
        return {name: statistics.median(found[warm_up:]) for name, found in figures.items()}


def timed(work, read=lambda result: result):
    """A side whose figure is the seconds that `work` takes. Reading its answer is not counted."""

    def side():
        start = time.perf_counter()
        result = work()
        return time.perf_counter() - start, read(result)

    return side


def check_alike(answers, tolerance=_TOLERANCE):
    given = [(name, np.asarray(answer)) for name, answer in answers.items() if answer is not None]
    for name, answer in given[1:]:
        first, expected = given[0]
        if answer.shape != expected.shape:
            raise SystemExit(f"The answers differ: {first} has shape {expected.shape}, {name} {answer.shape}.")
        if not (gap := np.abs(answer - expected).max() / np.abs(expected).max()) <= tolerance:
            raise SystemExit(f"The answers of {first} and {name} differ by {gap:.1e} of the largest value.")


def relative_error(found, exact):
    return float(np.abs(np.asarray(found) / exact - 1).max())
