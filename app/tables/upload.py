"""The way in: a table's bytes are inflated, their format is recognised, and its opener makes a Table of them."""

import gzip
import io
import re
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from app.errors import InvalidInput, Notice, UnsupportedFormat, quote, remedy
from app.settings import Limits
from app.tables.formats import CSV, FORMATS, READ, Format, load
from app.tables.names import Ignoring, Names
from app.tables.readers.reshaping import InOrder, Pivot, WithSamples, flipped, in_turn
from app.tables.source import CHUNK_BYTES, Scratch, Source
from app.tables.table import ReadContext, Table, reading_errors

_OF_SOME_FORMATS = tuple(dict.fromkeys(name for kind in FORMATS for name in kind.options))
_HARMLESS = ("header", "skip_rows", "decimal", "thousands", "delimiter", "encoding")  # if unused: only a warning
_BY_MEDIA_TYPE = {media_type: kind for kind in FORMATS for media_type in kind.media_types}
_SIGNATURES = [(re.compile(kind.signature), kind) for kind in reversed(FORMATS) if kind.signature]
_FORM_TYPE = "application/x-www-form-urlencoded"
_SAYS_NOTHING = {"", "text/plain", _FORM_TYPE, "application/vnd.ms-excel", "application/gzip", "application/x-gzip"}
_SAYS_NOTHING |= {"application/zip", "application/x-zip-compressed"}
_GZIP = b"\x1f\x8b"
_OTHER_FILES = {
    b"FEA1\0": "Feather version 1",
    b"\x28\xb5\x2f\xfd": "Zstandard",
    b"\xfd7zXZ": "XZ",
    b"BZh91AY": "bzip2",
    b"7z\xbc\xaf": "7-Zip",
    b"%PDF-": "PDF",
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
    b"\x89HDF": "HDF5",
    b"MATLAB 5.0 MAT": "MATLAB's format",
    b"$FL2@": "SPSS's format",
    b"<stata_dta>": "Stata's format",
    b"X\n\0\0\0": "R's RDS",
    b"SQLite format 3\0": "SQLite",
}
_WHAT_IS_READ = f"A table can be {READ}."


@dataclass(frozen=True)
class Upload:
    """A table's bytes, inflated, in UTF-8 if they are text, and of a known format."""

    format: Format
    source: Source
    scratch: Scratch
    members: dict[str, Any] = field(default_factory=dict)  # of a JSON body, which may hold options too
    cache: dict[Hashable, Any] = field(default_factory=dict)  # for an opener, since a request may open its table twice
    samples: "Upload | None" = None  # a sheet of labels for the table's rows
    in_order: InOrder = in_turn  # for a pivot, which is read as it is opened

    def open(self, context: ReadContext) -> Table:
        table = self._pivoted(context) if context.options.pivot_index else self._as_saved(context)
        return WithSamples(table, self.samples.open, context) if self.samples else table

    def _pivoted(self, context: ReadContext) -> Any:
        if (key := ("pivot", context.for_model, *context.expected)) not in self.cache:
            pivot = Pivot(context, self.in_order)
            pivot.add(self._as_saved)
            self.cache[key] = pivot.table()
        return self.cache[key]

    def _as_saved(self, context: ReadContext) -> Table:
        """The table under `ignore_columns` and then `transpose`. An opener applies all that were sent, or none."""
        options, own, notices = context.options, self.format.reshapes, _unused_options(self.format, context)
        is_left = any(getattr(options, name) for name in ("ignore_columns", "transpose") if name not in own)
        table: Table = load(self.format.opener)(self, context.changed(**dict.fromkeys(own)) if is_left else context)
        if not table.columns:
            raise InvalidInput("not_a_table", "The table has no columns.")
        if is_left and options.ignore_columns:
            table = Ignoring(table, options.ignore_columns)
        if is_left and options.transpose:
            table = flipped(table, context)
        table.notices = [*notices, *table.notices]
        context.limits.check("max_columns", len(table.columns), "The number of columns", "Use fewer")
        _check_vector_lengths(table, context)
        return table


