"""From rows, or from their summary, to a model that is ready to store."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.core import fitting as core
from app.core.arrays import Matrix, Vector
from app.core.decomposition import Rescan
from app.core.moments import ColumnStats, Moments
from app.core.summary import Summary
from app.core.truncated import EXTRA_VECTORS, fit_truncated, scatter_product
from app.errors import InvalidInput, Notice, TooLarge, listing
from app.model.encoder import Encoder
from app.model.identity import issued
from app.model.levels import NewLevel
from app.model.model import Draft, Model
from app.model.spec import check_compatible
from app.pipeline.checks import suspicions
from app.pipeline.dataset import Dataset, count_rows
from app.pipeline.scan import Scan, no_rows
from app.pipeline.summarise import Summariser, Totals, check_shape
from app.pipeline.training import summarise_rows, training_encoder, with_first_levels, with_levels, with_totals
from app.settings import Limits
from app.tables.table import Block, Column

_TRUNCATED_BLOCKS = 8  # times the usual size, since each block of a pass gives a d × k matrix to add up
_BASIS_BLOCKS = 4  # of vectors, which the truncated solver holds at the least


@dataclass(frozen=True)
class Fitted:
    model: Model
    summary: Summary | None


@dataclass(frozen=True)
class TableInfo:
    """What a fit needs to know of its table and its request, besides the rows and the model's options."""

    may_truncate: bool  # no solver was named
    columns: list[Column] | None  # the numeric ones, unless the request chose them
    end_remedies: tuple[str | None, str | None]

    @classmethod
    def of(cls, scan: Scan) -> "TableInfo":
        options, selected = scan.context.options, scan.selected
        is_chosen = scan.context.expected or selected.vector
        columns = None if is_chosen else [scan.table.columns[index] for index in selected.features.values()]
        return cls("solver" not in options.model_fields_set, columns, scan.table.end_remedies)


def fit_rows(dataset: Dataset, draft: Draft, info: TableInfo, limits: Limits) -> Fitted:
    if guess := with_first_levels(dataset, draft, limits):
        with suppress(NewLevel):
            return _fit(*guess, info, limits, may_lack_levels=True)
    return _fit(*with_levels(dataset, draft, limits), info, limits)


def _fit(dataset: Dataset, draft: Draft, info: TableInfo, limits: Limits, *, may_lack_levels: bool = False) -> Fitted:
    dataset, draft = _with_solver(dataset, draft, info, limits)
    encoder = replace(training_encoder(draft), may_lack_levels=may_lack_levels)
    is_exact = draft.spec.solver == "exact"
    is_single = draft.spec.precision == "single"
    if not is_exact:
        count = draft.spec.n_components or 0
        limits.check("max_truncated", count, "n_components, under solver=truncated,", "Ask for fewer")
        what = f"The truncated solver's basis for {count} components of {len(draft.columns):,} columns"
        limits.check(
            "max_cells",
            _BASIS_BLOCKS * (count + EXTRA_VECTORS) * len(draft.columns),
            what,
            "Send a smaller n_components",
        )
        dataset = _for_truncated(dataset.selecting(sparse=encoder.keeps_zeros), encoder)
    elif is_single and not encoder.levels:
        # Twice the rows take the same bytes in float32, and halve the d × d work between blocks.
        dataset = dataset.selecting(growth=0.5)
    summariser = Summariser(encoder, limits, single=is_single, cross_products=is_exact)
    totals, summariser = summarise_rows(dataset, draft, summariser)
    _check_enough(totals, draft)
    draft = with_totals(draft, totals)
    if is_exact:
        fitted = fit_summary(with_imputation_scatter(totals), draft, limits, _rescan(dataset, summariser, totals))
    else:
        fitted = _fit_by_passes(dataset, summariser, totals.summary, draft)
    found = data_warnings(totals, draft, info, fitted.model.pca.scale if draft.spec.center else None)
    return replace(fitted, model=replace(fitted.model, record=fitted.model.record.warned(*found)))


def fit_summary(summary: Summary, draft: Draft, limits: Limits, rescan: Rescan | None = None) -> Fitted:
    check_shape(summary.count, summary.width, limits)
    with np.errstate(over="ignore", invalid="ignore"):
        return Fitted(_model_of(draft, core.fit(summary, recipe_of(draft), rescan), summary), summary)


def with_imputation_scatter(totals: Totals, summary: Summary | None = None) -> Summary:
    """The summary with the scatter that estimated values lack. A wide one is a factor of its rows, with no room."""
    summary = summary or totals.summary
    if totals.uncertainty is None or summary.is_wide:
        return summary
    return replace(summary, scatter_or_factor=summary.scatter_or_factor + totals.uncertainty)


def data_warnings(totals: Totals, draft: Draft, info: TableInfo, scale: Vector | None = None) -> list[Notice]:
    """The checks on the numbers. `scale` is the model's, if `scaling` could be another."""
    if not totals.edges or not totals.summary or totals.summary.count < 2:
        return []
    numeric = slice(len(draft.encoder.numeric))
    with np.errstate(all="ignore"):
        mean, deviation = totals.summary.mean[numeric], totals.summary.std[numeric]
    return suspicions(
        totals.edges,
        draft.encoder.numeric,
        mean,
        deviation,
        scale=None if scale is None else scale[numeric],
        columns=info.columns,
        end_remedies=info.end_remedies,
        allows_gaps=draft.spec.missing != "error",
    )


