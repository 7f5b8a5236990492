"""Plots of the rows' scores."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from app.core.arrays import Matrix
from app.report.plots.columns import arrow_notes, draw_arrows, plane_axes
from app.report.plots.naming import write_names
from app.report.plots.points import draw_points
from app.report.plots.style import FAR, INK, PALE, WIDTH, heading
from app.report.scene import NAME_LETTERS, Cloud, Group, Scene
from app.report.wording import shortened

_ALL_NAMED = 60  # rows; of more, only the most extreme are named
_EXTREMES_NAMED = 8
_ELLIPSE_RADIUS = math.sqrt(-2 * math.log(0.05))  # the root of χ²'s 95th percentile, on 2 degrees of freedom
_ELLIPSE_ROWS = 4  # fewer give no useful covariance


def scores(figure: Figure, scene: Scene) -> None:
    assert scene.plane
    assert scene.scores
    cloud, places = scene.scores.cloud, scene.scores.cloud.values[:, : len(scene.plane.axes)].clip(-FAR, FAR)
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
    assert scene.plane
    assert scene.scores
    cloud, named = scene.scores.cloud, scene.plane.arrows
    places = cloud.values[:, :2] / scene.plane.std
    reach = max(float(np.abs(places).max()), 2.0)
    extra = [correlations[scene.plane.axes] for correlations in scene.scores.supplementary.values()]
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
