"""Which columns of a training table are analysed, and which are carried along as labels."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from app.errors import InvalidInput, Notice, listing
from app.tables.names import Names
from app.tables.table import Column, ColumnSelection


@dataclass(frozen=True)
class Roles:
    selected: ColumnSelection
    notices: list[Notice]
    unnamed_width: int | None  # the number of columns, if the table had no names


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
    return Roles(ColumnSelection(chosen, carried, empty), notices, width)


def guesses_in(columns: Sequence[Column], features: dict[str, int]) -> list[Notice]:
    """A warning for each way of reading numbers that was guessed for a column in use."""
    groups: dict[str, list[str]] = defaultdict(list)
    for name, index in features.items():
        if guess := columns[index].guess:
            groups[guess].append(name)
    return [Notice("number_format", f"Read {listing(names)} {guess}.") for guess, names in groups.items()]
