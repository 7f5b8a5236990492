"""The formats that are read and written. Detection, media types and the lists in prose all come from these entries."""

import pkgutil
from dataclasses import dataclass
from functools import cache
from typing import Any

LIGHT_BYTES = 1 << 15


@dataclass(frozen=True)
class Format:
    """Code is named as `module:name` under `app.tables` and imported on first use, since pyarrow is slow to load."""

    name: str  # as the `format` option has it
    title: str  # as a sentence has it
    media_types: tuple[str, ...]  # the first is that of a response
    signature: bytes | None  # a pattern for its first bytes
    opener: str  # (Upload, ReadContext) -> Table
    writer: str = ""  # a Writer
    extensions: tuple[str, ...] = ()  # of a file that is written
    members: str = ""  # (Source, Limits) -> dict, if a body can hold options beside its table
    options: tuple[str, ...] = ()  # the reading options that it has, of those that not every format has
    reshapes: tuple[str, ...] = ()  # of `ignore_columns` and `transpose`, those that its opener applies itself
    light_bytes: int = 0  # a body up to this size is read too quickly to be worth a thread
    streams: bool = False  # it is read in order, and so while it arrives
    overrides_type: bool = False  # its signature outweighs the media type that it was sent with
    keeps_types: bool = False  # a response can give labels in their own types

    @property
    def is_text(self) -> bool:
        return "encoding" in self.options

    @property
    def answer_type(self) -> str:
        return self.media_types[0] + ("; charset=utf-8" if self.media_types[0].startswith("text/") else "")


@cache
def load(name: str) -> Any:
    """The function or class that an entry names."""
    return pkgutil.resolve_name(f"app.tables.{name}")


_START = rb"(\xef\xbb\xbf)?\s*"
_COMMENTS = rb"(?:(?://|#|```)[^\n]*+\n\s*+|/\*(?s:.*?)\*/\s*+)++"
_LAYOUT = ("header", "header_rows", "skip_rows", "skip_footer", "decimal", "thousands")

JSON = Format(
    "json",
    "JSON",
    ("application/json", "text/json"),
    _START + rb'(\{\s*["}]|\[\s*[\[\]{\d"-]|' + _COMMENTS + rb'(\{\s*"|\[\s*[\[{]))',
    opener="readers.json_rows:JsonTable",
    writer="writers:JsonWriter",
    extensions=(".json",),
    members="readers.json_rows:members_of",
    options=("encoding",),
    light_bytes=LIGHT_BYTES,
)
CSV = Format(
    "csv",
    "CSV or TSV",
    ("text/csv", "application/csv", "text/x-csv", "text/tab-separated-values", "text/tsv"),
    None,
    opener="readers.text.table:open_table",
    writer="writers:CsvWriter",
    extensions=(".csv",),
    options=(*_LAYOUT, "delimiter", "encoding"),
    reshapes=("ignore_columns", "transpose"),
    light_bytes=1 << 11,
    streams=True,
)

# Where two signatures match, the later entry wins. What matches none is CSV.
FORMATS = (
    JSON,
    CSV,
    Format(
        "parquet",
        "Parquet",
        ("application/vnd.apache.parquet", "application/x-parquet", "application/parquet"),
        rb"PAR1[\0-\x08\x0e-\x1f]",
        opener="readers.parquet:ParquetTable",
        writer="arrow_writers:ParquetWriter",
        extensions=(".parquet",),
        keeps_types=True,
    ),
    Format(
        "arrow",
        "Arrow IPC",
        ("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file", "application/x-arrow"),
        rb"ARROW1\0|\xff\xff\xff\xff",
        opener="readers.arrow:ArrowTable",
        writer="arrow_writers:ArrowWriter",
        extensions=(".arrows",),
        keeps_types=True,
    ),
    Format(
        "npy",
        "NumPy's .npy",
        ("application/x-npy",),
        rb"\x93NUMPY",
        opener="readers.array_files:open_npy",
        writer="writers:NpyWriter",
        extensions=(".npy",),
        reshapes=("transpose",),
        streams=True,
    ),
    Format(
        "jsonl",
        "JSON Lines",
        tuple(f"application/{name}" for name in ("x-ndjson", "ndjson", "jsonl", "x-jsonlines", "jsonlines")),
        _START + rb"(\{[^\n]*\}[ \r]*\n\s*\{|\[[^\n\[]*\][ \r]*\n\s*\[[^\n]*,|\{\"[^\n\[]{60000})",
        opener="readers.json_lines:JsonLinesTable",
        writer="writers:JsonLinesWriter",
        extensions=(".jsonl",),
        options=("encoding",),
        streams=True,
    ),
    Format(
        "xlsx",
        "a workbook",
        (
            "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
            "application/vnd.ms-excel.sheet.macroenabled.12",
            "application/vnd.ms-excel.sheet.binary.macroenabled.12",
            "application/vnd.oasis.opendocument.spreadsheet",
        ),
        rb"PK\x03\x04|\xd0\xcf\x11\xe0",
        opener="readers.workbook:open_table",
        options=(*_LAYOUT, "sheet", "skip_hidden"),
        reshapes=("ignore_columns", "transpose"),
        overrides_type=True,
    ),
    Format(
        "npz",
        "SciPy's sparse .npz",
        ("application/x-npz",),
        rb"(?s:PK\x03\x04.{26}\w+\.npy)",
        opener="readers.array_files:open_npz",
        reshapes=("transpose",),
        overrides_type=True,
    ),
    Format(
        "mtx",
        "MatrixMarket",
        ("application/x-matrix-market", "text/x-matrix-market"),
        _START + rb"(?i:%%?MatrixMarket)",
        opener="readers.array_files:open_matrix_market",
        reshapes=("transpose",),
        overrides_type=True,
    ),
)

WRITTEN = {kind.name: kind for kind in FORMATS if kind.writer}  # the first is the default for a response
READ = f"{', '.join(kind.title for kind in FORMATS[:-1])} or {FORMATS[-1].title}, plain or gzipped"
