"""Taking a multipart form apart."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser

from app.api.http.body import parse_header
from app.cancellation import check_cancelled
from app.errors import InvalidInput
from app.tables.source import CHUNK_BYTES, Scratch, Source, Window

if TYPE_CHECKING:
    from python_multipart.multipart import MultipartCallbacks

NameCheck = Callable[[Iterable[str]], None]

_FIELD_BYTES = 16 << 20  # of all a form's options together
_FIELDS_PER_CHECK = 100  # a short form is read to its end, since a table under the wrong name is the likelier fault
_FILE_NAME = re.compile(rb"[\w ./~-]{1,900}\.[a-z]{2,7}")


@dataclass
class FormPart:
    content: Source
    headers: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return parse_header(self.headers.get("content-disposition", ""))[1].get("name", "")

    @property
    def content_type(self) -> tuple[str, dict[str, str]]:
        return parse_header(self.headers.get("content-type", ""))


def split_form(
    body: Source, boundary: str, scratch: Scratch, check_names: NameCheck
) -> tuple[FormPart, list[tuple[str, str]]]:
    """A multipart form's `file`, and its other fields, whose names are checked as they come."""
    form = _Form(body, scratch, check_names)
    try:
        parser = MultipartParser(boundary.encode("latin-1"), form.callbacks())
        for chunk in body.chunks():
            check_cancelled()
            form.chunk, form.offset = chunk, form.offset + len(form.chunk)
            parser.write(chunk)
    except FormParserError:
        form.ended = False
    if not form.ended:
        raise InvalidInput(
            "invalid_form", "The multipart form is malformed or cut short. Let the client set its boundary."
        )
    if not form.file:
        raise InvalidInput(
            "invalid_form", "The form has no field 'file'. Send the table in it: curl -F file=@table.csv"
        )
    if _FILE_NAME.fullmatch(form.file.content.read(0, 1000)):
        raise InvalidInput(
            "invalid_form", "The field 'file' holds a file's name, not its content. Add an @: curl -F file=@table.csv"
        )
    return form.file, form.fields


class _Form:
    def __init__(self, body: Source, scratch: Scratch, check_names: NameCheck) -> None:
        self.chunk, self.offset = b"", 0  # what the parser is working on, and where in the body that is
        self.file: FormPart | None = None
        self.fields: list[tuple[str, str]] = []
        self.ended = False
        self._body, self._scratch, self._check_names = body, scratch, check_names
        self._field_bytes = 0
        self._header = [b"", b""]

    def callbacks(self) -> "MultipartCallbacks":
        def header_text(side: int, data: bytes, start: int, end: int) -> None:
            self._header[side] += data[start:end]

        return {
            "on_part_begin": self._begin,
            "on_header_field": partial(header_text, 0),
            "on_header_value": partial(header_text, 1),
            "on_header_end": self._end_header,
            "on_part_data": self._add,
            "on_part_end": self._end_part,
            "on_end": partial(setattr, self, "ended", True),
        }

    def _begin(self) -> None:
        self._spool, self._start, self._size = self._scratch.spool(), 0, 0
        self._part = FormPart(self._spool)

    def _end_header(self) -> None:
        name, value = (text.decode("latin-1") for text in self._header)
        self._part.headers[name.lower()], self._header = value, [b"", b""]

    def _add(self, data: bytes, start: int, end: int) -> None:
        """A small part is copied. Of a large one only the place is noted, which any stretch of a chunk gives away."""
        if data is self.chunk:
            self._start = self.offset + start - self._size
        self._size += end - start
        if self._size <= CHUNK_BYTES:
            self._spool.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        check_cancelled()
        part, name = self._part, self._part.name
        if self._size > CHUNK_BYTES:
            part.content = Window(self._body, self._start, self._size, self._scratch)
        self._field_bytes += 100 + (0 if name == "file" else part.content.size)
        if self._field_bytes > _FIELD_BYTES:
            raise InvalidInput("invalid_form", "The form's options are too large. Send the table in the field 'file'.")
        if name != "file":
            self.fields.append((name, part.content.read(0, part.content.size).decode(errors="replace")))
            if len(self.fields) % _FIELDS_PER_CHECK == 0:
                self._check_names(dict(self.fields[-_FIELDS_PER_CHECK:]))
        elif self.file:
            raise InvalidInput("invalid_form", "The form has several fields named 'file'. Send one table at a time.")
        else:
            self.file = part
