"""`pca-service fit`: from a file to a stored model, its scores and its report, by the service's own use cases."""

import argparse
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from itertools import chain, pairwise, starmap
from pathlib import Path
from typing import get_args

from orjson import Fragment

from app import errors
from app.api.http.options import Texts, are_in_conflict, options_in, read_options
from app.api.messages import worded
from app.cancellation import check_cancelled
from app.cli.terminal import Progress, WatchedFile, describe
from app.logs import is_logging
from app.model.spec import FitOptions
from app.report.wording import showable
from app.service import catalog, fitting
from app.service.applying import ScoreOptions
from app.service.context import Service, open_service
from app.settings import read_settings
from app.tables.formats import READ, WRITTEN
from app.tables.options import ReadOptions
from app.tables.source import CHUNK_BYTES, Scratch
from app.tables.upload import Upload, recognise
from app.tables.writers import to_json

_SCORE_FORMATS = {kind.extensions[0]: name for name, kind in WRITTEN.items()}
_OPTIONS = fitting.FitTransformOptions.model_fields
_READING = {name: field for name, field in ReadOptions.model_fields.items() if name not in FitOptions.model_fields}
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
        print(_with_flags(error.detail, error.remedies, arguments, texts), file=sys.stderr)
        sys.exit(1 if isinstance(error, _OUR_FAULTS) else 2)
    except OSError as error:
        print(f"{error.filename or 'pca-service'}: {error.strerror}.", file=sys.stderr)
        sys.exit(2 if error.filename else 1)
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
    arguments, texts = _parse_with_options(parser, words)

    taken = {os.path.realpath(path) for path in (arguments.file, arguments.samples) if path}
    for flag, path in ("--scores", arguments.scores), ("--report", arguments.report):
        if not path:
            continue
        if (real := os.path.realpath(path)) in taken:
            parser.error(f"{flag} would overwrite {path}, which this command also uses")
        if (path.exists() and not path.is_file()) or not os.access(f"{Path(real).parent}/", os.W_OK):
            parser.error(f"{flag} needs a file in a folder that can be written to, and {path} is not one")
        taken.add(real)
    if not arguments.scores and (unused := ScoreOptions.model_fields.keys() & dict(texts)):
        parser.error(f"{_flag(min(unused))} needs --scores")
    if arguments.scores and arguments.scores.suffix.lower() not in _SCORE_FORMATS:
        parser.error(f"--scores must end in one of {', '.join(_SCORE_FORMATS)}")
    return arguments, texts


def _parse_with_options(parser: argparse.ArgumentParser, words: Sequence[str]) -> tuple[argparse.Namespace, Texts]:
    """The parser's own arguments, and the options that the routes declare, as a query string would have them."""
    groups = {"fitting": FitOptions.model_fields, "reading": _READING, "with --scores": ScoreOptions.model_fields}
    if any(word.partition("=")[0] in ("--report", "--help", "-h") for word in words):
        from app.service.pictures import RowReportOptions  # which is slow to load

        fields = RowReportOptions.model_fields
        groups["with --report"] = {name: field for name, field in fields.items() if name not in _OPTIONS}
    switches = set()
    for title, fields in groups.items():
        add = parser.add_argument_group(title).add_argument
        for name, field in fields.items():
            meaning, value = (field.description or "").replace("%", "%%"), "VALUE"
            if bool in (field.annotation, *get_args(field.annotation)):
                switches.add(_flag(name))
                add(_flag(f"no_{name}"), dest=name, action="append_const", const="false", help=argparse.SUPPRESS)
                value = "[true|false]"
            elif choices := _choices(field.annotation):
                value = "|".join(choices)
            add(_flag(name), action="append", metavar=value, help=meaning)
    # A switch alone means true. Given an optional value, argparse would take a file's name for it.
    arguments = parser.parse_args(
        f"{word}=true" if word in switches and after.lower() not in ("true", "false") else word
        for word, after in pairwise([*words, ""])
    )
    names = chain.from_iterable(groups.values())
    return arguments, [(name, value) for name in names for value in getattr(arguments, name) or ()]


def _choices(annotation: object) -> list[str]:
    """The texts of a Literal, however it is wrapped."""
    return [text for item in get_args(annotation) for text in ([item] if isinstance(item, str) else _choices(item))]


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _typed(name: str, value: str) -> str:
    return _flag(name) + ("=" if value.startswith("-") else " ") + shlex.quote(value)


def _read(service: Service, stack: ExitStack, progress: Progress, encoding: str | None, path: Path) -> Upload:
    scratch = stack.enter_context(closing(Scratch()))
    file = stack.enter_context((Path("/dev/stdin") if path == Path("-") else path).open("rb", buffering=0))
    chunks = iter(partial(file.read, CHUNK_BYTES), b"")
    source = WatchedFile(file, progress) if file.seekable() else scratch.copy(chunks)  # a pipe can be read only once
    return replace(recognise(source, scratch, service.settings, encoding=encoding), in_order=service.workers.in_order)


def _fit(service: Service, upload: Upload, arguments: argparse.Namespace, texts: Texts, progress: Progress) -> str:
    """It keeps the model and writes the files only if all goes well."""
    members = {name: value for name, value in options_in(upload).items() if name not in ("format", "store")}
    options = read_options(fitting.FitTransformOptions, [text for text in texts if text[0] in _OPTIONS], members)
    if arguments.report:
        from app.service import pictures

        shown = [(name, value) for name, value in texts if name in _READING or name not in _OPTIONS]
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
        notes = [_with_flags(f"Warning: {note.message}", note.remedies, arguments, texts) for note in warnings]
        description = describe(service, model, notes)
        _write(files)
    except BaseException:
        catalog.delete_model(service, model.id)
        raise
    return description


def _with_flags(cause: str, remedies: Sequence[errors.Remedy], arguments: argparse.Namespace, texts: Texts) -> str:
    """A cause, and below it each remedy that could be added to this command, as flags to paste into a shell."""
    lines = [cause]
    for remedy in remedies:
        are_flags = all(name in arguments for name, _ in remedy.options)
        together = [text for text in (*texts, *remedy.options) if text[0] in _OPTIONS]
        if are_flags and not are_in_conflict(fitting.FitTransformOptions, together, {}):
            lines.append(f"  {remedy.description}: {' '.join(starmap(_typed, remedy.options))}")
    return "\n".join(map(showable, lines))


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
