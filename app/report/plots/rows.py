"""Plots of rows: their scores, their predictions, and their T² and Q against the limits."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.core.arrays import Matrix, Vector
from app.report.plots.model import arrow_notes, draw_arrows, plane_axes
from app.report.plots.style import BLUE, COLORS, FAR, GREY, INK, MARKERS, PALE, RED, WIDTH, heading, write_names
from app.report.scene import MOST_GROUPS, NAME_LETTERS, Alarms, Cloud, Group, Scene
from app.report.wording import amount, counted, is_number, short, shortened

_ALL_NAMED = 60  # rows; of more, only the most extreme are named
_EXTREMES_NAMED = 8
_ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))  # the root of χ²'s 95th percentile, on 2 degrees of freedom
_ELLIPSE_ROWS = 4  # fewer give no useful covariance
_LEGEND_LETTERS = 52  # that fit on one line
_BOOST = {"o": 1, "s": 0.9, "D": 0.9, "*": 1.5}  # so that the shapes look equally large
_T2, _Q = "T²: within the model", "Q: off the model"
_BARS = 12


def scores(figure: Figure, scene: Scene) -> None:
    assert scene.scores
    cloud, places = scene.scores.cloud, scene.scores.cloud.measures["place"].clip(-FAR, FAR)
    figure.set_figheight(4.3)
    if is_plane := len(scene.plane.axes) == 2:
        axes = plane_axes(figure, scene.plane)
    else:
        axes, places = figure.add_subplot(ylabel=scene.plane.titles[0]), np.column_stack([cloud.numbers, places])
        axes.axhline(0, color=PALE, linewidth=0.6, zorder=0)
        _number_rows(axes)
    axes.margins(0.07)
    colors = _draw_points(figure, cloud, [(axes, places)])
    groups = [(group, color) for label, color in colors.items() if (group := scene.scores.groups.get(label))]
    for group, color in groups:
        if is_plane:
            if group.size >= _ELLIPSE_ROWS and np.isfinite(group.covariance).all():
                axes.plot(*ellipse_of(group).T, color=color, linewidth=1.1, zorder=1.5)
            axes.plot(*group.centre, "P", color=color, markersize=11, markeredgecolor=INK, zorder=2.5)
        else:
            axes.axhline(group.centre[0], color=color, linewidth=1.2)
    key = "Each group's centre, and the ellipse that holds 95% of its rows if they are normal"
    key = key if is_plane else "A line marks each group's mean"
    heading(figure, "Scores", key + " (weighted)" * scene.scores.weighted if groups else "", _sample_note(cloud))
    if cloud.names:
        shown = len(cloud.names) if len(cloud.names) <= _ALL_NAMED else _EXTREMES_NAMED
        write_names(axes, places[:shown], shortened(cloud.names[:shown], NAME_LETTERS))


def biplot(figure: Figure, scene: Scene) -> None:
    """Gabriel's (1971): scores in sds under the columns' correlations, so that angles between arrows mean something."""
    assert scene.scores
    cloud, named = scene.scores.cloud, scene.plane.arrows
    places = cloud.measures["place"] / scene.plane.std
    reach = max(float(np.abs(places).max()), 2.0)
    figure.set_figheight(WIDTH - 0.2)
    axes = plane_axes(figure, scene.plane)
    axes.update_datalim([(-1.1 * reach, -reach), (1.1 * reach, reach)])
    axes.set_aspect("equal", adjustable="datalim")
    _draw_points(figure, cloud, [(axes, places)])
    which = f"{len(named)} of {len(scene.columns):,} columns" if len(named) < len(scene.columns) else "columns"
    units = "standard deviations" if scene.centred else "root mean squares"
    heading(figure, "Biplot", f"Rows in {units}; {which} as arrows", *arrow_notes(scene), _sample_note(cloud))
    draw_arrows(axes, scene, INK, longest=0.8 * reach)


def predictions(figure: Figure, scene: Scene) -> None:
    assert scene.scores
    cloud, name = scene.scores.cloud, short(scene.target or "", 30)
    places = np.column_stack([cloud.measures["measured"], cloud.measures["predicted"]]).clip(-FAR, FAR)
    figure.set_figheight(4.3)
    axes = figure.add_subplot(xlabel=f"Measured {name}", ylabel=f"Predicted {name}")
    ends = np.nanmin(places), np.nanmax(places)
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    _draw_points(figure, cloud, [(axes, places)])
    heading(figure, "Predicted against measured", "Not cross-validated", _sample_note(cloud))


def anomalies(figure: Figure, scene: Scene) -> None:
    assert scene.alarms
    cloud, limits = scene.alarms.cloud, scene.alarms.limits
    charts = [(_T2, limits.t2, cloud.measures["t2"])]
    if limits.q is not None:
        charts.append((_Q, limits.q, cloud.measures["q"]))
    figure.set_figheight(1.3 + 1.5 * len(charts))
    panels = figure.subplots(len(charts), sharex=True, squeeze=False)[:, 0]
    heights = (_scale(axes, "y", *chart) for axes, chart in zip(panels, charts, strict=True))
    places = [np.column_stack([cloud.numbers, height]) for height in heights]
    _draw_points(figure, cloud, list(zip(panels, places, strict=True)))
    _number_rows(panels[-1])
    figure.align_ylabels()
    _alarm_heading(figure, scene.alarms, "Anomalies")
    for axes, (_, limit, _), points in zip(panels, charts, places, strict=True):
        worst = [row for row in np.argsort(-points[:, 1], kind="stable")[:3] if points[row, 1] > limit]
        _name_rows(axes, cloud, points, worst)


def t2_q(figure: Figure, scene: Scene) -> None:
    assert scene.alarms
    cloud, limits = scene.alarms.cloud, scene.alarms.limits
    figure.set_figheight(4.3)
    axes, t2, q = figure.add_subplot(), cloud.measures["t2"], cloud.measures["q"]
    q = q if scene.has_residual or limits.q is not None else np.zeros_like(q)  # all that is left is rounding
    places = np.column_stack([_scale(axes, "x", _T2, limits.t2, t2), _scale(axes, "y", _Q, limits.q, q)])
    _draw_points(figure, cloud, [(axes, places)])
    _alarm_heading(figure, scene.alarms, "Past a limit")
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


def _number_rows(axes: Axes) -> None:
    axes.set_xlabel("Row")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def _sample_note(cloud: Cloud) -> str:
    shown = len(cloud.numbers)
    return f"A sample: {shown:,} of {cloud.total:,} rows, with the most extreme" if shown < cloud.total else ""


def ellipse_of(group: Group) -> Matrix:
    """(points, 2): the outline within which 95% of a normal distribution with the group's moments lies."""
    variances, directions = np.linalg.eigh(group.covariance)
    angles = np.linspace(0, 2 * np.pi, 97)
    circle = _ELLIPSE_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(group.centre + circle * np.sqrt(variances.clip(min=0)) @ directions.T)


