"""The rows of a fit, which may be passed over many times: an upload here, and a job's files in `service.jobs`."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice
from typing import Any, Protocol, TypeVar

from app.pipeline.scan import Scan, nowhere
from app.pipeline.threads import Workers
from app.tables.source import Scratch, Spool
from app.tables.table import Block, ColumnSelection, Section, Wrapper

T = TypeVar("T")

_HELD_BYTES = 16 << 20  # of parsed blocks, which stay in memory


class Dataset(Protocol):
    @property
    def row_count(self) -> int | None:
        """Where it is known without a pass."""

    def reduce(self, work: Callable[[Block], T], merge: Callable[[Iterable[T]], T]) -> T:
        """One pass. `merge` takes the results in the rows' order, and may be given none. Both may be pickled."""

    def reduce_numbered(self, work: Callable[[Block], T], merge: Callable[..., T]) -> T:
        """As `reduce`, but where `merge` starts within the table it is told so: `merge(results, first_row=...)`."""

    def peek(self) -> tuple["Dataset", Block | None]:
        """The first block, where that is cheap to get; and the same rows, which will not parse it again."""

    def selecting(self, **changes: Any) -> "Dataset":
        """The same rows, read under a changed ColumnSelection."""

    def for_many_passes(self) -> "Dataset": ...


@dataclass(frozen=True)
class Uploaded:
    scan: Scan
    workers: Workers | None
    scratch: Scratch

    @property
    def row_count(self) -> int | None:
        return self.scan.table.row_count

    def reduce(self, work: Callable[[Block], T], merge: Callable[[Iterable[T]], T]) -> T:
        return merge(self.scan.map(work, self.workers))

    reduce_numbered = reduce  # its one merge starts at the first row

    def peek(self) -> tuple["Uploaded", Block | None]:
        scan = replace(self.scan, table=_Peeked(self.scan))
        return replace(self, scan=scan), next(scan.map(lambda block: block, workers=None), None)

    def selecting(self, **changes: Any) -> "Uploaded":
        return replace(self, scan=self.scan.selecting(**changes))

    def for_many_passes(self) -> "Uploaded":
        table = self.scan.table
        if isinstance(table, Spooled) or not (table.is_text or (table.is_sparse and self.scan.selected.sparse)):
            return self
        return replace(self, scan=replace(self.scan, table=Spooled(self.scan, self.workers, self.scratch.spool())))


def count_rows(dataset: Dataset) -> int:
    return dataset.row_count or dataset.reduce(_rows_in, partial(sum, start=0))


def _rows_in(block: Block) -> int:
    return int(block.values.shape[0])


def analysed_only(scan: Scan, categorical: Iterable[str]) -> Scan:
    """The scan without the labels that a fit has no use for."""
    return scan.selecting(labels={name: scan.selected.labels[name] for name in categorical}, coded_labels=True)


class _Peeked(Wrapper):
    """A table that keeps its first block, for as long as the same columns are read in blocks of the same size."""

    def __init__(self, scan: Scan) -> None:
        super().__init__(scan.table)
        self._selected = scan.selected.for_reader
        self._first: Callable[[], Block] | None = None

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        for number, read in enumerate(self.inner.blocks(selected, section)):
            if number == 0 and selected == self._selected:
                read = self._first = self._first or cache(read)
            yield read


class Spooled(Wrapper):
    """A table whose blocks are parsed or converted once, and then read from a spool. The selection is the scan's."""

    def __init__(self, scan: Scan, workers: Workers | None, spool: Spool) -> None:
        super().__init__(scan.table)
        self._selected, self._spool, self.row_count = scan.selected.for_reader, spool, 0
        self._blocks: list[Block | tuple[int, int]] = []  # each one, or its place in the spool
        self.has_bare_rows, held = False, 0
        for block, content in replace(scan, selected=self._selected).map(_pickled, workers):
            held += len(content)
            self._blocks.append(block if held <= _HELD_BYTES else (spool.size, spool.write(content)))
            self.row_count += _rows_in(block)
            self.has_bare_rows |= block.bare is not None

    def blocks(self, selected: ColumnSelection, section: Section | None = None) -> Iterator[Callable[[], Block]]:
        return (partial(self._block, number) for number in range(len(self._blocks)))

    def _block(self, number: int) -> Block:
        @cache
        def original() -> Block:  # only an error needs the table again
            blocks = (read() for read in self.inner.blocks(self._selected))
            return next(islice((block for block in blocks if _rows_in(block)), number, None))

        block = self._blocks[number]
        block = block if isinstance(block, Block) else pickle.loads(self._spool.read(*block))
        return replace(block, locate=lambda *cell: original().locate(*cell))


def _pickled(block: Block) -> tuple[Block, bytes]:
    block = replace(block, locate=nowhere)  # the reader's own would keep the block's text
    return block, pickle.dumps(block, protocol=5)
