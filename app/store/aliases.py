"""Names that point at models: one small blob each, holding the model's id and a nonce."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from app.cancellation import check_cancelled
from app.errors import InvalidInput, NotFound, quote
from app.store.blobs import Blobs, Snapshot, nonce
from app.store.cache import Cache

_is_name = re.compile(r"(?!(file|merge|import)$)[a-z0-9][a-z0-9.-]{0,62}").fullmatch  # those three are routes


class Alias(NamedTuple):
    """An alias as it was read. `model_id` is None if it did not exist."""

    name: str
    model_id: str | None
    stored: Snapshot


class Aliases:
    def __init__(self, blobs: Blobs) -> None:
        self._blobs = blobs
        self.cache: Cache[str] = Cache(10_000)  # of the models' ids

    def read(self, name: str) -> Alias:
        checked, stored = time.monotonic(), self._blobs.snapshot(f"aliases/{_checked(name)}")
        model_id = None if stored.content is None else stored.content.decode(errors="replace").partition(" ")[0]
        if model_id:
            self.cache.put(name, model_id, size=1, checked=checked)
        return Alias(name, model_id, stored)

    def find(self, name: str) -> str | None:
        return self.read(name).model_id if _is_name(name) else None

    def get(self, name: str) -> str:
        if (model_id := self.find(name)) is None:
            raise NotFound("alias_not_found", f"There is no alias {quote(name)}.")
        return model_id

    def items(self, cursor: str | None = None) -> Iterator[tuple[str, str]]:
        """Each name with its model's id, in the order of the names."""
        for key in self._blobs.keys("aliases", f"aliases/{_checked(cursor)}" if cursor else ""):
            if model_id := self.find(name := key.removeprefix("aliases/")):
                yield name, model_id

    def named(self) -> set[str]:
        """The id of every model that an alias names."""
        return {model_id for _, model_id in self.items()}

    def naming(self, model_id: str, pins: Sequence[str]) -> list[str]:
        """Those of a model's pins that name it. Each other is rewritten, which fails any move that is under way."""
        names = []
        for name in pins:
            while (alias := self.read(name)).model_id != model_id and not self.move(alias, alias.model_id):
                check_cancelled()
            if alias.model_id == model_id:
                names.append(name)
        return names

    def move(self, alias: Alias, model_id: str | None) -> bool:
        """Point it at a model, or for None delete it, unless it has been written since it was read."""
        try:
            return bool(alias.stored.replace(f"{model_id} {nonce()}".encode() if model_id else None))
        finally:
            self.cache.forget(alias.name)


def _checked(name: str) -> str:
    if not _is_name(name):
        rule = "up to 63 lower-case letters, digits, points and hyphens, starting with a letter or a digit"
        detail = f"{quote(name)} cannot be an alias. Use {rule}; 'file', 'merge' and 'import' are taken."
        raise InvalidInput("invalid_alias", detail)
    return name
