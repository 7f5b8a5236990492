"""Finding a name among others: exactly, or else ignoring case, Unicode form and a leading #."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property

from app.errors import InvalidInput, quote

_PREFIX = re.compile(r"^(#[# ]*|'(?=[=+\-@＝＋－＠]))")  # a comment's mark, or the ' that our CSV puts before a formula


class NameIndex:
    """The one rule by which an option, or a model's column, is matched with a list of names."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self._exact = _places(names)

    def places(self, name: str) -> list[int]:
        return self._exact.get(name) or self._loose.get(folded(name), [])

    def find(self, name: str) -> int | None:
        """The name's place. A name that matches several is refused."""
        if len(places := self.places(name)) > 1:
            detail = f"{len(places)} columns are named {quote(name)}. Give each its own name."
            raise InvalidInput("repeated_name", detail, columns=[self.names[place] for place in places])
        return places[0] if places else None

    def spelling(self, name: str) -> str:
        """The name as the list spells it, or as given if the list lacks it."""
        return name if (place := self.find(name)) is None else self.names[place]

    @cached_property
    def _loose(self) -> dict[str, list[int]]:
        return _places(map(folded, self.names))


def folded(name: str) -> str:
    return unicodedata.normalize("NFKC", _PREFIX.sub("", name)).casefold() or name


def _places(names: Iterable[str]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        places.setdefault(name, []).append(index)
    return places
