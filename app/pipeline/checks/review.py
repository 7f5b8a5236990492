"""Checks on the numbers. A fit's first whole pass also profiles the table, and the profile is then reviewed.

Proof that rows or columns are no data starts the fit again without them. Strong signs refuse it, and weak ones warn.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from app.core.arrays import Mask, Matrix
from app.errors import BadCells, InvalidInput, Notice, Remedy, RowError, counted, listing, quote, remedy
from app.memory import reserve
from app.model.encoder import Encoder
from app.model.model import Draft
from app.model.roles import needed_columns
from app.pipeline.checks import columns, rows
from app.pipeline.checks.profile import Profile, probes
from app.pipeline.checks.summaries import may_have_summary_rows, summary_rows
from app.pipeline.dataset import Dataset
from app.pipeline.scan import Scan
from app.tables.roles import as_labels
from app.tables.table import Block, Column

T = TypeVar("T")

_AS_IT_STANDS = remedy("Take the table as it stands", checks="warn")
_READERS_DOUBTS = ("ambiguous_number", "second_table", "uncalculated")
_MOST_PROBED_ROWS = 4_000_000  # that are held to find the rows that summarise others
_MOST_RECORDED = 10_000


@dataclass(frozen=True)
class Reading:
    """What the checks need to know of how the table was read."""

    columns: list[Column] | None  # the analysed ones, unless the request or a model chose them
    end_remedies: tuple[Remedy | None, Remedy | None]
    has_lines: bool

    @classmethod
    def of(cls, scan: Scan) -> "Reading":
        table, is_chosen = scan.table, scan.context.expected or scan.selected.vector
        analysed = None if is_chosen else [table.columns[index] for index in scan.selected.features.values()]
        return cls(analysed, table.end_remedies, table.has_lines)

    @property
    def is_chosen(self) -> bool:
        return self.columns is None


def checked(
    dataset: Dataset, draft: Draft, reading: Reading, fit: Callable[[Dataset, Draft], T]
) -> tuple[T, list[Notice]]:
    """What `fit` makes of the rows and columns that are data, and the warnings about them."""
    review = Review(draft, reading, Cut(draft.encoder.markers.numbers, draft.spec.weight_column))
    try:
        refuse_doubts(draft.record.warnings, draft)
        while True:
            try:
                return _tried(fit, Watched(dataset, review)), review.notices
            except Interrupted as interruption:
                if interruption.refusal:
                    raise interruption.refusal from None
    except InvalidInput as error:  # the table may be on another sheet
        sheets = [each for notice in draft.record.warnings if notice.code == "other_sheets" for each in notice.remedies]
        raise error.changed(remedies=sorted([*error.remedies, *sheets], key=_AS_IT_STANDS.__eq__)) from None


def _tried(fit: Callable[[Dataset, Draft], T], dataset: "Watched") -> T:
    try:
        return fit(dataset, dataset.review.draft)
    except RowError as error:
        if error.code == "missing_value" and dataset.review.signs is None:  # a total may lack a cell
            with suppress(RowError):
                dataset.reduce(bool, all)
        raise


def check_levels(draft: Draft) -> list[Notice]:
    found = columns.codes_among(draft.encoder.levels)
    return _strong([columns.code_notice(found)] if found else [], draft)


def refuse_doubts(notices: Iterable[Notice], draft: Draft) -> None:
    """A reader's strong signs that a column in use is misread."""
    _strong([notice for notice in notices if notice.code in _READERS_DOUBTS], draft)


def _strong(notices: list[Notice], draft: Draft) -> list[Notice]:
    if notices and draft.spec.checks != "warn":
        first = notices[0]
        raise InvalidInput(first.code, first.message, columns=first.columns, remedies=[*first.remedies, _AS_IT_STANDS])
    return notices


@dataclass(eq=False)
class Interrupted(Exception):
    """The fit is refused, or must start again. It is no ServiceError, so that nothing within the fit catches it."""

    refusal: InvalidInput | None = None


