"""`pca-service fit`: from a file to a stored model, its scores and its report, by the service's own use cases."""

import argparse
import os
import shutil
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NoReturn

from orjson import Fragment

from app import errors
from app.api.http.options import Texts, options_in, read_options
from app.api.messages import worded
from app.cancellation import check_cancelled
from app.cli import flags
from app.cli.printing import describe
from app.cli.progress import Progress, WatchedFile
from app.logs import is_logging
from app.model.spec import FitOptions
from app.service import catalog, fitting, pictures
from app.service.applying import ScoreOptions
from app.service.context import Service, open_service
from app.settings import read_settings
from app.tables.formats import READ, WRITTEN
from app.tables.options import ReadOptions
from app.tables.source import CHUNK_BYTES, Scratch, Source
from app.tables.upload import Upload, recognise
from app.tables.writers import to_json

_SCORE_FORMATS = {kind.extensions[0]: name for name, kind in WRITTEN.items()}
_GROUPS = {
    "fitting": FitOptions.model_fields,
    "reading": {name: field for name, field in ReadOptions.model_fields.items() if name not in FitOptions.model_fields},
    "with --scores": ScoreOptions.model_fields,
    "with --report": {
        name: field
        for name, field in pictures.RowReportOptions.model_fields.items()
        if name not in fitting.FitTransformOptions.model_fields
    },
}
_FLAGS = {name for fields in _GROUPS.values() for name in fields}
_OUR_FAULTS = errors.Unavailable, errors.OutOfSpace, errors.Damaged


def fit(words: Sequence[str]) -> None:
    arguments, texts = _parse(words)
    settings = read_settings(checks_spelling=False, **({"data_dir": arguments.data_dir} if arguments.data_dir else {}))
    is_logging.set(False)
    progress = Progress()

    def work() -> str:
        with open_service(settings) as service, service.memory.lease(), ExitStack() as stack:
            read = partial(_read, service, stack, progress, dict(texts).get("encoding"))
            upload = replace(read(arguments.file), samples=read(arguments.samples) if arguments.samples else None)
            return _fit(service, upload, arguments, texts, progress)

    try:
        description = progress.run(work)
    except errors.ServiceError as error:
        _fail(flags.with_flags(error.detail, error.remedies, _FLAGS), 1 if isinstance(error, _OUR_FAULTS) else 2)
    except OSError as error:
        _fail(f"{error.filename or 'pca-service'}: {error.strerror}.", 2 if error.filename else 1)
    except KeyboardInterrupt:
        print("Stopped.", file=sys.stderr, flush=True)
        os._exit(128 + signal.SIGINT)  # and not wait for a thread that is still in a library
    sys.stdout.buffer.write(description.encode(sys.stdout.encoding, "replace"))


def _parse(words: Sequence[str]) -> tuple[argparse.Namespace, Texts]:
    parser = argparse.ArgumentParser(
        "pca-service fit",
        "%(prog)s FILE [flags]",
        "Fit a model to a file, keep it, and print what it found. Repeat a flag to give a list.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("file", metavar="FILE", type=Path, help=f"{READ}; - for standard input")
    add("--samples", metavar="FILE", type=Path, help="a sample sheet, whose columns become the rows' labels")
    add("--scores", metavar="OUT", type=Path, help=f"write the scores, as {', '.join(_SCORE_FORMATS)}")
    add("--report", metavar="OUT.html", type=Path, help="write the report")
    add("--data-dir", metavar="DIR", help="where models are kept (the user's data directory)")
    arguments, texts = flags.parse(parser, _GROUPS, words)

    taken = {os.path.realpath(path) for path in (arguments.file, arguments.samples) if path}
    for output in "scores", "report":
        if not (path := getattr(arguments, output)):
            if unused := _GROUPS[f"with --{output}"].keys() & dict(texts):
                parser.error(f"{flags.flag(min(unused))} needs --{output}")
        elif (real := os.path.realpath(path)) in taken:
            parser.error(f"--{output} would overwrite {path}, which this command also uses")
        elif (path.exists() and not path.is_file()) or not os.access(f"{Path(real).parent}/", os.W_OK):
            parser.error(f"--{output} needs a file in a folder that can be written to, and {path} is not one")
        else:
            taken.add(real)
    if arguments.scores and arguments.scores.suffix.lower() not in _SCORE_FORMATS:
        parser.error(f"--scores must end in one of {', '.join(_SCORE_FORMATS)}")
    return arguments, texts


def _read(service: Service, stack: ExitStack, progress: Progress, encoding: str | None, path: Path) -> Upload:
    scratch = stack.enter_context(closing(Scratch()))
    file = stack.enter_context((Path("/dev/stdin") if path == Path("-") else path).open("rb", buffering=0))
    source: Source
    if file.seekable():
        source = WatchedFile(file, progress)
    else:  # a pipe, which can be read only once
        source = scratch.spool()
        while chunk := file.read(CHUNK_BYTES):
            check_cancelled()
            source.write(chunk)
    return recognise(source, scratch, service.settings, encoding=encoding)


def _fit(service: Service, upload: Upload, arguments: argparse.Namespace, texts: Texts, progress: Progress) -> str:
    """It keeps the model and writes the files only if all goes well."""
    of_report = _GROUPS["with --report"].keys()
    members = {name: value for name, value in options_in(upload).items() if name not in ("format", "store")}
    options = read_options(fitting.FitTransformOptions, [text for text in texts if text[0] not in of_report], members)
    shown = [text for text in texts if text[0] in of_report or text[0] in _GROUPS["reading"]]
    report_options = read_options(pictures.RowReportOptions, [("table_name", arguments.file.name), *shown], {})
    files: dict[Path, Iterable[bytes]] = {}

    progress.stage = "Fitting"
    if arguments.scores:
        kind = _SCORE_FORMATS[arguments.scores.suffix.lower()]
        result = fitting.fit_transform(service, upload, options, kind)
        model, warnings = result.model, result.warnings
    else:
        model = fitting.fit_model(service, upload, options)
        warnings = model.record.warnings
    try:
        if arguments.scores:
            tail = {"warnings": Fragment(to_json(warnings, worded))}
            files[arguments.scores] = result.writer.finish(result.head, tail).chunks()
        if arguments.report:
            progress.stage = "Making the report"
            files[arguments.report] = [pictures.report_rows(service, model, upload, report_options).content]
        notes = [flags.with_flags(f"Warning: {note.message}", note.remedies, _FLAGS) for note in warnings]
        description = describe(service, model, notes)
        _write(files)
    except BaseException:
        catalog.delete_model(service, model.id)
        raise
    return description


def _write(files: dict[Path, Iterable[bytes]]) -> None:
    """Each under a hidden name, until all are whole."""
    with ExitStack() as stack:
        moves: dict[Path, Path] = {}
        for path, chunks in files.items():
            target = path.resolve()
            moves[target] = part = target.with_name(f".pca-{os.getpid()}-{len(moves)}.part")
            with part.open("xb") as file:
                stack.callback(part.unlink, missing_ok=True)
                if target.exists():
                    shutil.copymode(target, part)
                for chunk in chunks:
                    check_cancelled()
                    file.write(chunk)
        for target, part in moves.items():
            part.replace(target)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(status)
