"""The two kinds of job: each checks its paths at once, and then maps the same functions as an upload over the parts."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import accumulate, chain
from typing import Any, NamedTuple, TypeVar, cast

from pydantic import Field

from app.errors import InvalidInput, Notice, ServiceError, listing, remedy
from app.model.identity import new_id, now
from app.model.model import Draft
from app.model.spec import settle
from app.options import Options
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.fitting import Fitted, TableInfo, fit_rows
from app.pipeline.gaps import Gaps
from app.pipeline.opening import ApplyOptions, FitTableOptions, open_for_fit, open_for_model
from app.pipeline.project import Projection, write_rows
from app.pipeline.scan import Scan, no_rows
from app.pipeline.threads import Workers
from app.service.applying import TransformOptions, transformation
from app.service.catalog import delete_model, find_model
from app.service.context import Service
from app.service.fitting import save
from app.service.jobs.locations import Location
from app.service.jobs.output import Output
from app.service.jobs.runner import Run
from app.settings import Limits
from app.store.jobs import Job
from app.tables.names import Names
from app.tables.roles import unused_numbers
from app.tables.source import Scratch, Spool
from app.tables.table import Block, ReadContext, Section, Table
from app.tables.upload import Upload, recognise

T = TypeVar("T")

_MOST_WARNINGS = 20


class SourceOptions(Options):
    source: str = Field(description="A file, a folder or a glob of tables, on disk or in s3://, under PCA_JOB_ROOTS.")


class FitJobOptions(FitTableOptions, SourceOptions):
    pass


class TransformJobOptions(TransformOptions, SourceOptions):
    model: str = Field(description="The model's id, or an alias.")
    destination: str = Field(description="An empty folder under PCA_JOB_ROOTS, which gets the scores as Parquet files.")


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
    notices: list[Notice]  # from opening the file
    label_types: dict[str, str]
    first_row: int | None = None  # within all the files, for a pass whose `merge` needs it


class _Written(NamedTuple):
    notices: list[Notice]  # of a part, once its rows have been read
    gaps: Gaps

    def merged(self, later: "_Written") -> "_Written":
        return _Written(_notices([self, later]), self.gaps + later.gaps)


@dataclass(frozen=True)
class _Files:
    """A job's parts as the Dataset of a fit."""

    run: Run
    plan: Plan
    parts: list[Part]
    share: float  # of the progress that is left, which one pass stands for
    row_count: int | None = None

    def reduce(self, work: Callable[[Block], T], merge: Callable[[Iterable[T]], T]) -> T:
        return self.run.reduce(partial(_reduce_part, self.plan, work, merge), self.parts, merge, self.share)

    def reduce_numbered(self, work: Callable[[Block], T], merge: Callable[..., T]) -> T:
        """The rows of every part but the last are counted first, in a pass of its own."""
        count, earlier = partial(_count_rows, self.plan), self.parts[:-1]
        counts: list[int] = self.run.reduce(count, earlier, _concatenated, 0) if earlier else []
        starts = accumulate(counts, initial=0)
        numbered = [replace(part, first_row=start) for part, start in zip(self.parts, starts, strict=True)]
        merged: T = replace(self, parts=numbered).reduce(work, merge)
        return merged

    def selecting(self, **changes: Any) -> "_Files":
        return replace(self, plan=replace(self.plan, selecting=self.plan.selecting | changes))

    def peek(self) -> tuple["_Files", None]:
        return self, None  # only the workers need be able to read the files

    def for_many_passes(self) -> "_Files":
        return replace(self, share=0.15)


def start_fit(service: Service, options: FitJobOptions) -> Job:
    spec, files, limits = settle(options), service.roots.sources(options.source), service.settings.limits
    passes = 1 + bool(spec.categorical_columns) + (spec.missing == "estimate") + (spec.outliers == "drop")

    def fit_parts(run: Run) -> Fitted:
        plan, info = _settle_columns(options, limits, files)
        found = _split(service, run, plan, files)
        draft = replace(plan.model, record=plan.model.record.changed(warnings=_notices(found)))
        return fit_rows(_Files(run, plan, found, 0.9 / passes), draft, info, limits)

    def fit_pivoted() -> Fitted:
        with contextlib.closing(Scratch()) as scratch:
            scan, draft = open_for_fit(partial(_pivoted, files, service.workers), options, limits)
            dataset = Uploaded(analysed_only(scan, draft.spec.categorical_columns), service.workers, scratch)
            return fit_rows(dataset, draft, TableInfo.of(scan), limits)

    def work(run: Run) -> None:
        model = save(service, fit_pivoted() if options.pivot_index else fit_parts(run))
        run.undo = partial(delete_model, service, model.id)
        run.job.model_id, run.job.warnings = model.id, list(model.record.warnings)

    return service.runner.start(Job(id=new_id("j"), kind="fit", created_at=now(), source=options.source), work)


