"""The formats that are read: how each is recognised, and which module opens it."""

import gzip
import importlib
import io
import re
import zlib
from dataclasses import dataclass, field
from typing import Any

from app.errors import InvalidInput, UnsupportedFormat, quote
from app.settings import Limits
from app.tables.readers.json_document import parse_object
from app.tables.readers.json_rows import JsonTable
from app.tables.readers.matrix import flipped
from app.tables.readers.text.transpose import open_transposed
from app.tables.source import CHUNK_BYTES, Scratch, Source
from app.tables.table import ReadContext, Table

FORM_TYPE = "application/x-www-form-urlencoded"
LIGHT_BYTES = 1 << 15


@dataclass(frozen=True)
class Format:
    module: str  # imported on first use, since pyarrow is slow to load
    media_types: tuple[str, ...]
    start: bytes  # a pattern for its first bytes
    is_text: bool = False


JSON_LINES = Format(
    "json_lines",
    (
        "application/x-ndjson",
        "application/ndjson",
        "application/jsonl",
        "application/x-jsonlines",
        "application/jsonlines",
    ),
    rb"(\xef\xbb\xbf)?\s*(\{[^\n]*\}[ \r]*\n\s*\{|\[[^\n\[]*\][ \r]*\n\s*\[[^\n]*,|\{\"[^\n\[]{60000})",
    is_text=True,
)
JSON = Format("json_rows", ("application/json", "text/json"), rb'(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*[\[\]{\d"-])', True)
PARQUET = Format(
    "parquet",
    ("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"),
    rb"PAR1[\0-\x08\x0e-\x1f]",
)
ARROW = Format(
    "arrow",
    ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file", "application/x-arrow"),
    rb"ARROW1\0|\xff\xff\xff\xff",
)
NPY = Format("npy", ("application/x-npy",), rb"\x93NUMPY")
SPARSE = Format(
    "sparse",
    ("application/x-npz", "application/x-matrix-market", "text/x-matrix-market"),
    rb"(?s:PK\x03\x04.{26}\w+\.npy)|(?i:%%MatrixMarket)",
)
WORKBOOK = Format("workbook", ("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",), rb"PK\x03\x04")
CSV = Format(
    "text.table", ("text/csv", "application/csv", "text/x-csv", "text/tab-separated-values", "text/tsv"), b"", True
)

_FORMATS = (PARQUET, ARROW, NPY, SPARSE, WORKBOOK, JSON_LINES, JSON, CSV)
_BY_MEDIA_TYPE = {media_type: kind for kind in _FORMATS for media_type in kind.media_types}
_SAYS_NOTHING = {"", "text/plain", FORM_TYPE, "application/vnd.ms-excel", "application/gzip", "application/x-gzip"}
_SAYS_NOTHING |= {"application/zip", "application/x-zip-compressed"}
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_OTHER_FILES = (
    b"\x28\xb5\x2f\xfd",
    b"\xfd7zXZ",
    b"BZh91AY",
    b"7z\xbc\xaf",
    b"%PDF-",
    b"\x89PNG",
    b"\x89HDF",
    b"\xff\xd8\xff",
)
_READ = "Send JSON, CSV, TSV, JSON Lines, .xlsx, Parquet, Arrow IPC, .npy, .npz or MatrixMarket, plain or gzipped."


@dataclass(frozen=True)
class Upload:
    """A table's bytes, inflated, in UTF-8 if they are text, and of a known format."""

    format: Format
    source: Source
    scratch: Scratch
    members: dict[str, Any] = field(default_factory=dict)  # of a JSON body, which may hold options too

    def open(self, context: ReadContext) -> Table:
        table: Table
        if self.format is CSV and context.options.transpose:
            table = open_transposed(self.source, context, self.scratch)
        elif self.format is JSON:
            table = JsonTable(self.members, context)
        else:
            table = importlib.import_module(f"app.tables.readers.{self.format.module}").open_table(self.source, context)
        if not table.columns:
            raise InvalidInput("not_a_table", "The table has no columns. Send at least one.")
        if context.options.transpose and self.format not in (CSV, NPY, SPARSE):
            table = flipped(table, context)
        context.limits.check("max_columns", len(table.columns), "The number of columns", "Send fewer")
        return table


def recognise(
    source: Source, scratch: Scratch, limits: Limits, media_type: str = "", encoding: str | None = None
) -> Upload:
    source = inflated(source, scratch, limits)
    if source.size == 0:
        raise InvalidInput("no_rows", f"The body is empty. {_READ}")
    head = source.read(0, 1 << 16)
    if head.startswith(_OLD_WORKBOOK):
        raise UnsupportedFormat("workbook", "This is an .xls workbook, or an encrypted one. Save it as .xlsx or CSV.")
    if head.startswith(_OTHER_FILES):
        raise UnsupportedFormat("unsupported_format", f"This kind of file is not read. {_READ}")
    check_media_type(media_type)
    found = _by_first_bytes(head)
    declared = found if found in (SPARSE, WORKBOOK) else _BY_MEDIA_TYPE.get(media_type)  # no text starts as they do
    kind = declared or found
    if kind.is_text and encoding and encoding.lower() not in ("utf-8", "utf8"):
        source = _as_utf8(source, encoding, scratch, limits)
        kind = declared or _by_first_bytes(source.read(0, 1 << 16))
    if kind is JSON:
        limits.check("max_json_bytes", source.size, "The JSON body", "Send the table as CSV, JSON Lines or Parquet")
        return Upload(kind, source, scratch, parse_object(source.read(0, source.size), ("data",), bare="data"))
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
    return len(body) <= most and not body.startswith(b"\x1f\x8b")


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
