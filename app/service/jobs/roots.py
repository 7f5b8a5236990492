"""The roots that jobs may not leave: a path in a request becomes a Location only through here."""

import os
import re
from pathlib import Path

from app.errors import Forbidden, InvalidInput, quote
from app.service.jobs.globs import Glob
from app.service.jobs.locations import S3, Location, needing_permission
from app.settings import Settings

_WILDCARD = re.compile(r"[*?[]")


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
        """The files that a path, a folder or a glob stands for, each once, in the order of their names."""
        with needing_permission():
            found = sorted(self._find(pattern))
        files = {self._checked(url): size for url, size in found if size}
        if not files:
            raise InvalidInput("no_files", f"No file with any content matches {quote(pattern)}. Check source.")
        return [Location(url, self._instance_role, size) for url, size in files.items()]

    def destination(self, url: str) -> Location:
        folder = self._located(url)
        folder.check_empty()
        return folder

    def _find(self, pattern: str) -> list[tuple[str, int]]:
        whole, parts = self._located(pattern), pattern.rstrip("/").split("/")
        for index, part in enumerate(parts):
            # A name that is there as it stands, such as run[1].csv, is no glob.
            if _WILDCARD.search(part) and not Location("/".join(parts[: index + 1]), self._instance_role).exists():
                return self._below(self._located("/".join(parts[:index]) or "/"), Glob(parts[index:]))
        return [(whole.url, size)] if (size := whole.measure()) else self._below(whole, Glob(["**"]))

    def _below(self, folder: Location, glob: Glob) -> list[tuple[str, int]]:
        if folder.is_in_s3:
            return [(f"{folder.url}/{key}", size) for key, size in folder.objects() if glob.matches(key)]
        return [(str(path), path.stat().st_size) for path in glob.walk(Path(folder.url), self._checked)]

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
        if (
            not url.isprintable()
            or len(url.encode()) > 1000
            or any(len(part.encode()) > 255 for part in parts)
            or "//" in url[len(S3) :]
        ):
            raise InvalidInput("invalid_path", f"{quote(url)} is not a usable path. Check its length and its slashes.")
        return _resolved(url)


def _resolved(url: str) -> str:
    if url.startswith(S3):
        return S3 + "/".join(filter(None, url.removeprefix(S3).split("/")))
    return os.path.realpath(url)


def _is_within(url: str, root: str) -> bool:
    return f"{url}/".startswith(f"{root.rstrip('/')}/")


def _outside(detail: str) -> Forbidden:
    return Forbidden("outside_roots", detail)
