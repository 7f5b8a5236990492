"""Which columns of a table are analysed, and which are carried along as labels.

A fit's options and its table decide that. In a later table a model's columns are found again: by name where there are
names, by position where there are none.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from app.core.pca import component_names
from app.errors import InvalidInput, Notice, Remedy, counted, listing, quote, remedy
from app.model.roles import ROLES, needed_columns
from app.model.spec import FitOptions
from app.tables.names import Names
from app.tables.table import Column, ColumnSelection, VectorColumn

_SCORE = re.compile(r"[pr]c[1-9][0-9]{0,8}", re.IGNORECASE)

Places = dict[str, int]  # columns by name, each with its place in the table
Match = tuple[ColumnSelection, list[Notice]]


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
    for role, found in named.items():
        if not role.in_use and (both := sorted(chosen.keys() & found.keys())):
            detail = f"Both feature_columns and {role.option} name {listing(both)}. Choose one for each column."
            raise InvalidInput("conflicting_options", detail, columns=both)
    asked = {name: index for found in named.values() for name, index in found.items()}
    vector = _vector_column(names, options, chosen, asked)
    is_chosen = bool(chosen)
    chosen = {name: index for name, index in chosen.items() if name not in asked and not vector}

    carried: Places = {}
    empty: Places = {}
    guessed: dict[str, list[str]] = defaultdict(list)
    for index, name in enumerate(names.all):
        is_repeated = len(names.places(name)) > 1
        if (vector and index == vector.index) or (is_chosen and (name in chosen or is_repeated)):
            continue
        is_label = name in asked or columns[index].is_label
        if columns[index].kind == "empty" and not (is_chosen or vector or is_label):
            empty[name] = index
        if names.is_ignored(index) and name not in asked:
            continue
        if is_repeated:
            doubts = filter(None, (columns[place].doubt for place in names.places(name)))
            try:
                names.find(name)
            except InvalidInput as error:
                raise error.changed(remedies=[each for doubt in doubts for each in doubt.remedies]) from None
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
    selected = ColumnSelection(chosen, carried, empty, vector=vector, supplementary=supplementary)
    unnamed_width = len(names.without_trailing_blanks(names.plain)) if names.unnamed and not vector else None
    return Roles(selected, vector.names if vector else list(chosen), as_spelt, notices, unnamed_width)


def guesses_in(columns: Sequence[Column], features: Places) -> list[Notice]:
    """A warning for each way of reading numbers that was guessed for a column in use, and for each doubt about one."""
    guesses: dict[str, list[str]] = defaultdict(list)
    doubts: dict[Notice, list[str]] = defaultdict(list)
    for name, index in features.items():
        if guess := columns[index].guess:
            guesses[guess].append(name)
        if doubt := columns[index].doubt:
            doubts[doubt].append(name)
    formats = [Notice("number_format", f"Read {listing(names)} {guess}.", names) for guess, names in guesses.items()]
    return [replace(doubt, columns=names) for doubt, names in doubts.items()] + formats


def as_labels(columns: Iterable[str]) -> Remedy:
    names = list(dict.fromkeys(columns))
    return remedy(f"Carry {listing(names, 3)} through without analysing it", label_columns=names)


def _vector_column(names: Names, options: FitOptions, chosen: Places, labels: Places) -> VectorColumn | None:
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


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its training table's columns."""

    features: Sequence[str]
    labels: Sequence[str] = ()
    unnamed_width: int | None = None  # the number of columns, if the table had no names
    vector: str | None = None  # the column that the features are the elements of
    categorical: Sequence[str] = ()
    supplementary: Sequence[str] = ()
    owner: str = "the model"  # for messages


def match_features(columns: Sequence[Column], schema: Schema, labels: Sequence[str] | None = None) -> Match:
    names = Names(columns)
    carried = names.require(labels or (), "label_columns")
    categorical = _by_name(names, schema.categorical, f"which {schema.owner} has")
    supplementary = _by_name(names, schema.supplementary, f"which {schema.owner} has")
    carried = {name: index for name, index in carried.items() if index not in categorical.values()} | categorical

    features: Places = {}
    notices: list[Notice] = []
    vector: VectorColumn | None = None
    if schema.vector and (index := names.find(schema.vector)) is not None and columns[index].kind != "number":
        # Whatever the first cells hold, the reader can then name each row that is not a vector of the model's length.
        vector = VectorColumn(names.all[index], index, len(schema.features))
    else:
        try:
            features, notices = _scalar_features(names, schema, carried, aside=set(supplementary.values()))
        except InvalidInput:
            if not (vector := _only_vector(names, range(len(schema.features), len(schema.features) + 1), carried)):
                raise
            if schema.unnamed_width is not None:  # such a model knows no labels, and vectors are no use without theirs
                carried |= _others(names, {vector.index, *carried.values()})

    taken = {*features.values(), *carried.values(), *([vector.index] if vector else [])}
    for name in [*schema.labels, *(names.all[index] for index, column in enumerate(columns) if column.is_carried)]:
        index = names.find(name)
        if index is not None and index not in taken and not names.is_ignored(index):
            carried[name] = index
    in_table_order = dict(sorted(carried.items(), key=lambda label: label[1]))
    selected = ColumnSelection(features, in_table_order, vector=vector, supplementary=supplementary)
    return selected, notices + guesses_in(columns, features | supplementary)


