"""Jobs on a long table. One row's cells may lie in any file, so all the files are pivoted together, in this process."""

import contextlib
from functools import partial

from app.errors import Notice, ServiceError
from app.pipeline.dataset import Uploaded, analysed_only
from app.pipeline.fitting import Fitted, TableInfo, fit_rows
from app.pipeline.opening import ApplyOptions, FitTableOptions, open_for_fit, open_for_model
from app.pipeline.project import Projection, write_rows
from app.service.context import Service
from app.service.jobs.locations import Location
from app.service.jobs.output import Output
from app.tables.readers.reshaping import Pivot
from app.tables.source import Scratch
from app.tables.table import ReadContext, Table
from app.tables.upload import recognise


def fit_long(service: Service, options: FitTableOptions, files: list[Location]) -> Fitted:
    with contextlib.closing(Scratch()) as scratch:
        scan, draft = open_for_fit(partial(_pivoted, files), options, service.settings)
        dataset = Uploaded(analysed_only(scan, draft.spec.categorical_columns), service.workers, scratch)
        return fit_rows(dataset, draft, TableInfo.of(scan), service.settings)


def transform_long(
    service: Service, options: ApplyOptions, projection: Projection, files: list[Location], output: Output
) -> list[Notice]:
    with contextlib.closing(Scratch()) as scratch:
        scan = open_for_model(partial(_pivoted, files), projection.model, options, service.settings)
        writer, gaps = write_rows(scan, projection, "parquet", scratch.spool(), service.workers)
        output.stage(0, writer.finish({}, {}))
    return [*scan.notices, *gaps.notices(projection.step.encoder)]


def _pivoted(files: list[Location], context: ReadContext) -> Table:
    pivot = Pivot(context)
    for file in files:
        try:
            with file.open() as source, contextlib.closing(Scratch()) as scratch:
                pivot.add(recognise(source, scratch, context.limits, encoding=context.options.encoding).open)
        except ServiceError as error:
            raise error.in_file(file.url) from None
    return pivot.table()
