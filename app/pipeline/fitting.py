"""From rows, or from their summary, to a model that is ready to store."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from app.core import fitting as core
from app.core.arrays import Matrix, Vector
from app.core.fitting import Rescan
from app.core.loadings import rotation_of
from app.core.regression import FOLDS, best_count, regress
from app.core.summary import ColumnStats, Summary
from app.core.truncated import EXTRA_VECTORS, fit_truncated, scatter_product
from app.errors import InvalidInput, Notice, RowError, TooLarge, listing
from app.memory import reserve
from app.model.encoder import Encoder
from app.model.identity import issued
from app.model.levels import NewLevel
from app.model.model import Draft, Model
from app.model.spec import check_compatible, clashes
from app.pipeline.checks import Reading, check_levels, checked
from app.pipeline.choosing import check_target, errors_by_count, most_variable
from app.pipeline.dataset import Dataset, count_rows
from app.pipeline.hints import hints
from app.pipeline.limits import with_held_out_limits
from app.pipeline.refusals import check_enough, with_all_gaps
from app.pipeline.scan import Scan
from app.pipeline.summarise import Summariser, Totals, check_shape
from app.pipeline.training import summarise_rows, training_encoder, with_first_levels, with_levels, with_totals
from app.settings import Limits
from app.tables.table import Block

_TRUNCATED_BLOCKS = 8  # times the usual size, since each block of a pass gives a d × k matrix to add up
_LARGE_PIVOT = 1000  # rows and columns, from which the exact solver takes longer than passes over a sparse table
_BASIS_BLOCKS = 4  # of vectors, which the truncated solver holds at the least


@dataclass(frozen=True)
class Fitted:
    model: Model
    summary: Summary | None  # with the target's columns, if there is one


@dataclass(frozen=True)
class TableInfo:
    """What a fit needs to know of its table and its request, besides the rows and the model's options."""

    may_truncate: bool  # no solver was named
    is_sparse: bool
    is_pivoted: bool
    reading: Reading

    @classmethod
    def of(cls, scan: Scan) -> "TableInfo":
        options = scan.context.options
        return cls(
            "solver" not in options.model_fields_set, scan.table.is_sparse, bool(options.pivot_index), Reading.of(scan)
        )


def fit_rows(dataset: Dataset, draft: Draft, info: TableInfo, limits: Limits) -> Fitted:
    def fit(dataset: Dataset, draft: Draft) -> Fitted:
        try:
            if guess := with_first_levels(dataset, draft, limits):
                with suppress(NewLevel):
                    return _fit(*guess, info, limits, may_lack_levels=True)
            return _fit(*with_levels(dataset, draft, limits), info, limits)
        except RowError as error:
            raise with_all_gaps(error, dataset, draft, is_chosen=info.reading.is_chosen) from None

    fitted, notices = checked(dataset, draft, info.reading, fit)
    return replace(fitted, model=fitted.model.warned(*notices, *check_levels(fitted.model)))


def _fit(dataset: Dataset, draft: Draft, info: TableInfo, limits: Limits, *, may_lack_levels: bool = False) -> Fitted:
    spec, encoder = draft.spec, replace(training_encoder(draft), may_lack_levels=may_lack_levels)
    n_folds = FOLDS if spec.selection == "cross_validation" else 1
    summariser = Summariser(encoder, limits, single=spec.precision == "single", n_folds=n_folds)
    cv_rmse: list[float] = []
    if spec.most_variable and spec.most_variable < len(encoder.numeric):
        dataset = dataset.for_many_passes()
        chosen, cv_rmse = most_variable(dataset, draft, summariser)
        draft = replace(draft, encoder=draft.encoder.analysing(chosen))
        summariser = replace(summariser, encoder=encoder.analysing(chosen), n_folds=1)
    dataset, draft = _with_solver(dataset, draft, info, limits)
    if draft.spec.solver == "exact":
        fitted, totals = _fit_exact(dataset, draft, summariser, cv_rmse)
    else:
        fitted, totals = _fit_truncated(dataset, draft, summariser, info)
    model = with_held_out_limits(fitted.model, totals.sample, totals.summary.total_weight)
    return replace(fitted, model=model.warned(*hints(model, totals.summary, totals.row_totals)))


def _fit_exact(dataset: Dataset, draft: Draft, summariser: Summariser, cv_rmse: list[float]) -> tuple[Fitted, Totals]:
    """Summarise the rows, and decompose the summary."""
    if summariser.single and not summariser.encoder.levels:
        # Twice the rows take the same bytes in float32, and halve the d × d work between blocks.
        dataset = dataset.selecting(growth=0.5)
    totals, summariser = summarise_rows(dataset, draft, summariser)
    check_enough(totals, draft)

    def rescan(centre: Vector, rotation: Matrix) -> Summary:
        again = replace(summariser, rotation=(centre, rotation)).run(dataset)
        again.uncertainty = None if totals.uncertainty is None else rotation.T @ totals.uncertainty @ rotation
        return with_imputation_scatter(again, again.summary)

    if summariser.n_folds > 1:
        cv_rmse = errors_by_count(totals, draft)
    joint = with_imputation_scatter(totals, totals.joint)
    return fit_summary(joint, with_totals(draft, totals), summariser.limits, rescan, cv_rmse), totals


