"""A model as a versioned JSON document that restores it bit for bit. Import never unpickles: it reads plain numbers."""

import re
from dataclasses import fields
from datetime import datetime
from typing import Any

import numpy as np
import orjson
from pydantic import ValidationError

from app.core.arrays import Matrix
from app.core.consistency import inconsistency
from app.core.fitting import Recipe
from app.core.pca import PCA
from app.core.selection import count_by_threshold
from app.core.summary import Summary
from app.errors import Conflict, InvalidInput, clip
from app.model.model import Facts, Model
from app.pipeline.summarise import check_shape
from app.service.context import Service
from app.tables.readers.json_document import JsonMatrix
from app.tables.readers.values import is_number
from app.tables.source import Spool
from app.tables.writers import Answer, to_json

FORMAT = "pca-service-model"
FORMAT_VERSION = 1
MATRICES = ("components", "spread")

_PCA_VECTORS = ("mean", "mean_remainder", "scale", "deviation", "eigenvalues")
_SUMMARY_VECTORS = ("origin", "offset")
_CODE = re.compile(r"[a-z][a-z0-9_]{0,39}")
_MOST_CODES = 40


def export_model(service: Service, model: Model, spool: Spool) -> Answer:
    summary = service.models.summary(model.id)
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "model": model.facts.model_dump()}
    head |= {name: getattr(model.pca, name) for name in _PCA_VECTORS}
    head |= {name: getattr(summary, name) for name in _SUMMARY_VECTORS}
    spool.write(to_json(head)[:-1])
    for name, matrix in zip(MATRICES, (model.pca.components, summary.spread), strict=True):
        spool.write(b',"%s":[' % name.encode())
        for number, row in enumerate(matrix):
            spool.write(b"," * bool(number), to_json(row))
            # The same limit as on import, so that whatever is exported can be brought back.
            service.settings.check(
                "max_upload_bytes", spool.size + 2, "The export", "Derive a model with fewer columns"
            )
        spool.write(b"]")
    return Answer(spool, [range(spool.size), b"}"])


def import_model(service: Service, document: dict[str, Any]) -> tuple[Model, bool]:
    """The model, and whether it is new here."""
    model, summary = _read(service, document)
    with service.blobs.lock():  # a deletion of this id that is under way would take the new files with it
        is_free = not service.models.exists(model.id)
    if is_free and service.models.add(model, summary):
        return model, True
    present = service.models.get(model.id)
    if not (
        present.facts == model.facts
        and _equal(present.pca, model.pca)
        and _equal(service.models.summary(model.id), summary)
    ):
        raise Conflict("id_taken", f"The id {model.id} holds another model here. Delete that one first.")
    return present, False


def _read(service: Service, document: dict[str, Any]) -> tuple[Model, Summary]:
    if document.get("format") != FORMAT or not is_number(version := document.get("format_version")):
        raise _invalid(f"it does not say that its format is '{FORMAT}', and which format_version")
    if version != FORMAT_VERSION:
        raise InvalidInput(
            "invalid_export",
            f"The export has format_version {version}, but this release reads {FORMAT_VERSION}. Upgrade it.",
        )
    facts = _read_facts(document.get("model"))
    count, width = facts.n_samples, len(facts.columns)
    service.settings.check("max_columns", width, "The number of columns", "Derive a model with fewer")
    check_shape(count, width, service.settings)

    rank = min(count - 1, width)
    vectors = {name: _array(document, name, rank if name == "eigenvalues" else width) for name in _PCA_VECTORS}
    origin, offset = (_array(document, name, width) for name in _SUMMARY_VECTORS)
    components, spread = (_array(document, name, width) for name in MATRICES)
    if len(spread) != rank or len(components) > rank or facts.requested_components not in (None, len(components)):
        raise _invalid(f"spread must have {rank} rows, and components one for each that is kept")
    pca = PCA(n_samples=count, whiten=facts.whiten, components=components, **vectors)
    summary = Summary(count, origin, offset, spread)
    if reason := inconsistency(pca, summary, Recipe(scaling=facts.scaling)):
        raise _invalid(reason)
    if facts.variance_threshold and count_by_threshold(pca.eigenvalues, facts.variance_threshold) != len(components):
        raise _invalid("the number of components does not follow from variance_threshold")
    return Model(facts, pca), summary


def _read_facts(member: Any) -> Facts:
    try:
        facts = Facts.model_validate_json(orjson.dumps(member), strict=True)
        datetime.fromisoformat(facts.created_at)
    except ValidationError as error:
        first = error.errors()[0]
        raise _invalid(f"{clip('.'.join(map(str, ('model', *first['loc']))))}: {first['msg']}") from None
    except ValueError:
        raise _invalid("model.created_at is not a time") from None
    except orjson.JSONEncodeError:
        raise _invalid("model is nested too deeply") from None
    names = [*facts.columns, *facts.label_columns]
    if facts.n_samples < 2 or not facts.columns or not all(facts.columns) or len(set(names)) < len(names):
        raise _invalid("it needs two or more rows, and columns with distinct names")
    if sum(map(bool, (facts.requested_components, facts.variance_threshold, facts.selection))) != 1:
        raise _invalid("it needs one of requested_components, variance_threshold and selection")
    codes = {warning.code for warning in facts.warnings}  # these are sent in a header
    if len(codes) > _MOST_CODES or not all(map(_CODE.fullmatch, codes)):
        raise _invalid(f"model.warnings may hold {_MOST_CODES} codes, each of lower-case letters and underscores")
    return facts


def _array(document: dict[str, Any], name: str, width: int) -> Matrix:
    """A vector or matrix of numbers, which JSON cannot make anything but finite."""
    value = document.get(name)
    if isinstance(value, JsonMatrix) and value.values.shape[1] == width:
        return value.values
    rows = value if name in MATRICES else [value]
    if not (
        rows
        and isinstance(rows, list)
        and all(isinstance(row, list) and len(row) == width and all(map(is_number, row)) for row in rows)
    ):
        raise _invalid(f"{name} must hold {'rows of ' * (name in MATRICES)}{width} numbers")
    return np.array(value, dtype=np.float64)


def _equal(one: PCA | Summary, other: PCA | Summary) -> bool:
    return all(np.array_equal(getattr(one, field.name), getattr(other, field.name)) for field in fields(one))


def _invalid(reason: str) -> InvalidInput:
    return InvalidInput(
        "invalid_export", f"The document is not a sound export: {reason}. Send what export gave, unchanged."
    )
