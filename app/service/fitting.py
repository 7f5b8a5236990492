"""Fit a model to a table and save it."""

from dataclasses import replace
from operator import itemgetter
from typing import Self

from pydantic import Field, model_validator

from app.cancellation import check_cancelled
from app.model.model import Draft, Model
from app.pipeline.dataset import Spooled, Uploaded, analysed_only
from app.pipeline.fitting import Fitted, TableInfo, fit_rows
from app.pipeline.opening import FitTableOptions, open_for_fit
from app.pipeline.scan import Scan
from app.service.applying import Result, ScoreOptions, encoder_for, scoring, write_table
from app.service.catalog import save_model
from app.service.context import Service
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat


class FitTransformOptions(ScoreOptions, FitTableOptions):
    store: bool = Field(
        default=True, description="False keeps no model, and answers 200 with the scores. True if not given."
    )

    @model_validator(mode="after")
    def _something_to_keep(self) -> Self:
        if not self.store and (unused := [name for name in ("ttl_seconds", "tags") if getattr(self, name)]):
            raise ValueError(f"store=false keeps no model, so {unused[0]} has nothing to apply to. Choose one")
        return self


def fit_model(service: Service, upload: Upload, options: FitTableOptions) -> Model:
    return save(service, _fit(service, upload, *open_for_fit(upload.open, options, service.settings)))


def fit_transform(
    service: Service, upload: Upload, options: FitTransformOptions, answer_format: AnswerFormat
) -> Result:
    """The model is stored last, so that an answer that cannot be given leaves nothing behind."""
    scan, draft = open_for_fit(upload.open, options, service.settings)
    rows = _every_row(scan, upload)
    if scan.table.has_lines and not draft.spec.categorical_columns:  # parse the text once, for both passes
        rows = replace(rows, table=(spooled := Spooled(rows, service.workers, upload.scratch.spool())))
        if not spooled.has_bare_rows and spooled.notices == scan.table.notices:  # the fit leaves no line out
            scan = replace(scan, table=spooled)
    fitted = _fit(service, upload, scan, draft)
    result = _own_scores(service, fitted, rows, upload, options, answer_format)
    if options.store:
        save(service, fitted)
    return result


def fit_transform_again(
    service: Service, model: Model, upload: Upload, options: FitTransformOptions, answer_format: AnswerFormat
) -> Result:
    """What `fit_transform` gave when it made this model from the same table."""
    scan, _ = open_for_fit(upload.open, options, service.settings)
    return _own_scores(service, Fitted(model, None), _every_row(scan, upload), upload, options, answer_format)


def save(service: Service, fitted: Fitted) -> Model:
    summary = fitted.summary and fitted.summary.rotated()
    check_cancelled()
    save_model(service, fitted.model, summary)
    return fitted.model


def _fit(service: Service, upload: Upload, scan: Scan, draft: Draft) -> Fitted:
    dataset = Uploaded(analysed_only(scan, draft.spec.categorical_columns), service.workers, upload.scratch)
    return fit_rows(dataset, draft, TableInfo.of(scan), service.settings)


def _every_row(scan: Scan, upload: Upload) -> Scan:
    context = replace(scan.context, every_row=True)
    return replace(scan, table=upload.open(context), context=context)


def _own_scores(
    service: Service, fitted: Fitted, scan: Scan, upload: Upload, options: ScoreOptions, answer_format: AnswerFormat
) -> Result:
    """The fit refused any gap that it could not take. Any that remain are in rows it left out, such as a Total."""
    model, features = fitted.model, scan.selected.features
    if counters := {name: index for name, index in features.items() if name in model.spec.label_columns}:
        labels = dict(sorted((scan.selected.labels | counters).items(), key=itemgetter(1)))
        features = {name: index for name, index in features.items() if name not in counters}
        scan = _every_row(scan, upload).selecting(features=features, labels=labels)  # as the checks made them
    scan = scan.selecting(empty={}, growth=model.encoder.growth)
    missing = "drop" if model.spec.missing == "error" else model.spec.missing
    encoder = encoder_for(service, model, missing, summary=fitted.summary and model.analysed_part(fitted.summary))
    result = write_table(service, scoring(model, encoder, None, options), scan, upload, answer_format)
    unsaid = {"rows_dropped", "values_filled"} - {notice.code for notice in model.record.warnings}
    of_gaps = [notice for notice in result.warnings if notice.code in unsaid]
    return replace(result, warnings=[*model.record.warnings, *of_gaps, *result.writer.notices])
