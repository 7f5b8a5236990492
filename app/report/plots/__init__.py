"""The plots. Only this package imports Matplotlib, and only one thread at a time may use it."""

import io
import warnings
from typing import Any

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from app.report.plots import model, rows
from app.report.plots.style import SETTINGS, fallback_families, fix_layout
from app.report.scene import ImageFormat, Scene

_HARMLESS = "Glyph .* missing|Matplotlib currently does not support|constrained_layout not applied"
_MODEL = model.scree, model.cumulative, model.cross_validation, model.recall, model.loadings, model.correlation_circle
_ROWS = rows.scores, rows.biplot, rows.predictions, rows.anomalies, rows.t2_q, rows.contributions
_PLOTS = {plot.__name__.replace("_", "-"): plot for plot in (*_MODEL, *_ROWS)}  # by their kind


def draw(kind: str, scene: Scene, image: ImageFormat) -> bytes:
    settings: Any = SETTINGS | {"font.family": ["sans-serif", *fallback_families(scene.letters())]}
    with matplotlib.style.context(["default", "app.report.plots.common", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _HARMLESS)
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        _PLOTS[kind](figure, scene)
        fix_layout(figure)
        picture = io.BytesIO()
        figure.savefig(picture, format=image, metadata={"Date": None} if image == "svg" else None)
    return picture.getvalue()
