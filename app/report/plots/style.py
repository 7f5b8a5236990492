"""How every plot looks: its colours, fonts and heading, and names that do not cover each other."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from app.core.arrays import Matrix

# Okabe and Ito's colours, which stay apart under colour blindness, then three of Paul Tol's. Shapes do so in grey.
COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#332288", "#999933", "#882255"]
MARKERS = "os^DvPX*<>"
BLUE, RED, GREEN, INK, GREY, PALE = COLORS[0], COLORS[5], "#00664b", "#1f2933", "#6b7480", "#bcc3cb"

# A phone shows a plot about 340 px wide, so at this width a point is a pixel or more.
WIDTH = 4.6  # inches
TEXT_SIZE = 10  # points
FAR = 1e290  # Matplotlib's own arithmetic overflows not far beyond
SETTINGS = {"figure.figsize": (WIDTH, 3.5), "font.size": TEXT_SIZE, "text.color": INK, "axes.edgecolor": GREY}
_NOTE_LETTERS = 58  # that fit on one line

_TURNS = np.radians(range(-165, 181, 15))
_GAPS = (3, 9, 17, 27, 39, 53, 69)  # points
_PATCH = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
_LEADER = {"arrowstyle": "-", "color": GREY, "linewidth": 0.5, "shrinkA": 0, "shrinkB": 1}


def fallback_families(letters: set[str]) -> list[str]:
    """Installed fonts for the letters that Matplotlib's own lacks. Its cached list would miss any installed since."""
    own = FT2Font(font_manager.findfont("DejaVu Sans"))
    missing = {ord(letter) for letter in letters if letter.isalnum()} - own.get_charmap().keys()
    paths, families = font_manager.findSystemFonts() if missing else [], []
    for path in sorted(paths, key=lambda path: ("Serif" in path or "Mono" in path, "Regular" not in path, path)):
        with suppress(OSError, RuntimeError):  # a damaged file, or a font of bitmaps
            if missing and (found := set(filter((font := FT2Font(path)).get_char_index, missing))):
                if all(known.fname != path for known in font_manager.fontManager.ttflist):
                    font_manager.fontManager.addfont(path)
                missing -= found
                families.append(font.family_name)
    return families


def fix_layout(figure: Figure) -> None:
    """Lay the figure out, for good. Left to itself, Matplotlib would draw it an extra time to do that."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)
        for axes in figure.axes:
            axes.apply_aspect()


def heading(figure: Figure, title: str, *notes: str) -> None:
    """The title, and under it whatever the plot leaves out. The figure grows to make room for that."""
    lines = [line for note in notes for line in textwrap.wrap(note, _NOTE_LETTERS)]
    figure.set_figheight(figure.get_figheight() + 0.17 * len(lines))
    # The layout makes room only for a title, so the notes lie over blank lines of it.
    figure.suptitle(title + "\n " * len(lines), x=0.012, ha="left", size=TEXT_SIZE + 1, weight="bold")
    below = figure.transFigure + ScaledTranslation(0, -0.25, figure.dpi_scale_trans)
    figure.text(0.012, 1, "\n".join(lines), transform=below, va="top", size=TEXT_SIZE - 0.5, color=GREY)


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
        annotate = partial(axes.annotate, xy=tuple(point), textcoords="offset points", ha="center", va="center")
        annotate(name, xytext=centres[best] - spot, color=colors[own] if colors else INK, bbox=_PATCH)
        if gaps[best] > _GAPS[0]:
            annotate("", xytext=ways[best] * gaps[best], arrowprops=_LEADER)
