"""Rows as points, coloured by a label: by group, or along a scale if it holds many numbers."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from app.core.arrays import Matrix
from app.report.plots.style import BLUE, COLORS, MARKERS, PALE
from app.report.scene import MOST_GROUPS, Cloud
from app.report.wording import counted, is_number, short, shortened

_LEGEND_LETTERS = 52  # that fit on one line
_BOOST = {"o": 1, "s": 0.9, "D": 0.9, "*": 1.5}  # so that the shapes look equally large


def draw_points(figure: Figure, cloud: Cloud, panels: Sequence[tuple[Axes, Matrix]]) -> dict[str, str]:
    """The cloud in each panel, at the places given, with one key for all. Returns each group's colour."""
    labels = cloud.labels[cloud.color_by] if cloud.color_by else []
    sizes = Counter(filter(None, labels))
    size = float(np.interp(len(cloud.numbers), [50, 300, 2000], [5.5, 4.5, 3.4]))
    if not sizes or _are_names(sizes):
        for axes, places in panels:
            axes.plot(*places.T, "o", color=BLUE, markersize=size, markeredgewidth=0, alpha=0.7)
        return {}

    title = short(cloud.color_by or "", 32)
    if _is_scale(sizes):
        shades = np.array([float(label) if label and is_number(label) else np.nan for label in labels])
        for axes, places in panels:
            axes.plot(*places[np.isnan(shades)].T, "x", color=PALE, markersize=size)
            dots = axes.scatter(places[:, 0], places[:, 1], c=shades, s=size**2, linewidths=0, cmap="viridis")
        figure.colorbar(dots, ax=[axes for axes, _ in panels], label=title, aspect=25, shrink=0.7, pad=0.02)
        return {}

    named = sorted(sorted(sizes, key=lambda label: (-sizes[label], label))[:MOST_GROUPS], key=_natural)
    groups = [
        (name, np.array([label == other for other in labels]), color, marker, 2)
        for label, name, color, marker in zip(named, shortened(named, 24), COLORS, MARKERS, strict=False)
    ]
    if (rest := np.array([bool(label) and label not in named for label in labels])).any():
        groups.append((counted(len(sizes) - len(named), "other"), rest, PALE, "o", 1))
    if (blank := np.array([not label for label in labels])).any():
        groups.append(("(no value)", blank, PALE, "X", 1))
    for axes, places in panels:
        handles = [
            axes.plot(*places[rows].T, marker, color=color, ms=size * _BOOST.get(marker, 1.2), zorder=layer)[0]
            for _, rows, color, marker, layer in groups
        ]
        for handle in handles:
            handle.set(markeredgewidth=0, alpha=0.8)
    names = [name for name, *_ in groups]
    lines = -(-len(names) // (_LEGEND_LETTERS // (_width(names) + 5)))
    figure.set_figheight(figure.get_figheight() + 0.21 * (lines + 1))
    legend = figure.legend(
        handles,
        [" "] * len(names),
        title=title,
        loc="outside lower center",
        ncols=-(-len(names) // lines),
        markerscale=6 / size,
        handlelength=1,
    )
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set_text(name)  # afterwards, since some releases of Matplotlib skip a name that starts with _
    return dict(zip(named, COLORS, strict=False))


def _are_names(sizes: Counter[str]) -> bool:
    """Whether the labels name single rows more than they group them."""
    return len(sizes) > max(MOST_GROUPS, sizes.total() / 2) and not _is_scale(sizes)


def _is_scale(sizes: Counter[str]) -> bool:
    return len(sizes) > MOST_GROUPS and sum(map(is_number, sizes)) >= 0.9 * len(sizes)


def _natural(label: str) -> tuple[float, str]:
    return float(label) if is_number(label) else np.inf, label


def _width(names: list[str]) -> int:
    """Of the longest name, in average letters."""
    wide = (sum(letter.isupper() or letter in "mw" or ord(letter) > 0x10FF for letter in name) for name in names)
    return max(len(name) + extra * 3 // 4 for name, extra in zip(names, wide, strict=True))
