"""Plots of rows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.core.arrays import Vector
from app.report.plots.columns import arrow_columns, draw_arrows, plane_axes
from app.report.plots.naming import write_names
from app.report.plots.points import draw_points, row_names
from app.report.plots.style import INK, RED, WIDTH, heading
from app.report.scene import Cloud, Scene
from app.report.wording import amount, count

_ALL_NAMED = 60  # rows; of more, only the most extreme are named
_FAR = 1e290  # Matplotlib's own arithmetic overflows not far beyond


def scores(figure: Figure, scene: Scene) -> None:
    assert scene.plane
    assert scene.scores
    cloud, places = scene.scores, scene.scores.values.clip(-_FAR, _FAR)
    figure.set_figheight(4.8)
    axes = plane_axes(figure, scene.plane)
    axes.margins(0.07)
    draw_points(figure, cloud, [(axes, places)])
    heading(axes, "Scores", _sampled(cloud))
    if names := row_names(cloud):
        shown = len(names) if len(names) <= _ALL_NAMED else 12
        write_names(axes, places[:shown], names[:shown])


def biplot(figure: Figure, scene: Scene) -> None:
    """Gabriel's (1971): scores in sds under the columns' correlations, so that angles between arrows mean something."""
    assert scene.plane
    assert scene.scores
    places, named = scene.scores.values / scene.plane.deviations, arrow_columns(scene.plane)
    tips = scene.plane.correlations[named]
    reach = max(float(np.abs(places).max()), 2.0)
    tips = tips * (0.8 * reach / max(np.abs(tips).max(), 1e-9))
    figure.set_figheight(WIDTH)
    axes = plane_axes(figure, scene.plane)
    axes.update_datalim([(-1.1 * reach, -reach), (1.1 * reach, reach)])
    axes.set_aspect("equal", adjustable="datalim")
    draw_points(figure, scene.scores, [(axes, places)])
    which = f"{len(named)} of {len(scene.columns):,} columns" if len(named) < len(scene.columns) else "columns"
    heading(axes, "Biplot", f"Rows in standard deviations; {which} as arrows", _sampled(scene.scores))
    draw_arrows(axes, tips, INK)
    write_names(axes, tips, [scene.columns[column] for column in named], arrows=True)


def anomalies(figure: Figure, scene: Scene) -> None:
    assert scene.alarms
    cloud, limits = scene.alarms.cloud, scene.alarms.limits
    charts = [("T²: within the model", limits.t2), *([("Q: off the model", limits.q)] if limits.q is not None else [])]
    figure.set_figheight(2 + 1.4 * len(charts))
    panels = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
    places = [np.column_stack([cloud.numbers, values.clip(max=_FAR)]) for values in cloud.values.T[: len(charts)]]
    for axes, (title, limit), points in zip(panels, charts, places, strict=True):
        _control_chart(axes, title, min(limit, _FAR), points[:, 1])
    draw_points(figure, cloud, list(zip(panels, places, strict=True)))
    panels[-1].set_xlabel("Row")
    panels[-1].xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    panels[-1].xaxis.set_major_formatter("{x:,.0f}")
    figure.align_ylabels()
    title = f"Anomalies: {scene.alarms.flagged:,} of {count(cloud.total, 'row')}"
    heading(panels[0], title, "No variance is left out, so Q has no limit" * (limits.q is None), _sampled(cloud))
    names = row_names(cloud) or [f"row {number:,}" for number in cloud.numbers]
    for axes, (_, limit), points in zip(panels, charts, places, strict=True):
        worst = [row for row in np.argsort(-points[:, 1], kind="stable")[:3] if points[row, 1] > limit]
        write_names(axes, points[worst], [names[row] for row in worst])


def _control_chart(axes: Axes, title: str, limit: float, values: Vector) -> None:
    top = max(float(values.max()), limit) or 1.0
    if top > 20 * limit > 0:  # on an even scale, a few wild rows would flatten the limit and all the rest
        bottom = max(limit / 30, top / 1e30)
        np.maximum(values, bottom, out=values)
        axes.set(yscale="log", ylim=(bottom / 1.5, top * (top / bottom) ** 0.1))
        axes.minorticks_off()
        title += "\n(log scale)"
    else:
        axes.set_ylim(0, top * 1.12)
    axes.set_ylabel(title, size=9)
    axes.yaxis.set_major_formatter(lambda value, _: amount(value))
    axes.axhline(limit, color=RED, linestyle="--", linewidth=1.2, zorder=3)
    beside = axes.get_yaxis_transform()
    axes.text(1.01, limit, f"limit\n{amount(limit)}", transform=beside, color=RED, size=8, va="center")


def _sampled(cloud: Cloud) -> str:
    shown = len(cloud.numbers)
    return f"A sample: {shown:,} of {cloud.total:,} rows, with the most extreme" if shown < cloud.total else ""
