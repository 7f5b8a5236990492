"""How a fit would read a table, without fitting it."""

from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Literal

from app.errors import InvalidInput, Notice, clip
from app.model.markers import Markers
from app.model.model import Draft
from app.model.roles import ROLES
from app.pipeline.checks import Reading, checked
from app.pipeline.dataset import Dataset, Uploaded
from app.pipeline.opening import FitTableOptions, open_for_fit
from app.pipeline.scan import Scan
from app.service.context import Service
from app.tables.names import Names
from app.tables.table import Block, ColumnSelection, ReadContext, Table
from app.tables.upload import Upload

Role = Literal["feature", "label", "category", "weight", "target", "ignored"]

_ROWS = 20
_SMALLER_BLOCKS = 16


@dataclass
class PreviewColumn:
    name: str
    role: Role


@dataclass
class Preview:
    """The first 20 `rows`, with a cell for each of `columns`. `sheet` was read, of a workbook's `sheets`.

    `warnings` are those of reading the table and checking its numbers, with any refusal of them first.
    """

    columns: list[PreviewColumn] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    sheet: str | None = None
    sheets: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def preview(service: Service, upload: Upload, options: FitTableOptions) -> Preview:
    context = ReadContext(options, service.settings, Markers(options.na_values), expected=options.feature_columns)
    try:
        table = upload.open(context)
    except InvalidInput as error:
        if "sheet" not in upload.format.options or error.code in ("unknown_sheet", "unreadable_file"):
            raise
        from app.tables.readers.workbook import chosen_sheet  # few requests need it

        sheet = chosen_sheet(upload, context)
        return Preview(sheet=sheet.name, sheets=sheet.names, warnings=[_as_warning(error)])
    names = Names(table.columns)
    places = [place for place in range(len(names.all)) if not names.is_ignored(place)]
    roles, warnings = _roles(service, upload, table, options)
    as_text = ColumnSelection({}, {f"{place}": place for place in places}, growth=_SMALLER_BLOCKS)
    rows: list[list[str]] = []
    try:
        rows.extend(
            islice(chain.from_iterable(Scan(table, as_text, context, []).map(_first_rows, workers=None)), _ROWS)
        )
    except InvalidInput as error:
        warnings = list(dict.fromkeys([_as_warning(error), *warnings]))
    columns = [PreviewColumn(names.all[place], roles.get(names.all[place], "ignored")) for place in places]
    return Preview(columns, rows, table.sheet, list(table.sheets), warnings)


def _roles(
    service: Service, upload: Upload, table: Table, options: FitTableOptions
) -> tuple[dict[str, Any], list[Notice]]:
    """The checks pass over the whole table, as they would in a fit, since they may make a column a label."""
    try:
        scan, draft = open_for_fit(lambda _: table, options, service.settings)
    except InvalidInput as error:
        names = Names(table.columns)
        guessed = {name: "label" if names.why_label(place) else "feature" for place, name in enumerate(names.all)}
        return guessed, [_as_warning(error), *table.notices]
    dataset = Uploaded(scan.selecting(labels={}, sparse=True), service.workers, upload.scratch)
    try:
        draft, found = checked(dataset, draft, Reading.of(scan), _pass_over)
        warnings = [*scan.notices, *found]
    except InvalidInput as error:
        warnings = [_as_warning(error), *(notice for notice in scan.notices if notice.message != error.detail)]
    roles = {name: role.name for role in ROLES for name in role.columns(draft.spec)}
    analysed = [draft.spec.vector_column] if draft.spec.vector_column else draft.encoder.read
    return roles | dict.fromkeys(analysed, "feature"), warnings


def _pass_over(dataset: Dataset, draft: Draft) -> Draft:
    dataset.reduce(bool, all)
    return draft


def _first_rows(block: Block) -> list[list[str]]:
    rows = range(min(block.values.shape[0], _ROWS))
    return [[clip(cells[row] or "", 200) for cells in block.labels.values()] for row in rows]


def _as_warning(error: InvalidInput) -> Notice:
    return Notice(error.code, error.detail, error.columns, error.remedies)
