"""Taking a multipart form apart (RFC 7578). Its parts stay where they lie, where a library's parser would copy them."""

import re
from collections.abc import Iterator
from itertools import pairwise

from app.api.http.body import parse_header
from app.cancellation import check_cancelled
from app.errors import InvalidInput
from app.tables.source import CHUNK_BYTES, Scratch, Source, Window

_FIELD_BYTES = 16 << 20  # of all a form's options together, with their headers; each counts as at least 100
_HEAD_BYTES = 4096  # of one part
_HEADER = re.compile(r"\r\n([\w-]+):[ \t]*([^\r\n]*)")
_FILE_NAME = re.compile(rb"[\w ./~-]{1,900}\.[a-z]{2,7}")
_MALFORMED = "The multipart form is malformed or cut short. Let the client set its boundary."

File = tuple[Source, str]  # a part's content, and its Content-Type


def split_form(body: Source, boundary: str, scratch: Scratch) -> tuple[File, File | None, list[tuple[str, str]]]:
    """A form's `file`, its `samples` if it has any, and its other fields."""
    files: dict[str, File] = {}
    fields, field_bytes = [], 0
    delimiter = f"\r\n--{boundary}".encode("latin-1")
    for before, stop in pairwise(_delimiters(body, delimiter)):
        start = before + len(delimiter)
        head, blank_line, _ = body.read(start, min(stop - start + 2, _HEAD_BYTES)).partition(b"\r\n\r\n")
        if not blank_line:
            raise _invalid(_MALFORMED)
        headers = {name.lower(): value for name, value in _HEADER.findall(head.decode("latin-1"))}
        name = parse_header(headers.get("content-disposition", ""))[1].get("name", "")
        content = Window(body, first := start + len(head) + 4, max(stop - first, 0), scratch)
        if name in files:
            raise _invalid(f"The form has several fields named '{name}'. Send one table at a time.")
        if name in ("file", "samples"):
            if _FILE_NAME.fullmatch(content.read(0, 1000)):
                raise _invalid(f"The field '{name}' holds a file's name, not its content. Add an @: -F {name}=@a.csv")
            files[name] = content, headers.get("content-type", "")
        elif (field_bytes := field_bytes + max(stop - before, 100)) > _FIELD_BYTES:
            raise _invalid("The form's options are too large. Send the table in the field 'file'.")
        else:
            fields.append((name, content.read(0, content.size).decode(errors="replace")))
    if "file" not in files:
        raise _invalid("The form has no field 'file'. Send the table in it: curl -F file=@table.csv")
    samples = files.get("samples")  # which a browser sends empty if it is unused
    return (
        files["file"],
        samples if samples and samples[0].size else None,
        fields,
    )


def _delimiters(body: Source, delimiter: bytes) -> Iterator[int]:
    """Where each begins, up to the closing one. The first may lack its line end, and so begin at −2."""
    line = re.compile(re.escape(delimiter) + rb"(--|\r\n)")
    for offset in range(-2, body.size, CHUNK_BYTES):
        check_cancelled()
        length = CHUNK_BYTES + len(delimiter) + 1  # which holds whole every delimiter that begins in this chunk
        chunk = body.read(offset, length) if offset > 0 else b"\r\n" + body.read(0, length - 2)
        place = -1
        while (place := chunk.find(delimiter, place + 1)) >= 0:  # several times quicker than line.search
            if found := line.match(chunk, place):
                yield offset + place
                if found[1] == b"--":
                    return
    raise _invalid(_MALFORMED)


def _invalid(detail: str) -> InvalidInput:
    return InvalidInput("invalid_form", detail)
