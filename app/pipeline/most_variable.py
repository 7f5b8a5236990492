"""Choosing the columns of greatest variance, by a pass that needs no cross-products and so takes any width."""

from dataclasses import dataclass, replace

import numpy as np

from app.core.moments import ColumnStats
from app.model.model import Draft
from app.pipeline.dataset import Dataset
from app.pipeline.folds import merged
from app.pipeline.refusals import check_enough
from app.pipeline.summarise import Summariser
from app.pipeline.training import summarise_rows


@dataclass(frozen=True)
class Choice:
    """The numeric columns that all the rows choose, and those that the rows outside each fold choose."""

    overall: list[str]
    by_fold: list[list[str]]

    def union(self, names: list[str]) -> list[str]:
        chosen = set(self.overall).union(*self.by_fold)
        return [name for name in names if name in chosen]


def most_variable(dataset: Dataset, draft: Draft, summariser: Summariser) -> Choice:
    names, count, encoder = draft.encoder.numeric, draft.spec.most_variable, summariser.encoder
    encoder = replace(encoder, missing="mean") if encoder.missing == "estimate" else encoder
    unscreened = replace(draft, spec=draft.spec.model_copy(update={"outliers": "keep"}))
    dataset = dataset.selecting(sparse=encoder.keeps_zeros)
    totals, _ = summarise_rows(dataset, unscreened, replace(summariser, encoder=encoder, cross_products=False))
    check_enough(totals, draft)

    def chosen(columns: ColumnStats) -> list[str]:
        places = np.argsort(-columns.squares[: len(names)], kind="stable")[:count]
        return [names[place] for place in np.sort(places)]

    folds = totals.folds.summaries() if totals.folds else []
    others = ([other for other in folds if other is not fold] for fold in folds)
    return Choice(chosen(totals.summary), [chosen(merged(rest)) for rest in others if rest])
