"""What a writer is given, and what it makes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from app.core.arrays import Matrix
from app.errors import Notice
from app.tables.source import Source, Spool
from app.tables.table import Labels

Dtype = Literal["float64", "float32", "float16"]


@dataclass(frozen=True)
class Heading:
    """The columns of an answer, in the order in which a flat format has them."""

    labels: Sequence[str]
    numbers: Sequence[str]
    extras: dict[str, type] = field(default_factory=dict)  # further columns of bool, str or float
    model_id: str | None = None
    vector: str | None = None  # the name under which the numbers go as one column, in the formats that have vectors
    dtype: Dtype = "float64"  # which the rows' values already have
    exact_labels: bool = False
    label_types: dict[str, Any] = field(default_factory=dict)  # `Column.arrow_type`, of the labels that come typed

    @property
    def results(self) -> list[str]:
        return [*([self.vector] if self.vector else self.numbers), *self.extras]

    @property
    def names(self) -> list[str]:
        return [*self.labels, *self.results]


@dataclass(eq=False)
class Rows:
    """One block of an answer. NaN is written as null, and so is a vector that is all NaN."""

    labels: Labels
    values: Matrix
    typed_labels: dict[str, Any] = field(default_factory=dict, kw_only=True)
    sources: list[int] | None = field(default=None, kw_only=True)  # each row's place in `typed_labels`, if not its own

    def members(self) -> dict[str, Any]:
        """The block's part of each list in a JSON answer."""
        return {"data": np.ascontiguousarray(self.values)}

    def extras(self) -> list[list[Any]]:
        return []


@dataclass(frozen=True)
class Answer:
    """A finished body: literal bytes, and stretches of a spool."""

    spool: Source
    parts: list[bytes | range]

    @property
    def size(self) -> int:
        return sum(map(len, self.parts))

    def chunks(self) -> Iterator[bytes]:
        for part in self.parts:
            yield from (part,) if isinstance(part, bytes) else self.spool.chunks(part.start, part.stop)


class Writer(ABC):
    is_flat = True  # labels and results are columns of one table, and so need distinct names

    def __init__(self, heading: Heading, spool: Spool) -> None:
        self.heading = heading
        self.notices: list[Notice] = []  # complete once every block is appended
        self._spool = spool

    @abstractmethod
    def encode(self, rows: Rows) -> Any:
        """The costly half of writing a block. It may run on any thread."""

    def append(self, encoded: Any) -> None:
        """The other half, called in the blocks' order."""
        self._spool.write(encoded)

    @abstractmethod
    def finish(self, head: dict[str, Any], tail: dict[str, Any]) -> Answer:
        """`head` and `tail` are the members around the rows, for the format that has room for them."""
