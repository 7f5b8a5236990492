"""The formats that are read: how each is recognised, and which module opens it."""

import gzip
import importlib
import io
import re
import zlib
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from app.errors import InvalidInput, Notice, UnsupportedFormat, quote
from app.settings import Limits
from app.tables.names import Names
from app.tables.readers.ignoring import Ignoring
from app.tables.readers.json_document import parse_object
from app.tables.readers.json_rows import open_members
from app.tables.readers.matrix import flipped
from app.tables.readers.text.table import TextTable
from app.tables.readers.text.transpose import TransposedTable
from app.tables.source import CHUNK_BYTES, Scratch, Source
from app.tables.table import ReadContext, Table

if TYPE_CHECKING:
    from app.tables.readers.workbook import Sheet

FORM_TYPE = "application/x-www-form-urlencoded"
LIGHT_BYTES = 1 << 15


_LAYOUT = ("header", "header_rows", "skip_rows", "skip_footer", "decimal", "thousands")
_OF_SOME_FORMATS = (*_LAYOUT, "delimiter", "encoding", "sheet")
_HARMLESS = ("header", "skip_rows", "decimal", "thousands", "delimiter", "encoding")  # if unused: only a warning
_COMMENTS = rb"(?:(?://|#|```)[^\n]*+\n\s*+|/\*(?s:.*?)\*/\s*+)++"


@dataclass(frozen=True)
class Format:
    name: str
    module: str  # imported on first use, since pyarrow is slow to load
    media_types: tuple[str, ...]
    start: bytes  # a pattern for its first bytes
    options: tuple[str, ...] = ()  # of those that only some formats have


