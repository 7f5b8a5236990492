"""Figures as Markdown tables, and their places in the page."""

import os
import platform
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
from threadpoolctl import threadpool_info

from benchmarks.environments import ROOT

PAGE = ROOT / "docs" / "performance.md"


@dataclass(frozen=True)
class Goal:
    kind: str
    value: float

    def is_met(self, row):
        match self.kind:
            case "speed":
                return row.speed >= self.value
            case "cost":
                return row.cost <= self.value
        return row.ours <= self.value

    def describe(self, row):
        cost = "memory" if row.unit == "MB" else "time"
        bound = {"speed": f"≥ {self.value:g}× as fast", "cost": f"≤ {self.value:g}× the {cost}"}.get(self.kind)
        return f"{bound or '≤ ' + _amount(self.value, row.unit)}: {'met' if self.is_met(row) else '**missed**'}"


def faster(times):
    return Goal("speed", times)


def within(times):
    return Goal("cost", times)


def under(amount):
    return Goal("amount", amount)


FLAT = within(1.25)
NO_SLOWER = faster(0.95)  # two runs of the same code differ by this much


@dataclass(frozen=True)
class Row:
    work: str
    ours: float
    peer: str
    theirs: float
    unit: str  # "s", "/s", "MB", "error" or "%"
    target: Goal | None = None
    aim: Goal | None = None

    @property
    def cost(self):
        return self.theirs / self.ours if self.unit == "/s" else self.ours / self.theirs

    @property
    def speed(self):
        return 1 / self.cost

    @property
    def ratio(self):
        if self.unit in ("error", "%"):
            return ""
        if self.unit == "MB":
            return f"{self.cost:.2f}× the memory"
        return f"{self.speed:.2f}× as fast" if self.speed >= 1 else f"{self.cost:.2f}× the time"

    @property
    def cells(self):
        goals = [goal.describe(self) if goal else "" for goal in (self.target, self.aim)]
        return self.work, _amount(self.ours, self.unit), self.peer, _amount(self.theirs, self.unit), self.ratio, *goals


def table(rows):
    """Every figure, with its goals."""
    return _markdown(["Work", "Ours", "Beside", "Its figure", "Ratio", "Target", "Aim"], [row.cells for row in rows])


def short_table(cells):
    """For the page: a line for each piece of work, with our figures and our ratio to each peer, or else its figure."""
    figures, comparisons = defaultdict(dict), defaultdict(lambda: defaultdict(list))
    for work, ours, peer, theirs, ratio, *_ in cells:
        figures[work][ours] = None
        comparisons[work][peer].append(ratio or theirs)
    lines = [
        (work, ", ".join(figures[work]), "; ".join(f"{peer}: {', '.join(ratios)}" for peer, ratios in peers.items()))
        for work, peers in comparisons.items()
    ]
    return _markdown(["Work", "Ours", "Against"], lines)


def _markdown(heading, lines):
    used = [column for column in zip(heading, *lines, strict=True) if any(column[1:])]
    first, *body = (f"| {' | '.join(cells)} |" for cells in zip(*used, strict=True))
    return "\n".join([first, "|---" * len(used) + "|", *body])


def machine():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = max(pools, key=lambda pool: "numpy" in pool["filepath"])  # SciPy brings another
    return (
        f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, NumPy {np.__version__}, "
        f"{blas['internal_api']} {blas['version']} with the {blas.get('architecture', 'default')} kernel."
    )


def is_published(name):
    return f"<!--{name}-->" in PAGE.read_text()


def write(name, text):
    """Put text between its marks in the page. A name that has none yet gets them at the end."""
    page, marks = PAGE.read_text(), f"<!--{name}-->"
    before, _, rest = (page if marks in page else f"{page}\n{marks}<!--end-->\n").partition(marks)
    PAGE.write_text(f"{before}{marks}\n{text}\n\n{rest[rest.index('<!--end-->') :]}")


def write_case(name, method, cells):
    write(name, f"`{name}`. {method}\n\n{short_table(cells)}")


def _amount(value, unit):
    match unit:
        case "s":
            return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"
        case "%":
            return f"{value:.1%}"
        case "error":
            return f"{value:.0e}" if value < 0.01 else f"{value:.2g}"
    return f"{value:,.0f} {unit}".replace(" /", "/")
