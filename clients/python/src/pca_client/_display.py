"""What shows itself in a notebook."""

import os
from collections.abc import Mapping
from html import escape
from itertools import accumulate
from pathlib import Path
from typing import Any

_MOST_COMPONENTS = 20


class Plot(bytes):
    """An SVG or a PNG image."""

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_bytes(self)

    @property
    def format(self) -> str:
        return "png" if self.startswith(b"\x89PNG") else "svg"

    def __repr__(self) -> str:
        return f"<Plot: {len(self):,} bytes of {self.format.upper()}>"

    def _repr_png_(self) -> bytes | None:
        return bytes(self) if self.format == "png" else None

    def _repr_svg_(self) -> str | None:
        return self.decode() if self.format == "svg" else None


class Report(str):
    """An HTML page that needs no other file."""

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Report: {len(self):,} characters of HTML>"

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and the notebook's stay apart."""
        style = "width: 100%; height: 50em; border: 0"
        return f'<iframe title="PCA report" sandbox style="{style}" srcdoc="{escape(self)}"></iframe>'


def model_html(info: Mapping[str, Any]) -> str:
    """The variance table, and the warnings of the fit."""
    ratios = info["explained_variance_ratio"][:_MOST_COMPONENTS]
    figures = zip(component_names(info), info["explained_variance"], ratios, accumulate(ratios), strict=False)
    rows = "".join(
        f"<tr><th>{name}</th><td>{variance:.4g}</td><td>{ratio:.1%}</td><td>{total:.1%}</td></tr>"
        for name, variance, ratio, total in figures
    )
    notices = "".join(f"<li>{escape(notice['message'])}</li>" for notice in info["warnings"])
    return (
        f"<p><code>{escape(info['id'])}</code>: {info['n_components']} components of {info['n_samples']:,} rows and "
        f"{len(info['columns']):,} columns, with {info['retained_variance_ratio']:.1%} of the variance</p>"
        f"<table><tr><th></th><th>Variance</th><th>Share</th><th>Cumulative</th></tr>{rows}</table><ul>{notices}</ul>"
    )


def component_names(info: Mapping[str, Any]) -> list[str]:
    prefix = "PC" if info.get("rotation") in (None, "none") else "RC"
    return [f"{prefix}{number}" for number in range(1, info["n_components"] + 1)]
