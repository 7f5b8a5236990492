"""The two kinds of job: each checks its paths at once, and then maps the same functions as an upload over the parts."""

from collections.abc import Iterable
from functools import partial
from itertools import chain

from pydantic import Field

from app.core.pca import component_names
from app.errors import Notice
from app.options import Options
from app.pipeline.gaps import Gaps
from app.pipeline.scan import no_rows
from app.pipeline.summarise import Pass, Totals, combine
from app.service.applying import first_components, scoring
from app.service.catalog import find_model
from app.service.context import Service
from app.service.fitting import fit_rows, keep
from app.service.jobs import parts
from app.service.jobs.executors import Executor, open_executor
from app.service.jobs.locations import Location
from app.service.jobs.runner import Run
from app.service.options import FitTableOptions, TransformOptions
from app.store.ids import new_id, now
from app.store.jobs import Job

_MOST_WARNINGS = 20


class SourceOptions(Options):
    source: str = Field(
        description="A file, a folder or a glob of Parquet or CSV, on disk or in s3://, under PCA_JOB_ROOTS."
    )


class FitJobOptions(FitTableOptions, SourceOptions):
    pass


class TransformJobOptions(TransformOptions, SourceOptions):
    model: str = Field(description="The model's id, or an alias.")
    destination: str = Field(description="An empty folder under PCA_JOB_ROOTS, which gets the scores as Parquet files.")


def start_fit(service: Service, options: FitJobOptions) -> Job:
    files, limits = service.roots.sources(options.source), service.settings.limits

    def merge(tallies: Iterable[Totals]) -> Totals:
        return combine(tallies, limits)

    def work(run: Run) -> None:
        with open_executor(service.settings) as executor:
            plan = parts.settle_columns(options, limits, files)
            found, notices = _split(service, executor, run, plan, files)

            def read(how: Pass) -> Totals:
                tick = run.stage(len(found), share=0.9)  # the rest is for any further pass
                return executor.reduce(partial(parts.tally_part, plan, how), found, merge, tick)

            fitted = fit_rows(read, plan.facts.model_copy(update={"warnings": notices}), limits)
        model = keep(service, fitted)
        run.undo = partial(service.models.delete, model.id)
        run.update(model_id=model.id, warnings=model.facts.warnings)

    return service.runner.start(Job(id=new_id("j"), kind="fit", created_at=now(), source=options.source), work)


def start_transform(service: Service, options: TransformJobOptions) -> Job:
    files, destination = service.roots.sources(options.source), service.roots.destination(options.destination)
    model = find_model(service, options.model)
    count = first_components(model, options.n_components)
    plan, step = parts.Plan(model.facts, options, service.settings.limits), scoring(model, count, options)

    def work(run: Run) -> None:
        destination.check_empty()  # again, since the job may have waited
        with open_executor(service.settings) as executor:
            found, notices = _split(service, executor, run, plan, files)
            write = partial(parts.transform_part, plan, step, component_names(count), destination)
            gaps = executor.reduce(
                write, list(enumerate(found)), partial(sum, start=Gaps()), run.stage(len(found), share=0.99)
            )
        run.update(warnings=notices + step.gap_notices(gaps, model.facts.columns))

    job = Job(
        id=new_id("j"),
        kind="transform",
        created_at=now(),
        source=options.source,
        destination=destination.url,
        model_id=model.id,
    )
    return service.runner.start(job, work)


def _split(
    service: Service, executor: Executor, run: Run, plan: parts.Plan, files: list[Location]
) -> tuple[list[parts.Part], list[Notice]]:
    split = partial(parts.split, plan, service.settings.job_part_bytes)
    found, notices = executor.reduce(split, files, _joined, run.stage(len(files), share=0.05))
    if not found:
        raise no_rows().in_file(files[0].url)
    return found, notices[:_MOST_WARNINGS]


def _joined(splits: Iterable[tuple[list[parts.Part], list[Notice]]]) -> tuple[list[parts.Part], list[Notice]]:
    found, notices = zip(*splits, strict=True)
    return list(chain.from_iterable(found)), list(dict.fromkeys(chain.from_iterable(notices)))
