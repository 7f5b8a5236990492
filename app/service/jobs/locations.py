"""The files and folders that jobs read and write, on disk or in S3, and the roots that they may not leave."""

import contextlib
import errno
import fnmatch
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import chain, pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote

from app.errors import Conflict, Forbidden, InvalidInput, quote
from app.settings import Settings
from app.store.blobs import Blobs, LocalBlobs, Refused
from app.tables.source import FileSource, Source

if TYPE_CHECKING:
    from app.store.s3 import S3Blobs

Places = frozenset[int]

S3 = "s3://"
_WILDCARD = re.compile(r"[*?[]")
_outside = partial(Forbidden, "outside_roots")
_invalid = partial(InvalidInput, "invalid_path")


@dataclass(frozen=True)
class Location:
    """A file or a folder: an absolute path with its links resolved, or an s3:// address. It can be sent to a worker."""

    url: str
    instance_role: bool
    is_root: bool = False
    size: int = 0
    version: str | None = None  # the ETag or the modification time that it had when it was listed
    # The values of its key=value folders. Every file of a job has the same keys, with None for those that it lacks.
    partitions: dict[str, str | None] = field(default_factory=dict, compare=False)

    @property
    def is_in_s3(self) -> bool:
        return self.url.startswith(S3)

    def measured(self) -> Self:
        """With the size and the version that it has now. The size is 0 unless it is a file."""
        if self.is_in_s3:
            bucket, _, key = self.url.removeprefix(S3).partition("/")
            if found := key and self.bucket(bucket).head(key):
                return replace(self, size=found.size, version=found.etag)
        elif Path(self.url).is_file():
            status = Path(self.url).stat()
            return replace(self, size=status.st_size, version=str(status.st_mtime_ns))
        return replace(self, size=0, version=None)

    def objects(self) -> Iterator[tuple[str, Self]]:
        """Everything below this folder in S3, each with the rest of its key."""
        for item in self.bucket().listing():
            yield item.key, replace(self, url=f"{self.url}/{item.key}", size=item.size, version=item.etag)

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        """The file as it was listed. If it has changed since, or does while it is read, that is an error."""
        if self.is_in_s3:
            yield _S3Source(self)
            return
        if self.measured() != self:
            raise self.changed()
        try:
            file = self.path().open("rb")
        except OSError as error:
            raise InvalidInput("unreadable_file", f"It cannot be opened: {error.strerror}.") from None
        with file:
            try:
                yield FileSource(file)
            finally:  # a change also explains whatever error the reading ended in
                if self.measured() != self:
                    raise self.changed()

    def changed(self) -> Conflict:
        what = "changed" if self.measured().version else "was deleted"
        detail = f"It {what} while the job ran. Start the job again once its files stay as they are."
        return Conflict("file_changed", detail)

    def path(self) -> Path:
        """On disk, checked again just before it is used."""
        if os.path.realpath(self.url) != self.url:
            raise _outside(f"{quote(self.url)} has become a link since it was checked for PCA_JOB_ROOTS. Start again.")
        return Path(self.url)

    def blobs(self) -> Blobs:
        """This folder, to write in."""
        return self.bucket() if self.is_in_s3 else LocalBlobs(self.path())

    def bucket(self, url: str = "") -> "S3Blobs":
        from app.store.s3 import S3Blobs  # needs the extra `s3`

        return S3Blobs(url or self.url, instance_role=self.instance_role)


@contextlib.contextmanager
def naming_faults(url: str) -> Iterator[None]:
    """What is wrong with a job's path, and will stay wrong, is the request's fault and not the service's."""
    try:
        yield
    except Refused as error:
        raise _invalid(f"{quote(url)} cannot be used. {error.detail}") from None
    except PermissionError as error:
        raise _invalid(f"The service has no permission for {error.filename or url}. Grant it.") from None
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ELOOP, errno.ENOTDIR, errno.EROFS):
            raise
        raise _invalid(f"{quote(url)} cannot be used: {error.strerror}. Choose another path.") from None


class _S3Source(Source):
    def __init__(self, file: Location) -> None:
        folder, _, self._name = file.url.rpartition("/")
        self._file, self._folder, self.size = file, file.bucket(folder), file.size

    def read(self, offset: int, length: int) -> bytes:
        if (length := min(length, self.size - offset)) <= 0:
            return b""
        span, etag = (offset, offset + length), self._file.version or "*"
        with naming_faults(self._file.url):
            if found := self._folder.read(self._name, range=span, if_match=etag):
                return found[0]
            raise self._file.changed()


