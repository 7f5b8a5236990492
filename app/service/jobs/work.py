"""The two kinds of job: each checks its paths at once, and then maps the same functions as an upload over the parts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, chain
from typing import Any, TypeVar

from pydantic import Field

from app.errors import Notice
from app.model.identity import new_id, now
from app.model.spec import settle
from app.options import Options
from app.pipeline.fitting import Fitted, fit_rows
from app.pipeline.gaps import Gaps
from app.pipeline.opening import FitTableOptions
from app.pipeline.scan import no_rows
from app.service.applying import TransformOptions, transformation
from app.service.catalog import delete_model, find_model
from app.service.context import Service
from app.service.fitting import save
from app.service.jobs import parts
from app.service.jobs.locations import Location
from app.service.jobs.long import fit_long, transform_long
from app.service.jobs.runner import Run
from app.store.jobs import Job
from app.tables.table import Block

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
class _Files:
    """A job's parts as the Dataset of a fit."""

    run: Run
    plan: parts.Plan
    parts: list[parts.Part]
    share: float  # of the progress that is left, which one pass stands for
    row_count: int | None = None

    def reduce(self, work: Callable[[Block], T], merge: Callable[[Iterable[T]], T]) -> T:
        return self.run.reduce(partial(parts.reduce_part, self.plan, work, merge), self.parts, merge, self.share)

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
        plan, info = parts.settle_columns(options, limits, files)
        found, notices = _split(service, run, plan, files)
        draft = replace(plan.model, record=plan.model.record.changed(warnings=notices))
        return fit_rows(_Files(run, plan, found, 0.9 / passes), draft, info, limits)

    def work(run: Run) -> None:
        model = save(service, fit_long(service, options, files) if options.pivot_index else fit_parts(run))
        run.undo = partial(delete_model, service, model.id)
        run.update(model_id=model.id, warnings=model.record.warnings)

    return service.runner.start(Job(id=new_id("j"), kind="fit", created_at=now(), source=options.source), work)


def start_transform(service: Service, options: TransformJobOptions) -> Job:
    files, output = service.roots.sources(options.source), service.roots.destination(options.destination, new_id("j"))
    model = find_model(service, options.model, fresh=True)
    projection = transformation(service, model, options)
    plan = parts.Plan(model, options, service.settings.limits)

    def write_parts(run: Run) -> list[Notice]:
        found, notices = _split(service, run, plan, files)
        write = partial(parts.transform_part, plan, projection, output)
        gaps: Gaps = run.reduce(write, list(enumerate(found)), partial(sum, start=Gaps()), share=0.99)
        return notices + gaps.notices(projection.step.encoder)

    def work(run: Run) -> None:
        run.undo = output.discard
        with output.publishing():
            is_long = options.pivot_index
            notices = transform_long(service, options, projection, files, output) if is_long else write_parts(run)
        run.update(warnings=notices)

    job = Job(
        id=output.job_id,
        kind="transform",
        created_at=now(),
        source=options.source,
        destination=output.folder.url,
        model_id=model.id,
    )
    return service.runner.start(job, work)


def _split(
    service: Service, run: Run, plan: parts.Plan, files: list[Location]
) -> tuple[list[parts.Part], list[Notice]]:
    split = partial(parts.split, plan, service.settings.job_part_bytes)
    found, notices = run.reduce(split, files, _joined, share=0.05)
    if not found:
        raise no_rows().in_file(files[0].url)
    return found, notices[:_MOST_WARNINGS]


def _count_rows(plan: parts.Plan, part: parts.Part) -> list[int]:
    return [parts.reduce_part(plan, lambda block: block.values.shape[0], sum, part)]


def _concatenated(lists: Iterable[list[T]]) -> list[T]:
    return list(chain.from_iterable(lists))


def _joined(splits: Iterable[tuple[list[parts.Part], list[Notice]]]) -> tuple[list[parts.Part], list[Notice]]:
    found, notices = zip(*splits, strict=True)
    return _concatenated(found), list(dict.fromkeys(chain.from_iterable(notices)))
