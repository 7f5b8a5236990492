"""Plots of how well a model does its job: predicting a target, or keeping a search's neighbours."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from app.report.plots.points import draw_points
from app.report.plots.rows import sample_note
from app.report.plots.style import BLUE, FAR, GREY, heading
from app.report.scene import Scene
from app.report.wording import amount, percent, short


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


def predictions(figure: Figure, scene: Scene) -> None:
    assert scene.scores
    cloud, name = scene.scores.cloud, short(scene.target or "", 30)
    places = cloud.values[:, -2:].clip(-FAR, FAR)
    figure.set_figheight(4.3)
    axes = figure.add_subplot(xlabel=f"Measured {name}", ylabel=f"Predicted {name}")
    ends = np.nanmin(places), np.nanmax(places)
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    draw_points(figure, cloud, [(axes, places)])
    heading(figure, "Predicted against measured", "Not cross-validated", sample_note(cloud))


def recall(figure: Figure, scene: Scene) -> None:
    counts, shares = list(scene.recall), list(scene.recall.values())
    axes = figure.add_subplot(xlabel="Components", ylabel="Nearest neighbours kept", xscale="log", ylim=(0, 1.04))
    axes.plot(counts, shares, "o-", color=BLUE)
    axes.set_xticks(ticks := [n for n in counts if n * 1.4 < counts[-1]] + counts[-1:], map(str, ticks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    heading(figure, f"Recall: {percent(shares[-1])} at {counts[-1]:,}", "Of each row's 10 nearest by cosine")
