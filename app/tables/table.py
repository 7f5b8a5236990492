"""What every format is turned into: columns, and blocks of rows that can be read again."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from app.core.arrays import Indexes, Mask, Matrix, Vector
from app.errors import InvalidInput, Notice, Place, Remedy, RowError, ServiceError, clip
from app.model.markers import Markers
from app.settings import Limits
from app.tables.options import ReadOptions
from app.tables.source import StartAgain

BLOCK_CELLS = 1 << 18
SAMPLE_ROWS = 1000
_FREE_CELLS = 1 << 24


Kind = Literal["number", "text", "empty", "vector"]
Labels = dict[str, Sequence[str | None]]


@dataclass(frozen=True)
class ReadContext:
    """How and why a table is being read."""

    options: ReadOptions
    limits: Limits
    markers: Markers
    expected: Sequence[str] = ()  # names by which a header can be recognised
    for_model: bool = False  # those names are a model's, so no other line of numbers is a header
    every_row: bool = False  # each row sent must get a row back, even a Total or bare separators
    sheet: str | None = None  # the sheet that the model was fitted on

    def changed(self, **options: object) -> "ReadContext":
        return replace(self, options=self.options.model_copy(update=options))


@dataclass(frozen=True, slots=True)
class Column:
    name: str | None
    kind: Kind
    is_label: bool = False  # the format itself says so: JSON's `labels`, or a saved pandas index
    guess: str | None = None  # how its numbers were read, if that was a guess: "with decimal commas"
    length: int = 0  # of each cell, if the kind is vector
    arrow_type: Any = None  # what it can be given back as: an Arrow field, or from JSON int, float or bool
    zero_padded: bool = False  # its numbers are written like 007
    holds: str = ""  # if the kind is text but the cells are not words: "true or false", or "categories"
    is_carried: bool = False  # a label that goes into every answer: a sample sheet's, or a pivot's index
    is_feature: bool = False  # a pivot's column, whatever its name suggests
    is_single: bool = False  # its vectors were sent in 32 bits or fewer
    percent: bool = False  # its numbers are written like 34%
    doubt: Notice | None = None  # a strong sign that it is misread, if it is analysed


@dataclass(frozen=True)
class VectorColumn:
    name: str
    index: int  # its place in the table
    length: int

    @property
    def names(self) -> list[str]:
        return [f"{self.name}[{element}]" for element in range(self.length)]


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to read, each by its name in the answer and its place in the table.

    A block's values are the vector's elements, if there is one, and then the features. Either part may be absent, and
    so may both. A column can be a feature and a label at once.
    """

    features: dict[str, int]
    labels: dict[str, int] = field(default_factory=dict)
    empty: dict[str, int] = field(default_factory=dict)  # left out for having no values; a number there is an error
    growth: float = 1  # cells answered for each cell read: the more, the smaller the blocks
    vector: VectorColumn | None = None
    exact_labels: bool = False  # also give the labels in their own types, where the format has types
    coded_labels: bool = False  # the labels are categories, and may come as `Coded`
    sparse: bool = False  # a table that `is_sparse` may give its blocks as CSC arrays
    supplementary: dict[str, int] = field(default_factory=dict)  # numbers that are not analysed, such as weights

    @property
    def for_reader(self) -> "ColumnSelection":
        """A reader knows no roles: it reads the supplementary columns as the last features."""
        features, sparse = self.features | self.supplementary, self.sparse and not self.supplementary
        return replace(self, features=features, supplementary={}, sparse=sparse)

    @property
    def width(self) -> int:
        return len(self.features) + (self.vector.length if self.vector else 0)

    @property
    def value_columns(self) -> list[tuple[str, int]]:
        """For each column of a block's values: its name, and the table's column that it comes from."""
        elements = [(name, self.vector.index) for name in self.vector.names] if self.vector else []
        return [*elements, *self.features.items()]

    def block_rows(self, width: int) -> int:
        """Up to a thousand columns a block is far taller than wide, so that its own thread does its costly product."""
        cells = max(BLOCK_CELLS, 4 * width**2 if width <= 1024 else 0)
        return max(int(cells / self.growth) // max(width, 1), 1)


@dataclass(frozen=True, eq=False)
class Block:
    values: Matrix  # (rows, width), NaN where a value is missing; float32 if the source is no wider, else float64
    labels: Labels
    locate: Callable[[int, str, int], Place]  # from a row of the block, a column's name and its place in the table
    typed_labels: dict[str, Any] = field(default_factory=dict)  # of the columns that have an `arrow_type`
    supplementary: dict[str, Vector] = field(default_factory=dict)  # which a scan takes from the end of `values`
    bare: Mask | None = None  # the rows that are no observations: bare separators, or totals
    has_nulls: bool = False  # the format has its own mark for a missing label, so the text NA is not one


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
    model_id: str | None = None  # of the model that wrote it, where the format says so
    end_remedies: tuple[Remedy | None, Remedy | None] = (None, None)  # what leaves out its first row, and its last
    sheet: str | None = None  # the one that was read, among a workbook's `sheets`
    sheets: Sequence[str] = ()
    has_lines: bool = False  # text or a sheet, whose header lines can be mistaken for rows
    is_sparse: bool = False  # and holds only finite values
    is_text: bool = False  # so that reading it again costs far more than copying its numbers

    @abstractmethod
    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        """The blocks in order, each as a call that does the costly part and may run on any thread."""

    def explain(self, error: RowError) -> RowError:
        """The same error, with better advice if the layout shows that its row may be no part of the table."""
        return error

    def sections(self, size: int) -> Sequence[Section | None]:
        """The table in stretches of about `size` bytes. None stands for all of it."""
        return [None]


class Wrapper(Table):
    """A table that is like another in all that a subclass does not change."""

    def __init__(self, inner: Table) -> None:
        self.inner = inner
        for name in Table.__annotations__:
            setattr(self, name, getattr(inner, name))

    def explain(self, error: RowError) -> RowError:
        return self.inner.explain(error)

    def sections(self, size: int) -> Sequence[Section | None]:
        return self.inner.sections(size)


@contextlib.contextmanager
def reading_errors(format_name: str) -> Iterator[None]:
    """Report what libraries raise on a damaged file as bad input."""
    try:
        yield
    except Exception as error:
        if isinstance(error, ServiceError | StartAgain | MemoryError) or getattr(error, "errno", None):
            raise  # it is our own, or the machine's fault
        detail = f"The file cannot be read as {format_name}: {clip(str(error), 200).rstrip('.')}. Save it again."
        raise InvalidInput("unreadable_file", detail) from None


def check_cells_sent(cells: int, size: int, most_per_byte: int) -> None:
    """Refuse a large table that its `size` bytes only claim, through nulls, zeros or repeats that take no room."""
    if cells > max(_FREE_CELLS, most_per_byte * size):
        detail = (
            f"These {size:,} bytes stand for {cells:,} cells, so nearly all of them are empty or the same. "
            "Leave out the empty rows and columns, or save a sparse matrix as .npz."
        )
        raise InvalidInput("not_a_table", detail)


def taken(cells: Any, rows: Indexes) -> Any:
    """Some cells of a label, which is a list or an Arrow array."""
    with contextlib.suppress(AttributeError, NotImplementedError):  # Arrow cannot take from string views
        return cells.take(rows)
    return [cells[row] for row in rows.tolist()]


def kind_of(numbers: int, words: int) -> Kind:
    """A column is text only if most of its values are: a few words among numbers are errors to point at."""
    return "text" if words > numbers else "number" if numbers else "empty"
