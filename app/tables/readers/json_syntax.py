"""JSON to Python values, with errors that say what is wrong and where."""

import json
import re
from collections import Counter
from typing import Any

import orjson

from app.errors import InvalidInput, quote, remedy
from app.tables.source import Source, Spool

_ADVICE = {  # by how the text begins where the parser stopped
    rb"(?i)-?(nan|inf)": "A missing value is null: JSON has no NaN or Infinity",
    rb"//|/\*|#": "JSON has no comments, so remove this one",
    rb"```": "Remove the lines of backticks around the JSON",
    rb",\s*([\]}]|$)": "Remove the last comma",
}
_SPACED_COLON = re.compile(rb":(?<=\s:)")
_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))  # of UTF-8, so they start no character


def loads(text: bytes, source: Source | None = None, start: int = 0) -> Any:
    """The value of a whole body, or of the text at `start` in a source."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "utf-8" in error.msg.lower():
            remedies = [remedy("Read it as Windows-1252", encoding="cp1252")]
            raise InvalidInput("wrong_encoding", "The JSON is not UTF-8.", remedies=remedies) from None
        offset = start + len(error.doc[: error.pos].encode())
        raise syntax_error(source or Spool(text), offset, error.msg) from None
    if (key := repeated_key(text, value)) is not None:
        raise repeated_member(key)
    return value


def syntax_error(source: Source, offset: int, fault: str) -> InvalidInput:
    usual = "A missing value is null, and JSON Lines need the type application/x-ndjson"
    advice = advice_for(source.read(offset, 100)) or usual
    return InvalidInput("invalid_json", f"The body is not valid JSON at {position(source, offset)}: {fault}. {advice}.")


def advice_for(rest: bytes) -> str | None:
    return next((advice for pattern, advice in _ADVICE.items() if re.match(pattern, rest)), None)


def position(source: Source, offset: int) -> str:
    line, column = 1, 1
    for chunk in source.chunks(0, offset):
        _, ended, rest = chunk.rpartition(b"\n")
        line += chunk.count(b"\n")
        column = (1 if ended else column) + len(rest.translate(None, _CONTINUATION_BYTES))
    return f"line {line}, column {column}"


def repeated_key(text: bytes, value: Any) -> str | None:
    """A key that some object has twice, of which orjson would silently keep the last."""
    if text.find(b":", text.find(b":") + 1) < 0:
        return None
    colons, kept = text.count(b":"), len(value) if type(value) is dict else 0
    if colons > kept:
        inner = [*value.values(), *_as_list(value.get("data"))] if type(value) is dict else _as_list(value)
        kept += sum(len(item) for item in inner if type(item) is dict)
    repeated: list[str] = []
    # Both counts are at least the number of keys in the text, so if either is the number kept, none was lost.
    if colons > kept and text.count(b'":') + len(_SPACED_COLON.findall(text)) > kept:
        try:
            json.loads(text, object_pairs_hook=lambda pairs: repeated.extend(_repeats(pairs)))
        except RecursionError:
            raise InvalidInput("invalid_json", "The JSON is nested too deeply. Rows must be flat.") from None
    return next(iter(repeated), None)


def repeated_member(key: str) -> InvalidInput:
    return InvalidInput("repeated_name", f"A JSON object has two members named {quote(key)}.", columns=[key])


def _repeats(pairs: list[tuple[str, Any]]) -> list[str]:
    return [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []
