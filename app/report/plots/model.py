"""Plots of a model: what each number of components holds or achieves, and how the columns relate to them."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from app.report.plots.style import BLUE, GREEN, GREY, INK, PALE, RED, WIDTH, heading, write_names
from app.report.scene import GRID_ROWS, NAME_LETTERS, Plane, Scene
from app.report.wording import amount, counted, fixed, is_number, percent, short, shortened

_FEW = 40  # components that can each have a mark of their own
_GRID_COLUMNS = 6
_CURVES = 4
_CURVE_STEPS = 600
_DOTS = 1000


def scree(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, "Scree plot", scene.elbow)
    kept = scene.kept
    for start, stop, color, label in (0, kept, BLUE, f"Kept: {scene.kept:,}"), (kept, shown, PALE, "Left out"):
        if start < stop and shown <= _FEW:
            axes.bar(np.arange(start, stop) + 1, scene.ratios[start:stop], color=color, label=label)
        elif start < stop:
            axes.stairs(scene.ratios[start:stop], np.arange(start, stop + 1) + 0.5, fill=True, color=color, label=label)
    if scene.elbow:
        axes.axvline(scene.elbow + 0.5, color=RED, linestyle="--", label=f"Elbow: after {scene.elbow:,}")
    axes.set_ylabel(f"Share of the {scene.variance}")
    figure.legend(loc="outside lower center", ncols=3)


def cumulative(figure: Figure, scene: Scene) -> None:
    axes, shown = _frame(figure, scene, f"Cumulative {scene.variance}", scene.needed)
    running = np.cumsum(scene.ratios)
    axes.plot(np.arange(shown) + 1, running[:shown], color=GREY, marker="." if shown <= _FEW else "")
    held = running[scene.kept - 1]
    axes.plot(scene.kept, held, "o", color=BLUE, markersize=8, label=f"Kept: {scene.kept:,}, with {percent(held)}")
    needed = counted(scene.needed, "component") if scene.needed else f"more than {scene.kept:,}"
    label = f"{scene.threshold * 100:.10g}% takes {needed}"
    axes.axhline(scene.threshold, color=RED, linestyle="--", label=label, zorder=1)
    axes.set(ylabel="Share so far", ylim=(0, 1.04))
    figure.legend(loc="outside lower center")


def _frame(figure: Figure, scene: Scene, title: str, landmark: int | None) -> tuple[Axes, int]:
    """Axes over the first components, well past the landmark and the kept ones; and how many those are."""
    total = len(scene.ratios)
    shown = total if total <= _FEW else min(total, max(30, max(landmark or 0, scene.kept) * 3 // 2))
    axes = figure.add_subplot(xlabel="Component", xlim=(0.4 - shown / 100, shown * 1.01 + 0.6))
    note = f"The first {shown:,} of {scene.possible:,} components" if shown < scene.possible else ""
    if total < scene.possible:
        note += f". The others are unknown, and hold {percent(max(1 - scene.ratios.sum(), 0))} together"
    heading(figure, title, note)
    axes.xaxis.set_major_locator(MaxNLocator(15 if shown < 15 else 6, steps=[1, 2, 5], integer=True, min_n_ticks=1))
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter(lambda share, _: f"{share * 100:g}%")
    axes.grid(axis="y")
    return axes, shown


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


def recall(figure: Figure, scene: Scene) -> None:
    counts, shares = list(scene.recall), list(scene.recall.values())
    axes = figure.add_subplot(xlabel="Components", ylabel="Nearest neighbours kept", xscale="log", ylim=(0, 1.04))
    axes.plot(counts, shares, "o-", color=BLUE)
    axes.set_xticks(ticks := [n for n in counts if n * 1.4 < counts[-1]] + counts[-1:], map(str, ticks))
    axes.minorticks_off()
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    heading(figure, f"Recall: {percent(shares[-1])} at {counts[-1]:,}", "Of each row's 10 nearest by cosine")


def loadings(figure: Figure, scene: Scene) -> None:
    are_numbered = scene.vector or all(map(is_number, scene.columns))
    (_curves if are_numbered and len(scene.columns) > GRID_ROWS else _grid)(figure, scene)


def correlation_circle(figure: Figure, scene: Scene) -> None:
    figure.set_figheight(WIDTH - 0.2)
    axes = plane_axes(figure, scene.plane)
    axes.set(xlim=(-1.3, 1.3), ylim=(-1.2, 1.2), xticks=np.linspace(-1, 1, 5), yticks=np.linspace(-1, 1, 5))
    axes.set_aspect("equal")
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY))
    tips, named = scene.plane.correlations, scene.plane.arrows
    others = np.setdiff1d(np.flatnonzero(~np.isnan(tips[:, 0])), named)
    dots = others[:: len(others) // _DOTS + 1]
    axes.plot(*tips[dots].T, ".", color=PALE, markersize=4, zorder=1)
    note = f"Arrows for {len(named)} of {len(tips):,} columns, and dots for {len(dots):,} more" if len(dots) else ""
    title = "Correlation circle" if scene.centred else "Circle of cosines"
    heading(figure, title, note, *arrow_notes(scene))
    draw_arrows(axes, scene, BLUE)


def plane_axes(figure: Figure, plane: Plane) -> Axes:
    axes = figure.add_subplot(xlabel=plane.titles[0], ylabel=plane.titles[1])
    axes.axhline(0, color=PALE, linewidth=0.6, zorder=0)
    axes.axvline(0, color=PALE, linewidth=0.6, zorder=0)
    return axes


def draw_arrows(axes: Axes, scene: Scene, color: str, longest: float | None = None) -> None:
    """Named arrows for the leading columns, and dashed ones for the supplementary columns. This fixes the layout."""
    columns, extra = scene.plane.arrows, [label[scene.plane.axes] for label in scene.supplementary.values()]
    tips = np.vstack([*extra, scene.plane.correlations[columns]])
    tips *= longest / max(np.abs(tips).max(), 1e-9) if longest else 1
    for place, (x, y) in enumerate(tips):
        shade, line = (GREEN, "--") if place < len(extra) else (color, "-")
        axes.plot([0, x], [0, y], line, color=shade, linewidth=0.9, scalex=False, scaley=False, zorder=3)
        head = {"arrowstyle": "-|>", "color": shade, "linewidth": 0.9, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 9}
        axes.annotate("", (x, y), (0.99 * x, 0.99 * y), arrowprops=head).set_in_layout(False)
    names = [*shortened(scene.supplementary, NAME_LETTERS), *(scene.plot_names[column] for column in columns)]
    write_names(axes, tips, names, arrows=True, colors=[GREEN] * len(extra) + [INK] * len(columns))


def arrow_notes(scene: Scene) -> list[str]:
    oblique = f"The components correlate at {fixed(scene.plane.between)}, so angles mislead"
    dashed = "Dashed: correlations of labels, which were not fitted"
    return [oblique if scene.loadings.is_oblique else "", dashed if scene.supplementary else ""]


def _grid(figure: Figure, scene: Scene) -> None:
    found, shown = scene.loadings, scene.leading_columns(GRID_ROWS)
    cells = found.pattern[shown, :_GRID_COLUMNS]
    figure.set_figheight(1.1 + 0.23 * len(shown))
    axes = figure.add_subplot(frame_on=False)
    axes.pcolormesh(cells, cmap="RdBu", vmin=-1.4, vmax=1.4, edgecolors="white", linewidth=0.5)
    for (row, place), value in np.ndenumerate(cells):
        color = "white" if abs(value) > 0.8 else INK
        axes.text(place + 0.5, row + 0.5, fixed(value), ha="center", va="center", color=color, in_layout=False)
    titles = [f"{found.names[place]}\n{percent(found.ratios[place])}" for place in range(cells.shape[1])]
    axes.set_xticks(np.arange(len(titles)) + 0.5, titles)
    axes.set_yticks(np.arange(len(shown)) + 0.5, [scene.plot_names[column] for column in shown])
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    axes.invert_yaxis()
    note = f"The leading {len(shown)} of {len(scene.columns):,} columns" if len(shown) < len(scene.columns) else ""
    heading(figure, f"Loadings: {scene.correlations}", note, _first(len(titles), scene))


def _curves(figure: Figure, scene: Scene) -> None:
    """Columns named by numbers, such as wavelengths or a vector's elements. Each component is a curve along them."""
    found, width = scene.loadings, len(scene.columns)
    shown = min(len(found.names), _CURVES)
    figure.set_figheight(1.4 + shown)
    panels = figure.subplots(shown, sharex=True, squeeze=False)[:, 0]
    starts = np.arange(0, width, width // _CURVE_STEPS + 1)
    for axes, name, ratio, curve in zip(panels, found.names, found.ratios, found.pattern.T, strict=False):
        # The band from each stretch's least to its greatest keeps every peak, however many columns there are.
        axes.fill_between(starts, np.fmin.reduceat(curve, starts), np.fmax.reduceat(curve, starts), color=BLUE, lw=1.2)
        axes.set(ylabel=f"{name}\n{percent(ratio)}", ylim=(-1.1, 1.1), yticks=[-1, 0, 1])
        axes.grid(axis="y")
    ticks = np.linspace(0, width - 1, 5).round().astype(int)
    panels[-1].set_xticks(ticks, [str(tick) if scene.vector else short(scene.columns[tick], 8) for tick in ticks])
    panels[-1].set_xlabel(f"Element of {short(scene.vector, 24)}" if scene.vector else "Column")
    heading(figure, f"Loadings: {scene.correlations}", _first(shown, scene))


def _first(shown: int, scene: Scene) -> str:
    return f"The first {shown} of {counted(scene.kept, 'kept component')}" if shown < scene.kept else ""
