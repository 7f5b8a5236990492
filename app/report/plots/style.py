"""How every plot looks."""

from typing import Any

from matplotlib.axes import Axes

# Okabe and Ito's colours, which stay apart under colour blindness, then three of Paul Tol's. Shapes do so in grey.
COLORS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000", "#332288", "#999933", "#882255"]
MARKERS = "os^DvPX*<>"
BLUE, RED, INK, GREY, PALE = COLORS[0], COLORS[5], "#1f2933", "#6b7480", "#bcc3cb"

WIDTH = 5.4  # inches: small, so that the lettering is still legible at a phone's width

SETTINGS: dict[Any, Any] = {
    "figure.figsize": (WIDTH, 3.8),
    "figure.dpi": 72,  # so that a pixel is a point while things are measured
    "savefig.dpi": 200,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "text.color": INK,
    "text.hinting": "no_hinting",
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "pca-service",  # or else the ids in an SVG are random
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e8ebee",
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "legend.borderpad": 0.7,
    "legend.title_fontsize": 9,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.4,
}


def heading(axes: Axes, title: str, *notes: str) -> None:
    """The title, and under it whatever the plot leaves out."""
    assert axes.figure
    axes.figure.suptitle(title, x=0.012, ha="left", size=11, weight="bold")
    axes.set_title("\n".join(filter(None, notes)), size=8.5, color=GREY)