@dataclass(frozen=True)
class Cut:
    """The columns and rows of a block that are data. Rows are known by their hashes, since no block knows its place."""

    markers: Sequence[float]
    weight_column: str | None = None
    places: list[int] | None = None
    hashes: Sequence[str] = ()

    def __call__(self, block: Block) -> tuple[Block, Mask | None]:
        """With the rows that were kept, or None if all were."""
        block = block if self.places is None else replace(block, values=block.values[:, self.places])
        kept = self.kept(block.values)
        return block if kept is None else rows_of(block, kept), kept

    def kept(self, values: Matrix) -> Mask | None:
        if not self.hashes or not isinstance(values, np.ndarray):
            return None
        known = np.array([int(text, 16) for text in self.hashes], np.uint64)
        kept = np.asarray(~np.isin(_hashes(probes(self.marked(values))), known).any(axis=0))
        return None if kept.all() else kept

    def marked(self, values: Matrix) -> Matrix:
        return np.where(np.isin(values, self.markers), np.nan, values) if self.markers else values

    def profiles(self, block: Block) -> list[Profile]:
        """Of the analysed numbers, and then of each supplementary column. A row of no weight may hold anything."""
        if not isinstance(block.values, np.ndarray):
            return []
        parts = [block.values, *(values[:, np.newaxis] for values in block.supplementary.values())]
        if self.weight_column in block.supplementary and not (weights := block.supplementary[self.weight_column]).all():
            parts = [np.where(weights[:, np.newaxis] == 0, np.nan, part) for part in parts]
        return [Profile.of(self.marked(part)) for part in parts]


def rows_of(block: Block, kept: Mask) -> Block:
    lines = np.flatnonzero(kept).tolist()
    return replace(
        block,
        values=block.values[kept],
        labels={name: [cells[line] for line in lines] for name, cells in block.labels.items()},
        bare=None if block.bare is None else block.bare[kept],
        locate=lambda row, name, column: block.locate(lines[row], name, column),
        supplementary={name: values[kept] for name, values in block.supplementary.items()},
    )


def _hashes(values: Matrix) -> Any:
    """(2, rows): of each row, and of it with the row above, which tells it from a duplicate elsewhere."""
    bits = np.where(np.isnan(values), np.inf, values + 0.0).astype(np.float64).view(np.uint64)
    odd = np.arange(1, 2 * values.shape[1], 2, dtype=np.uint64) ** np.uint64(23) * np.uint64(0x9E3779B97F4A7C15)
    own = ((bits ^ (bits >> np.uint64(32))) * odd).sum(axis=1)
    return np.array([own, own + np.roll(own, 1) * np.uint64(31)])


@dataclass(eq=False)
class Review:
    """It lasts from one try at the fit to the next."""

    draft: Draft
    reading: Reading
    cut: Cut
    of_columns: list[Notice] = field(default_factory=list)
    of_rows: list[Notice] = field(default_factory=list)
    signs: list[Notice] | None = None  # None until a profile has passed

    @property
    def notices(self) -> list[Notice]:
        return [*self.of_rows, *self.of_columns, *(self.signs or ())]

    def judge(self, profiles: list[Profile], dataset: Dataset) -> None:
        self.signs = []
        try:
            with np.errstate(all="ignore"):
                found = list(self._findings(*profiles, dataset=dataset)) if profiles else []
        except InvalidInput as refusal:
            raise Interrupted(refusal) from None
        self.signs = found

    def _findings(self, profile: Profile, *supplementary: Profile, dataset: Dataset) -> Iterator[Notice]:
        draft, reading, names = self.draft, self.reading, self.draft.encoder.read
        strong, weak = dict[float, list[str]](), dict[float, list[str]]()
        if names:
            yield from _strong(list(rows.correlation_matrix(profile, names)), draft)
            odd_rows = [] if self.of_rows else list(self._summary_rows(profile, dataset))
            if reading.has_lines and not odd_rows:
                odd_rows = _strong(list(rows.header_lines(profile, names, reading.end_remedies[0])), draft)
            odd_rows = [replace(notice, code="suspect_row") for notice in odd_rows]
            yield from odd_rows or rows.far_rows(profile, names, reading.end_remedies)
            if reading.columns and len(names) > 1:
                yield from self._counters(profile, reading.columns)
            strong, weak = columns.codes(profile, names)
        for name, other in zip(needed_columns(draft.spec, for_fit=True)[1], supplementary, strict=False):
            for value in columns.codes(other, [name])[0]:
                strong[value] = [*strong.get(value, ()), name]
        yield from _strong([columns.code_notice(strong)] if strong else [], draft)
        yield from (columns.code_notice({value: weak[value]}) for value in list(weak)[:5])

    def _summary_rows(self, profile: Profile, dataset: Dataset) -> Iterator[Notice]:
        probed = profile.first
        if profile.n_rows > len(probed):
            if profile.n_rows > _MOST_PROBED_ROWS or not may_have_summary_rows(profile):
                return
            reserve(8 * 8 * probed.shape[1] * profile.n_rows, "The search for rows of totals")
            probed = np.concatenate(dataset.reduce(partial(_probed, self.cut), partial(sum, start=[])))
        if not (found := summary_rows(probed.astype(np.float64))):
            return
        shown = ", ".join(f"row {place + 1} ({kind})" for place, kind in list(found.items())[:10])
        what = f"{counted(len(found), 'row')} that {'is a statistic' if len(found) == 1 else 'are statistics'}"
        message, names = f"{what} of other rows, as a total is: {shown}.", self.draft.encoder.read
        if self.draft.spec.checks == "warn":
            yield Notice("suspect_row", f"Fitted {message}", names, [remedy("Leave such rows out", checks="error")])
            return
        own, paired = _hashes(probed)
        is_twin = np.isin(own, np.delete(own, list(found)))
        hashes = sorted({f"{(paired if is_twin[place] else own)[place]:x}" for place in found})
        self.of_rows = [Notice("total_row", f"Left out {message}", (), [_AS_IT_STANDS])]
        self._start_again(self.draft, replace(self.cut, hashes=hashes))

    def _counters(self, profile: Profile, analysed: list[Column]) -> Iterator[Notice]:
        draft, names = self.draft, self.draft.encoder.read
        if not (found := columns.counters(profile, analysed)):
            yield from columns.suspect_columns(profile, names, analysed)
            return
        labels = [names[place] for place in sorted(found)]
        proofs = "; ".join(f"{quote(names[place])} {found[place]}" for place in sorted(found)[:5])
        if draft.spec.checks == "warn":
            yield Notice("suspect_column", f"Analysed {listing(labels)}, but {proofs}.", labels, [as_labels(labels)])
            return
        kept = [place for place in range(len(names)) if place not in found]
        spec = draft.spec.model_copy(update={"label_columns": [*draft.spec.label_columns, *labels]})
        message = f"Carried as labels and not analysed: {proofs}."
        self.of_columns.append(Notice("label_columns", message, labels, [_AS_IT_STANDS]))
        self.reading, self.of_rows = replace(self.reading, columns=[analysed[place] for place in kept]), []
        places = kept if self.cut.places is None else [self.cut.places[place] for place in kept]
        draft = replace(draft, spec=spec, encoder=Encoder.of(spec, [names[place] for place in kept]))
        self._start_again(draft, replace(self.cut, places=places, hashes=()))  # a row's hash depends on its columns

    def _start_again(self, draft: Draft, cut: Cut) -> None:
        self.cut, self.signs = cut, None
        self.draft = replace(draft, record=draft.record.changed(summary_rows=list(cut.hashes[:_MOST_RECORDED])))
        raise Interrupted


