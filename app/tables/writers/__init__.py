"""Blocks of results to bytes. An answer is spooled whole before it is sent, so a bad last row is still an error."""

from app.errors import InvalidInput, listing, remedy
from app.tables.formats import WRITTEN, load
from app.tables.source import Spool
from app.tables.writers.csv import to_csv
from app.tables.writers.json import to_json
from app.tables.writers.writer import Answer, Dtype, Heading, Rows, Writer

__all__ = ["Answer", "AnswerFormat", "Dtype", "Heading", "Rows", "Writer", "to_csv", "to_json", "writer_for"]

AnswerFormat = str  # a name in `formats.WRITTEN`


def writer_for(name: AnswerFormat, heading: Heading, spool: Spool) -> Writer:
    kind = WRITTEN[name]
    writer: type[Writer] = load(kind.writer)
    if heading.dtype == "float16" and kind.is_text:
        remedies = [remedy("Answer in single precision", dtype="float32"), remedy("Answer as .npy", format="npy")]
        detail = f"dtype=float16 cannot go with format={name}, which is text."
        raise InvalidInput("conflicting_options", detail, remedies=remedies)
    if writer.is_flat and (clashes := sorted(set(heading.labels).intersection(heading.results))):
        remedies = [remedy("Answer as JSON, which keeps labels apart", format="json")]
        detail = f"A label and a result would both be named {listing(clashes)}."
        raise InvalidInput("repeated_name", detail, columns=clashes, remedies=remedies)
    return writer(heading, spool)