def start_transform(service: Service, options: TransformJobOptions) -> Job:
    files, limits = service.roots.sources(options.source), service.settings.limits
    output = Output(service.roots.locate(options.destination), new_id("j"))
    output.check_empty()
    model = find_model(service, options.model, fresh=True)
    projection = transformation(service, model, options)

    def write_parts(run: Run) -> _Written:
        plan = Plan(model, options, limits)
        found = _split(service, run, plan, files)
        labels = {label for part in found for label in part.label_types.items()}
        if len(dict(labels)) < len(labels):  # a label has two types, and the folder must read as one dataset
            plan = replace(plan, options=options.model_copy(update={"exact_labels": False}))
        write = partial(_transform_part, plan, projection, output)
        return cast(_Written, run.reduce(write, list(enumerate(found)), partial(reduce, _Written.merged), share=0.99))

    def write_pivoted() -> _Written:
        scan = open_for_model(partial(_pivoted, files, service.workers), model, options, limits)
        return _write_part(scan, projection, output, 0, service.workers)

    def work(run: Run) -> None:
        run.undo = output.discard
        with output.publishing():
            written = write_pivoted() if options.pivot_index else write_parts(run)
        run.job.warnings = _notices([written]) + written.gaps.notices(projection.step.encoder)

    job = Job(id=output.job_id, kind="transform", created_at=now(), source=options.source)
    job.destination, job.model_id = output.folder.url, model.id
    return service.runner.start(job, work)


def _split(service: Service, run: Run, plan: Plan, files: list[Location]) -> list[Part]:
    split = partial(_split_file, plan, service.settings.job_part_bytes)
    if not (found := run.reduce(split, files, _concatenated, share=0.05)):
        raise no_rows().in_file(files[0].url)
    return found


def _notices(found: list[Part] | list[_Written]) -> list[Notice]:
    return list(dict.fromkeys(notice for part in found for notice in part.notices))[:_MOST_WARNINGS]


def _count_rows(plan: Plan, part: Part) -> list[int]:
    return [_reduce_part(plan, lambda block: block.values.shape[0], sum, part)]


def _concatenated(lists: Iterable[list[T]]) -> list[T]:
    return list(chain.from_iterable(lists))


# What follows may run on a Dask worker, so it takes and gives only values that can be pickled.


def _settle_columns(options: FitTableOptions, limits: Limits, files: list[Location]) -> tuple[Plan, TableInfo]:
    """The first file that has rows says which columns are analysed. The others must have them too."""
    for file in files:
        try:
            with _opened(file, options.encoding, limits) as upload:
                scan, draft = open_for_fit(upload.open, options, limits)
                return Plan(draft, options, limits, file, frozenset(scan.selected.empty)), TableInfo.of(scan)
        except InvalidInput as error:
            if error.code != "no_rows" or file is files[-1]:
                raise
    raise AssertionError("a job has at least one file")


def _split_file(plan: Plan, part_bytes: int, file: Location) -> list[Part]:
    """A file that is inflated, transcoded or transposed before it is read is one part."""
    with _scanned(plan, file) as (scan, upload):
        types = {name: str(scan.table.columns[index].arrow_type) for name, index in scan.selected.labels.items()}
        types = dict.fromkeys(file.partitions, "text") | types
        is_whole = upload.source.is_spooled or plan.options.transpose
        sections = [None] if is_whole else scan.table.sections(part_bytes)
        return [Part(file, section, scan.notices, types) for section in sections]


def _reduce_part(plan: Plan, work: Callable[[Block], T], merge: Callable[..., T], part: Part) -> T:
    place = {} if part.first_row is None else {"first_row": part.first_row}
    with _scanned(plan, part.file, part.section) as (scan, _):
        scan = analysed_only(scan, plan.model.spec.categorical_columns).selecting(**plan.selecting)
        return merge(scan.map(work, workers=None), **place)


def _transform_part(plan: Plan, projection: Projection, output: Output, numbered: tuple[int, Part]) -> _Written:
    number, part = numbered
    with _scanned(plan, part.file, part.section) as (scan, _):
        # A file's own column wins over a folder's key of the same name.
        keys = {key: value for key, value in part.file.partitions.items() if key not in scan.selected.labels}
        return _write_part(replace(scan, constants=keys), projection, output, number, workers=None)


def _write_part(scan: Scan, projection: Projection, output: Output, number: int, workers: Workers | None) -> _Written:
    with contextlib.closing(Spool()) as spool:
        spool.move_to_disk()  # since every thread has a part under way
        writer, gaps = write_rows(scan, projection, "parquet", spool, workers)
        output.stage(number, writer.finish({}, {}))
    return _Written(scan.notices, gaps)


def _pivoted(files: list[Location], workers: Workers, context: ReadContext) -> Table:
    """One row's cells may lie in any file of a long table, so all the files are read together."""
    from app.tables.readers.reshaping import Pivot  # SciPy's sparse arrays are slow to load

    pivot = Pivot(context, workers.in_order)
    for file in files:
        with _opened(file, context.options.encoding, context.limits) as upload:
            pivot.add(upload.open)
    return pivot.table()


@contextlib.contextmanager
def _scanned(plan: Plan, file: Location, section: Section | None = None) -> Iterator[tuple[Scan, Upload]]:
    options = plan.options
    with _opened(file, options.encoding, plan.limits) as upload:
        if not isinstance(options, FitTableOptions):
            labels = [name for name in options.label_columns if name not in file.partitions]  # those are labels already
            options = options.model_copy(update={"label_columns": labels})
            scan = open_for_model(upload.open, plan.model, options, plan.limits)
        elif file == plan.first:
            scan = open_for_fit(upload.open, options, plan.limits)[0]
        else:
            scan = _like_the_first(plan, options, upload)
        yield replace(scan, section=section, may_be_empty=True), upload  # one file of many may have only a header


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
def _opened(file: Location, encoding: str | None, limits: Limits) -> Iterator[Upload]:
    try:
        with file.open() as source, contextlib.closing(Scratch()) as scratch:
            yield recognise(source, scratch, limits, encoding=encoding)
    except ServiceError as error:
        raise error.in_file(file.url) from None
