"""Globs, matched as a shell does, but names that start with `_`, such as Spark's _SUCCESS, are hidden too."""

import fnmatch
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from pathlib import Path

Places = frozenset[int]


class Glob:
    """A path is matched name by name, keeping every place in the pattern that it can have reached: no backtracking."""

    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = [*parts, "*"] if parts[-1] == "**" else parts
        self._start, self._end = self._past_stars([0]), len(self._parts)

    def matches(self, key: str) -> bool:
        return self._end in reduce(self._after, key.split("/"), self._start)

    def walk(self, top: Path, checked: Callable[[str], str]) -> Iterator[Path]:
        """The files that match below a folder. `checked` resolves each folder, or refuses it, before it is listed."""
        waiting, seen = [(top, self._start)] if top.is_dir() else [], set()
        while waiting:
            folder, places = waiting.pop()
            if (visit := (checked(str(folder)), places)) in seen:
                continue
            seen.add(visit)
            for path in sorted(folder.iterdir(), reverse=True):
                reached = self._after(places, path.name, is_link=path.is_symlink())
                if self._end in reached and path.is_file():
                    yield path
                elif (further := reached - {self._end}) and path.is_dir():
                    waiting.append((path, further))

    def _after(self, places: Places, name: str, *, is_link: bool = False) -> Places:
        reached = []
        for place in places - {self._end}:
            part = self._parts[place]
            if name[:1] in "._" and name[:1] != part[:1]:
                continue
            if part != "**" and fnmatch.fnmatchcase(name, part):
                reached.append(place + 1)
            elif part == "**" and not is_link:
                reached.append(place)
        return self._past_stars(reached)

    def _past_stars(self, places: Iterable[int]) -> Places:
        """`**` may stand for no folder at all."""
        reached = set(places)
        for place, part in enumerate(self._parts):
            if part == "**" and place in reached:
                reached.add(place + 1)
        return frozenset(reached)
