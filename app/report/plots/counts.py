"""Plots against the number of components: the variance held, a target's error, and a search's recall."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from app.report.plots.style import BLUE, GREY, PALE, RED, heading
from app.report.scene import Scene
from app.report.wording import amount, counted, percent, short

_FEW = 40  # components that can each have a mark of their own


def scree(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, "Scree plot", scene.elbow)
    kept = scene.kept
    for start, stop, color, label in (0, kept, BLUE, f"Kept: {scene.kept:,}"), (kept, shown, PALE, "Left out"):
        if start < stop and shown <= _FEW:
            axes.bar(np.arange(start, stop) + 1, scene.ratios[start:stop], color=color, label=label)
        elif start < stop:
            axes.stairs(scene.ratios[start:stop], np.arange(start, stop + 1) + 0.5, fill=True, color=color, label=label)
    if scene.elbow:
        axes.axvline(scene.elbow + 0.5, color=RED, linestyle="--", label=f"Elbow: after {scene.elbow:,}")
    axes.set_ylabel(f"Share of the {scene.variance}")
    figure.legend(loc="outside lower center", ncols=3)


def cumulative(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, f"Cumulative {scene.variance}", scene.needed)
    running = np.cumsum(scene.ratios)
    axes.plot(np.arange(shown) + 1, running[:shown], color=GREY, marker="." if shown <= _FEW else "")
    held = running[scene.kept - 1]
    axes.plot(scene.kept, held, "o", color=BLUE, markersize=8, label=f"Kept: {scene.kept:,}, with {percent(held)}")
    needed = counted(scene.needed, "component") if scene.needed else f"more than {scene.kept:,}"
    label = f"{scene.threshold * 100:.10g}% takes {needed}"
    axes.axhline(scene.threshold, color=RED, linestyle="--", label=label, zorder=1)
    axes.set(ylabel="Share so far", ylim=(0, 1.04))
    figure.legend(loc="outside lower center")


def _frame(figure: Figure, scene: Scene, title: str, landmark: int | None) -> tuple[Axes, int]:
    """Axes over the first components, well past the landmark and the kept ones; and how many those are."""
    total = len(scene.ratios)
    shown = total if total <= _FEW else min(total, max(30, max(landmark or 0, scene.kept) * 3 // 2))
    axes = figure.add_subplot(xlabel="Component", xlim=(0.4 - shown / 100, shown * 1.01 + 0.6))
    note = f"The first {shown:,} of {scene.possible:,} components" if shown < scene.possible else ""
    if total < scene.possible:
        note += f". The others are unknown, and hold {percent(max(1 - scene.ratios.sum(), 0))} together"
    heading(figure, title, note)
    axes.xaxis.set_major_locator(MaxNLocator(15 if shown < 15 else 6, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    axes.grid(axis="y")
    return axes, shown


def cross_validation(figure: Figure, scene: Scene) -> None:
    errors, kept = scene.cv_rmse, scene.kept
    axes = figure.add_subplot(xlabel="Components", ylabel="Root mean squared error")
    axes.plot(np.arange(len(errors)) + 1, errors, ".-", color=GREY)
    if kept <= len(errors):
        label = f"Kept: {kept}, with {amount(errors[kept - 1])}"
        axes.plot(kept, errors[kept - 1], "o", color=BLUE, markersize=8, label=label)
        figure.legend(loc="outside lower center")
    axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.set_ylim(bottom=0)
    axes.grid(axis="y")
    heading(figure, "Cross-validated error", f"In predicting {short(scene.target or '', 36)}")


def recall(figure: Figure, scene: Scene) -> None:
    counts, shares = list(scene.recall), list(scene.recall.values())
    axes = figure.add_subplot(xlabel="Components", ylabel="Nearest neighbours kept", xscale="log", ylim=(0, 1.04))
    axes.plot(counts, shares, "o-", color=BLUE)
    axes.set_xticks(ticks := [n for n in counts if n * 1.4 < counts[-1]] + counts[-1:], map(str, ticks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    heading(figure, f"Recall: {percent(shares[-1])} at {counts[-1]:,}", "Of each row's 10 nearest by cosine")