def recognise(
    source: Source, scratch: Scratch, limits: Limits, media_type: str = "", encoding: str | None = None
) -> Upload:
    source = inflated(source, scratch, limits)
    kind = _format_of(source, media_type)
    if not kind.streams:
        source.wait_for(source.size)
    if kind.is_text and encoding and encoding.lower() not in ("utf-8", "utf8"):
        source = _as_utf8(source, encoding, scratch, limits)
        kind = _format_of(source, media_type)
    if kind is CSV and media_type == _FORM_TYPE and not any(b"\n" in c or b"\r" in c for c in source.chunks()):
        raise InvalidInput("no_line_ends", "The body has no line ends: curl -d strips them. Use --data-binary instead.")
    return Upload(kind, source, scratch, load(kind.members)(source, limits) if kind.members else {})


def is_known(media_type: str) -> bool:
    return media_type in _BY_MEDIA_TYPE or media_type in _SAYS_NOTHING or media_type.endswith("/octet-stream")


def is_light(body: bytes, media_type: str) -> bool:
    """Whether reading the body takes too little time to be worth a thread."""
    kind = _BY_MEDIA_TYPE.get(media_type)
    if not kind or len(body) > kind.light_bytes or body.startswith(_GZIP):
        return False
    return not any(other.overrides_type and signature.match(body) for signature, other in _SIGNATURES)


def inflated(source: Source, scratch: Scratch, limits: Limits) -> Source:
    """The source itself or, if it is gzipped, its content."""
    if source.read(0, 2) != _GZIP:
        return source
    spool = scratch.spool()
    with reading_errors("gzip"), source.open() as file, gzip.open(file) as content:
        while chunk := content.read(CHUNK_BYTES):
            limits.check("max_upload_bytes", spool.size + len(chunk), "The body, once decompressed,")
            spool.write(chunk)
    return spool


def _format_of(source: Source, media_type: str) -> Format:
    if not (head := source.read(0, 1 << 16)):
        raise InvalidInput("no_rows", f"The body is empty. {_WHAT_IS_READ}")
    for start, name in _OTHER_FILES.items():
        if head.startswith(start):
            raise UnsupportedFormat("unsupported_format", f"This file is in {name}, which is not read. {_WHAT_IS_READ}")
    if not is_known(media_type):
        raise UnsupportedFormat("unsupported_format", f"The type {quote(media_type)} is not read. {_WHAT_IS_READ}")
    declared = _BY_MEDIA_TYPE.get(media_type)
    found = (kind for signature, kind in _SIGNATURES if (kind.overrides_type or not declared) and signature.match(head))
    return next(found, declared or CSV)


def _as_utf8(source: Source, encoding: str, scratch: Scratch, limits: Limits) -> Source:
    spool = scratch.spool()
    try:
        with source.open() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            while chunk := text.read(CHUNK_BYTES):
                spool.write(chunk.encode())
                limits.check("max_upload_bytes", spool.size, "The body, as UTF-8,")
    except (LookupError, ValueError):
        detail = f"The bytes cannot be read as {quote(encoding)}. Name the file's encoding, such as cp1252 or utf-16."
        raise InvalidInput("wrong_encoding", detail) from None
    return spool


def _unused_options(kind: Format, context: ReadContext) -> list[Notice]:
    options = context.options
    unused = [name for name in _OF_SOME_FORMATS if name not in kind.options and getattr(options, name) is not None]
    if refused := [name for name in unused if name not in _HARMLESS and getattr(options, name) != 0]:
        raise InvalidInput("invalid_option", f"{refused[0]} does not apply to {kind.title}. Leave that option out.")
    message = f"Did not use {' or '.join(unused)}, since the table is {kind.title}."
    return [Notice("unused_option", message)] if unused else []


def _check_vector_lengths(table: Table, context: ReadContext) -> None:
    """A vector's elements count as columns, if it will be analysed. In a later table the model's width bounds it."""
    others = len(table.columns) - 1
    if context.for_model or (room := context.limits.max_columns - others) >= max(c.length for c in table.columns):
        return
    names, sent = Names(table.columns), dict(context.options)
    chosen = {names.find(name) for name in filter(None, (sent.get("vector_column"), *(context.expected or ())))}
    labels = {names.find(name) for name in sent.get("label_columns") or ()}
    numbers = sum(column.kind == "number" for column in table.columns)
    for place, (name, column) in enumerate(zip(names.all, table.columns, strict=True)):
        if column.length > room and (place in chosen if chosen else place not in labels and column.length > numbers):
            what = f"The number of columns, with {column.length:,} in {quote(name)},"
            remedies = [] if chosen else [remedy(f"Carry {quote(name)} as a label", label_columns=[name])]
            context.limits.check("max_columns", others + column.length, what, "Leave that column out", remedies)
