"""Opening a table: to fit a new model to it, or to find an old model's columns in it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from pydantic import Field

from app.errors import InvalidInput
from app.model.encoder import Encoder
from app.model.inheritance import with_count_for_rotation
from app.model.markers import Markers
from app.model.model import Draft, Record
from app.model.roles import needed_columns
from app.model.spec import FitOptions, Missing, settle
from app.options import Name
from app.pipeline.later_tables import as_fitted, percent_columns
from app.pipeline.scan import Scan
from app.settings import Limits
from app.tables.names import Names
from app.tables.options import ReadOptions
from app.tables.roles import Schema, assign_roles, match_features
from app.tables.table import ReadContext, Table

Opener = Callable[[ReadContext], Table]


class FitTableOptions(FitOptions, ReadOptions):
    pass


class ApplyOptions(ReadOptions):
    label_columns: list[Name] = Field(
        default=[], description="Columns to carry through to the result, besides the model's own label columns."
    )
    missing: Missing | None = Field(
        default=None,
        description="For a row with a missing value: error, drop for a row of nulls, mean to fill in the training "
        "mean, or estimate to work it out from the row's other columns. The model's own if not given.",
    )


def open_for_fit(open_table: Opener, options: FitTableOptions, limits: Limits) -> tuple[Scan, Draft]:
    """Open a training table, and settle all that is known of its model before the rows are read."""
    context = ReadContext(options, limits, Markers(settle(options).na_values), expected=options.feature_columns)
    table = open_table(context)
    options = _with_target_kind(options, table)
    roles = assign_roles(table.columns, options)
    limits.check("max_columns", len(roles.numeric), "The number of columns to analyse", "Leave some out")
    options = options.model_copy(update=roles.as_spelt)
    if roles.selected.vector and not _needs_centring(options):
        options = options.model_copy(update={"center": False})
    spec, notices = settle(options), [*table.notices, *roles.notices]
    encoder = Encoder.of(spec, roles.numeric)
    if not encoder.inputs:
        raise InvalidInput("no_numeric_columns", "No column is left to predict the target_column from.")
    scan = Scan(table, roles.selected, context, notices)
    record = Record(
        count_chosen=options.chooses_count,
        unnamed_width=roles.unnamed_width,
        sheet=table.sheet,
        percent_columns=percent_columns(scan),
        warnings=notices,
    )
    return scan, with_count_for_rotation(Draft(record, spec, encoder))


def open_for_model(
    open_table: Opener,
    model: Draft,
    options: ApplyOptions | FitTableOptions,
    limits: Limits,
    *,
    every_row: bool = True,
    owner: str = "the model",
) -> Scan:
    """Open a table and find a model's columns in it. Under fit options, that is all that a fit reads."""
    spec, numeric = model.spec, model.encoder.read
    as_text, as_numbers = needed_columns(spec, for_fit=isinstance(options, FitTableOptions))
    markers = Markers([*spec.na_values, *options.na_values]) if options.na_values else model.encoder.markers
    expected: Sequence[str] = [spec.vector_column] if spec.vector_column else model.encoder.needed
    context = ReadContext(
        options, limits, markers, expected, for_model=True, every_row=every_row, sheet=model.record.sheet
    )
    schema = Schema(
        numeric, spec.label_columns, model.record.unnamed_width, spec.vector_column, as_text, as_numbers, owner
    )

    def match(table: Table) -> Scan:
        selected, notices = match_features(table.columns, schema, options.label_columns)
        return Scan(table, replace(selected, growth=model.encoder.growth), context, [*table.notices, *notices])

    return as_fitted(open_table, match, context, model)


def _with_target_kind(options: FitTableOptions, table: Table) -> FitTableOptions:
    """A target of text is a categorical column."""
    if not options.target_column:
        return options
    names = Names(table.columns)
    [(name, index)] = names.require([options.target_column], "target_column").items()
    if table.columns[index].kind != "text" or name in map(names.spelling, options.categorical_columns):
        return options
    return options.model_copy(update={"categorical_columns": [*options.categorical_columns, name]})


def _needs_centring(options: FitTableOptions) -> bool:
    if "center" in options.model_fields_set:
        return options.center
    is_scaled = "scaling" in options.model_fields_set and options.scaling != "none"
    needs_variances = options.whiten or options.rotation != "none" or options.selection in ("parallel", "mle")
    return bool(is_scaled or needs_variances or options.categories)
