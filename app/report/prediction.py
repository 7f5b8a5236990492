"""A target's predictions, set against what a table says it was."""

import numpy as np

from app.core.arrays import Matrix
from app.model.levels import codes_of
from app.model.model import Model
from app.pipeline.labels import LabelSurvey
from app.tables.table import Block


def predicted_and_measured(model: Model, block: Block, outputs: Matrix, labels: LabelSurvey) -> tuple[Matrix, Matrix]:
    """Each row's measured and predicted value, (n, 2); and sums of the errors, which add up over blocks.

    For numbers those are Σw and Σw × error². For classes they are counts of rows, by true and by predicted class.
    """
    target, weights = model.encoder.target, labels.weights_of(block)
    assert target
    each = np.where(np.isnan(outputs[:, 0]), 0, 1 if weights is None else weights)
    if target.classes:
        size, encoder = len(target.classes), model.encoder
        codes = codes_of(block.labels[target.name], target.classes, encoder.markers, encoder.fold_case)
        cells = (codes * size + outputs.argmax(axis=1))[(codes >= 0) & (each > 0)]
        return np.empty((len(outputs), 0)), np.bincount(cells, minlength=size**2).reshape(size, size).astype(float)
    measured = labels.numbers_of(block, target.name)
    measured = np.full(len(outputs), np.nan) if measured is None else measured
    kept = np.isfinite(measured) & (each > 0)
    errors = (measured - outputs[:, 0])[kept]
    return np.column_stack([measured, outputs]), np.array([each[kept].sum(), each[kept] @ errors**2])
