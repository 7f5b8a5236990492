"""A model as a versioned document of builtins and arrays, and back. The store and the export both hold one.

Version 2 only adds members to version 1, and a member is written only when it differs from its default. So a model
that uses nothing new is still a document of version 1, which every release opens.
"""

from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model

from app.core.pca import PCA
from app.core.summary import Summary
from app.model.encoder import Encoder
from app.model.levels import Levels
from app.model.model import LISTED_OPTIONS, Count, Model, Record
from app.model.spec import Spec, from_all, stored_fields

Document = dict[str, Any]

FORMAT_VERSION = 2

# For each version whose documents the next cannot read as they are, the change that makes them so.
_UPGRADES: dict[int, Callable[[Document], Document]] = {}

_VERSION_1_FACTS = (
    *("id", "created_at", "description", "parents", "n_samples", "n_rows_dropped", "n_values_filled", "columns"),
    *("label_columns", "unnamed_width", "requested_components", "variance_threshold", "selection", "scaling"),
    *("whiten", "missing", "na_values", "warnings"),
)

# Stored names, each with the attribute that it holds.
PCA_ARRAYS = {
    "mean": "mean",
    "mean_remainder": "mean_remainder",
    "scale": "scale",
    "deviation": "std",
    "eigenvalues": "eigenvalues",
    "components": "components",
}
_PCA_NUMBERS = {"effective_count": "n_effective", "total_variance": "total"}
MARGINALS = ("column_mean", "column_deviation")
SUMMARY_ARRAYS = {"origin": "origin", "offset": "offset", "spread": "scatter_or_factor"}
SUMMARY_NUMBERS = {"weight_sum": "weight_sum", "weight_squares": "weight_squares"}


def _declared(kind: type[BaseModel]) -> dict[str, Any]:
    """Fields for `create_model`, under their stored names. Only what version 1 lacks, or lets be null, is optional."""
    fields: dict[str, Any] = {}
    for name, stored in stored_fields(kind).items():
        field = kind.model_fields[name]
        # A list that grows from parent to child may pass the length that one request is held to.
        annotation = field.annotation if stored.inherit is from_all else field.rebuild_annotation()
        is_required = stored.key in _VERSION_1_FACTS and field.default is not None
        fields[stored.key] = annotation, ... if is_required else field.default
    return fields


_FACTS: dict[str, Any] = {
    **_declared(Record),
    **_declared(Spec),
    "n_samples": Count,
    "columns": list[str],
    "levels": (Levels, {}),
    **dict.fromkeys(_PCA_NUMBERS, (Annotated[float, Field(gt=0)] | None, None)),
}
# Generated clients have a class of this name.
Metadata = create_model(
    "Metadata",
    __doc__="Everything about a model but its arrays.",
    __config__=ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True),
    **_FACTS,
)


def to_document(model: Model) -> Document:
    """`format_version`, `facts`, and the `pca`'s arrays."""
    pca = model.pca
    facts = _by_key(model.record) | _by_key(model.spec) | _picked(pca, _PCA_NUMBERS)
    facts |= {"n_samples": pca.n_samples, "columns": model.columns, "levels": model.encoder.levels}
    facts |= {"warnings": list(map(asdict, model.record.warnings))}
    facts |= {"limits": model.record.limits and model.record.limits.model_dump()}
    added = {key: value for key, value in facts.items() if key not in _VERSION_1_FACTS and value != _defaults()[key]}
    arrays = _picked(pca, PCA_ARRAYS) | dict(zip(MARGINALS, model.marginals or (), strict=False))
    return {
        "format_version": FORMAT_VERSION if added or facts["missing"] == "estimate" else 1,
        "facts": {key: facts[key] for key in _VERSION_1_FACTS} | added,
        "pca": {"n_samples": pca.n_samples, "whiten": pca.whiten} | arrays,  # version 1 has these two here as well
    }


def from_document(document: Document) -> Model:
    for version in range(document["format_version"], FORMAT_VERSION):
        document = _UPGRADES.get(version, dict)(document)
    facts, arrays = dict(Metadata.model_validate(document["facts"])), document["pca"]
    record = Record.model_construct(**{name: facts[stored.key] for name, stored in stored_fields(Record).items()})
    spec = Spec.model_construct(**{name: facts[stored.key] for name, stored in stored_fields(Spec).items()})
    numeric = facts["columns"][: len(facts["columns"]) - sum(map(len, facts["levels"].values()))]
    pca = PCA(
        n_samples=facts["n_samples"],
        whiten=spec.whiten,
        center=spec.center,
        **_attributes(arrays, PCA_ARRAYS),
        **_attributes(facts, _PCA_NUMBERS),
    )
    marginals = None if spec.center else (arrays[MARGINALS[0]], arrays[MARGINALS[1]])
    return Model(record, spec, Encoder.of(spec, numeric, facts["levels"]), pca, marginals)


def summary_to_document(summary: Summary) -> Document:
    return {"count": summary.count} | _picked(summary, SUMMARY_NUMBERS | SUMMARY_ARRAYS)


def summary_from_document(document: Document) -> Summary:
    return Summary(count=document["count"], **_attributes(document, SUMMARY_ARRAYS | SUMMARY_NUMBERS))


def completed_overview(stored: dict[str, Any]) -> dict[str, Any]:
    """An overview with whatever the release that stored it did not know of."""
    return _OVERVIEW_DEFAULTS | stored


_OVERVIEW_DEFAULTS = {"expires_at": None, "growable": True} | {
    name: Spec.model_fields[name].default for name in LISTED_OPTIONS
}


@cache
def _defaults() -> dict[str, Any]:
    return {key: field.default for key, field in Metadata.model_fields.items()}


def _by_key(values: BaseModel) -> dict[str, Any]:
    return {stored.key: getattr(values, name) for name, stored in stored_fields(type(values)).items()}


def _picked(source: object, names: dict[str, str]) -> dict[str, Any]:
    return {key: value for key, name in names.items() if (value := getattr(source, name)) is not None}


def _attributes(members: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {name: members.get(key) for key, name in names.items()}
