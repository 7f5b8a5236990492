"""Checking the options of a request against their pydantic class, with errors that name the option."""

import difflib
import json
from collections.abc import Iterable, Sequence
from functools import cache
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import orjson
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from app.errors import InvalidInput, clip, quote
from app.options import Options
from app.tables.readers.json_rows import TABLE_MEMBERS
from app.tables.upload import Upload

OptionsT = TypeVar("OptionsT", bound=Options)
Texts = Sequence[tuple[str, str]]

_LISTS = {list, tuple, set, frozenset}


def read_options(kind: type[OptionsT], query: Texts, members: dict[str, Any], fields: Texts = ()) -> OptionsT:
    """Options from JSON members, where the types must be right, and from form fields and the query, which are text.

    They are read in that order. A later value extends a list and replaces anything else, so that a remedy's query can
    be added to any request. An empty text, a null and an empty list count as not sent.
    """
    _check_names(kind, dict([*query, *fields]))
    _check_names(kind, members, " Rows go in data." * ("delimiter" in kind.model_fields))
    sent = {name: _from_json(kind, name, value) for name, value in members.items() if value not in (None, [])}
    for texts in fields, query:
        values: dict[str, list[str]] = {}
        for name, text in texts:
            if text and name != "format":
                values.setdefault(name, []).append(text)
        for name, items in values.items():
            if _option_types(kind)[name] & _LISTS:
                earlier = set(sent.setdefault(name, []))  # so that the same list in both places counts once
                sent[name] = [*sent[name], *(item for item in items if item not in earlier)]
            else:
                sent[name] = items[-1]
    try:
        return kind.model_validate(sent)
    except ValidationError as error:
        fault = error.errors()[0]
        raise _invalid(str(fault["loc"][0]) if fault["loc"] else None, fault) from None


def are_in_conflict(kind: type[Options], query: Texts, members: dict[str, Any]) -> bool:
    try:
        read_options(kind, query, members)
    except InvalidInput as error:
        return error.code == "conflicting_options"
    return False


def options_in(upload: Upload) -> dict[str, Any]:
    """The members of a JSON table that are options."""
    return {name: value for name, value in upload.members.items() if name not in TABLE_MEMBERS}


def _check_names(kind: type[Options], names: Iterable[str], advice: str = "") -> None:
    known = _option_types(kind)
    for name in names:
        if name not in known and name != "format":
            near = difflib.get_close_matches(name[:100], [*known, "format"], n=1)
            hint = f"Did you mean {near[0]}?" if near else f"Known here: {', '.join(known) or 'none'}.{advice}"
            raise InvalidInput("unknown_option", f"{quote(name)} is not an option of this route. {hint}")


def shown(value: Any) -> str:
    if isinstance(value, list | dict):
        return "this list" if isinstance(value, list) else "an object"
    return quote(value) if isinstance(value, str) else clip(json.dumps(value, default=str))


@cache
def _option_types(kind: type[Options]) -> dict[str, set[Any]]:
    return {name: _plain_types(field.annotation) for name, field in kind.model_fields.items()}


def _plain_types(annotation: Any) -> set[Any]:
    """The members of a union without their parameters and metadata: `list[Name] | int` gives {list, int}."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain_types(arguments[0])
    return set().union(*map(_plain_types, arguments)) if origin in (Union, UnionType) else {origin or annotation}


def _from_json(kind: type[Options], name: str, value: Any) -> Any:
    types = _option_types(kind)[name]
    if types & _LISTS and not isinstance(value, list):
        value = [value]
    if int in types and isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        value = int(value)
    try:  # as JSON again, since strict validation of Python objects would refuse a list for a tuple
        return _adapter(kind, name).validate_json(orjson.dumps(value), strict=True)
    except ValidationError as error:
        raise _invalid(name, error.errors()[0]) from None
    except orjson.JSONEncodeError:
        raise InvalidInput("invalid_option", f"{name} cannot be nested so deeply. Send a plain value.") from None


@cache
def _adapter(kind: type[Options], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(kind.model_fields[name].rebuild_annotation(), config=ConfigDict(allow_inf_nan=False))


def _invalid(name: str | None, fault: ErrorDetails) -> InvalidInput:
    """The fault of one option or, with no name, of several together."""
    advice = fault["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    if name is None:
        return InvalidInput("conflicting_options", f"{advice}.")
    if fault["type"] == "missing":
        return missing_option(name)
    if name == "n_components" and fault["type"].startswith("int_"):
        advice = "It is a whole number. To keep a share of the variance, fit with variance_threshold"
    return InvalidInput("invalid_option", f"{name} cannot be {shown(fault['input'])}. {advice}.")


def missing_option(name: str) -> InvalidInput:
    return InvalidInput("missing_option", f"{name} is required. Send it in the JSON body.")
