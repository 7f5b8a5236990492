"""Blobs as files under one folder."""

import contextlib
import fcntl
import os
import secrets
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from app.errors import Unavailable

_ABANDONED_SECONDS = 3600
_ATTEMPTS = 10


class LocalBlobs:
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        try:
            self._root.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            detail = f"The data folder {self._root} cannot be made: {error.strerror}. Check PCA_DATA_DIR."
            raise Unavailable("store_away", detail) from None
        self.check()
        self._sweep_drafts()

    def get(self, key: str) -> bytes | None:
        try:
            return (self._root / key).read_bytes()
        except FileNotFoundError:
            self.check()  # with the folder gone, "not found" would be a lie
            return None

    def put(self, key: str, content: bytes) -> None:
        self._write(self._root / key, content, os.replace)

    def create(self, key: str, content: bytes) -> bool:
        try:
            self._write(self._root / key, content, os.link)  # unlike a rename, a link never overwrites
        except FileExistsError:
            return False
        return True

    def delete(self, key: str) -> None:
        path = self._root / key
        with contextlib.suppress(FileNotFoundError):
            path.unlink()
            _flush(path.parent)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for folder in Path(key).parents[:-2]:
                (self._root / folder).rmdir()

    def keys(self, folder: str, after: str = "") -> Iterator[str]:
        try:
            with os.scandir(self._root / folder) as entries:
                names = sorted(entry.name + "/" * entry.is_dir() for entry in entries if entry.name[0] != ".")
        except FileNotFoundError:
            self.check()
            return
        for name in names:
            key = f"{folder}/{name}"
            if name.endswith("/") and (key > after or after.startswith(key)):
                yield from self.keys(key[:-1], after)
            elif key > after:
                yield key

    @contextlib.contextmanager
    def lock(self) -> Iterator[None]:
        self.check()
        with (self._root / ".lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # released with the file, even if the process is killed
            yield

    def check(self) -> None:
        if not (os.access(self._root, os.R_OK | os.W_OK | os.X_OK) and self._root.is_dir()):
            detail = "The data folder is missing or cannot be written to. Check PCA_DATA_DIR, its mount and its owner."
            raise Unavailable("store_away", detail)

    def _write(self, path: Path, content: bytes, publish: Callable[[Path, Path], None]) -> None:
        """Flush the content under a hidden name, then give it its own, then flush the folders that lead to it."""
        self.check()
        draft = self._root / f".draft-{secrets.token_hex(8)}"
        try:
            with draft.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    with contextlib.suppress(FileExistsError):  # which `create` would take for its key being in use
                        path.parent.mkdir(parents=True)
                    publish(draft, path)
                    break
                except FileNotFoundError:  # a deletion pruned the folder while it was still empty
                    if not attempts_left:
                        raise
            for folder in path.relative_to(self._root).parents:
                _flush(self._root / folder)
        finally:
            draft.unlink(missing_ok=True)

    def _sweep_drafts(self) -> None:
        """Remove what killed processes left. A recent draft may be another process's write."""
        for draft in self._root.glob(".draft-*"):
            with contextlib.suppress(OSError):
                if draft.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    draft.unlink()


def _flush(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
