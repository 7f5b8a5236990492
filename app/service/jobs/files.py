"""The files that jobs read and write, on disk or in S3, and the roots that they may not leave."""

import contextlib
import fnmatch
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from app.errors import Conflict, Forbidden, InvalidInput, quote
from app.settings import Settings
from app.store.local import LocalBlobs
from app.tables.source import FileSource, Source

if TYPE_CHECKING:
    from app.store.s3 import S3Blobs

_S3 = "s3://"
_WILDCARD = re.compile(r"[*?[]")


@dataclass(frozen=True)
class Location:
    """A file or a folder: an absolute path with its links resolved, or an s3:// address. It can be sent to a worker."""

    url: str
    instance_role: bool
    size: int = 0

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        if self.url.startswith(_S3):
            folder, _, name = self.url.rpartition("/")
            yield _S3Source(_bucket(folder, self.instance_role), name, self.size)
            return
        try:
            file = self._unmoved().open("rb")
        except OSError as error:
            raise InvalidInput("unreadable_file", f"It cannot be opened: {error.strerror}.") from None
        with file:
            if (source := FileSource(file)).size != self.size:
                raise Conflict("file_changed", "It changed while the job ran. Start the job again.")
            yield source

    def write_new(self, name: str, content: bytes) -> None:
        """Add a file to this folder. Finding the same one there is no fault, since a cluster may run a task twice."""
        if self.url.startswith(_S3):
            folder: LocalBlobs | S3Blobs = _bucket(self.url, self.instance_role)
        else:
            self._unmoved().mkdir(parents=True, exist_ok=True)
            folder = LocalBlobs(Path(self.url))
        if not folder.create(name, content) and folder.get(name) != content:
            raise Conflict("destination_not_empty", f"{name} has appeared in the destination. Choose an empty folder.")

    def _unmoved(self) -> Path:
        if os.path.realpath(self.url) != self.url:  # a link has been put in its way since it was checked
            raise _outside(self.url)
        return Path(self.url)


class Roots:
    def __init__(self, settings: Settings) -> None:
        self._instance_role = settings.s3_instance_role
        self._roots = [_resolved(root) for root in settings.job_roots]
        store = _resolved(settings.store_url or str(settings.data_dir.expanduser()))
        # Models are pickles, so a job that could write among them could run code.
        if overlapping := [root for root in self._roots if _is_within(root, store) or _is_within(store, root)]:
            raise Forbidden(
                "bad_setting", f"PCA_JOB_ROOTS has {overlapping[0]}, which overlaps the store. Keep them apart."
            )

    def sources(self, pattern: str) -> list[Location]:
        """The files that a path, a folder or a glob stands for, in the order of their names."""
        whole, parts = self._checked(pattern), pattern.rstrip("/").split("/")
        fixed = next((index for index, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
        if fixed == len(parts):  # a file, or else a folder
            found = [(whole, size)] if (size := self._size(whole)) else [*self._walk(whole, ["**"])]
        else:
            found = [*self._walk(self._checked("/".join(parts[:fixed]) or "/"), parts[fixed:])]
        files = [Location(self._checked(url), self._instance_role, size) for url, size in sorted(set(found)) if size]
        if not files:
            raise InvalidInput("no_files", f"No file with any content matches {quote(pattern)}. Check source.")
        return files

    def destination(self, folder: str) -> Location:
        url = self._checked(folder)
        if url.startswith(_S3):
            taken = any(size for _, size in _bucket(url, self._instance_role).sizes())
        else:
            path = Path(url)
            taken = any(path.iterdir()) if path.is_dir() else any(map(Path.is_file, (path, *path.parents)))
        if taken:
            raise Conflict(
                "destination_not_empty", f"{quote(folder)} is not an empty folder. Choose another destination."
            )
        return Location(url, self._instance_role)

    def _checked(self, url: str) -> str:
        parts = url.removeprefix(_S3).split("/")
        is_plain = url.startswith((_S3, "/")) and "\0" not in url and not {".", ".."} & set(parts)
        if not (is_plain and any(_is_within(_resolved(url), root) for root in self._roots)):
            raise _outside(url)
        if (
            len(url.encode()) > 1000
            or any(len(part.encode()) > 255 for part in parts)
            or "//" in url[len(_S3) :]
            or not url.isprintable()
        ):
            raise InvalidInput("invalid_path", f"{quote(url)} is not a usable path. Check its length and its slashes.")
        return _resolved(url)

    def _size(self, url: str) -> int:
        """0 unless it is a file."""
        if not url.startswith(_S3):
            return Path(url).stat().st_size if Path(url).is_file() else 0
        bucket, _, key = url.removeprefix(_S3).partition("/")
        return _bucket(bucket, self._instance_role).size(key) if key else 0

    def _walk(self, folder: str, pattern: list[str]) -> Iterator[tuple[str, int]]:
        if folder.startswith(_S3):
            listed = _bucket(folder, self._instance_role).sizes()
            yield from ((f"{folder}/{key}", size) for key, size in listed if _matches(key.split("/"), pattern))
            return
        depth = [part if part == "**" else "*" for part in pattern]
        for path in Path(folder).glob("/".join(depth + ["*"] * (depth[-1] == "**"))):
            if _matches(path.relative_to(folder).parts, pattern) and path.is_file():
                yield str(path), path.stat().st_size


class _S3Source(Source):
    def __init__(self, folder: "S3Blobs", name: str, size: int) -> None:
        self._folder, self._name, self.size = folder, name, size

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self.size - offset)
        return self._folder.get_range(self._name, offset, length) if length > 0 else b""


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    """As a shell does, but names that start with `_`, such as Spark's _SUCCESS, are hidden too."""
    if not parts or not pattern:
        return not parts and not pattern
    if parts[0][:1] in "._" and parts[0][:1] != pattern[0][:1]:
        return pattern[0] == "**" and _matches(parts, pattern[1:])
    if pattern[0] == "**":
        return _matches(parts, pattern[1:] or ["*"]) or _matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _bucket(url: str, instance_role: bool) -> "S3Blobs":
    from app.store.s3 import S3Blobs  # needs the extra `s3`

    return S3Blobs(url, instance_role=instance_role)


def _resolved(url: str) -> str:
    return url.rstrip("/") if url.startswith(_S3) else os.path.realpath(url)


def _is_within(url: str, root: str) -> bool:
    return f"{url}/".startswith(f"{root.rstrip('/')}/")


def _outside(url: str) -> Forbidden:
    return Forbidden("outside_roots", f"{quote(url)} is not under PCA_JOB_ROOTS, the only places that jobs may use.")
