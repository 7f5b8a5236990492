"""Request bodies, and where a request's options go."""

import json
import secrets
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import numpy as np

_CHUNK_BYTES = 1 << 18
_LONGEST_QUERY = 2000  # which every proxy takes


class Body:
    """Buffers and files, which each attempt reads from the start, a chunk at a time."""

    def __init__(self, media_type: str, pieces: list[Any]) -> None:
        self.media_type, self.pieces = media_type, pieces
        self.size = sum(piece.stat().st_size if isinstance(piece, Path) else len(piece) for piece in pieces)
        self.headers = {"Content-Type": media_type, "Content-Length": str(self.size)}

    def __iter__(self) -> Iterator[bytes]:
        pending, size = [], 0
        for chunk in self._chunks():
            pending.append(chunk)
            if (size := size + len(chunk)) >= _CHUNK_BYTES:
                yield b"".join(pending)
                pending, size = [], 0
        yield b"".join(pending)

    def _chunks(self) -> Iterator[bytes | memoryview]:
        for piece in self.pieces:
            if isinstance(piece, Path):
                with piece.open("rb") as file:
                    yield from iter(lambda: file.read(_CHUNK_BYTES), b"")
            else:
                view = memoryview(piece)
                yield from (view[start : start + _CHUNK_BYTES] for start in range(0, len(view), _CHUNK_BYTES))


def json_body(document: object) -> Body:
    """Arrays, and pandas' series and indexes, become lists."""
    return Body("application/json", [json.dumps(document, default=lambda value: value.tolist()).encode()])


def with_options(method: str, table: Body | None, options: Mapping[str, Any]) -> tuple[str, Body | None]:
    """The query and the body. Long options go in a form with the table, or as JSON if there is none."""
    files = {name: value for name, value in options.items() if isinstance(value, Body)}
    values = {name: _plain(value) for name, value in options.items() if value is not None and name not in files}
    fields = [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in values.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    if not files and (len(query := urlencode(fields)) <= _LONGEST_QUERY or method == "GET"):
        return query, table
    return "", _form(fields, {"file": table, **files}) if table else json_body(values)


def _form(fields: Iterable[tuple[str, str]], files: Mapping[str, Body]) -> Body:
    boundary = secrets.token_hex(16)
    head = f"--{boundary}\r\nContent-Disposition: form-data; name="
    pieces: list[Any] = ["".join(f'{head}"{name}"\r\n\r\n{text}\r\n' for name, text in fields).encode()]
    for name, file in files.items():
        start = f'{head}"{name}"; filename="{name}"\r\nContent-Type: {file.media_type}\r\n\r\n'
        pieces += [start.encode(), *file.pieces, b"\r\n"]
    return Body(f"multipart/form-data; boundary={boundary}", [*pieces, f"--{boundary}--\r\n".encode()])


def _plain(value: Any) -> Any:
    """An option's value as JSON has it. Every list option holds text."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return value if isinstance(value, str | int | float) else str(value)