@dataclass(frozen=True)
class Watched:
    """A Dataset of the rows and columns that a review has kept, whose first whole pass is profiled for that review."""

    inner: Dataset
    review: Review

    @property
    def row_count(self) -> int | None:
        return None if self.review.cut.hashes else self.inner.row_count

    def reduce(self, work: Callable[[Block], T], merge: Callable[[Iterable[T]], T]) -> T:
        return self._pass(self.inner.reduce, work, merge)

    def reduce_numbered(self, work: Callable[[Block], T], merge: Callable[..., T]) -> T:
        return self._pass(self.inner.reduce_numbered, work, merge)

    def peek(self) -> tuple["Watched", Block | None]:
        inner, block = self.inner.peek()
        return replace(self, inner=inner), block and self.review.cut(block)[0]

    def selecting(self, **changes: Any) -> "Watched":
        return replace(self, inner=self.inner.selecting(**changes))

    def for_many_passes(self) -> "Watched":
        return replace(self, inner=self.inner.for_many_passes())

    def _pass(self, reduce: Callable[..., Any], work: Callable[[Block], T], merge: Callable[..., T]) -> T:
        is_first = self.review.signs is None
        results, profiles = reduce(partial(_worked, self.review.cut, is_first, work), partial(_merged, merge))
        if is_first:
            self.review.judge(profiles, self.inner)
        result: T = results[0]
        return result


def _worked(cut: Cut, is_first: bool, work: Callable[[Block], T], block: Block) -> tuple[list[T], list[Profile]]:
    block, kept = cut(block)
    if not block.values.shape[0]:
        return [], []
    try:
        return [work(block)], cut.profiles(block) if is_first else []
    except BadCells as bad:  # which the scan looks up in the whole block
        bad.cells = bad.cells if kept is None else [(int(np.flatnonzero(kept)[row]), name) for row, name in bad.cells]
        raise


def _merged(
    merge: Callable[..., T], parts: Iterable[tuple[list[T], list[Profile]]], **where: int
) -> tuple[list[T], list[Profile]]:
    totals: list[Profile] = []

    def results() -> Iterator[T]:
        for found, profiles in parts:
            totals[:] = [*map(Profile.add, totals, profiles)] or totals or profiles
            yield from found

    return [merge(results(), **where)], totals


def _probed(cut: Cut, block: Block) -> list[Matrix]:
    return [probes(cut.marked(cut(block)[0].values)).copy()]
