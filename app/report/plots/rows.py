"""Plots of rows as points, coloured by a label: by group, or along a scale if it holds many numbers."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.core.arrays import Matrix
from app.report.plots.columns import arrow_notes, draw_arrows, plane_axes
from app.report.plots.style import BLUE, COLORS, FAR, GREY, INK, MARKERS, PALE, WIDTH, heading, write_names
from app.report.scene import MOST_GROUPS, NAME_LETTERS, Cloud, Group, Scene
from app.report.wording import counted, is_number, short, shortened

_ALL_NAMED = 60  # rows; of more, only the most extreme are named
_EXTREMES_NAMED = 8
_ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))  # the root of χ²'s 95th percentile, on 2 degrees of freedom
_ELLIPSE_ROWS = 4  # fewer give no useful covariance
_LEGEND_LETTERS = 52  # that fit on one line
_BOOST = {"o": 1, "s": 0.9, "D": 0.9, "*": 1.5}  # so that the shapes look equally large


def scores(figure: Figure, scene: Scene) -> None:
    assert scene.scores
    cloud, places = scene.scores.cloud, scene.scores.cloud.measures["place"].clip(-FAR, FAR)
    figure.set_figheight(4.3)
    if is_plane := len(scene.plane.axes) == 2:
        axes = plane_axes(figure, scene.plane)
    else:
        axes, places = figure.add_subplot(ylabel=scene.plane.titles[0]), np.column_stack([cloud.numbers, places])
        axes.axhline(0, color=PALE, linewidth=0.6, zorder=0)
        number_rows(axes)
    axes.margins(0.07)
    colors = draw_points(figure, cloud, [(axes, places)])
    groups = [(group, color) for label, color in colors.items() if (group := scene.scores.groups.get(label))]
    for group, color in groups:
        if is_plane:
            _draw_group(axes, group, color)
        else:
            axes.axhline(group.centre[0], color=color, linewidth=1.2)
    key = "Each group's centre, and the ellipse that holds 95% of its rows if they are normal"
    key = key if is_plane else "A line marks each group's mean"
    heading(figure, "Scores", key + " (weighted)" * scene.scores.weighted if groups else "", sample_note(cloud))
    if cloud.names:
        shown = len(cloud.names) if len(cloud.names) <= _ALL_NAMED else _EXTREMES_NAMED
        write_names(axes, places[:shown], shortened(cloud.names[:shown], NAME_LETTERS))


def biplot(figure: Figure, scene: Scene) -> None:
    """Gabriel's (1971): scores in sds under the columns' correlations, so that angles between arrows mean something."""
    assert scene.scores
    cloud, named = scene.scores.cloud, scene.plane.arrows
    places = cloud.measures["place"] / scene.plane.std
    reach = max(float(np.abs(places).max()), 2.0)
    extra = [correlations[scene.plane.axes] for correlations in scene.supplementary.values()]
    longest = max(np.abs(np.vstack([*extra, scene.plane.correlations[named]])).max(), 1e-9)
    figure.set_figheight(WIDTH - 0.2)
    axes = plane_axes(figure, scene.plane)
    axes.update_datalim([(-1.1 * reach, -reach), (1.1 * reach, reach)])
    axes.set_aspect("equal", adjustable="datalim")
    draw_points(figure, cloud, [(axes, places)])
    which = f"{len(named)} of {len(scene.columns):,} columns" if len(named) < len(scene.columns) else "columns"
    units = "standard deviations" if scene.centred else "root mean squares"
    heading(figure, "Biplot", f"Rows in {units}; {which} as arrows", *arrow_notes(scene), sample_note(cloud))
    draw_arrows(axes, scene, named, INK, 0.8 * reach / longest)


def predictions(figure: Figure, scene: Scene) -> None:
    assert scene.scores
    cloud, name = scene.scores.cloud, short(scene.target or "", 30)
    places = np.column_stack([cloud.measures["measured"], cloud.measures["predicted"]]).clip(-FAR, FAR)
    figure.set_figheight(4.3)
    axes = figure.add_subplot(xlabel=f"Measured {name}", ylabel=f"Predicted {name}")
    ends = np.nanmin(places), np.nanmax(places)
    axes.plot(ends, ends, color=GREY, linewidth=0.8)
    draw_points(figure, cloud, [(axes, places)])
    heading(figure, "Predicted against measured", "Not cross-validated", sample_note(cloud))


def number_rows(axes: Axes) -> None:
    axes.set_xlabel("Row")
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.xaxis.set_major_formatter("{x:,.0f}")


def sample_note(cloud: Cloud) -> str:
    shown = len(cloud.numbers)
    return f"A sample: {shown:,} of {cloud.total:,} rows, with the most extreme" if shown < cloud.total else ""


def ellipse_of(group: Group) -> Matrix:
    """(points, 2): the outline within which 95% of a normal distribution with the group's moments lies."""
    variances, directions = np.linalg.eigh(group.covariance)
    angles = np.linspace(0, 2 * np.pi, 97)
    circle = _ELLIPSE_RADIUS * np.column_stack([np.cos(angles), np.sin(angles)])
    return np.asarray(group.centre + circle * np.sqrt(variances.clip(min=0)) @ directions.T)


def _draw_group(axes: Axes, group: Group, color: str) -> None:
    if group.count >= _ELLIPSE_ROWS and np.isfinite(group.covariance).all():
        axes.plot(*ellipse_of(group).T, color=color, linewidth=1.1, zorder=1.5)
    axes.plot(*group.centre, "P", color=color, markersize=11, markeredgecolor=INK, zorder=2.5)


def draw_points(figure: Figure, cloud: Cloud, panels: Sequence[tuple[Axes, Matrix]]) -> dict[str, str]:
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
