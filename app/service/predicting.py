"""Predict a model's target, and read the regression that does it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from app.core.arrays import Matrix
from app.core.regression import Regression as Coefficients
from app.errors import Conflict
from app.model.encoder import Encoded
from app.model.model import Model
from app.model.roles import Target
from app.pipeline.opening import open_for_model
from app.pipeline.project import Projection, Scorer
from app.service.applying import Result, RowOptions, requested_encoder, write_table
from app.service.arrays import NumberRows, Numbers
from app.service.context import Service
from app.tables.table import Labels
from app.tables.upload import Upload
from app.tables.writers import AnswerFormat, Heading, Rows

PREDICTION = "prediction"


@dataclass
class Regression:
    """Each output is its intercept plus the `columns`, after any preprocessing, times its row of `coefficients`.

    For classes, the softmax of the outputs gives their probabilities. `cv_rmse` is the cross-validated error for 1,
    2, … components, and is empty if the count was chosen in another way.
    """

    model_id: str
    target_column: str
    n_components: int
    columns: list[str]
    outputs: list[str]
    coefficients: NumberRows
    intercepts: Numbers
    cv_rmse: list[float]


def regression_of(model: Model) -> Regression:
    target, regression = target_of(model)
    coefficients, intercepts = regression.in_columns(model.pca)
    count, errors = model.pca.n_components, list(regression.cv_rmse)
    return Regression(model.id, target.name, count, model.columns, target.outputs, coefficients, intercepts, errors)


def predict(service: Service, model: Model, upload: Upload, options: RowOptions, answer_format: AnswerFormat) -> Result:
    target, encoder = target_of(model)[0], requested_encoder(service, model, options)
    heading = Heading([PREDICTION] if target.classes else [], target.outputs, model_id=model.id)
    step = Scorer(encoder, partial(_predicted, model), options.dtype)
    projection = Projection(model, step, heading, takes_sparse=encoder.keeps_zeros, is_vector=False)
    scan = open_for_model(upload.open, model, options, service.settings)
    return write_table(service, projection, scan, upload, answer_format)


def predictions(model: Model, matrix: Matrix) -> Rows:
    """Of encoded rows. For classes: their probabilities, and the likeliest as a label."""
    target, regression = target_of(model)
    values = regression.predict(model.pca.unrotated.transform(matrix))
    if not target.classes:
        return Rows({}, values)
    likeliest = np.where(np.isnan(values[:, 0]), -1, values.argmax(axis=1))
    return Rows({PREDICTION: np.array([*target.classes, None], dtype=object)[likeliest].tolist()}, values)


def target_of(model: Model) -> tuple[Target, Coefficients]:
    if not (model.encoder.target and model.regression):
        raise Conflict("no_target", f"Model {model.id} was fitted without a target_column, so it predicts nothing.")
    return model.encoder.target, model.regression


def _predicted(model: Model, encoded: Encoded, labels: Labels) -> Rows:
    rows = predictions(model, encoded.matrix)
    return Rows(labels | rows.labels, rows.values)
