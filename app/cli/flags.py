"""Options as flags. They are made from the declarations that the routes use, and remedies are worded with them."""

import argparse
import shlex
from collections.abc import Mapping, Sequence, Set
from itertools import pairwise, starmap
from typing import get_args

from pydantic.fields import FieldInfo

from app.errors import Remedy
from app.report.wording import showable


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse(
    parser: argparse.ArgumentParser, groups: Mapping[str, Mapping[str, FieldInfo]], words: Sequence[str]
) -> tuple[argparse.Namespace, list[tuple[str, str]]]:
    """The parser's own arguments, and the groups' options as a query string would have them."""
    names, switches = [], set()
    for title, fields in groups.items():
        add = parser.add_argument_group(title).add_argument
        for name, field in fields.items():
            names.append(name)
            meaning, value = (field.description or "").replace("%", "%%"), "VALUE"
            if bool in (field.annotation, *get_args(field.annotation)):
                switches.add(flag(name))
                add(flag(f"no_{name}"), dest=name, action="append_const", const="false", help=argparse.SUPPRESS)
                value = "[true|false]"
            elif choices := _choices(field.annotation):
                value = "|".join(choices)
            add(flag(name), action="append", metavar=value, help=meaning)
    # A switch alone means true. Given an optional value, argparse would take a file's name for it.
    arguments = parser.parse_args(
        f"{word}=true" if word in switches and after.lower() not in ("true", "false") else word
        for word, after in pairwise([*words, ""])
    )
    return arguments, [(name, value) for name in names for value in getattr(arguments, name) or ()]


def with_flags(cause: str, remedies: Sequence[Remedy], known: Set[str]) -> str:
    """A cause, and below it each remedy whose options are `known`, as flags to paste into a shell."""
    lines = [cause]
    for remedy in remedies:
        if dict(remedy.options).keys() <= known:
            lines.append(f"  {remedy.description}: {' '.join(starmap(_typed, remedy.options))}")
    return "\n".join(map(showable, lines))


def _typed(name: str, value: str) -> str:
    return flag(name) + ("=" if value.startswith("-") else " ") + shlex.quote(value)


def _choices(annotation: object) -> list[str]:
    """The texts of a Literal, however it is wrapped."""
    return [text for item in get_args(annotation) for text in ([item] if isinstance(item, str) else _choices(item))]
