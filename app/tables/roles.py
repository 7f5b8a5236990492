"""Which columns of a training table are analysed, and which are carried along as labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from app.errors import InvalidInput, Notice, Remedy, listing, quote, remedy
from app.model.roles import ROLES, needed_columns
from app.model.spec import FitOptions
from app.tables.names import Names
from app.tables.table import Column, ColumnSelection, VectorColumn


@dataclass(frozen=True)
class Roles:
    selected: ColumnSelection
    numeric: list[str]
    as_spelt: dict[str, Any]  # the options that name columns, under the table's own spelling
    notices: list[Notice]
    unnamed_width: int | None  # the number of columns, if the table had no names


def assign_roles(columns: Sequence[Column], options: FitOptions) -> Roles:
    names = Names(columns)
    named = {role: names.require(role.columns(options), role.option) for role in ROLES}
    chosen = names.require(options.feature_columns, "feature_columns")
    _check_apart(chosen, {role.option: found for role, found in named.items() if not role.in_use})
    asked = {name: index for found in named.values() for name, index in found.items()}
    vector = _vector_column(names, options, chosen, asked)
    is_chosen = bool(chosen)
    chosen = {name: index for name, index in chosen.items() if name not in asked and not vector}

    carried: dict[str, int] = {}
    empty: dict[str, int] = {}
    guessed: dict[str, list[str]] = defaultdict(list)
    for index, name in enumerate(names.all):
        if (vector and index == vector.index) or (is_chosen and (name in chosen or names.is_repeated(index))):
            continue
        is_label = name in asked or columns[index].is_label
        if columns[index].kind == "empty" and not (is_chosen or vector or is_label):
            empty[name] = index
        if names.is_ignored(index) and name not in asked:
            continue
        if names.is_repeated(index):
            doubts = (columns[place].doubt for place in names.places(name))
            try:
                names.find(name)
            except InvalidInput as error:
                raise error.changed(remedies=[each for doubt in doubts if doubt for each in doubt.remedies]) from None
        if is_label:
            carried[name] = index
        elif reason := names.why_label(index) or (vector and "beside the vectors"):
            carried[name] = index
            guessed[reason].append(name)
        elif not is_chosen:
            chosen[name] = index
    if not is_chosen and all(column.kind == "empty" for column in columns):
        raise InvalidInput("no_rows", "The table has no values. It needs two rows of numbers, below the header.")
    if not (chosen or vector or options.categorical_columns):
        detail = f"No column of numbers is left to analyse among {listing(names.all)}."
        numbers = [name for name, index in carried.items() if columns[index].kind == "number" and name not in asked]
        remedies = [remedy(f"Analyse {listing(numbers, 3)}", feature_columns=numbers)] * bool(numbers)
        if words := guessed["text"]:
            detail += " If its numbers are in quotes, or it is split by an unusual mark, they were taken for text."
            remedies.append(remedy("Analyse the columns of text as categories", categorical_columns=words))
        raise InvalidInput("no_numeric_columns", detail, columns=names.all, remedies=remedies)

    as_spelt = {role.option: role.value_of(list(found)) for role, found in named.items()}
    as_spelt |= {"label_columns": list(carried), "vector_column": vector.name if vector else None}
    supplementary = {name: asked[name] for name in needed_columns(options.model_copy(update=as_spelt), for_fit=True)[1]}
    notices = guesses_in(columns, chosen | supplementary | empty)
    if guessed and not options.vector_column:
        reasons = "; ".join(f"{listing(group, 20)} ({reason})" for reason, group in guessed.items())
        labels = [name for group in guessed.values() for name in group]
        notices.append(Notice("label_columns", f"Carried as labels and not analysed: {reasons}.", labels))
    return Roles(
        ColumnSelection(chosen, carried, empty, vector=vector, supplementary=supplementary),
        vector.names if vector else list(chosen),
        as_spelt,
        notices,
        len(names.without_trailing_blanks(names.plain)) if names.unnamed and not vector else None,
    )


def guesses_in(columns: Sequence[Column], features: dict[str, int]) -> list[Notice]:
    """A warning for each way of reading numbers that was guessed for a column in use, and for each doubt about one."""
    guesses: dict[str, list[str]] = defaultdict(list)
    doubts: dict[Notice, list[str]] = defaultdict(list)
    for name, index in features.items():
        if guess := columns[index].guess:
            guesses[guess].append(name)
        if doubt := columns[index].doubt:
            doubts[doubt].append(name)
    return [
        *(replace(doubt, columns=names) for doubt, names in doubts.items()),
        *(Notice("number_format", f"Read {listing(names)} {guess}.", names) for guess, names in guesses.items()),
    ]


def as_labels(columns: Iterable[str]) -> Remedy:
    names = list(dict.fromkeys(columns))
    return remedy(f"Carry {listing(names, 3)} through without analysing it", label_columns=names)


def _check_apart(feature_columns: dict[str, int], others: dict[str, dict[str, int]]) -> None:
    for option, columns in others.items():
        if both := feature_columns.keys() & columns.keys():
            detail = f"Both feature_columns and {option} name {listing(sorted(both))}. Choose one for each column."
            raise InvalidInput("conflicting_options", detail, columns=sorted(both))


def _vector_column(
    names: Names, options: FitOptions, chosen: dict[str, int], labels: dict[str, int]
) -> VectorColumn | None:
    """The one that an option names or, if none chooses columns, the one that outnumbers the columns of numbers."""
    columns = names.columns
    if options.vector_column:
        found = names.require([options.vector_column], "vector_column")
    elif chosen:
        found = {name: index for name, index in chosen.items() if columns[index].kind == "vector"}
    else:
        free = [index for index in names.plain if names.all[index] not in labels]
        numbers = sum(not names.why_label(index) for index in free)
        found = {names.all[i]: i for i in free if columns[i].kind == "vector" and columns[i].length > numbers}
    if not found:
        return None
    if len(found) > 1:
        remedies = [remedy(f"Analyse {quote(name)}", vector_column=name) for name in list(found)[:10]]
        detail = f"The table has several columns of vectors: {listing(found)}."
        raise InvalidInput("conflicting_options", detail, columns=found, remedies=remedies)
    [(name, index)] = found.items()
    if columns[index].kind == "empty":
        code, fault = "not_a_number", "which has no values near the top. Put the rows that have vectors first"
    elif columns[index].kind != "vector":
        code, fault = "not_a_number", "whose cells are not vectors of one length, such as [1,2.5,3]"
    elif name in labels:
        code, fault = "conflicting_options", "and so does label_columns, or another option. Choose one role for it"
    elif chosen.keys() - labels.keys() - {name}:
        code, fault = "conflicting_options", "whose vectors are analysed alone, but feature_columns names others too"
    else:
        return VectorColumn(name, index, columns[index].length)
    option = "vector_column" if options.vector_column else "feature_columns"
    raise InvalidInput(code, f"{option} names {quote(name)}, {fault}.", columns=[name])
