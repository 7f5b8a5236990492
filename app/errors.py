"""What can go wrong, and what deserves a warning: a cause, the columns concerned, and remedies.

Nothing here knows about HTTP. The API, the report and the command each word the remedies in their own way.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

MAX_PLACES = 20
MAX_COLUMNS = 1000


@dataclass(frozen=True)
class Remedy:
    """Options to add to the request. A list option is extended by them, and any other is replaced."""

    description: str  # an imperative without a full stop or an option's name: "Count -999 as missing"
    options: tuple[tuple[str, str], ...]


def remedy(description: str, **options: object) -> Remedy:
    pairs = [
        (name, str(item).lower() if isinstance(item, bool) else str(item))
        for name, value in options.items()
        for item in (value[:MAX_COLUMNS] if isinstance(value, list | tuple) else [value])
    ]
    return Remedy(description, tuple(pairs))


@dataclass(frozen=True)
class Notice:
    """A warning in a response: a guess that was made, or a caveat on the result."""

    code: str
    message: str
    columns: Sequence[str] = ()
    remedies: Sequence[Remedy] = ()  # the likeliest to be right first

    def __post_init__(self) -> None:  # tuples, so that equal notices hash alike
        object.__setattr__(self, "columns", tuple(self.columns)[:MAX_COLUMNS])
        object.__setattr__(self, "remedies", tuple(self.remedies))


@dataclass(frozen=True)
class Place:
    """Where in a table something is wrong. Rows and lines count from 1."""

    row: int | None = None
    line: int | None = None
    column: str | None = None
    value: str | None = None
    file: str | None = None

    def __str__(self) -> str:
        """How a message about this place begins."""
        if self.row and self.line:
            where = f"Row {self.row} (line {self.line})"
        else:
            where = f"Row {self.row}" if self.row else f"Line {self.line}"
        return f"{self.file}: {where}" if self.file else where


class ServiceError(Exception):
    """A failure with a stable code, and a detail that gives its cause. `columns` are the places' if not given."""

    def __init__(
        self,
        code: str,
        detail: str,
        places: Sequence[Place] = (),
        *,
        columns: Iterable[str] = (),
        remedies: Iterable[Remedy] = (),
    ) -> None:
        super().__init__(detail)
        self.code = code
        self.detail = detail
        self.places = list(places[:MAX_PLACES])
        self.columns = list(dict.fromkeys(columns or filter(None, (place.column for place in places))))[:MAX_COLUMNS]
        self.remedies = list(remedies)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exception.__new__, (type(self),), vars(self)

    def __str__(self) -> str:
        return self.detail

    def changed(self, **attributes: Any) -> Self:
        error = copy.copy(self)
        vars(error).update(attributes)
        return error

    def in_file(self, file: str) -> Self:
        return self.changed(detail=f"{file}: {self.detail}", places=[replace(p, file=file) for p in self.places])


class InvalidInput(ServiceError):
    """A table or an option that cannot be used."""


class RowError(InvalidInput):
    """Bad rows. The detail is built from the first place, since a block counts rows from its own start."""

    def __init__(
        self,
        code: str,
        places: Sequence[Place],
        complaint: str,
        *,
        columns: Iterable[str] = (),
        remedies: Iterable[Remedy] = (),
    ) -> None:
        super().__init__(code, f"{places[0]} {complaint}.", places, columns=columns, remedies=remedies)
        self.complaint = complaint

    def moved(self, places: Sequence[Place]) -> Self:
        return self.changed(detail=f"{places[0]} {self.complaint}.", places=list(places))

    def after(self, rows: int | None) -> Self:
        """The same error, counted from `rows` earlier; None leaves only the lines."""
        return self.moved([replace(p, row=None if rows is None or not p.row else p.row + rows) for p in self.places])

    def in_file(self, file: str) -> Self:
        return self.moved([replace(place, file=file) for place in self.places])


@dataclass(eq=False)
class BadCells(Exception):
    """Unusable cells of a block, which a scan turns into a RowError. `complaint` may hold {column} and {value}."""

    code: str
    cells: list[tuple[int, str]]  # the block's row, and the column's name
    complaint: str
    remedies: Sequence[Remedy] = ()

    @classmethod
    def where(cls, mask: Any, names: Sequence[str], code: str, complaint: str, remedies: Sequence[Remedy] = ()) -> Self:
        rows, columns = (places[:MAX_PLACES].tolist() for places in mask.nonzero())
        return cls(code, [(row, names[column]) for row, column in zip(rows, columns, strict=True)], complaint, remedies)


class TooLarge(ServiceError):
    """Past one of the operator's limits."""


class UnsupportedFormat(ServiceError):
    """A kind of file that is not read."""


class NotFound(ServiceError):
    """No such model, alias or job."""


class Conflict(ServiceError):
    """At odds with what is stored."""


class PreconditionFailed(ServiceError):
    """What is stored is not what the caller said it must be."""


class Unauthenticated(ServiceError):
    """No key, or a wrong one."""


class Forbidden(ServiceError):
    """Not allowed to this caller."""


class Stalled(ServiceError):
    """A body that stopped arriving."""


class Damaged(ServiceError):
    """Something stored that no longer reads back as it was written."""


class Unavailable(ServiceError):
    """Full or cut off for now; worth another try."""


class OutOfSpace(ServiceError):
    """The disk is full."""


class Cancelled(ServiceError):
    """Nobody wants the result any more."""


def clip(text: str, length: int = 80) -> str:
    """Users' text, cut short so that no message grows with its input."""
    return text if len(text) <= length else text[: length - 1] + "…"


def quote(text: str) -> str:
    return f"'{clip(text)}'"


def listing(names: Iterable[str], most: int = 10) -> str:
    """'a', 'b' and 3 more."""
    names = list(names)
    shown = ", ".join(map(quote, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"
