"""The plots. Only this package imports Matplotlib, and only one thread at a time may use it."""

import io
import warnings

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from app.report.plots import alarms, columns, counts, rows
from app.report.plots.style import SETTINGS, fallback_families, fix_layout
from app.report.scene import ImageFormat, Scene

_HARMLESS = "Glyph .* missing|Matplotlib currently does not support|constrained_layout not applied"
_PLOTS = {
    "scree": counts.scree,
    "cumulative": counts.cumulative,
    "loadings": columns.loadings,
    "correlation-circle": columns.correlation_circle,
    "scores": rows.scores,
    "biplot": rows.biplot,
    "anomalies": alarms.control_charts,
    "t2-q": alarms.t2_against_q,
    "contributions": alarms.contributions,
    "cross-validation": counts.cross_validation,
    "predictions": rows.predictions,
    "recall": counts.recall,
}


def draw(kind: str, scene: Scene, image: ImageFormat) -> bytes:
    families = {"font.family": ["sans-serif", *fallback_families(scene.letters())]}
    with matplotlib.style.context(["default", SETTINGS | families]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", _HARMLESS)
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        _PLOTS[kind](figure, scene)
        fix_layout(figure)
        picture = io.BytesIO()
        figure.savefig(picture, format=image, metadata={"Date": None} if image == "svg" else None)
    return picture.getvalue()
