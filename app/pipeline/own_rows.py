"""Whether a table holds the very rows that a model was fitted to."""

from dataclasses import replace

import numpy as np

from app.errors import InvalidInput
from app.model.model import Model
from app.pipeline.dataset import Uploaded, analysed_only, count_rows
from app.pipeline.summarise import Summariser
from app.pipeline.training import summarise_rows, training_encoder

_COMPONENTS = 10
_TOLERANCE = 0.05  # in units of 1 ÷ √n. Other rows miss by about 1.4 in each mean, and by 2 in each variance


def are_own_rows(rows: Uploaded, model: Model) -> bool:
    """The fit's own rows give scores with a mean of 0 and the eigenvalues as their variances, and others do not.

    The rows go through the fit's own steps again, so that they are weighted, filled and dropped as they were then.
    """
    pca, record, weight, selected = model.pca, model.record, model.spec.weight_column, rows.scan.selected
    if weight and weight not in selected.labels:
        return False
    weights = {weight: selected.labels[weight]} if weight else {}
    rows = replace(rows, scan=analysed_only(rows.scan, model.encoder.levels).selecting(supplementary=weights))

    # The record says what was done to the rows. A derived model's options need not.
    missing = model.spec.missing if record.n_values_filled else "drop"
    spec = model.spec if record.n_rows_dropped else model.spec.model_copy(update={"outliers": "keep"})
    count = int(np.count_nonzero(pca.explained_variance[:_COMPONENTS] > pca.eigenvalues[0] / 100))
    whitening = (pca.components[:count] / pca.scale).T / np.sqrt(pca.eigenvalues[:count])
    encoder = replace(training_encoder(model), missing=missing)
    summariser = Summariser(encoder, rows.scan.context.limits, cross_products=False, rotation=(pca.mean, whitening))
    try:
        n_rows = rows.row_count
        if missing != "drop" or spec.outliers == "drop":  # those take passes that a count can spare
            n_rows = count_rows(rows)
        if n_rows and not pca.n_samples <= n_rows <= pca.n_samples + record.n_rows_dropped:
            return False
        totals, _ = summarise_rows(rows, replace(model, spec=spec), summariser)
    except InvalidInput:  # the fit would have refused these rows
        return False
    if not totals.summary or totals.summary.count != pca.n_samples:
        return False
    moments, squares = totals.summary, totals.summary.squares
    if totals.uncertainty is not None:
        squares = squares + (whitening * (totals.uncertainty @ whitening)).sum(axis=0)
    # Uncentred scores have a mean of their own, which takes up part of each eigenvalue.
    mean = (model.mean_and_std[0] - pca.mean + pca.mean_remainder) @ whitening
    with np.errstate(all="ignore"):
        variance = 1 - mean**2 * moments.total_weight / moments.degrees_of_freedom
        errors = [(moments.mean - mean) / np.sqrt(variance), squares / moments.degrees_of_freedom / variance - 1]
    return bool(np.abs(errors).max() < _TOLERANCE / np.sqrt(pca.effective_count))
