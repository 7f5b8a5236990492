"""Score rows for how odd they are."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from app.core.anomalies import BLAMED_COLUMNS, DEFAULT_ALPHA, Anomalies, ControlLimits, control_limits, find_anomalies
from app.core.arrays import Matrix
from app.errors import Notice
from app.model.model import Missing, Model
from app.pipeline.scan import scan_for_model
from app.service.applying import Result, Step, write_rows
from app.service.context import Service
from app.service.options import AnomalyOptions
from app.tables.readers.formats import Upload
from app.tables.table import Labels
from app.tables.writers import AnswerFormat, Heading, Rows, writer_for

_BLAME = {"column": str, "contribution": float, "deviation": float}
_FLAT_COLUMNS = {"is_anomaly": bool, "t2_limit": float, "q_limit": float} | {
    f"top{rank}_{name}": kind for rank in range(1, BLAMED_COLUMNS + 1) for name, kind in _BLAME.items()
}


@dataclass(eq=False)
class AnomalyRows(Rows):
    """`values` holds T² and Q."""

    found: Anomalies
    limits: ControlLimits
    columns: list[str]

    def members(self) -> dict[str, Any]:
        return {"t2": self.found.t2, "q": self.found.q, "is_anomaly": self._verdicts, "top_columns": self._blame}

    def extras(self) -> list[list[Any]]:
        count = len(self.values)
        blame = [
            [top[rank][name] if rank < len(top) else None for top in self._blame]
            for rank in range(BLAMED_COLUMNS)
            for name in _BLAME
        ]
        return [self._verdicts, [self.limits.t2] * count, [self.limits.q] * count, *blame]

    @cached_property
    def _verdicts(self) -> list[Any]:
        verdicts = self.found.flagged.astype(object)
        verdicts[np.isnan(self.found.t2)] = None
        return list(verdicts)

    @cached_property
    def _blame(self) -> list[list[dict[str, Any]]]:
        found = self.found
        blame: list[list[dict[str, Any]]] = [[]] * len(self.values)
        arrays = np.flatnonzero(found.flagged), found.blamed, found.contributions, found.deviations
        for row, columns, shares, deviations in zip(*(array.tolist() for array in arrays), strict=True):
            blame[row] = [
                {"column": self.columns[column], "contribution": share, "deviation": None if math.isnan(sds) else sds}
                for column, share, sds in zip(columns, shares, deviations, strict=True)
                if share > 0
            ]
        return blame


def detect_anomalies(
    service: Service, model: Model, upload: Upload, options: AnomalyOptions, answer_format: AnswerFormat
) -> Result:
    scan = scan_for_model(upload.open, model.facts, options, service.settings)
    limits = limits_for(model, options)

    def compute(values: Matrix, labels: Labels) -> Rows:
        found = find_anomalies(model.pca, values, limits)
        return AnomalyRows(labels, np.column_stack([found.t2, found.q]), found, limits, model.facts.columns)

    step = Step(compute, missing_policy(model, options), model.pca.mean)
    writer = writer_for(
        answer_format, Heading(list(scan.selected.labels), ["t2", "q"], _FLAT_COLUMNS), upload.scratch.spool()
    )
    warnings = step.notices(write_rows(scan, step, writer, service.workers), scan)
    if limits.q is None:
        warnings = [
            *warnings,
            Notice(
                "no_q_limit",
                "The model leaves no variance out, so Q has no limit. Keep fewer components, or send q_limit.",
            ),
        ]
    head = {"model_id": model.id, "alpha": options.alpha or DEFAULT_ALPHA, "t2_limit": limits.t2, "q_limit": limits.q}
    return Result(model, writer, head, warnings)


def limits_for(model: Model, options: AnomalyOptions) -> ControlLimits:
    usual = control_limits(model.pca, options.alpha or DEFAULT_ALPHA)
    return ControlLimits(options.t2_limit or usual.t2, options.q_limit or usual.q)


def missing_policy(model: Model, options: AnomalyOptions) -> Missing:
    """A filled gap can hide the very fault that is sought, so only the request itself can ask for that."""
    return options.missing or ("drop" if model.facts.missing == "mean" else model.facts.missing)
