"""Figures as Markdown tables, and their places in the page."""

import os
import platform
import re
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
    unit: str  # "s", "/s", "MB" or "error"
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
        if self.unit == "error":
            return ""
        if self.unit == "MB":
            return f"{self.cost:.2f}× the memory"
        return f"{self.speed:.2f}× as fast" if self.speed >= 1 else f"{self.cost:.2f}× the time"

    @property
    def cells(self):
        goals = [goal.describe(self) if goal else "" for goal in (self.target, self.aim)]
        return self.work, _amount(self.ours, self.unit), self.peer, _amount(self.theirs, self.unit), self.ratio, *goals


def table(rows, *, goals):
    lines = [("Work", "Ours", "Beside", "Its figure", "Ratio", "Target", "Aim"), *(row.cells for row in rows)]
    columns = list(zip(*lines, strict=True))
    used = [column for column in (columns if goals else columns[:-2]) if any(column[1:])]
    heading, *body = zip(*used, strict=True)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, ["---"] * len(heading), *body))


def machine():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    blas = max(pools, key=lambda pool: "numpy" in pool["filepath"])  # SciPy brings another
    return (
        f"{named[1] if named else platform.machine()}, {len(os.sched_getaffinity(0))} cores, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB; Python {platform.python_version()}, NumPy {np.__version__}, "
        f"{blas['internal_api']} {blas['version']} with the {blas.get('architecture', 'default')} kernel."
    )


def write(name, text):
    before, start, rest = PAGE.read_text().partition(f"<!-- {name} -->")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise SystemExit(f"{PAGE.name} has no place for {name}.")
    PAGE.write_text(f"{before}{start}\n\n{text}\n\n{end}{after}")


def write_case(name, rows):
    """A case that has no place in the page yet gets one at its end."""
    if f"<!-- {name} -->" not in (page := PAGE.read_text()):
        PAGE.write_text(f"{page}\n`{name}`:\n\n<!-- {name} --><!-- end -->\n")
    write(name, table(rows, goals=False))


def _amount(value, unit):
    match unit:
        case "s":
            return f"{value:.2f} s" if value >= 1 else f"{value * 1000:.3g} ms"
        case "error":
            return f"{value:.0e}" if value < 0.01 else f"{value:.2g}"
    return f"{value:,.0f} {unit}".replace(" /", "/")