JSON_LINES = Format(
    "JSON Lines",
    "json_lines",
    (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/x-jsonlines",
        "application/jsonlines",
    ),
    rb"(\xef\xbb\xbf)?\s*(\{[^\n]*\}[ \r]*\n\s*\{|\[[^\n\[]*\][ \r]*\n\s*\[[^\n]*,|\{\"[^\n\[]{60000})",
    ("encoding",),
)
JSON = Format(
    "JSON",
    "json_rows",
    ("application/json", "text/json"),
    rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[\[\]{\d"-]|' + _COMMENTS + rb'(\{\s*"|\[\s*[\[{]))',
    ("encoding",),
)
PARQUET = Format(
    "Parquet",
    "parquet",
    ("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"),
    rb"PAR1[\0-\x08\x0e-\x1f]",
)
ARROW = Format(
    "Arrow IPC",
    "arrow",
    ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file", "application/x-arrow"),
    rb"ARROW1\0|\xff\xff\xff\xff",
)
NPY = Format("a .npy file", "npy", ("application/x-npy",), rb"\x93NUMPY")
SPARSE = Format(
    "a sparse matrix",
    "sparse",
    ("application/x-npz", "application/x-matrix-market", "text/x-matrix-market"),
    rb"(?s:PK\x03\x04.{26}\w+\.npy)|(\xef\xbb\xbf)?\s*(?i:%%?MatrixMarket)",
)
WORKBOOK = Format(
    "a workbook",
    "workbook",
    ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",),
    rb"PK\x03\x04",
    (*_LAYOUT, "sheet"),
)
CSV = Format(
    "delimited text",
    "text.table",
    ("text/csv", "application/csv", "text/x-csv", "text/tab-separated-values", "text/tsv"),
    b"",
    (*_LAYOUT, "delimiter", "encoding"),
)

_FORMATS = (PARQUET, ARROW, NPY, SPARSE, WORKBOOK, JSON_LINES, JSON, CSV)
_READ_IN_ORDER = (NPY, JSON_LINES, CSV)  # and so while they arrive
_BY_MEDIA_TYPE = {media_type: kind for kind in _FORMATS for media_type in kind.media_types}
_SAYS_NOTHING = {"", "text/plain", FORM_TYPE, "application/vnd.ms-excel", "application/gzip", "application/x-gzip"}
_SAYS_NOTHING |= {"application/zip", "application/x-zip-compressed"}
_NEVER_TEXT = re.compile(SPARSE.start + b"|" + WORKBOOK.start)  # whatever type they are sent as
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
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
_READ = "Send JSON, CSV, TSV, JSON Lines, .xlsx, Parquet, Arrow IPC, .npy, .npz or MatrixMarket, plain or gzipped."


@dataclass(frozen=True)
class Upload:
    """A table's bytes, inflated, in UTF-8 if they are text, and of a known format."""

    format: Format
    source: Source
    scratch: Scratch
    members: dict[str, Any] = field(default_factory=dict)  # of a JSON body, which may hold options too
    _sheets: dict[tuple[str | None, ...], "Sheet"] = field(default_factory=dict)  # a request may open its table twice

    def open(self, context: ReadContext) -> Table:
        notices = _unused_options(self.format, context)
        table: Table
        if self.format is WORKBOOK:
            table = self._open_sheet(context)
        elif self.format is CSV:
            table = self._open_text(self.source, context)
        else:
            table = self._open_typed(context)
        if notices:
            table.notices = [*notices, *table.notices]
        context.limits.check("max_columns", len(table.columns), "The number of columns", "Send fewer")
        _check_vector_lengths(table, context)
        return table

    def _open_sheet(self, context: ReadContext) -> Table:
        from app.tables.readers.workbook import read_sheet  # few requests need it

        key = context.options.sheet, context.options.decimal, context.options.thousands
        if key not in self._sheets:
            self._sheets[key] = read_sheet(self.source, context, self.scratch)
        sheet = self._sheets[key]
        return sheet.open(lambda text: self._open_text(text, _with(context, delimiter="\t")), context)

    def _open_text(self, text: Source, context: ReadContext) -> Table:
        if context.options.transpose:
            return TransposedTable(text, context, self.scratch)
        table = TextTable(text, context)
        table.is_divisible = self.format is CSV
        return Ignoring(table, ignored) if (ignored := context.options.ignore_columns) else table

    def _open_typed(self, context: ReadContext) -> Table:
        ignored, must_flip = context.options.ignore_columns, context.options.transpose
        if must_flip and self.format in (NPY, SPARSE):  # these can read their own bytes in the other order
            context, must_flip = (_with(context, transpose=None), True) if ignored else (context, False)
        table: Table
        if self.format is JSON:
            table = open_members(self.members, context)
        else:
            table = importlib.import_module(f"app.tables.readers.{self.format.module}").open_table(self.source, context)
        if not table.columns:
            raise InvalidInput("not_a_table", "The table has no columns. Send at least one.")
        table = Ignoring(table, ignored) if ignored else table
        return flipped(table, context) if must_flip else table


def _with(context: ReadContext, **options: object) -> ReadContext:
    return replace(context, options=context.options.model_copy(update=options))


def _unused_options(kind: Format, context: ReadContext) -> list[Notice]:
    options = context.options
    sent = [name for name in _OF_SOME_FORMATS if name in options.model_fields_set and name not in kind.options]
    if not (unused := [name for name in sent if getattr(options, name) is not None]):
        return []
    if refused := [name for name in unused if name not in _HARMLESS and getattr(options, name) != 0]:
        raise InvalidInput("invalid_option", f"{refused[0]} does not apply to {kind.name}. Leave that option out.")
    return [Notice("unused_option", f"Did not use {' or '.join(unused)}, since the table is {kind.name}.")]


def _check_vector_lengths(table: Table, context: ReadContext) -> None:
    """A vector's elements count as columns, if it will be analysed. In a later table the model's width bounds it."""
    others = len(table.columns) - 1
    if context.for_model or (room := context.limits.max_columns - others) >= max(c.length for c in table.columns):
        return
    names, sent = Names(table.columns), dict(context.options)
    chosen = {names.find(name) for name in filter(None, (sent.get("vector_column"), *(context.expected or ())))}
    labels = {names.find(name) for name in sent.get("label_columns") or ()}
    numbers = sum(column.kind == "number" for column in table.columns)
    for place, column in enumerate(table.columns):
        if column.length > room and (place in chosen if chosen else place not in labels and column.length > numbers):
            what = f"The number of columns, with {column.length:,} in {quote(names.all[place])},"
            context.limits.check("max_columns", others + column.length, what, "Put that column in label_columns")


def recognise(
    source: Source, scratch: Scratch, limits: Limits, media_type: str = "", encoding: str | None = None
) -> Upload:
    source = inflated(source, scratch, limits)
    if source.size == 0:
        raise InvalidInput("no_rows", f"The body is empty. {_READ}")
    head = source.read(0, 1 << 16)
    if head.startswith(_OLD_WORKBOOK):
        raise UnsupportedFormat("workbook", "This is an .xls workbook, or an encrypted one. Save it as .xlsx or CSV.")
    for start, name in _OTHER_FILES.items():
        if head.startswith(start):
            raise UnsupportedFormat("unsupported_format", f"This file is in {name}, which is not read. {_READ}")
    check_media_type(media_type)
    declared = None if _NEVER_TEXT.match(head) else _BY_MEDIA_TYPE.get(media_type)
    kind = declared or _by_first_bytes(head)
    if kind not in _READ_IN_ORDER:
        source.wait_for(source.size)
    if "encoding" in kind.options and encoding and encoding.lower() not in ("utf-8", "utf8"):
        source = _as_utf8(source, encoding, scratch, limits)
        kind = declared or _by_first_bytes(source.read(0, 1 << 16))
    if kind is JSON:
        limits.check("max_json_bytes", source.size, "The JSON body", "Send the table as CSV, JSON Lines or Parquet")
        return Upload(kind, source, scratch, parse_object(source, ("data",), bare="data"))
    if kind is CSV and media_type == FORM_TYPE and not any(b"\n" in c or b"\r" in c for c in source.chunks()):
        raise InvalidInput("no_line_ends", "The body has no line ends: curl -d strips them. Use --data-binary instead.")
    return Upload(kind, source, scratch)


def is_known(media_type: str) -> bool:
    return media_type in _BY_MEDIA_TYPE or media_type in _SAYS_NOTHING or media_type.endswith("/octet-stream")


def check_media_type(media_type: str) -> None:
    if not is_known(media_type):
        advice = "Save the sheet as .xlsx or CSV and send that." if "spreadsheet" in media_type else _READ
        raise UnsupportedFormat("unsupported_format", f"The type {quote(media_type)} is not read. {advice}")


def is_light(body: bytes, media_type: str) -> bool:
    """Whether reading the body takes too little time to be worth a thread."""
    most = LIGHT_BYTES if media_type in JSON.media_types else 1 << 11 if media_type in CSV.media_types else -1
    return len(body) <= most and not body.startswith(b"\x1f\x8b") and not _NEVER_TEXT.match(body)


def inflated(source: Source, scratch: Scratch, limits: Limits) -> Source:
    """The source itself or, if it is gzipped, its content."""
    if source.read(0, 2) != b"\x1f\x8b":
        return source
    spool = scratch.spool()
    try:
        with source.open() as file, gzip.open(file) as content:
            while chunk := content.read(CHUNK_BYTES):
                limits.check("max_upload_bytes", spool.size + len(chunk), "The body, once decompressed,")
                spool.write(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InvalidInput(
            "unreadable_file", "The gzip data is damaged or cut short. Compress the file again."
        ) from None
    return spool


def _by_first_bytes(head: bytes) -> Format:
    return next(kind for kind in _FORMATS if re.match(kind.start, head))


def _as_utf8(source: Source, encoding: str, scratch: Scratch, limits: Limits) -> Source:
    spool = scratch.spool()
    try:
        with source.open() as file, io.TextIOWrapper(file, encoding, newline="") as text:
            while chunk := text.read(CHUNK_BYTES):
                spool.write(chunk.encode())
                limits.check("max_upload_bytes", spool.size, "The body, as UTF-8,")
    except (LookupError, ValueError):
        detail = f"The bytes cannot be read as {quote(encoding)}. Send the file's encoding, such as cp1252 or utf-16."
        raise InvalidInput("wrong_encoding", detail) from None
    return spool
