"""Why missing values leave a fit too little to work with, and what would mend that."""

from functools import partial

import numpy as np

from app.errors import MAX_COLUMNS, InvalidInput, Remedy, RowError, listing, remedy
from app.model.encoder import Encoder
from app.model.model import Draft
from app.model.spec import MISSING_REMEDIES
from app.pipeline.dataset import Dataset
from app.pipeline.gaps import Gaps
from app.pipeline.scan import no_rows
from app.pipeline.summarise import Totals
from app.pipeline.training import training_encoder
from app.tables.table import Block


def with_all_gaps(error: RowError, dataset: Dataset, draft: Draft, *, is_chosen: bool) -> RowError:
    """A refusal for one missing value, with every column that has any, and the remedies that suit the whole table."""
    is_reworded = bool(error.remedies) and error.remedies[0] not in MISSING_REMEDIES.values()  # by the table
    if error.code != "missing_value" or draft.spec.missing != "error" or is_reworded:
        return error
    encoder = training_encoder(draft)
    try:
        gaps = dataset.reduce(partial(_gaps_in, encoder), partial(sum, start=Gaps()))
    except InvalidInput:  # a later fault, which the next try will meet
        return error
    if not gaps.rows:  # only targets are missing
        return error
    remedies = [*gaps.remedies(encoder), *(each for each in error.remedies if each not in MISSING_REMEDIES.values())]
    if draft.spec.solver == "truncated":
        remedies = [each for each in remedies if each != MISSING_REMEDIES["estimate"]]
    if not is_chosen:
        remedies = [*_leaving_out(_blank_columns(gaps, gaps.scanned, encoder), encoder), *remedies]
    return error.changed(columns=gaps.columns(encoder.needed)[:MAX_COLUMNS] or error.columns, remedies=remedies)


def check_enough(totals: Totals, draft: Draft) -> None:
    encoder, gaps, kept = draft.encoder, totals.gaps, totals.summary.count if totals.summary else 0
    if not totals.rows:
        raise no_rows()
    blank = _blank_columns(gaps, totals.rows - totals.weightless - totals.untargeted, encoder)
    if blank and draft.spec.missing != "drop":
        detail = f"Every value of {listing(blank)} is missing, so there is nothing to fill it from."
        raise InvalidInput("missing_value", detail, columns=blank, remedies=_leaving_out(blank, encoder))
    if kept < 2 and gaps.rows and draft.spec.missing == "drop":
        detail = f"Fewer than 2 rows have no missing value. Most gaps: {gaps.worst(encoder.needed)}."
        fills = [each for each in encoder.missing_remedies if each != MISSING_REMEDIES["drop"]]
        remedies = _leaving_out(blank, encoder) or fills
        raise InvalidInput("too_few_rows", detail, columns=gaps.columns(encoder.needed), remedies=remedies)
    if kept < 2 and kept < totals.rows:
        causes = {"weight_column": totals.weightless, "target_column": totals.untargeted, "outliers": totals.outliers}
        cause = next(filter(causes.get, causes), "missing=estimate")
        raise InvalidInput("too_few_rows", f"PCA needs at least 2 rows, and {cause} leaves {kept}.")


def _gaps_in(encoder: Encoder, block: Block) -> Gaps:
    return Gaps.of_mask(encoder.gaps_in(block), block.values.shape[0])


def _blank_columns(gaps: Gaps, rows: int, encoder: Encoder) -> list[str]:
    return [encoder.needed[index] for index in np.flatnonzero(gaps.by_column == rows)] if gaps.rows else []


def _leaving_out(blank: list[str], encoder: Encoder) -> list[Remedy]:
    numeric = [name for name in blank if name not in encoder.levels]
    if not 0 < len(numeric) < len(encoder.needed):
        return []
    return [remedy(f"Leave out {listing(numeric, 3)}, with no values", label_columns=numeric)]
