"""Finding a model's columns in a later table: by name where there are names, by position where there are none."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from app.core.pca import component_names
from app.errors import InvalidInput, Notice, counted, listing, quote
from app.tables.names import Names
from app.tables.roles import guesses_in
from app.tables.table import Column, ColumnSelection

_SCORE = re.compile(r"pc[1-9][0-9]{0,8}", re.IGNORECASE)

Match = tuple[ColumnSelection, list[Notice]]


@dataclass(frozen=True)
class Schema:
    """What a model remembers of its training table's columns."""

    features: Sequence[str]
    labels: Sequence[str] = ()
    unnamed_width: int | None = None  # the number of columns, if the table had no names


def match_features(columns: Sequence[Column], schema: Schema, labels: Sequence[str] | None = None) -> Match:
    names = Names(columns)
    carried = names.require(labels or (), "label_columns")
    notices = []
    if names.unnamed and not _has_training_layout(names, schema):
        features = _by_position(names, schema, aside=set(carried.values()))
    else:
        found = {name: names.find(name) for name in schema.features}
        features = {name: index for name, index in found.items() if index is not None}
        if len(features) < len(found) and schema.unnamed_width is not None:
            aside = {*carried.values(), *(i for i in names.plain if names.why_label(i) and columns[i].kind != "empty")}
            features = _by_position(names, schema, aside)
            carried |= {names.all[index]: index for index in sorted(aside)}
            notices.append(
                Notice("matched_by_position", "The model has no column names, so these matched by position.")
            )
        elif absent := _absent(names, found):
            detail = f"The table lacks {listing(absent)}, which the model needs. It has {listing(names.all)}."
            raise InvalidInput("missing_column", detail)

    taken = {*features.values(), *carried.values()}
    for name in schema.labels:
        index = names.find(name)
        if index is not None and index not in taken and not names.is_ignored(index):
            carried[name] = index
    return ColumnSelection(features, _in_table_order(carried)), notices + guesses_in(columns, features)


def match_scores(columns: Sequence[Column], n_components: int, labels: Sequence[str] | None = None) -> Match:
    """The first j ≤ k scores. Every other column is a label."""
    names = Names(columns)
    asked = set(names.require(labels or (), "label_columns").values())
    if names.unnamed:
        places = [index for index in names.plain if index not in asked and columns[index].kind != "text"]
        places = places if len(places) <= n_components else names.without_trailing_blanks(places)
    else:
        count = sum(bool(_SCORE.fullmatch(names.all[index])) for index in names.plain if index not in asked)
        found = {name: names.find(name) for name in component_names(max(count, 1))}
        if absent := _absent(names, found):
            detail = (
                f"The table lacks {listing(absent)}. Send the first scores, as PC1, PC2 and so on, with none skipped."
            )
            raise InvalidInput("missing_column", detail)
        places = [index for index in found.values() if index is not None]
    if not 1 <= len(places) <= n_components:
        detail = f"The table has {counted(len(places), 'score')} in a row, but the model takes 1 to {n_components}."
        raise InvalidInput("wrong_column_count", detail)
    features = dict(zip(component_names(len(places)), places, strict=True))
    rest = sorted(set(range(len(columns))) - set(places))
    carried = names.require([names.all[index] for index in rest if not names.is_ignored(index)], "The table")
    return ColumnSelection(features, carried), guesses_in(columns, features)


def takes_in_order(features: Sequence[str], unnamed_width: int | None) -> bool:
    """Whether nameless rows of a model's width are its columns as they stand, and not in a training table's order."""
    return unnamed_width != len(features) or tuple(features) == _default_names(len(features))


@lru_cache(maxsize=16)
def _default_names(count: int) -> tuple[str, ...]:
    return tuple(f"x{number}" for number in range(1, count + 1))


def _has_training_layout(names: Names, schema: Schema) -> bool:
    width = schema.unnamed_width
    return width is not None and len(names.without_trailing_blanks(names.plain)) <= width <= len(names.plain)


def _by_position(names: Names, schema: Schema, aside: set[int]) -> dict[str, int]:
    needed = len(schema.features)
    places = [index for index in names.plain if index not in aside]
    as_trained = {f"x{number}": index for number, index in enumerate(places, 1)}
    if len(places) == schema.unnamed_width and as_trained.keys() >= set(schema.features):
        return {name: as_trained[name] for name in schema.features}
    if len(names.without_trailing_blanks(places)) <= needed <= len(places):
        return dict(zip(schema.features, places, strict=False))
    raise InvalidInput(
        "wrong_column_count",
        f"The table has {counted(len(places), 'column')} to match by position, but the model has {needed}: "
        f"{listing(schema.features)}. Send just those in that order, or give the columns those names.",
    )


def _absent(names: Names, found: dict[str, int | None]) -> list[str]:
    """The names with no column of their own. One column cannot stand for both 'a' and 'A'."""
    exact = {index for name, index in found.items() if index is not None and names.all[index] == name}
    absent = [name for name, index in found.items() if index is None or (index in exact and names.all[index] != name)]
    if not absent and len(set(found.values())) < len(found):
        raise InvalidInput("missing_column", f"Names such as {quote(next(iter(found)))} must match in case too.")
    return absent


def _in_table_order(labels: dict[str, int]) -> dict[str, int]:
    return dict(sorted(labels.items(), key=lambda label: label[1]))
