"""Finding a model's columns in a later table: by name where there are names, by position where there are none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from app.core.pca import component_names
from app.errors import InvalidInput, Notice, counted, listing, quote
from app.tables.names import Names
from app.tables.roles import as_labels, guesses_in
from app.tables.table import Column, ColumnSelection, VectorColumn

_SCORE = re.compile(r"[pr]c[1-9][0-9]{0,8}", re.IGNORECASE)

Match = tuple[ColumnSelection, list[Notice]]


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
    categorical = _by_name(names, schema.categorical, schema)
    supplementary = _by_name(names, schema.supplementary, schema)
    carried = {name: index for name, index in carried.items() if index not in categorical.values()} | categorical

    features: dict[str, int] = {}
    notices: list[Notice] = []
    if not (vector := _named_vector(names, schema)):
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
    selected = ColumnSelection(features, _in_table_order(carried), vector=vector, supplementary=supplementary)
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
        found = {name: names.find(name) for name in component_names(max(count, 1), prefix)}
        if absent := _absent(names, found):
            detail = f"The table lacks {listing(absent)}. The scores must run from {scores[0]}, with none skipped."
            raise InvalidInput("missing_column", detail, columns=absent)
        places = [index for index in found.values() if index is not None]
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


def _scalar_features(
    names: Names, schema: Schema, carried: dict[str, int], aside: set[int]
) -> tuple[dict[str, int], list[Notice]]:
    """A column for each feature. Matching named columns by position adds the labels among them to `carried`."""
    aside = aside | set(carried.values())
    if schema.features and names.unnamed and not _has_training_layout(names, schema):
        return _by_position(names, schema, aside), []
    if schema.unnamed_width is None or all(names.find(name) is not None for name in schema.features):
        return _by_name(names, schema.features, schema), []
    aside |= {index for index in names.plain if names.why_label(index) and names.columns[index].kind != "empty"}
    features = _by_position(names, schema, aside)
    carried |= {names.all[index]: index for index in sorted(aside - set(carried.values()))}
    message = "The model has no column names, so these matched by position."
    return features, [Notice("matched_by_position", message, [names.all[index] for index in features.values()])]


def _by_name(names: Names, needed: Sequence[str], schema: Schema) -> dict[str, int]:
    found = {name: names.find(name) for name in needed}
    if found and (absent := _absent(names, found)):
        absent = [schema.vector] if schema.vector and needed is schema.features else absent
        detail = f"The table lacks {listing(absent)}, which {schema.owner} has. It has {listing(names.all)}."
        raise InvalidInput("missing_column", detail, columns=absent)
    return {name: index for name, index in found.items() if index is not None}


def _named_vector(names: Names, schema: Schema) -> VectorColumn | None:
    if not schema.vector or (index := names.find(schema.vector)) is None:
        return None
    # Whatever the first cells hold, the reader can then name each row that is not a vector of the model's length.
    is_scalar = names.columns[index].kind == "number"
    return None if is_scalar else VectorColumn(names.all[index], index, len(schema.features))


def _only_vector(names: Names, lengths: range, labels: dict[str, int], name: str | None = None) -> VectorColumn | None:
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


def _others(names: Names, used: set[int]) -> dict[str, int]:
    rest = (index for index in range(len(names.all)) if index not in used and not names.is_ignored(index))
    return names.require([names.all[index] for index in rest], "The table")


def _has_training_layout(names: Names, schema: Schema) -> bool:
    width = schema.unnamed_width
    return width is not None and len(names.without_trailing_blanks(names.plain)) <= width <= len(names.plain)


def _by_position(names: Names, schema: Schema, aside: set[int]) -> dict[str, int]:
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


def _absent(names: Names, found: dict[str, int | None]) -> list[str]:
    """The names with no column of their own. One column cannot stand for both 'a' and 'A'."""
    exact = {index for name, index in found.items() if index is not None and names.all[index] == name}
    absent = [name for name, index in found.items() if index is None or (index in exact and names.all[index] != name)]
    if not absent and len(set(found.values())) < len(found):
        detail = f"Names such as {quote(next(iter(found)))} must match in case too."
        raise InvalidInput("missing_column", detail, columns=found)
    return absent


def _in_table_order(labels: dict[str, int]) -> dict[str, int]:
    return dict(sorted(labels.items(), key=lambda label: label[1]))
