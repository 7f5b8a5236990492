"""Apply a model to rows: transform, inverse-transform, reconstruct and impute."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from app.core.imputation import Imputer, imputer_of_pca, imputer_of_summary
from app.core.summary import Summary
from app.errors import Conflict, InvalidInput, Notice, quote, remedy
from app.model.encoder import Encoded, Encoder
from app.model.markers import Markers
from app.model.model import Model
from app.model.spec import Missing, check_compatible
from app.options import Options
from app.pipeline.opening import ApplyOptions, open_for_model
from app.pipeline.project import Projection, Scorer, contributions, decoded, scores, squared_cosines, write_rows
from app.pipeline.scan import Scan
from app.service.context import Service
from app.store.models import Models
from app.tables.roles import match_scores
from app.tables.table import Labels, ReadContext
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat, Dtype, Heading, Rows, Writer


class NumberOptions(Options):
    dtype: Dtype | None = Field(
        default=None,
        description="The type of the answer's numbers; float16 only in binary formats. If not given: float32 in "
        "Parquet and Arrow for vectors that came in 32 bits or fewer, and otherwise float64.",
    )


class ScoreOptions(NumberOptions):
    unit_length: bool = Field(
        default=False, description="Divide each row of scores by its length, for a cosine search. False if not given."
    )


class FirstComponents(Options):
    n_components: int | None = Field(
        default=None, ge=1, le=2**31, description="Use only the first few components. All the model's if not given."
    )


class RowOptions(NumberOptions, ApplyOptions):
    pass


class ReconstructOptions(RowOptions, FirstComponents):
    pass


class TransformOptions(ScoreOptions, ReconstructOptions):
    values: Literal["scores", "cos2", "contributions"] = Field(
        default="scores",
        description="scores; or cos2, how well each component shows the row; or contributions, the row's share of "
        "each component's variance in the fit. scores if not given.",
    )

    @model_validator(mode="after")
    def _only_scores_have_a_length(self) -> Self:
        if self.unit_length and self.values != "scores":
            raise ValueError(f"unit_length is for scores, and not for values={self.values}. Choose one")
        return self


@dataclass(frozen=True)
class Result:
    """Rows that are written and await their last members."""

    model: Model
    writer: Writer
    head: dict[str, Any]
    warnings: list[Notice] = field(default_factory=list)


def transform(
    service: Service, model: Model, upload: Upload, options: TransformOptions, answer_format: AnswerFormat
) -> Result:
    projection = transformation(service, model, options)
    scan = open_for_model(upload.open, model, options, service.settings)
    return write_table(service, projection, scan, upload, answer_format)


def transformation(service: Service, model: Model, options: TransformOptions) -> Projection:
    encoder = requested_encoder(service, model, options)
    projection = scoring(model, encoder, options.n_components, options)
    if options.values == "scores":
        return projection
    count = len(projection.heading.numbers)
    if options.values == "cos2":
        step = Scorer(encoder, partial(squared_cosines, model.pca, count), options.dtype)
        return replace(projection, step=step, takes_sparse=False)
    summary = service.models.summary_if_any(model) if model.spec.weight_column else None
    mean_weight = summary.total_weight / summary.count if summary else 1
    encoder = replace(encoder, weight_column=model.spec.weight_column) if summary else encoder
    step = Scorer(encoder, partial(contributions, model.pca, count, mean_weight), options.dtype)
    return replace(projection, step=step, takes_sparse=encoder.keeps_zeros)


def reconstruct(
    service: Service, model: Model, upload: Upload, options: ReconstructOptions, answer_format: AnswerFormat
) -> Result:
    count = first_components(model, options.n_components)

    def compute(encoded: Encoded, labels: Labels) -> Rows:
        return decoded(model, model.pca.reconstruct(encoded.matrix, count), labels)

    projection = _in_own_units(model, requested_encoder(service, model, options), compute, options)
    scan = open_for_model(upload.open, model, options, service.settings)
    return write_table(service, projection, scan, upload, answer_format)


def impute(service: Service, model: Model, upload: Upload, options: RowOptions, answer_format: AnswerFormat) -> Result:
    def compute(encoded: Encoded, labels: Labels) -> Rows:
        rows = decoded(model, encoded.matrix, labels)
        sent = np.hstack([encoded.values, rows.values[:, len(model.encoder.numeric) :]])
        # The values as sent, since expm1(log1p(x)) may not be x.
        rows.values = np.where(np.isnan(sent) | np.isnan(rows.values), rows.values, sent)
        return rows

    if model.encoder.preprocessing.needs_whole_row:
        detail = f"preprocess={model.spec.preprocess} needs a whole row, so impute needs a model without it."
        raise InvalidInput("conflicting_options", detail)
    encoder = encoder_for(service, model, options.missing or "estimate", options.na_values)
    scan = open_for_model(upload.open, model, options, service.settings)
    return write_table(service, _in_own_units(model, encoder, compute, options), scan, upload, answer_format)


def inverse_transform(
    service: Service, model: Model, upload: Upload, options: RowOptions, answer_format: AnswerFormat
) -> Result:
    markers = Markers(options.na_values)  # the model's own are for its features, not for scores
    context = ReadContext(options, service.settings, markers, model.pca.names[:1], for_model=True, every_row=True)
    if (source := upload.members.get("model_id")) not in (None, "", model.id):
        raise Conflict("wrong_model", _from_another(str(source), model))
    table = upload.open(context)
    selected, notices = match_scores(table.columns, model.pca.names, options.label_columns, model.spec.vector_column)
    if table.model_id not in (None, model.id):
        notices.append(Notice("wrong_model", _from_another(table.model_id or "", model)))
    selected = replace(selected, growth=max(len(model.columns) / selected.width, 1))
    # In our own answer, a row that was not scored is all nulls. Scores are uncorrelated, so a gap's estimate is 0.
    missing = options.missing or ("drop" if source or table.model_id else model.spec.missing)
    fill = np.zeros(selected.width) if missing in ("mean", "estimate") else None
    names = [name for name, _ in selected.value_columns]
    encoder = Encoder(names, markers=markers, missing=missing if fill is None else "mean", fill=fill)

    def compute(encoded: Encoded, labels: Labels) -> Rows:
        return decoded(model, model.pca.inverse_transform(encoded.matrix), labels)

    scan = Scan(table, selected, context, [*table.notices, *notices])
    return write_table(service, _in_own_units(model, encoder, compute, options), scan, upload, answer_format)


def scoring(model: Model, encoder: Encoder, n_components: int | None, options: ScoreOptions) -> Projection:
    count = first_components(model, n_components)
    compute = partial(scores, model.pca, count, options.unit_length)
    step = Scorer(encoder, compute, options.dtype, partial(compute, single=True))
    heading = Heading([], model.pca.names[:count], model_id=model.id)
    return Projection(model, step, heading, takes_sparse=encoder.keeps_zeros)


def write_table(
    service: Service, projection: Projection, scan: Scan, upload: Upload, answer_format: AnswerFormat
) -> Result:
    writer, gaps = write_rows(scan, projection, answer_format, upload.scratch.spool(), service.workers)
    warnings = [*scan.notices, *gaps.notices(projection.step.encoder), *projection.notices, *writer.notices]
    head = {"model_id": projection.model.id, "columns": projection.heading.numbers}
    return Result(projection.model, writer, head, warnings)


def first_components(model: Model, asked: int | None) -> int:
    kept = model.pca.n_components
    if asked and asked > kept:
        detail = f"n_components is {asked}, but the model keeps {kept}. More need another model."
        raise InvalidInput("too_many_components", detail, remedies=[remedy(f"Use {kept}", n_components=kept)])
    return asked or kept


def requested_encoder(service: Service, model: Model, options: ApplyOptions) -> Encoder:
    return encoder_for(service, model, options.missing or model.spec.missing, options.na_values)


def encoder_for(
    service: Service, model: Model, missing: Missing, na_values: Sequence[str] = (), *, summary: Summary | None = None
) -> Encoder:
    """The model's encoder under a request's options. `summary` is the model's own, if it is not stored yet."""
    encoder = model.encoder
    if na_values:
        encoder = replace(encoder, markers=Markers([*model.spec.na_values, *na_values]))
    if missing not in ("mean", "estimate"):
        return encoder if missing == encoder.missing else replace(encoder, missing=missing)
    if encoder.preprocessing.needs_whole_row:
        check_compatible(model.spec.model_copy(update={"missing": missing}))
    if missing == "mean":
        return replace(encoder, missing=missing, fill=model.mean_and_std[0])
    imputer = imputer_of_summary(summary) if summary else _imputer_of(service.models, model)
    return replace(encoder, missing=missing, fill=imputer)


@lru_cache(maxsize=2)  # it takes the summary's loading and a d × d inverse
def _imputer_of(models: Models, model: Model) -> Imputer:
    summary = models.summary_if_any(model)
    return imputer_of_summary(summary) if summary else imputer_of_pca(model.pca)


def _from_another(source: str, model: Model) -> str:
    return f"These scores come from model {quote(source)}, not from {model.id}. They belong with their own model."


def _in_own_units(
    model: Model, encoder: Encoder, compute: Callable[[Encoded, Labels], Rows], options: NumberOptions
) -> Projection:
    heading = Heading(list(model.encoder.levels), model.columns, model_id=model.id)
    notices = []
    if step := model.encoder.preprocessing.irreversible:
        message = f"The step {step.name} cannot be undone, so the values are in its units: {step.units}."
        notices.append(Notice("preprocessed_units", message))
    return Projection(model, Scorer(encoder, compute, options.dtype), heading, notices)
