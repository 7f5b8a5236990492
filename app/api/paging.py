"""The shape that every list has."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import TypeVar

from pydantic import Field

from app.options import Options

T = TypeVar("T")


class PageOptions(Options):
    limit: int | None = Field(default=None, ge=1, le=1000, description="The most items to give. 50 if not given.")
    cursor: str | None = Field(default=None, description="The next_cursor of the page before.")


def page(items: Iterable[T], options: PageOptions, cursor_of: Callable[[T], str]) -> tuple[list[T], str | None]:
    """A page of items, and the cursor for the next if there is one."""
    limit = options.limit or 50
    found = list(islice(items, limit + 1))
    return found[:limit], cursor_of(found[limit - 1]) if len(found) > limit else None
