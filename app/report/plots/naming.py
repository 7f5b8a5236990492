"""Writing names beside points, so that none covers another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.text import Text

from app.core.arrays import Matrix
from app.report.plots.style import GREY, INK, fix_layout

_TURNS = np.radians(range(-165, 181, 15))
_GAPS = (3, 9, 17, 27, 39, 53, 69)  # points
_PATCH = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
_LEADER = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}


def write_names(
    axes: Axes, points: Matrix, names: list[str], *, arrows: bool = False, colors: Sequence[str] = ()
) -> None:
    """Each name in turn takes the best free place near its point, or is left out. This fixes the figure's layout."""
    figure = axes.get_figure(root=True)
    assert figure
    fix_layout(figure)
    spots, origin = axes.transData.transform(points), axes.transData.transform((0, 0))
    frame = axes.get_window_extent().get_points()
    marks = np.concatenate([spots, *(origin + (spots - origin) * part for part in np.arange(0.1, 1, 0.05) if arrows)])
    gaps, turns = (grid.ravel() for grid in np.meshgrid(_GAPS if arrows else _GAPS[:3], _TURNS, indexing="ij"))
    taken = np.empty((0, 4))  # the centre and half the size of each name so far

    for own, (point, spot, name) in enumerate(zip(points, spots, names, strict=True)):
        half = np.array(Text(text=name, figure=figure).get_window_extent().size) / 2 + (1.5, 0.8)
        angles = np.arctan2(*(spot - origin)[::-1]) * arrows + turns
        ways = np.column_stack([np.cos(angles), np.sin(angles)])
        centres = spot + ways * gaps[:, np.newaxis] + np.clip(ways * 2, -1, 1) * half
        free = ((centres - half >= frame[0]) & (centres + half <= frame[1])).all(axis=1)
        free &= ~(np.abs(centres[:, np.newaxis] - taken[:, :2]) < half + taken[:, 2:]).all(axis=2).any(axis=1)
        if not free.any():
            continue
        covered = (np.abs(centres[:, np.newaxis] - marks) < half + 1).all(axis=2).sum(axis=1)
        apart = np.linalg.norm((np.abs(centres[:, np.newaxis] - spots) - half).clip(min=0), axis=2)
        misread = apart.min(axis=1) < apart[:, own]  # as the name of a nearer point
        best = np.where(free, gaps + 4 * np.abs(turns) + 15 * covered + 25 * misread, np.inf).argmin()
        taken = np.vstack([taken, [*centres[best], *half]])
        place: dict[str, Any] = {"xy": tuple(point), "textcoords": "offset points"}
        axes.annotate(
            name,
            xytext=centres[best] - spot,
            color=colors[own] if colors else INK,
            ha="center",
            va="center",
            bbox=_PATCH,
            **place,
        )
        if gaps[best] > _GAPS[0]:
            axes.annotate("", xytext=ways[best] * gaps[best], arrowprops=_LEADER, **place)