def recipe_of(draft: Draft) -> core.Recipe:
    spec, levels = draft.spec, draft.encoder.levels
    return core.Recipe(
        n_components=spec.n_components,
        selection=spec.selection,
        variance_threshold=spec.variance_threshold,
        scaling=spec.scaling,
        whiten=spec.whiten,
        center=spec.center,
        indicators=sum(map(len, levels.values())),
        variables=len(levels),
        single=spec.precision == "single",
    )


def _with_solver(dataset: Dataset, draft: Draft, info: TableInfo, limits: Limits) -> tuple[Dataset, Draft]:
    """Refuse, before any work, what follows from the shape; or turn to the truncated solver."""
    spec, width = draft.spec, len(draft.columns)
    may_truncate = info.may_truncate and spec.n_components
    if spec.solver == "truncated":
        return dataset, draft
    if may_truncate and dataset.row_count is None and (width > limits.max_rank or width**2 > limits.max_cells):
        dataset = _for_truncated(dataset, draft.encoder)  # the number of rows decides, so they are counted first
        rows = count_rows(dataset)
    elif not (rows := dataset.row_count or 0) or (not may_truncate and (spec.missing == "drop" or spec.weight_column)):
        return dataset, draft
    try:
        check_shape(rows, width, limits)
    except TooLarge as reason:
        if not may_truncate:
            raise
        spec = spec.model_copy(update={"solver": "truncated"})
        past = f"The table is past PCA_{reason.code.upper()}, so it needs solver=truncated"
        try:
            check_compatible(spec)
        except InvalidInput as clash:
            raise InvalidInput(clash.code, f"{past}. But {clash.detail}") from None
        message = f"{past}, which found just the first components. The model cannot grow by append, merge or derive."
        draft = replace(draft, spec=spec, record=draft.record.warned(Notice("truncated_solver", message)))
    return dataset, draft


def _for_truncated(dataset: Dataset, encoder: Encoder) -> Dataset:
    return dataset.selecting(growth=encoder.growth / _TRUNCATED_BLOCKS).for_many_passes()


def _check_enough(totals: Totals, draft: Draft) -> None:
    names, kept = draft.encoder.inputs, totals.summary.count if totals.summary else 0
    if not totals.rows:
        raise no_rows()
    is_blank = np.asarray(totals.gaps.by_column == totals.rows - totals.weightless) & bool(totals.gaps.rows)
    if draft.spec.missing != "drop" and is_blank.any():
        blank = [names[index] for index in np.flatnonzero(is_blank)]
        detail = f"Every value of {listing(blank)} is missing, so there is nothing to fill it from."
        raise InvalidInput("missing_value", f"{detail} Leave it out with feature_columns or label_columns.")
    if kept < 2 and totals.gaps.rows and draft.spec.missing == "drop":
        raise InvalidInput(
            "too_few_rows",
            f"Fewer than 2 rows have no missing value. Most gaps: {totals.gaps.worst(names)}. Leave those "
            "columns out with feature_columns, or send missing=mean.",
        )
    if kept < 2 and kept < totals.rows:
        cause = "weight_column" if totals.weightless else "outliers=drop" if totals.outliers else "missing=estimate"
        raise InvalidInput("too_few_rows", f"PCA needs at least 2 rows, and {cause} leaves {kept}. Send more rows.")


def _rescan(dataset: Dataset, summariser: Summariser, totals: Totals) -> Rescan:
    def rescan(centre: Vector, rotation: Matrix) -> Summary:
        again = replace(summariser, rotation=(centre, rotation)).run(dataset)
        again.uncertainty = None if totals.uncertainty is None else rotation.T @ totals.uncertainty @ rotation
        return with_imputation_scatter(again)

    return rescan


def _fit_by_passes(dataset: Dataset, summariser: Summariser, moments: Moments, draft: Draft) -> Fitted:
    def multiply(centre: Vector, vectors: Matrix) -> Matrix:
        return dataset.reduce(partial(_product, summariser.encoder, summariser.single, centre, vectors), _summed)

    with np.errstate(over="ignore", invalid="ignore"):
        return Fitted(_model_of(draft, fit_truncated(moments, recipe_of(draft), multiply), moments), None)


def _product(encoder: Encoder, single: bool, centre: Vector, vectors: Matrix, block: Block) -> Matrix:
    encoded = encoder.encode(block)
    return scatter_product(centre, vectors, *encoded.rows(encoded.usable), single=single)


def _summed(products: Iterable[Matrix]) -> Matrix:
    total = np.zeros(())
    for product in products:
        total = np.add(total, product, out=total if total.ndim else None)
    return total


def _model_of(draft: Draft, fit: core.Fit, columns: ColumnStats) -> Model:
    notices = []
    if constant := [draft.columns[index] for index in np.flatnonzero(~fit.pca.varies)]:
        notices.append(Notice("constant_columns", f"Constant, so left unscaled and of no weight: {listing(constant)}."))
    if fit.doubtful:
        message = (
            "The smallest kept eigenvalues are under 1e-7 of the first, and without the rows they may have lost digits."
        )
        notices.append(Notice("tiny_eigenvalues", f"{message} For full accuracy, fit all the rows at once."))
    if fit.accuracy is not None:
        message = (
            f"The truncated solver stopped after {fit.passes} passes, with eigenvalues good to about "
            f"{fit.accuracy:.0e}. The last kept ones lie close to the next, so those components are poorly settled."
        )
        notices.append(Notice("not_converged", f"{message} Keep fewer with n_components."))
    marginals = None if draft.spec.center else (columns.mean, columns.std)
    return Model(issued(draft.record.warned(*notices), draft.spec), draft.spec, draft.encoder, fit.pca, marginals)
