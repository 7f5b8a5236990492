"""What a worker does with a file, or with one part of it. Each function takes and gives values that can be pickled."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from app.errors import InvalidInput, Notice, ServiceError, listing
from app.model.model import Facts
from app.pipeline.gaps import Gaps
from app.pipeline.scan import Scan, scan_for_model
from app.pipeline.summarise import Pass, Totals, tally
from app.service.applying import Step, write_rows
from app.service.fitting import open_for_fit
from app.service.jobs.locations import Location
from app.service.options import FitTableOptions, TransformOptions
from app.settings import Limits
from app.tables.names import Names
from app.tables.readers.formats import Upload, recognise
from app.tables.source import Scratch
from app.tables.table import Section
from app.tables.writers import Heading, writer_for


@dataclass(frozen=True)
class Plan:
    """How every file of a job is read."""

    facts: Facts
    options: FitTableOptions | TransformOptions
    limits: Limits
    first: Location | None = None  # of a fit: the file that settled the columns
    empty: frozenset[str] = frozenset()  # the columns that it has no values in


@dataclass(frozen=True)
class Part:
    file: Location
    section: Section | None


def settle_columns(options: FitTableOptions, limits: Limits, files: list[Location]) -> Plan:
    """The first file that has rows says which columns are analysed. The others must have them too."""
    for file in files:
        try:
            with _opened(file, options.encoding, limits) as (upload, _):
                scan, facts = open_for_fit(upload.open, options, limits)
                return Plan(facts, options, limits, file, frozenset(scan.selected.empty))
        except InvalidInput as error:
            if error.code != "no_rows" or file is files[-1]:
                raise
    raise AssertionError("a job has at least one file")


def split(plan: Plan, part_bytes: int, file: Location) -> tuple[list[Part], list[Notice]]:
    """A file's parts, and the warnings that reading it gives."""
    with _scanned(plan, file) as (scan, _, is_in_place):
        sections = scan.table.sections(part_bytes) if is_in_place else [None]
        return [Part(file, section) for section in sections], scan.notices


def tally_part(plan: Plan, how: Pass, part: Part) -> Totals:
    with _scanned(plan, part.file) as (scan, _, _), _even_without_rows():
        return tally(replace(scan, section=part.section), how, workers=None)
    return Totals(0, Gaps(), 0.0, None)


def transform_part(
    plan: Plan, step: Step, columns: list[str], destination: Location, numbered: tuple[int, Part]
) -> Gaps:
    number, part = numbered
    with _scanned(plan, part.file) as (scan, scratch, _):
        writer = writer_for("parquet", Heading(list(scan.selected.labels), columns), scratch.spool())
        gaps = Gaps()
        with _even_without_rows():
            gaps = write_rows(replace(scan, section=part.section), step, writer, workers=None)
        content = b"".join(writer.finish({}, {}).chunks())
    destination.write_new(f"part-{number:08}.parquet", content)
    return gaps


@contextlib.contextmanager
def _scanned(plan: Plan, file: Location) -> Iterator[tuple[Scan, Scratch, bool]]:
    options = plan.options
    with _opened(file, options.encoding, plan.limits) as (upload, is_in_place):
        if not isinstance(options, FitTableOptions):
            scan = scan_for_model(upload.open, plan.facts, options, plan.limits)
        elif file == plan.first:
            scan = open_for_fit(upload.open, options, plan.limits)[0]
        else:
            scan = _like_the_first(plan, options, upload)
        yield scan, upload.scratch, is_in_place and not options.transpose


def _like_the_first(plan: Plan, options: FitTableOptions, upload: Upload) -> Scan:
    """A later file of a fit. It must have the first one's columns of numbers and, unless those were chosen, no more."""
    assert plan.first
    first = plan.first.url
    try:
        scan = scan_for_model(upload.open, plan.facts, options, plan.limits, every_row=False)
    except InvalidInput as error:  # there is no model yet to speak of
        detail = re.sub("the model (needs|has)", lambda _: f"{first} has", error.detail, count=1)
        raise InvalidInput(error.code, detail, error.places) from None
    if options.feature_columns:
        return scan
    names, selected = Names(scan.table.columns), scan.selected
    settled = {index for name, index in (selected.labels | selected.features).items() if name not in plan.empty}
    others = {names.all[index]: index for index in names.plain if index not in settled}
    if further := [name for name, index in others.items() if not names.why_label(index)]:
        raise InvalidInput(
            "different_columns",
            f"It has numbers in {listing(further)}, but {first}, which settles the columns, has none there. "
            "Name the columns to analyse in feature_columns.",
        )
    empty = {name: index for name, index in others.items() if names.columns[index].kind == "empty"}
    return replace(scan, selected=replace(selected, empty=empty))


@contextlib.contextmanager
def _even_without_rows() -> Iterator[None]:
    """One file of many may have only a header."""
    try:
        yield
    except InvalidInput as error:
        if error.code != "no_rows":
            raise


@contextlib.contextmanager
def _opened(file: Location, encoding: str | None, limits: Limits) -> Iterator[tuple[Upload, bool]]:
    """The file, and whether it is read in place: one that is inflated or transcoded first cannot be split."""
    try:
        with file.open() as source, contextlib.closing(Scratch()) as scratch:
            upload = recognise(source, scratch, limits, encoding=encoding)
            yield upload, upload.source is source
    except ServiceError as error:
        raise error.in_file(file.url) from None
