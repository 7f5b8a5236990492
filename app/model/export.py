"""The document as it is exported: flat JSON, which is checked member by member when it comes back."""

import re
from datetime import datetime
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from app.core.arrays import Matrix
from app.core.summary import Summary
from app.errors import InvalidInput, clip
from app.model.document import (
    MARGINALS,
    PCA_ARRAYS,
    REGRESSION_ARRAYS,
    ROTATION,
    SUMMARY_ARRAYS,
    SUMMARY_NUMBERS,
    Document,
    model_of,
    summary_from_document,
    summary_to_document,
    to_document,
)
from app.model.metadata import FORMAT_VERSION, Metadata, upgraded
from app.model.model import Model
from app.model.roles import ROLES
from app.model.spec import clashes

FORMAT = "pca-service-model"
MATRICES = ("components", "rotation", "coefficients", "spread")

_CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")
_MOST_CODES = 40


def to_export(model: Model, summary: Summary | None) -> Document:
    document = to_document(model)
    members = document["pca"] | (summary_to_document(summary) if summary else {})
    head = {"format": FORMAT, "format_version": document["format_version"], "model": document["facts"]}
    names = *PCA_ARRAYS, *ROTATION, *REGRESSION_ARRAYS, *MARGINALS, *SUMMARY_NUMBERS, *SUMMARY_ARRAYS
    return head | {name: members[name] for name in names if name in members}


def from_export(export: Document) -> tuple[Model, Summary | None]:
    """Its shapes and names are checked here; whether its numbers agree is for `core.imported`."""
    if export.get("format") != FORMAT or not _is_number(version := export.get("format_version", "")):
        raise invalid_export(f"it does not say that its format is '{FORMAT}', and which format_version")
    if version not in range(1, FORMAT_VERSION + 1):
        detail = f"The export has format_version {version}, but this release reads up to {FORMAT_VERSION}. Upgrade it."
        raise InvalidInput("invalid_export", detail)
    metadata = _metadata(export.get("model"), int(version))
    width, is_partial = len(metadata.columns), metadata.total_variance is not None
    names = [name for name in PCA_ARRAYS if name != "eigenvalues"] + [*MARGINALS] * (not metadata.center)
    arrays = {name: _array(export, name, width) for name in names}
    kept, most = len(arrays["components"]), min(metadata.n_samples - metadata.center, width)
    arrays["eigenvalues"] = _array(export, "eigenvalues", kept if is_partial else most)
    if kept > most or metadata.requested_components not in (None, kept):
        raise invalid_export("components must have a row for each that is kept")
    if is_partial != (metadata.solver == "truncated"):
        raise invalid_export("total_variance is for the truncated solver, which needs it")
    if metadata.rotation != "none":
        arrays["rotation"] = _array(export, "rotation", kept, rows=kept)
    if metadata.target_column:
        outputs = len(metadata.levels.get(metadata.target_column, [metadata.target_column]))
        arrays["coefficients"] = _array(export, "coefficients", outputs, rows=kept)
        arrays["intercepts"] = _array(export, "intercepts", outputs)
    model = model_of(metadata, arrays)
    _check_names(model, metadata)
    return model, None if is_partial else _summary(export, model)


def invalid_export(reason: str) -> InvalidInput:
    detail = f"The document is not a sound export: {reason}. Only an unchanged export can be imported."
    return InvalidInput("invalid_export", detail)


def _metadata(members: Any, version: int) -> Metadata:
    if isinstance(members, dict):  # a generated client may write null for a member that was absent
        unset = {name for name in Metadata.model_fields if members.get(name) is None}
        members = upgraded({name: value for name, value in members.items() if name not in unset}, version)
    try:
        metadata = Metadata.model_validate_json(orjson.dumps(members), strict=True)
        for time in filter(None, (metadata.created_at, metadata.expires_at)):
            datetime.fromisoformat(time)
    except ValidationError as error:
        first = error.errors()[0]
        raise invalid_export(f"{clip('.'.join(map(str, ('model', *first['loc']))))}: {first['msg']}") from None
    except ValueError:
        raise invalid_export("model.created_at or model.expires_at is not a time") from None
    except orjson.JSONEncodeError:
        raise invalid_export("model is nested too deeply") from None
    if metadata.n_samples < 2 or not metadata.columns:
        raise invalid_export("it needs two or more rows, and columns")
    if sum(map(bool, (metadata.requested_components, metadata.variance_threshold, metadata.selection))) != 1:
        raise invalid_export("it needs one of requested_components, variance_threshold and selection")
    if sorted(metadata.levels) != sorted(metadata.categorical_columns) or not all(metadata.levels.values()):
        raise invalid_export("model.levels must hold those of each of the categorical_columns")
    codes = {warning.code for warning in metadata.warnings}  # these are sent in a header
    if len(codes) > _MOST_CODES or not all(map(_CODE.fullmatch, codes)):
        raise invalid_export(f"model.warnings may hold {_MOST_CODES} codes, each of lower-case letters and underscores")
    return metadata


def _check_names(model: Model, metadata: Metadata) -> None:
    names, spec = [*model.columns, *model.spec.label_columns], model.spec
    if model.columns != metadata.columns or not all(model.columns) or len(set(names)) < len(names):
        raise invalid_export("it needs columns with distinct names, and last among them one for each level")
    read = model.encoder.read
    if len({*read}) < len(read) or not {*model.encoder.numeric} <= {*read}:
        raise invalid_export("model.read_columns must hold the columns of numbers, each once")
    for role in ROLES:
        if not {*role.columns(spec)} <= {*spec.label_columns}:
            raise invalid_export(f"model.label_columns must hold the {role.option}")
    for one, other, _ in clashes(spec):
        raise invalid_export(f"model.{one} and model.{other} cannot go together")


def _summary(export: Document, model: Model) -> Summary:
    count, width = model.pca.n_samples, model.encoder.joint_width
    members: dict[str, Any] = {name: _array(export, name, width, min(count - 1, width)) for name in SUMMARY_ARRAYS}
    for name in SUMMARY_NUMBERS if model.spec.weight_column else ():
        if not (_is_number(export.get(name)) and export[name] > 0):
            raise invalid_export(f"{name} must be a positive number")
        members[name] = float(export[name])
    return summary_from_document(members | {"count": count})


def _array(export: Document, name: str, width: int, rows: int | None = None) -> Matrix:
    """A vector or matrix of numbers, which JSON cannot make anything but finite."""
    value = export.get(name)
    lists = value if name in MATRICES else [value]
    if isinstance(value, np.ndarray):
        is_sound = value.shape[1:] == (width,) and bool(np.isfinite(value).all())
    else:
        is_sound = isinstance(lists, list) and bool(lists) and all(_is_row(row, width) for row in lists)
    if not is_sound:
        raise invalid_export(f"{name} must hold {'rows of ' * (name in MATRICES)}{width} numbers")
    array = np.asarray(value, dtype=np.float64)
    if name in MATRICES and rows not in (None, len(array)):
        raise invalid_export(f"{name} must have {rows} rows")
    return array


def _is_row(value: object, width: int) -> bool:
    return isinstance(value, list) and len(value) == width and all(map(_is_number, value))


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