def _draw_points(figure: Figure, cloud: Cloud, panels: Sequence[tuple[Axes, Matrix]]) -> dict[str, str]:
    """The cloud in each panel, at the places given, with one key for all. Returns each group's colour."""
    labels = cloud.labels[cloud.color_by] if cloud.color_by else []
    sizes = Counter(filter(None, labels))
    size = float(np.interp(len(cloud.numbers), [50, 300, 2000], [5.5, 4.5, 3.4]))
    is_scale = len(sizes) > MOST_GROUPS and sum(map(is_number, sizes)) >= 0.9 * len(sizes)
    are_names = len(sizes) > max(MOST_GROUPS, sizes.total() / 2) and not is_scale
    if not sizes or are_names:
        for axes, places in panels:
            axes.plot(*places.T, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=0.7)
        return {}

    title = short(cloud.color_by or "", 32)
    if is_scale:
        shades = np.array([float(label) if label and is_number(label) else np.nan for label in labels])
        for axes, places in panels:
            axes.plot(*places[np.isnan(shades)].T, "x", color=PALE, markersize=size)
            dots = axes.scatter(places[:, 0], places[:, 1], c=shades, s=size**2, linewidths=0, cmap="viridis")
        figure.colorbar(dots, ax=[axes for axes, _ in panels], label=title, aspect=25, shrink=0.7, pad=0.02)
        return {}

    commonest = sorted(sizes, key=lambda label: (-sizes[label], label))[:MOST_GROUPS]
    named = sorted(commonest, key=lambda label: (float(label) if is_number(label) else np.inf, label))
    cells = np.array([label or "" for label in labels], dtype=object)
    groups = [
        (name, cells == label, color, marker)
        for label, name, color, marker in zip(named, shortened(named, 24), COLORS, MARKERS, strict=False)
    ]
    groups.append((counted(len(sizes) - len(named), "other"), ~np.isin(cells, ["", *named]), PALE, "o"))
    groups.append(("(no value)", cells == "", PALE, "X"))
    groups = [group for group in groups if group[1].any()]
    for axes, places in panels:
        handles = []
        for _, rows, color, marker in groups:
            width, layer = size * _BOOST.get(marker, 1.2), 1 if color == PALE else 2
            handles += axes.plot(*places[rows].T, marker, color=color, markersize=width, mew=0, alpha=0.8, zorder=layer)
    names = [name for name, *_ in groups]
    lines = math.ceil(len(names) / (_LEGEND_LETTERS // (max(map(_width, names)) + 5)))
    figure.set_figheight(figure.get_figheight() + 0.21 * (lines + 1))
    layout: dict[str, Any] = {"ncols": math.ceil(len(names) / lines), "markerscale": 6 / size, "handlelength": 1}
    figure.legend(handles, names, title=title, loc="outside lower center", **layout)
    return dict(zip(named, COLORS, strict=False))


def _width(name: str) -> int:
    """In average letters."""
    return len(name) + sum(letter.isupper() or letter in "mw" or ord(letter) > 0x10FF for letter in name) * 3 // 4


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


def _alarm_heading(figure: Figure, alarms: Alarms, title: str) -> None:
    cloud, rate = alarms.cloud, alarms.false_alarm_rate
    rate_note = f"Limits for {rate * 100:g}% of false alarms" if rate else ""
    held_out = "Each row is judged as if held out of the fit" if alarms.held_out else ""
    title = f"{title}: {cloud.flagged:,} of {counted(cloud.total, 'row')}"
    no_q = "Q has no limit" if alarms.limits.q is None else ""
    heading(figure, title, rate_note, held_out, no_q, _sample_note(cloud))


def _name_rows(axes: Axes, cloud: Cloud, places: Matrix, rows: list[int]) -> None:
    names = [(cloud.names and cloud.names[row]) or f"row {cloud.numbers[row]:,}" for row in rows]
    write_names(axes, places[rows], shortened(names, NAME_LETTERS))
