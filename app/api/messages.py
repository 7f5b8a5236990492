"""Warnings and remedies as HTTP clients get them: each remedy is a query string to add to the request."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from app import errors

_MOST_WORDED = 3  # of the remedies, in a sentence


@dataclass
class Remedy:
    """Add `query` to the request: it extends a list option, and replaces any other."""

    description: str
    query: str


@dataclass
class Notice:
    """A warning. `message` is its `cause` followed by its first remedies, of which the first is the likeliest."""

    code: str
    message: str
    cause: str
    columns: list[str]
    remedies: list[Remedy]


def with_remedies(cause: str, remedies: Sequence[errors.Remedy]) -> str:
    """For a person who reads only the sentence."""
    worded = (
        f"{remedy.description}: send {errors.clip('&'.join(map('='.join, remedy.options)), 200)}."
        for remedy in remedies[:_MOST_WORDED]
    )
    return " ".join([cause, *worded])


def worded(value: Any) -> Any:
    """What JSON holds for a dataclass, so that a warning or a remedy is worded for HTTP wherever it lies."""
    if isinstance(value, errors.Remedy):
        return Remedy(value.description, urlencode(value.options, safe=",:"))
    if isinstance(value, errors.Notice):
        message = with_remedies(value.message, value.remedies)
        return Notice(value.code, message, value.message, list(value.columns), list(map(worded, value.remedies)))
    return vars(value)
