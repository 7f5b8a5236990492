"""A model as a versioned document of builtins and arrays, and back. The store and the export both hold one."""

from typing import Any

from app.core.pca import PCA
from app.core.regression import Regression
from app.core.summary import Summary
from app.model.encoder import Encoder
from app.model.metadata import EARLIER_VALUES, Metadata, upgraded
from app.model.metadata import FORMAT_VERSION as FORMAT_VERSION
from app.model.model import LISTED_OPTIONS, Model, Record
from app.model.spec import Spec

Document = dict[str, Any]

# Stored names, each with the attribute that it holds.
PCA_ARRAYS = {
    "mean": "mean",
    "mean_remainder": "mean_remainder",
    "scale": "scale",
    "deviation": "std",
    "eigenvalues": "eigenvalues",
    "components": "components",
}
ROTATION = {"rotation": "rotation"}
REGRESSION_ARRAYS = {"coefficients": "coefficients", "intercepts": "intercepts"}
_PCA_NUMBERS = {"effective_count": "n_effective", "total_variance": "total"}
MARGINALS = ("column_mean", "column_deviation")
SUMMARY_ARRAYS = {"origin": "origin", "offset": "offset", "spread": "scatter_or_factor"}
SUMMARY_NUMBERS = {"weight_sum": "weight_sum", "weight_squares": "weight_squares"}


def to_document(model: Model) -> Document:
    """`format_version`, the metadata as `facts`, and the `pca`'s arrays."""
    pca, encoder, regression = model.pca, model.encoder, model.regression
    members = dict(model.record) | dict(model.spec) | _picked(pca, _PCA_NUMBERS)
    members["requested_components"] = members.pop("n_components")
    metadata = Metadata(
        **members,
        n_samples=pca.n_samples,
        columns=model.columns,
        read_columns=encoder.whole_row or [],
        levels=encoder.all_levels,
        cv_rmse=list(regression.cv_rmse) if regression else [],
    )
    arrays = _picked(pca, PCA_ARRAYS | ROTATION) | dict(zip(MARGINALS, model.marginals or (), strict=False))
    arrays |= _picked(regression, REGRESSION_ARRAYS) if regression else {}
    return {"format_version": FORMAT_VERSION, "facts": metadata.model_dump(), "pca": arrays}


def from_document(document: Document) -> Model:
    return model_of(Metadata.model_validate(upgraded(document["facts"], document["format_version"])), document["pca"])


def model_of(metadata: Metadata, arrays: Document) -> Model:
    members: dict[str, Any] = dict(metadata) | {"n_components": metadata.requested_components}
    record = Record.model_construct(**{name: members[name] for name in Record.model_fields})
    spec = Spec.model_construct(**{name: members[name] for name in Spec.model_fields})
    numeric = metadata.columns[: len(metadata.columns) - sum(len(metadata.levels[name]) for name in spec.categories)]
    encoder = Encoder.of(spec, numeric, metadata.levels, metadata.read_columns or None)
    pca = PCA(
        n_samples=metadata.n_samples,
        whiten=spec.whiten,
        center=spec.center,
        **_attributes(arrays, PCA_ARRAYS | ROTATION),
        **_attributes(members, _PCA_NUMBERS),
    )
    marginals = None if spec.center else (arrays[MARGINALS[0]], arrays[MARGINALS[1]])
    regression = None
    if target := encoder.target:
        regression = Regression(arrays["coefficients"], arrays["intercepts"], bool(target.classes), metadata.cv_rmse)
    return Model(record, spec, encoder, pca, marginals, regression)


def summary_to_document(summary: Summary) -> Document:
    return {"count": summary.count} | _picked(summary, SUMMARY_NUMBERS | SUMMARY_ARRAYS)


def summary_from_document(document: Document) -> Summary:
    return Summary(count=document["count"], **_attributes(document, SUMMARY_ARRAYS | SUMMARY_NUMBERS))


def completed_overview(stored: dict[str, Any]) -> dict[str, Any]:
    """An overview with whatever the release that stored it did not know of."""
    lacking = [name for name in ("expires_at", *LISTED_OPTIONS) if name not in stored]
    return {"growable": True} | {name: EARLIER_VALUES.get(name) for name in lacking} | stored


def _picked(source: object, names: dict[str, str]) -> dict[str, Any]:
    return {key: value for key, name in names.items() if (value := getattr(source, name)) is not None}


def _attributes(members: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    return {name: members.get(key) for key, name in names.items()}
