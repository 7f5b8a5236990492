"""What a worker does with a file, or with one part of it. Each function takes and gives values that can be pickled."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from app.errors import InvalidInput, Notice, ServiceError, listing, remedy
from app.model.model import Draft
from app.pipeline.dataset import analysed_only
from app.pipeline.fitting import TableInfo
from app.pipeline.gaps import Gaps
from app.pipeline.opening import ApplyOptions, FitTableOptions, open_for_fit, open_for_model
from app.pipeline.project import Projection, write_rows
from app.pipeline.scan import Scan
from app.service.jobs.locations import Location
from app.service.jobs.output import Output
from app.settings import Limits
from app.tables.matching import unused_numbers
from app.tables.names import Names
from app.tables.source import Scratch
from app.tables.table import Block, Section
from app.tables.upload import Upload, recognise

T = TypeVar("T")


@dataclass(frozen=True)
class Plan:
    """How every file of a job is read."""

    model: Draft
    options: FitTableOptions | ApplyOptions
    limits: Limits
    first: Location | None = None  # of a fit: the file that settled the columns
    empty: frozenset[str] = frozenset()  # the columns that it has no values in
    selecting: dict[str, Any] = field(default_factory=dict)  # changes to each file's ColumnSelection


@dataclass(frozen=True)
class Part:
    file: Location
    section: Section | None
    first_row: int | None = None  # within all the files, for a pass whose `merge` needs it


def settle_columns(options: FitTableOptions, limits: Limits, files: list[Location]) -> tuple[Plan, TableInfo]:
    """The first file that has rows says which columns are analysed. The others must have them too."""
    for file in files:
        try:
            with _opened(file, options.encoding, limits) as (upload, _):
                scan, draft = open_for_fit(upload.open, options, limits)
                return Plan(draft, options, limits, file, frozenset(scan.selected.empty)), TableInfo.of(scan)
        except InvalidInput as error:
            if error.code != "no_rows" or file is files[-1]:
                raise
    raise AssertionError("a job has at least one file")


def split(plan: Plan, part_bytes: int, file: Location) -> tuple[list[Part], list[Notice]]:
    """A file's parts, and the warnings that reading it gives."""
    with _scanned(plan, file) as (scan, _, is_in_place):
        sections = scan.table.sections(part_bytes) if is_in_place else [None]
        return [Part(file, section) for section in sections], scan.notices


def reduce_part(plan: Plan, work: Callable[[Block], T], merge: Callable[..., T], part: Part) -> T:
    place = {} if part.first_row is None else {"first_row": part.first_row}
    with _scanned(plan, part.file) as (scan, _, _):
        scan = analysed_only(scan, plan.model.spec.categorical_columns).selecting(**plan.selecting)
        return merge(_of_part(scan, part).map(work, workers=None), **place)


def transform_part(plan: Plan, projection: Projection, output: Output, numbered: tuple[int, Part]) -> Gaps:
    number, part = numbered
    with _scanned(plan, part.file) as (scan, scratch, _):
        # A file's own column wins over a folder's key of the same name.
        keys = {key: value for key, value in part.file.partitions.items() if key not in scan.selected.labels}
        scan = replace(_of_part(scan, part), constants=keys)
        writer, gaps = write_rows(scan, projection, "parquet", scratch.spool(), workers=None)
        output.stage(number, writer.finish({}, {}))
    return gaps


def _of_part(scan: Scan, part: Part) -> Scan:
    return replace(scan, section=part.section, may_be_empty=True)  # one file of many may have only a header


@contextlib.contextmanager
def _scanned(plan: Plan, file: Location) -> Iterator[tuple[Scan, Scratch, bool]]:
    options = plan.options
    with _opened(file, options.encoding, plan.limits) as (upload, is_in_place):
        if not isinstance(options, FitTableOptions):
            labels = [name for name in options.label_columns if name not in file.partitions]  # those are labels already
            options = options.model_copy(update={"label_columns": labels})
            scan = open_for_model(upload.open, plan.model, options, plan.limits)
        elif file == plan.first:
            scan = open_for_fit(upload.open, options, plan.limits)[0]
        else:
            scan = _like_the_first(plan, options, upload)
        yield scan, upload.scratch, is_in_place and not options.transpose


def _like_the_first(plan: Plan, options: FitTableOptions, upload: Upload) -> Scan:
    """A later file of a fit. It must have the first one's columns of numbers and, unless those were chosen, no more."""
    assert plan.first
    first = plan.first.url
    scan = open_for_model(upload.open, plan.model, options, plan.limits, every_row=False, owner=first)
    if options.feature_columns or scan.selected.vector:
        return scan
    scan = scan.selecting(labels={name: i for name, i in scan.selected.labels.items() if name not in plan.empty})
    if further := unused_numbers(scan.table.columns, scan.selected):
        raise InvalidInput(
            "different_columns",
            f"It has numbers in {listing(further)}, but {first}, which settles the columns, has none there.",
            columns=further,
            remedies=[remedy("Analyse only the first file's columns", feature_columns=list(scan.selected.features))],
        )
    names, used = Names(scan.table.columns), {*scan.selected.features.values(), *scan.selected.labels.values()}
    return scan.selecting(
        empty={names.all[i]: i for i in names.plain if i not in used and names.columns[i].kind == "empty"}
    )


@contextlib.contextmanager
def _opened(file: Location, encoding: str | None, limits: Limits) -> Iterator[tuple[Upload, bool]]:
    """The file, and whether it is read in place: one that is inflated or transcoded first cannot be split."""
    try:
        with file.open() as source, contextlib.closing(Scratch()) as scratch:
            upload = recognise(source, scratch, limits, encoding=encoding)
            yield upload, upload.source is source
    except ServiceError as error:
        raise error.in_file(file.url) from None