def _fit_truncated(dataset: Dataset, draft: Draft, summariser: Summariser, info: TableInfo) -> tuple[Fitted, Totals]:
    """Find the columns' moments, then pass over the rows for each product of the scatter with a block of vectors."""
    _check_basis(draft, summariser.limits)
    dataset = _for_truncated(dataset.selecting(sparse=summariser.encoder.keeps_zeros), summariser.encoder)
    totals, summariser = summarise_rows(dataset, draft, replace(summariser, cross_products=False))
    check_enough(totals, draft)

    def multiply(centre: Vector, vectors: Matrix) -> Matrix:
        return dataset.reduce(partial(_product, summariser.encoder, summariser.single, centre, vectors), _summed)

    in_memory = info.is_sparse and summariser.encoder.keeps_zeros and dataset.row_count is not None  # unlike a job's
    with np.errstate(over="ignore", invalid="ignore"):
        fit = fit_truncated(totals.summary, draft.recipe, multiply, in_memory=in_memory)
    return Fitted(_model_of(with_totals(draft, totals), fit, totals.summary), None), totals


def fit_summary(
    joint: Summary, draft: Draft, limits: Limits, rescan: Rescan | None = None, cv_rmse: Sequence[float] = ()
) -> Fitted:
    """`joint` has the target's columns after the analysed ones, if there is a target."""
    check_shape(joint.count, joint.width, limits)
    summary, recipe, target = draft.analysed_part(joint), draft.recipe, draft.encoder.target
    if draft.spec.selection == "cross_validation":
        recipe = replace(recipe, n_components=best_count(cv_rmse))
    with np.errstate(over="ignore", invalid="ignore"):
        model = _model_of(draft, core.fit(summary, recipe, rescan), summary)
        if target:
            check_target(target, joint)
            regression = regress(joint, model.pca, has_classes=target.classes is not None)
            model = replace(model, regression=replace(regression, cv_rmse=cv_rmse))
    return Fitted(model, joint)


def with_imputation_scatter(totals: Totals, summary: Summary) -> Summary:
    """The summary with the scatter that estimated values lack. A wide one is a factor of its rows, with no room."""
    if totals.uncertainty is None or summary.is_wide:
        return summary
    uncertainty = np.pad(totals.uncertainty, (0, summary.width - len(totals.uncertainty)))  # targets have none
    return replace(summary, scatter_or_factor=summary.scatter_or_factor + uncertainty)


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
    truncated = spec.model_copy(update={"solver": "truncated"})
    try:
        check_shape(rows, width, limits)
    except TooLarge as refusal:
        if not may_truncate:
            raise
        setting = "PCA_MEMORY_BYTES" if refusal.code == "max_memory" else f"PCA_{refusal.code.upper()}"
        reason = f"The table is past {setting}, so it needs solver=truncated"
        try:
            check_compatible(truncated)
        except InvalidInput as clash:
            raise clash.changed(detail=f"{reason}. But {clash.detail}") from None
    else:
        is_large_and_sparse = (
            info.is_sparse and info.is_pivoted and draft.encoder.keeps_zeros and min(rows, width) > _LARGE_PIVOT
        )
        if not (may_truncate and is_large_and_sparse) or any(clashes(truncated)):
            return dataset, draft
        reason = "The table is large and sparse, so it had solver=truncated"
    message = f"{reason}, which found just the first components. The model cannot grow by append, merge or derive."
    return dataset, replace(draft, spec=truncated).warned(Notice("truncated_solver", message))


def _for_truncated(dataset: Dataset, encoder: Encoder) -> Dataset:
    return dataset.selecting(growth=encoder.growth / _TRUNCATED_BLOCKS).for_many_passes()


def _check_basis(draft: Draft, limits: Limits) -> None:
    count, width = draft.spec.n_components or 0, len(draft.columns)
    cells = _BASIS_BLOCKS * (count + EXTRA_VECTORS) * width
    what = f"The truncated solver's basis for {count} components of {width:,} columns"
    limits.check("max_truncated", count, "n_components, under solver=truncated,", "Ask for fewer")
    limits.check("max_cells", cells, what, "Ask for fewer n_components")
    reserve(3 * 8 * cells, what)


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
        message = f"Constant, so left unscaled and of no weight: {listing(constant)}."
        notices.append(Notice("constant_columns", message, constant))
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
        notices.append(Notice("not_converged", f"{message} Keep fewer."))
    marginals = None if draft.spec.center else (columns.mean, columns.std)
    pca, method = fit.pca, draft.spec.rotation
    pca = pca if method == "none" else replace(pca, rotation=rotation_of(pca, method))
    return Model(issued(draft.record.warned(*notices), draft.spec), draft.spec, draft.encoder, pca, marginals)