class Roots:
    """A path in a request becomes a Location only through here."""

    def __init__(self, settings: Settings) -> None:
        self._instance_role = settings.s3_instance_role
        self._roots = [_resolved(root) for root in settings.job_roots]
        store = _resolved(settings.store_url or str(settings.data_dir.expanduser()))
        if overlapping := [root for root in self._roots if _is_within(root, store) or _is_within(store, root)]:
            detail = f"PCA_JOB_ROOTS has {overlapping[0]}, which overlaps the store. Keep them apart."
            raise Forbidden("bad_setting", detail)

    def sources(self, pattern: str) -> list[Location]:
        """The files that a path, a folder or a glob stands for, each once, in the order of their names."""
        with naming_faults(pattern):
            found = sorted(self._find(pattern), key=lambda file: file.url)
        files = {self._checked(file.url): file for file in found if file.size}
        if not files:
            raise InvalidInput("no_files", f"No file with any content matches {quote(pattern)}. Check source.")
        partitions = {url: self._partitions(file.url) for url, file in files.items()}
        absent = dict.fromkeys(chain.from_iterable(partitions.values()))
        return [replace(file, url=url, partitions=absent | partitions[url]) for url, file in files.items()]

    def locate(self, url: str) -> Location:
        url = self._checked(url)
        return Location(url, self._instance_role, is_root=url in self._roots)

    def _find(self, pattern: str) -> list[Location]:
        whole, parts = self.locate(pattern), pattern.rstrip("/").split("/")
        for index, part in enumerate(parts):
            # A name that is there as it stands, such as run[1].csv, is no glob.
            if _WILDCARD.search(part) and not self._exists("/".join(parts[: index + 1])):
                return self._below(self.locate("/".join(parts[:index]) or "/"), Glob(parts[index:]))
        return [file] if (file := whole.measured()).size else self._below(whole, Glob(["**"]))

    def _exists(self, url: str) -> bool:
        place = Location(url, self._instance_role)
        return bool(place.measured().size or any(place.objects())) if place.is_in_s3 else Path(url).exists()

    def _below(self, folder: Location, glob: "Glob") -> list[Location]:
        if not folder.is_in_s3:
            return [replace(folder, url=str(path)).measured() for path in glob.walk(Path(folder.url), self._checked)]
        return [file for key, file in folder.objects() if glob.matches(key)]

    def _partitions(self, url: str) -> dict[str, str | None]:
        """The key=value folders between a file and its root, as Hive writes them."""
        below = min((url.removeprefix(root) for root in self._roots if _is_within(url, root)), key=len, default="")
        pairs = (folder.partition("=") for folder in below.split("/")[:-1])
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, equals, value in pairs
            if key and equals
        }

    def _checked(self, url: str) -> str:
        parts = url.removeprefix(S3).split("/")
        if not self._roots:
            raise _outside("Jobs are off. Restart the service with PCA_JOB_ROOTS set to the folders that they may use.")
        if not url.startswith((S3, "/")):
            raise _outside(f"{quote(url)} is not an absolute path or s3:// address. Give one under PCA_JOB_ROOTS.")
        if {".", ".."} & set(parts):
            raise _outside(f"{quote(url)} has '.' or '..' in it. Spell out a path under PCA_JOB_ROOTS.")
        if "\0" in url or not any(_is_within(_resolved(url), root) for root in self._roots):
            raise _outside(f"{quote(url)} is not under PCA_JOB_ROOTS, the only places that jobs may use.")
        if not url.isprintable() or len(url.encode()) > 1000 or any(len(part.encode()) > 255 for part in parts):
            raise _invalid(f"{quote(url)} is not a usable path. Check its length and its characters.")
        if "//" in url[len(S3) :]:
            raise _invalid(f"{url} has two slashes in a row. Rename it, or leave it out.")
        return _resolved(url)


class Glob:
    """Matches as a shell does, but names that start with `_`, such as Spark's _SUCCESS, are hidden too.

    A path is matched name by name, keeping every place in the pattern that it can have reached: no backtracking.
    """

    def __init__(self, parts: Sequence[str]) -> None:
        self._parts = [part for part, following in pairwise([*parts, ""]) if not part == following == "**"]
        self._parts += ["*"] if parts[-1] == "**" else []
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

    def _past_stars(self, places: Sequence[int]) -> Places:
        """`**` may stand for no folder at all."""
        return frozenset([*places, *(place + 1 for place in places if self._parts[place : place + 1] == ["**"])])


def _resolved(url: str) -> str:
    if url.startswith(S3):
        return S3 + "/".join(filter(None, url.removeprefix(S3).split("/")))
    return os.path.realpath(url)


def _is_within(url: str, root: str) -> bool:
    return f"{url}/".startswith(f"{root.rstrip('/')}/")
