"""Plots of how the columns relate to the components."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from app.core.arrays import Matrix
from app.report.plots.naming import write_names
from app.report.plots.style import BLUE, GREY, INK, PALE, WIDTH, heading
from app.report.scene import Plane, Scene
from app.report.wording import count, fixed, is_number, percent, short

_GRID_ROWS = 20
_CURVES = 4
_CURVE_STEPS = 600
_ARROWS = 15
_DOTS = 1000


def loadings(figure: Figure, scene: Scene) -> None:
    is_spectrum = len(scene.columns) > _GRID_ROWS and all(map(is_number, scene.columns))
    (_curves if is_spectrum else _grid)(figure, scene)


def correlation_circle(figure: Figure, scene: Scene) -> None:
    assert scene.plane
    figure.set_figheight(WIDTH)
    axes = plane_axes(figure, scene.plane)
    axes.set(xlim=(-1.25, 1.25), ylim=(-1.2, 1.2), xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))
    axes.set_aspect("equal")
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY))
    tips, named = scene.plane.correlations, arrow_columns(scene.plane)
    others = np.setdiff1d(np.flatnonzero(~np.isnan(tips[:, 0])), named)
    dots = others[:: len(others) // _DOTS + 1]
    axes.plot(*tips[dots].T, ".", color=PALE, markersize=4, zorder=1)
    note = f"Arrows for {len(named)} of {len(tips):,} columns, and dots for {len(dots):,} more" if len(dots) else ""
    heading(axes, "Correlation circle", note)
    draw_arrows(axes, tips[named], BLUE)
    write_names(axes, tips[named], [scene.columns[column] for column in named], arrows=True)


def plane_axes(figure: Figure, plane: Plane) -> Axes:
    axes = figure.add_subplot(xlabel=plane.titles[0], ylabel=plane.titles[1])
    axes.axhline(0, color=PALE, linewidth=0.6, zorder=0)
    axes.axvline(0, color=PALE, linewidth=0.6, zorder=0)
    return axes


def arrow_columns(plane: Plane) -> list[int]:
    """The columns with the longest arrows. Where not all fit, one stands for those that end near it."""
    tips = plane.correlations
    length = np.hypot(*tips.T)
    left = np.argsort(-length, kind="stable")[: np.count_nonzero(~np.isnan(length))]
    if len(left) <= _ARROWS:
        return [int(column) for column in left]
    chosen: list[int] = []
    while len(left) and len(chosen) < _ARROWS - 3:
        chosen.append(int(left[0]))
        left = left[np.hypot(*(tips[left] - tips[left[0]]).T) > 0.2 * length[chosen[0]]]
    return chosen


def draw_arrows(axes: Axes, tips: Matrix, color: str) -> None:
    style = {"arrowstyle": "-|>", "color": color, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 9}
    for x, y in tips:
        axes.annotate("", (x, y), (0, 0), arrowprops=style).set_in_layout(False)


def _grid(figure: Figure, scene: Scene) -> None:
    found, shown = scene.loadings, scene.leading_columns(_GRID_ROWS)
    cells = found.correlations[shown]
    figure.set_figheight(1.3 + 0.22 * len(shown))
    axes = figure.add_subplot(frame_on=False)
    axes.pcolormesh(cells, cmap="RdBu", vmin=-1.4, vmax=1.4, edgecolors="white", linewidth=0.5)
    for (row, place), value in np.ndenumerate(cells):
        color = "white" if abs(value) > 0.8 else INK
        axes.text(place + 0.5, row + 0.5, fixed(value), ha="center", va="center", size=8, color=color, in_layout=False)
    titles = [f"{name}\n{percent(ratio)}" for name, ratio in zip(found.names, found.ratios, strict=True)]
    axes.set_xticks(np.arange(len(titles)) + 0.5, titles, size=8)
    axes.set_yticks(np.arange(len(shown)) + 0.5, [short(scene.columns[column]) for column in shown])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    note = f"The leading {len(shown)} of {len(scene.columns):,} columns" if len(shown) < len(scene.columns) else ""
    heading(axes, "Loadings: correlations with each component", note, _first(len(titles), scene))


def _curves(figure: Figure, scene: Scene) -> None:
    """Columns named by numbers, such as wavelengths, have an order. So each component is a curve along them."""
    found, width = scene.loadings, len(scene.columns)
    shown = min(len(found.names), _CURVES)
    figure.set_figheight(1.4 + shown)
    panels = figure.subplots(shown, sharex=True, squeeze=False)[:, 0]
    starts = np.arange(0, width, width // _CURVE_STEPS + 1)
    for axes, name, ratio, curve in zip(panels, found.names, found.ratios, found.correlations.T, strict=False):
        # The band from each stretch's least to its greatest keeps every peak, however many columns there are.
        axes.fill_between(starts, np.fmin.reduceat(curve, starts), np.fmax.reduceat(curve, starts), color=BLUE, lw=1.2)
        axes.set(ylabel=f"{name}\n{percent(ratio)}", ylim=(-1.1, 1.1), yticks=[-1, 0, 1])
        axes.grid(axis="y")
    ticks = np.linspace(0, width - 1, 5).round().astype(int)
    panels[-1].set_xticks(ticks, [short(scene.columns[tick], 10) for tick in ticks])
    panels[-1].set_xlabel("Column")
    heading(panels[0], "Loadings: correlations with each component", _first(shown, scene))


def _first(shown: int, scene: Scene) -> str:
    return f"The first {shown} of {count(scene.kept, 'kept component')}" if shown < scene.kept else ""
