"""The roots that jobs may not leave: a path in a request becomes a Location only through here."""

import os
import re
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

from app.errors import Forbidden, InvalidInput, quote
from app.service.jobs.globs import Glob
from app.service.jobs.locations import S3, Location, naming_faults
from app.service.jobs.output import Output
from app.settings import Settings

_WILDCARD = re.compile(r"[*?[]")


class Roots:
    def __init__(self, settings: Settings) -> None:
        self._instance_role = settings.s3_instance_role
        self._roots = [_resolved(root) for root in settings.job_roots]
        store = _resolved(settings.store_url or str(settings.data_dir.expanduser()))
        if overlapping := [root for root in self._roots if _is_within(root, store) or _is_within(store, root)]:
            raise Forbidden(
                "bad_setting", f"PCA_JOB_ROOTS has {overlapping[0]}, which overlaps the store. Keep them apart."
            )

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

    def destination(self, url: str, job_id: str) -> Output:
        folder = self._located(url)
        output = Output(folder, job_id, is_root=folder.url in self._roots)
        output.check_empty()
        return output

    def _find(self, pattern: str) -> list[Location]:
        whole, parts = self._located(pattern), pattern.rstrip("/").split("/")
        for index, part in enumerate(parts):
            # A name that is there as it stands, such as run[1].csv, is no glob.
            if _WILDCARD.search(part) and not Location("/".join(parts[: index + 1]), self._instance_role).exists():
                return self._below(self._located("/".join(parts[:index]) or "/"), Glob(parts[index:]))
        return [file] if (file := whole.measured()).size else self._below(whole, Glob(["**"]))

    def _below(self, folder: Location, glob: Glob) -> list[Location]:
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

    def _located(self, url: str) -> Location:
        return Location(self._checked(url), self._instance_role)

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
            raise InvalidInput(
                "invalid_path", f"{quote(url)} is not a usable path. Check its length and its characters."
            )
        if "//" in url[len(S3) :]:
            raise InvalidInput("invalid_path", f"{url} has two slashes in a row. Rename it, or leave it out.")
        return _resolved(url)


def _resolved(url: str) -> str:
    if url.startswith(S3):
        return S3 + "/".join(filter(None, url.removeprefix(S3).split("/")))
    return os.path.realpath(url)


def _is_within(url: str, root: str) -> bool:
    return f"{url}/".startswith(f"{root.rstrip('/')}/")


def _outside(detail: str) -> Forbidden:
    return Forbidden("outside_roots", detail)
