"""Plots of how the variance is shared out."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.report.plots.style import BLUE, GREY, PALE, RED, heading
from app.report.scene import Scene
from app.report.wording import count, percent

_FEW = 40  # components that can each have a mark of their own


def scree(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, "Scree plot", scene.elbow)
    kept = min(scene.kept, shown)
    for start, stop, color, label in (0, kept, BLUE, f"Kept: {scene.kept:,}"), (kept, shown, PALE, "Left out"):
        if start < stop and shown <= _FEW:
            axes.bar(np.arange(start, stop) + 1, scene.ratios[start:stop], color=color, label=label)
        elif start < stop:
            axes.stairs(scene.ratios[start:stop], np.arange(start, stop + 1) + 0.5, fill=True, color=color, label=label)
    axes.axvline(scene.elbow + 0.5, color=RED, linestyle="--", label=f"Elbow: after {scene.elbow:,}")
    axes.set_ylabel("Share of the variance")
    figure.legend(loc="outside lower center", ncols=3)


def cumulative(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, "Cumulative variance", max(scene.kept, scene.needed))
    running = np.cumsum(scene.ratios)
    axes.plot(np.arange(shown) + 1, running[:shown], color=GREY, marker="." if shown <= _FEW else "")
    held = running[scene.kept - 1]
    axes.plot(scene.kept, held, "o", color=BLUE, markersize=8, label=f"Kept: {scene.kept:,}, with {percent(held)}")
    label = f"{scene.threshold * 100:.10g}% takes {count(scene.needed, 'component')}"
    axes.axhline(scene.threshold, color=RED, linestyle="--", label=label, zorder=1)
    axes.set(ylabel="Share of the variance so far", ylim=(0, 1.04))
    figure.legend(loc="outside lower center", ncols=2)


def _frame(figure: Figure, scene: Scene, title: str, landmark: int) -> tuple[Axes, int]:
    """Axes over the first components, well past the landmark; and how many those are."""
    total = len(scene.ratios)
    shown = total if total <= _FEW else min(total, max(30, landmark * 3 // 2))
    axes = figure.add_subplot(xlabel="Component", xlim=(0.4 - shown / 100, shown * 1.01 + 0.6))
    heading(axes, title, f"The first {shown:,} of {total:,} components" if shown < total else "")
    axes.xaxis.set_major_locator(MaxNLocator(15 if shown < 15 else 7, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    axes.grid(axis="y")
    return axes, shown
