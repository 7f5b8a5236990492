"""The plots. Only this package imports Matplotlib, and only one thread at a time may use it."""

import io
import warnings

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from app.report.plots import alarms, columns, quality, rows, variance
from app.report.plots.style import SETTINGS, fallback_families, fix_layout
from app.report.scene import ImageFormat, Scene

_PLOTS = {
    "scree": variance.scree,
    "cumulative": variance.cumulative,
    "loadings": columns.loadings,
    "correlation-circle": columns.correlation_circle,
    "scores": rows.scores,
    "biplot": rows.biplot,
    "anomalies": alarms.control_charts,
    "t2-q": alarms.t2_against_q,
    "contributions": alarms.contributions,
    "cross-validation": quality.cross_validation,
    "predictions": quality.predictions,
    "recall": quality.recall,
}


def draw(kind: str, scene: Scene, image: ImageFormat) -> bytes:
    families = {"font.family": ["sans-serif", *fallback_families(scene.letters())]}
    with matplotlib.style.context(["default", SETTINGS | families]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout not applied"
        )
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        _PLOTS[kind](figure, scene)
        fix_layout(figure)
        picture = io.BytesIO()
        figure.savefig(picture, format=image, metadata={"Date": None} if image == "svg" else None)
    return picture.getvalue()
