"""Models in and out: the export that restores one bit for bit, an ONNX graph, and a PCA that was fitted elsewhere.

Nothing that is imported is ever unpickled: it is read as plain numbers.
"""

from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from app.core.imported import inconsistency, pca_from_parameters, regression_inconsistency
from app.core.selection import count_by_threshold
from app.core.summary import Summary
from app.errors import Conflict, InvalidInput, Notice
from app.model.encoder import Encoder
from app.model.export import MATRICES, from_export, invalid_export, to_export
from app.model.identity import expiry, has_passed, issued
from app.model.model import Model, Record
from app.model.onnx_graph import Graph, add_prediction, add_scores, add_unit_length
from app.model.spec import Spec, Tag
from app.options import Name, Options
from app.pipeline.summarise import check_shape
from app.service.applying import FirstComponents, ScoreOptions, first_components
from app.service.catalog import find_model, save_model
from app.service.context import Service
from app.tables.readers.json_document import JsonMatrix
from app.tables.source import Spool
from app.tables.writers import Answer, to_json


def _as_in_a_fit(name: str) -> Any:
    return Spec.model_fields[name]


class OnnxOptions(FirstComponents):
    unit_length: bool = ScoreOptions.model_fields["unit_length"]  # type: ignore[assignment]
    dtype: Literal["float32", "float64"] = Field(
        default="float32", description="The type of the graph's rows and scores. float32 if not given."
    )


class Parameters(Options):
    mean: list[float] = Field(description="Each column's mean, which is subtracted first.")
    explained_variance: list[float] = Field(description="Each component's variance, largest first.")
    total_variance: float = Field(description="The sum of the variances of all the scaled columns.")
    n_samples: int = Field(ge=2, lt=2**53, description="The number of rows that it was fitted to.")
    scale: list[float] | None = Field(default=None, description="What each centred column is divided by; else 1.")
    columns: list[Annotated[Name, Field(min_length=1)]] | None = Field(
        default=None, description="The columns' names. Without them, columns go by position."
    )
    whiten: bool = _as_in_a_fit("whiten")
    description: str | None = _as_in_a_fit("description")
    tags: list[Tag] = _as_in_a_fit("tags")


def export_model(service: Service, model: Model, spool: Spool) -> Answer:
    document = to_export(model, _summary_of(service, model))
    spool.write(to_json({name: value for name, value in document.items() if name not in MATRICES})[:-1])
    for name in filter(document.__contains__, MATRICES):
        spool.write(b',"%s":[' % name.encode())
        for number, row in enumerate(document[name]):
            spool.write(b"," * bool(number), to_json(row))
            # The same limit as on import, so that whatever is exported can be brought back.
            service.settings.check(
                "max_upload_bytes", spool.size + 2, "The export", "Derive a model with fewer columns"
            )
        spool.write(b"]")
    return Answer(spool, [range(spool.size), b"}"])


def import_model(service: Service, document: dict[str, Any]) -> tuple[Model, bool]:
    """The model, and whether it is new here. One whose time has run out gets that time again."""
    model, summary = from_export({key: v.values if isinstance(v, JsonMatrix) else v for key, v in document.items()})
    _check_sound(service, model, summary)
    if has_passed(model.record.expires_at):
        model = replace(model, record=model.record.changed(expires_at=expiry(model.spec)))
    if save_model(service, model, summary, imported=True):
        return model, True
    present = find_model(service, model.id, fresh=True)
    stored = to_export(present, _summary_of(service, present))
    sent = to_export(replace(model, record=model.record.changed(expires_at=present.record.expires_at)), summary)
    if sent.keys() != stored.keys() or not all(np.array_equal(sent[name], stored[name]) for name in sent):
        raise Conflict("id_taken", f"The id {model.id} holds another model here. Delete that one first.")
    return present, False


def import_parameters(service: Service, given: Parameters, components: Any) -> Model:
    service.settings.check("max_columns", len(given.mean), "The number of columns", "Leave some out")
    pca, is_estimated = pca_from_parameters(
        given.mean,
        components,
        given.explained_variance,
        given.total_variance,
        given.n_samples,
        given.scale,
        given.whiten,
    )
    width = len(pca.mean)
    columns = given.columns or [f"x{number}" for number in range(1, width + 1)]
    if not len(set(columns)) == len(columns) == width:
        raise InvalidInput("invalid_parameters", f"columns must hold {width} different names, one for each of mean.")
    spec = Spec(
        n_components=pca.n_components,
        scaling="standard" if given.scale else "none",
        center=pca.center,
        solver="truncated",
        **{name: getattr(given, name) for name in ("whiten", "description", "tags")},
    )
    record = Record(unnamed_width=None if given.columns else width)
    if is_estimated:
        message = (
            "The columns' own variances were not given, so loadings, drift and sds from the mean rest on estimates."
        )
        record = record.warned(Notice("estimated_deviations", message))
    if pca.n_components < len(components):
        message = (
            f"Left out the last component: {pca.n_samples} centred rows give only {pca.n_components} with variance."
        )
        record = record.warned(Notice("empty_component", message))
    marginals = None if pca.center else (pca.mean, pca.std)
    model = Model(issued(record, spec), spec, Encoder.of(spec, columns), pca, marginals)
    save_model(service, model, None)
    return model


def onnx_of(model: Model, options: OnnxOptions) -> tuple[bytes, list[Notice]]:
    spec = model.spec
    if spec.categories:
        detail = "An ONNX graph takes a matrix of numbers, and cannot hold categorical_columns."
        raise Conflict("not_exportable", detail, columns=spec.categories)
    if spec.na_values and model.encoder.markers.numbers:
        detail = "An ONNX graph cannot hold na_values, and would score those numbers as real."
        raise Conflict("not_exportable", detail)
    warnings = []
    if spec.missing in ("mean", "estimate"):
        message = f"The graph does not apply missing={spec.missing}: a row with NaN gets NaN scores. Impute them first."
        warnings.append(Notice("gaps_not_filled", message))
    encoder, count = model.encoder, first_components(model, options.n_components)
    metadata = {"pca_model_id": model.id, "pca_columns": to_json(encoder.read).decode()}
    graph = Graph(options.dtype, len(encoder.read))
    rows = encoder.preprocessing.onnx(graph, "rows", len(encoder.read))
    if encoder.whole_row:
        rows = graph.node("Gather", rows, graph.constant(encoder.places, "int64"), axis=1)
    scores = add_scores(graph, rows, model.pca, count)
    graph.output("scores", add_unit_length(graph, scores) if options.unit_length else scores, count)
    if model.regression and encoder.target:
        graph.output(
            "prediction", add_prediction(graph, rows, model.pca, model.regression), len(encoder.target.outputs)
        )
        metadata["pca_outputs"] = to_json(encoder.target.outputs).decode()
    return graph.to_bytes(metadata), warnings


def _summary_of(service: Service, model: Model) -> Summary | None:
    return service.models.joint_summary(model.id) if model.growable else None


def _check_sound(service: Service, model: Model, summary: Summary | None) -> None:
    pca, threshold = model.pca, model.spec.variance_threshold
    service.settings.check("max_columns", len(model.columns), "The number of columns", "Derive a model with fewer")
    if summary:
        check_shape(summary.count, summary.width, service.settings)
    reason = inconsistency(pca, summary and model.analysed_part(summary), model.recipe)
    if summary and model.regression:
        reason = reason or regression_inconsistency(model.regression, pca, summary)
    if reason:
        raise invalid_export(reason)
    if threshold and count_by_threshold(pca.eigenvalues, threshold) != pca.n_components:
        raise invalid_export("the number of components does not follow from variance_threshold")
