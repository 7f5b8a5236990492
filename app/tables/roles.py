"""Which columns of a training table are analysed, and which are carried along as labels."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from app.errors import InvalidInput, Notice, listing, quote
from app.tables.table import Column, Wanted

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)*|__index_level_\d+__")
_IDENTIFIER = re.compile(r"(?i:index|timestamp|#|(.*[\W_\d])?id\W*)|.*[a-z]I[dD]|.*[A-Z]Id", re.DOTALL)


@dataclass(frozen=True)
class Roles:
    wanted: Wanted
    notices: list[Notice]
    unnamed_width: int | None  # the number of columns, if the table had no names


class Names:
    """A table's columns by name. One without a name is x1, x2, … by its place, and a saved row index is `index`."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.plain = [index for index, column in enumerate(columns) if not column.is_label]
        self.unnamed = all(columns[index].name is None for index in self.plain)
        self.all = [column.name or f"x{index + 1}" for index, column in enumerate(columns)]
        self.saved_indexes = [index for index, name in enumerate(self.all) if _SAVED_INDEX.fullmatch(name)]
        if not self.unnamed and not columns[0].name and all(c.name or c.kind == "empty" for c in columns[1:]):
            self.saved_indexes.insert(0, 0)
        self.saved_indexes = [index for index in self.saved_indexes if not self.is_ignored(index)]
        if self.saved_indexes and "index" not in self.all:
            self.all[self.saved_indexes[0]] = "index"
        self._exact = _places(self.all)
        self._loose: dict[str, list[int]] | None = None

    def find(self, name: str) -> int | None:
        """The column with exactly this name, else the one that has it in another case or Unicode form."""
        if (places := self._exact.get(name)) is None:
            self._loose = self._loose or _places(map(folded, self.all))
            places = self._loose.get(folded(name), [])
        if len(places) > 1:
            raise InvalidInput(
                "repeated_name", f"{len(places)} columns are named {quote(name)}. Give each its own name."
            )
        return places[0] if places else None

    def require(self, names: Sequence[str], option: str) -> dict[str, int]:
        """The columns that an option lists, under the table's own spelling."""
        found: dict[str, int] = {}
        for name in names:
            if (index := self.find(name)) is None:
                near = difflib.get_close_matches(name[:100], [known[:100] for known in self.all[:2000]], n=1)
                hint = f"Did you mean {quote(near[0])}?" if near else f"It has {listing(self.all)}."
                hint += " For several, repeat the option." if "," in name else ""
                raise InvalidInput("unknown_column", f"{option} names {quote(name)}, which the table lacks. {hint}")
            if self.all[index] in found:
                raise InvalidInput("repeated_name", f"{option} names {quote(name)} twice. Name it once.")
            found[self.all[index]] = index
        return found

    def is_repeated(self, index: int) -> bool:
        return len(self._exact[self.all[index]]) > 1

    def is_ignored(self, index: int) -> bool:
        return not self.columns[index].name and self.columns[index].kind == "empty"

    def why_label(self, index: int) -> str | None:
        """Why the column is not analysed unless asked for, or None if it is."""
        column = self.columns[index]
        if index in self.saved_indexes:
            return "a saved row index"
        if column.kind != "number":
            return "text" if column.kind == "text" else "no values"
        return "an identifier" if _IDENTIFIER.fullmatch(self.all[index][-100:]) else None

    def without_trailing_blanks(self, places: list[int]) -> list[int]:
        stop = len(places)
        while stop and self.is_ignored(places[stop - 1]):
            stop -= 1
        return places[:stop]


def assign_roles(columns: Sequence[Column], features: Sequence[str] | None, labels: Sequence[str] | None) -> Roles:
    names = Names(columns)
    asked = names.require(labels or (), "label_columns")
    chosen = names.require(features or (), "feature_columns")
    if both := chosen.keys() & asked.keys():
        detail = f"Both feature_columns and label_columns name {listing(sorted(both))}. Choose one for each column."
        raise InvalidInput("conflicting_options", detail)

    carried: dict[str, int] = {}
    empty: dict[str, int] = {}
    guessed: dict[str, list[str]] = defaultdict(list)
    for index, name in enumerate(names.all):
        if features and (name in chosen or names.is_repeated(index)):
            continue
        if columns[index].kind == "empty" and not (features or name in asked or columns[index].is_label):
            empty[name] = index
        if names.is_ignored(index) and name not in asked:
            continue
        names.find(name)  # refuses a repeated name
        if name in asked or columns[index].is_label:
            carried[name] = index
        elif reason := names.why_label(index):
            carried[name] = index
            guessed[reason].append(name)
        elif not features:
            chosen[name] = index
    if not features and all(column.kind == "empty" for column in columns):
        raise InvalidInput("no_rows", "The table has no values. Send at least two rows of numbers, below the header.")
    if not chosen:
        raise InvalidInput(
            "no_numeric_columns",
            f"No column of numbers is left to analyse among {listing(names.all)}. Name the columns in feature_columns "
            "or, if the file was split wrongly, send delimiter and decimal. In JSON, numbers have no quotes.",
        )

    notices = guesses_in(columns, chosen)
    if guessed:
        reasons = "; ".join(f"{listing(group, 20)} ({reason})" for reason, group in guessed.items())
        message = f"Carried as labels and not analysed: {reasons}. To choose yourself, send feature_columns."
        notices.append(Notice("label_columns", message))
    width = len(names.without_trailing_blanks(names.plain)) if names.unnamed else None
    return Roles(Wanted(chosen, carried, empty), notices, width)


def guesses_in(columns: Sequence[Column], features: dict[str, int]) -> list[Notice]:
    """A warning for each way of reading numbers that was guessed for a column in use."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, index in features.items():
        if guess := columns[index].guess:
            groups[guess].append(name)
    return [Notice("number_format", f"Read {listing(names)} {guess}.") for guess, names in groups.items()]


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(name, []).append(index)
    return places
