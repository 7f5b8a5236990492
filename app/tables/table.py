"""What every format is turned into: columns, and blocks of rows that can be read again."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from app.core.arrays import Matrix
from app.errors import Notice, Place
from app.settings import Limits
from app.tables.markers import Markers
from app.tables.options import ReadOptions

BLOCK_CELLS = 1 << 18
SAMPLE_ROWS = 1000

Kind = Literal["number", "text", "empty"]
Labels = dict[str, list[str | None]]


@dataclass(frozen=True)
class Reading:
    """How and why a table is being read."""

    options: ReadOptions
    limits: Limits
    markers: Markers
    expected: Sequence[str] = ()  # names by which a header can be recognised
    for_model: bool = False  # those names are a model's, so no other line of numbers is a header
    every_row: bool = False  # each row sent must get a row back, even a Total or bare separators


@dataclass(frozen=True, slots=True)
class Column:
    name: str | None
    kind: Kind
    is_label: bool = False  # the format itself says so: JSON's `labels`, or a saved pandas index
    guess: str | None = None  # how its numbers were read, if that was a guess: "with decimal commas"


@dataclass(frozen=True)
class Wanted:
    """The columns to read, each by its name in the answer and its place in the table."""

    features: dict[str, int]
    labels: dict[str, int] = field(default_factory=dict)
    empty: dict[str, int] = field(default_factory=dict)  # left out for having no values; a number there is an error
    growth: float = 1  # cells answered for each cell read: the more, the smaller the blocks

    def block_rows(self, width: int) -> int:
        """Up to a thousand columns a block is far taller than wide, so that its own thread does its costly product."""
        cells = max(BLOCK_CELLS, 4 * width**2 if width <= 1024 else 0)
        return max(int(cells / self.growth) // max(width, 1), 1)

    def columnar_rows(self, width: int) -> int:
        """The same, for a format that pays for each column of each block, so that a wide table needs more rows."""
        return max(self.block_rows(width), int(128 / self.growth))


@dataclass(frozen=True, eq=False)
class Block:
    values: Matrix  # (rows, features), NaN where a value is missing
    labels: Labels
    locate: Callable[[int, str, int], Place]  # from a row of the block, a column's name and its place in the table


@dataclass(frozen=True)
class Section:
    """A stretch of a file that can be read by itself: bytes of text, or row groups of Parquet."""

    start: int
    stop: int
    first_row: int | None = 0  # the rows before it, where that is known


class Table(ABC):
    columns: list[Column]
    notices: Sequence[Notice] = ()
    row_count: int | None = None  # where it is known before the rows are read

    @abstractmethod
    def blocks(self, wanted: Wanted, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        """The blocks in order, each as a call that does the costly part and may run on any thread."""

    def sections(self, size: int) -> Sequence[Section | None]:
        """The table in stretches of about `size` bytes. None stands for all of it."""
        return [None]


def kind_of(numbers: int, words: int) -> Kind:
    """A column is text only if most of its values are: a few words among numbers are errors to point at."""
    return "text" if words > numbers else "number" if numbers else "empty"
