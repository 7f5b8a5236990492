"""The plots. Only this package imports Matplotlib, and only one thread at a time may use it."""

import io
import warnings

import matplotlib.style
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from app.report.plots import alarms, columns, rows, variance
from app.report.plots.style import SETTINGS, fallback_families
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
}


def draw(kind: str, scene: Scene, answer_format: ImageFormat) -> bytes:
    families = {"font.family": ["sans-serif", *fallback_families(scene.letters())]}
    with matplotlib.style.context(["default", SETTINGS | families]), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing|Matplotlib currently does not support|constrained_layout not applied"
        )
        figure = Figure(layout="constrained")
        FigureCanvasAgg(figure)
        _PLOTS[kind](figure, scene)
        picture = io.BytesIO()
        figure.savefig(picture, format=answer_format, metadata={"Date": None} if answer_format == "svg" else None)
    return picture.getvalue()
