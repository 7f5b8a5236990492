"""Plots of T² and Q against their limits."""

from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.core.arrays import Matrix, Vector
from app.report.plots.rows import draw_points, number_rows, sample_note
from app.report.plots.style import BLUE, FAR, PALE, RED, heading, write_names
from app.report.scene import NAME_LETTERS, Alarms, Cloud, Scene
from app.report.wording import amount, counted, shortened

_T2, _Q = "T²: within the model", "Q: off the model"
_BARS = 12


def control_charts(figure: Figure, scene: Scene) -> None:
    assert scene.alarms
    cloud, limits = scene.alarms.cloud, scene.alarms.limits
    charts = [(_T2, limits.t2, cloud.measures["t2"])]
    if limits.q is not None:
        charts.append((_Q, limits.q, cloud.measures["q"]))
    figure.set_figheight(1.3 + 1.5 * len(charts))
    panels = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
    heights = (_scale(axes, "y", *chart) for axes, chart in zip(panels, charts, strict=True))
    places = [np.column_stack([cloud.numbers, height]) for height in heights]
    draw_points(figure, cloud, list(zip(panels, places, strict=True)))
    number_rows(panels[-1])
    figure.align_ylabels()
    _heading(figure, scene.alarms, "Anomalies")
    for axes, (_, limit, _), points in zip(panels, charts, places, strict=True):
        worst = [row for row in np.argsort(-points[:, 1], kind="stable")[:3] if points[row, 1] > limit]
        _name_rows(axes, cloud, points, worst)


def t2_against_q(figure: Figure, scene: Scene) -> None:
    assert scene.alarms
    cloud, limits = scene.alarms.cloud, scene.alarms.limits
    figure.set_figheight(4.3)
    axes, t2, q = figure.add_subplot(), cloud.measures["t2"], cloud.measures["q"]
    q = q if scene.has_residual or limits.q is not None else np.zeros_like(q)  # all that is left is rounding
    places = np.column_stack([_scale(axes, "x", _T2, limits.t2, t2), _scale(axes, "y", _Q, limits.q, q)])
    draw_points(figure, cloud, [(axes, places)])
    _heading(figure, scene.alarms, "Past a limit")
    _name_rows(axes, cloud, places, list(range(min(cloud.flagged, 5))))


def contributions(figure: Figure, scene: Scene) -> None:
    assert scene.contributions
    (row, parts), width = scene.contributions, len(scene.columns)
    shown = sorted(np.argsort(-np.abs(parts), kind="stable")[:_BARS], key=lambda column: -parts[column])
    figure.set_figheight(1.2 + 0.23 * len(shown))
    axes = figure.add_subplot(xlabel="Part of T² ÷ limit + Q ÷ limit", ylim=(len(shown) - 0.4, -0.6))
    axes.barh(range(len(shown)), parts[shown].clip(-FAR, FAR), color=np.where(parts[shown] > 0, BLUE, PALE))
    axes.set_yticks(range(len(shown)), shortened((scene.columns[column] for column in shown), NAME_LETTERS))
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.grid(axis="x")
    note = f"The largest {len(shown)} of {width:,} columns" if len(shown) < width else ""
    heading(figure, f"Contributions to row {row:,}", note, f"All the parts sum to {amount(parts.sum())}")


def _scale(axes: Axes, name: Literal["x", "y"], title: str, limit: float | None, values: Vector) -> Vector:
    """Set up one axis, with a line at its limit. Returns where on it the values are drawn."""
    values, level, axis = values.clip(max=FAR), min(limit or 0, FAR), axes.xaxis if name == "x" else axes.yaxis
    top = max(float(values.max()), level) or 1.0
    if top > 20 * level > 0:  # on an even scale, a few wild rows would flatten the limit and all the rest
        bottom = max(level / 30, top / 1e30)
        values = values.clip(min=bottom)
        axes.set(**{f"{name}scale": "log", f"{name}lim": (bottom / 1.5, top * (top / bottom) ** 0.1)})
        axes.minorticks_off()
        title += " (log scale)" if name == "x" else "\n(log scale)"
    else:
        axes.set(**{f"{name}lim": (-0.02 * top, 1.12 * top)})
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    axis.set_label_text(title)
    axis.set_major_formatter(lambda value, _: amount(value))
    if limit is not None and name == "x":
        axes.axvline(level, color=RED, linestyle="--", linewidth=1.2, zorder=3)
        axes.text(level, 1.01, f"limit {amount(level)}", transform=axes.get_xaxis_transform(), color=RED, ha="center")
    elif limit is not None:
        axes.axhline(level, color=RED, linestyle="--", linewidth=1.2, zorder=3)
        axes.text(1.01, level, f"limit\n{amount(level)}", transform=axes.get_yaxis_transform(), color=RED, va="center")
    return values


def _heading(figure: Figure, alarms: Alarms, title: str) -> None:
    cloud = alarms.cloud
    notes = {
        f"Limits for {(alarms.false_alarm_rate or 0) * 100:g}% of false alarms": alarms.false_alarm_rate,
        "Each row is judged as if held out of the fit": alarms.held_out,
        "Q has no limit": alarms.limits.q is None,
        sample_note(cloud): True,
    }
    title = f"{title}: {cloud.flagged:,} of {counted(cloud.total, 'row')}"
    heading(figure, title, *(note for note, applies in notes.items() if applies))


def _name_rows(axes: Axes, cloud: Cloud, places: Matrix, rows: list[int]) -> None:
    names = [(cloud.names and cloud.names[row]) or f"row {cloud.numbers[row]:,}" for row in rows]
    write_names(axes, places[rows], shortened(names, NAME_LETTERS))