def unused_numbers(columns: Sequence[Column], selected: ColumnSelection) -> list[str]:
    """The columns that a fit would have analysed unasked, but that the selection leaves out."""
    names, used = Names(columns), {*selected.for_reader.features.values(), *selected.labels.values()}
    return [names.all[index] for index in names.plain if index not in used and not names.why_label(index)]


def match_scores(
    columns: Sequence[Column], scores: list[str], labels: Sequence[str] | None = None, vector_name: str | None = None
) -> Match:
    """The first j ≤ k scores, as columns or as one vector. Every other column is a label."""
    names, n_components, prefix = Names(columns), len(scores), scores[0][:2]
    carried = names.require(labels or (), "label_columns")
    asked = set(carried.values())
    lengths = range(1, n_components + 1)
    if names.find(scores[0]) is None and (vector := _only_vector(names, lengths, carried, vector_name)):
        return ColumnSelection({}, _others(names, {vector.index}), vector=vector), []
    if names.unnamed:
        places = [index for index in names.plain if index not in asked and columns[index].kind != "text"]
        places = places if len(places) <= n_components else names.without_trailing_blanks(places)
    else:
        count = sum(bool(_SCORE.fullmatch(names.all[index])) for index in names.plain if index not in asked)
        why = f"since the scores must run from {scores[0]}, with none skipped"
        places = list(_by_name(names, component_names(max(count, 1), prefix), why).values())
    if not 1 <= len(places) <= n_components:
        detail = f"The table has {counted(len(places), 'score')} in a row, but the model takes 1 to {n_components}."
        raise InvalidInput("wrong_column_count", detail)
    features = dict(zip(scores, places, strict=False))
    return ColumnSelection(features, _others(names, set(places))), guesses_in(columns, features)


def takes_in_order(features: Sequence[str], unnamed_width: int | None) -> bool:
    """Whether nameless rows of a model's width are its columns as they stand, and not in a training table's order."""
    return unnamed_width != len(features) or tuple(features) == _default_names(len(features))


@lru_cache(maxsize=16)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def _scalar_features(names: Names, schema: Schema, carried: Places, aside: set[int]) -> tuple[Places, list[Notice]]:
    """A column for each feature. Matching named columns by position adds the labels among them to `carried`."""
    aside = aside | set(carried.values())
    widths = range(len(names.without_trailing_blanks(names.plain)), len(names.plain) + 1)
    if schema.features and names.unnamed and schema.unnamed_width not in widths:  # not laid out as in training
        return _by_position(names, schema, aside), []
    if schema.unnamed_width is None or all(names.find(name) is not None for name in schema.features):
        return _by_name(names, schema.features, f"which {schema.owner} has", schema.vector), []
    aside |= {index for index in names.plain if names.why_label(index) and names.columns[index].kind != "empty"}
    features = _by_position(names, schema, aside)
    carried |= {names.all[index]: index for index in sorted(aside - set(carried.values()))}
    message = "The model has no column names, so these matched by position."
    return features, [Notice("matched_by_position", message, [names.all[index] for index in features.values()])]


def _by_name(names: Names, needed: Sequence[str], why: str, vector: str | None = None) -> Places:
    """A column for each name, and not one for both 'a' and 'A'. A refusal names the `vector` that they come from."""
    found = {name: index for name in needed if (index := names.find(name)) is not None}
    exact = {index for name, index in found.items() if names.all[index] == name}
    found = {name: index for name, index in found.items() if index not in exact or names.all[index] == name}
    if absent := [name for name in needed if name not in found]:
        absent = [vector] if vector else absent
        detail = f"The table lacks {listing(absent)}, {why}. It has {listing(names.all)}."
        raise InvalidInput("missing_column", detail, columns=absent)
    if len(set(found.values())) < len(found):
        raise InvalidInput("missing_column", f"Names such as {quote(needed[0])} must match in case too.", columns=found)
    return found


def _only_vector(names: Names, lengths: range, labels: Places, name: str | None = None) -> VectorColumn | None:
    """The column of vectors that has one of these lengths. Of several, the one with this name."""
    found = [
        VectorColumn(names.all[index], index, column.length)
        for index, column in enumerate(names.columns)
        if column.kind == "vector" and column.length in lengths and index not in labels.values()
    ]
    if len(found := [vector for vector in found if vector.name == name] or found) > 1:
        several = [vector.name for vector in found]
        detail = f"The table has several columns of vectors that fit: {listing(several)}."
        raise InvalidInput("conflicting_options", detail, columns=several, remedies=[as_labels(several[1:])])
    return found[0] if found else None


def _others(names: Names, used: set[int]) -> Places:
    rest = (index for index in range(len(names.all)) if index not in used and not names.is_ignored(index))
    return names.require([names.all[index] for index in rest], "The table")


def _by_position(names: Names, schema: Schema, aside: set[int]) -> Places:
    needed = len(schema.features)
    places = [index for index in names.plain if index not in aside]
    as_trained = {f"x{number}": index for number, index in enumerate(places, 1)}
    if len(places) == schema.unnamed_width and as_trained.keys() >= set(schema.features):
        return {name: as_trained[name] for name in schema.features}
    has_vectors = any(names.columns[index].kind == "vector" for index in places)
    if len(names.without_trailing_blanks(places)) <= needed <= len(places) and not has_vectors:
        return dict(zip(schema.features, places, strict=False))
    detail = (
        f"The table has {counted(len(places), 'column')} to match by position, but {schema.owner} has {needed}: "
        f"{listing(schema.features)}. It must hold just those in that order, or give its columns those names."
    )
    raise InvalidInput("wrong_column_count", detail, columns=schema.features)
