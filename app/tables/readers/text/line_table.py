"""What text files and sheets share: people lay them out in lines, with titles above the table and notes below."""

from abc import abstractmethod
from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from app.errors import Notice, Remedy, RowError, remedy
from app.tables.readers.text.layout import Layout, is_total
from app.tables.table import ReadContext, Table

_LONGEST_FOOTER = 10_000  # lines of notes, or of a second table


class LineTable(Table):
    has_lines = True

    def __init__(self, layout: Layout, context: ReadContext) -> None:
        self._layout, self._context = layout, context
        self.columns, self.notices = layout.columns, layout.notices
        self.lines_below = context.options.skip_footer or 0
        self.end_remedies = layout.without_first_row, self._without_last(1)

    @abstractmethod
    def rows(self) -> Iterator[list[Any]]:
        """The cells of each row, as many as there are columns."""

    @abstractmethod
    def _last_lines(self) -> Iterator[tuple[int, list[str]]]:
        """The number and the cells of each line that is not blank, from the last row up to the first."""

    def explain(self, error: RowError) -> RowError:
        """A fault among lines at either end that are no rows of this table is first told how to leave those out."""
        if (line := error.places[0].line or 0) in self._layout.longer_header:
            return error.changed(remedies=[self._layout.longer_header[line], *error.remedies])
        if count := line and self._count_footer(line):
            return error.changed(remedies=[self._without_last(count), *error.remedies])
        return error

    def _drops_total(self, last_row: list[str]) -> bool:
        """Whether the last row is left out for being labelled Total. Either way a warning names such a row."""
        if not (self._layout.may_end_in_total and is_total(last_row)):
            return False
        if self._context.every_row or getattr(self._context.options, "checks", None) == "warn":
            self.notices = [
                *self.notices,
                Notice("total_row", "The last row is labelled Total, but was read as a row."),
            ]
            return False
        self.notices = [*self.notices, Notice("total_row", "Left out the last row, because it is labelled Total.")]
        self.lines_below += 1
        self.end_remedies = self.end_remedies[0], self._without_last(1)
        return True

    def _count_footer(self, fault: int) -> int:
        """The lines of notes, or of a second table, that take in the line at fault and run to the end; or 0."""
        footer: list[tuple[int, list[str]]] = []
        for line, cells in self._last_lines():
            if abs(line - fault) > _LONGEST_FOOTER:
                return 0
            if line < fault and self._layout.could_be_row(cells):
                break
            footer.append((line, cells))
        else:
            return 0
        notes = list(takewhile(lambda cells: not self._layout.could_be_row(cells), (c for _, c in reversed(footer))))
        is_apart = bool(footer) and footer[-1][0] > line + 1
        headers = [cells for cells in notes if self._layout.could_be_header(cells)]
        own = [column.name or "" for column in self.columns]  # repeated where files were joined end to end
        return len(footer) * (len(notes) == len(footer) or any(is_apart or cells != own for cells in headers))

    def _without_last(self, count: int) -> Remedy:
        lines = "line" if count == 1 else f"{count} lines"
        return remedy(f"Leave out the last {lines}, as no part of the table", skip_footer=self.lines_below + count)
