"""Blocks of results to bytes. An answer is spooled whole before it is sent, so a bad last row is still an error."""

import importlib
from typing import Literal

from app.errors import InvalidInput, listing
from app.tables.source import Spool
from app.tables.writers.csv import CsvWriter, to_csv
from app.tables.writers.json import JsonLinesWriter, JsonWriter, to_json
from app.tables.writers.npy import NpyWriter
from app.tables.writers.writer import Answer, Dtype, Heading, Rows, Writer

__all__ = ["Answer", "AnswerFormat", "Dtype", "Heading", "Rows", "Writer", "to_csv", "to_json", "writer_for"]

AnswerFormat = Literal["json", "jsonl", "csv", "parquet", "arrow", "npy"]

_WRITERS: dict[str, type[Writer]] = {"json": JsonWriter, "jsonl": JsonLinesWriter, "csv": CsvWriter, "npy": NpyWriter}


def writer_for(kind: AnswerFormat, heading: Heading, spool: Spool) -> Writer:
    if heading.dtype == "float16" and kind in ("json", "jsonl", "csv"):
        detail = f"dtype=float16 cannot go with format={kind}, which is text. Send dtype=float32, or format=npy."
        raise InvalidInput("conflicting_options", detail)
    if kind not in ("json", "npy") and (clashes := set(heading.labels).intersection(heading.results)):
        detail = f"A label and a result would both be named {listing(sorted(clashes))}. Rename it, or send format=json."
        raise InvalidInput("repeated_name", detail)
    writer: type[Writer] = _WRITERS.get(kind) or importlib.import_module("app.tables.writers.arrow").WRITERS[kind]
    return writer(heading, spool)
