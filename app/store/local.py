"""Blobs as files under one folder."""

import contextlib
import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from app.errors import Unavailable
from app.store.blobs import Blobs, Listed, Version, nonce

_ATTEMPTS = 10


class LocalBlobs(Blobs):
    def __init__(self, root: Path) -> None:
        self._root = root.expanduser().absolute()
        try:
            self._root.mkdir(parents=True, exist_ok=True, mode=0o700)
        except OSError as error:
            detail = f"The data folder {self._root} cannot be made: {error.strerror}. Check PCA_DATA_DIR."
            raise Unavailable("store_away", detail) from None
        self.check()

    def read(self, key: str) -> tuple[bytes, Version] | None:
        try:
            content = (self._root / key).read_bytes()
        except FileNotFoundError:
            self.check()  # with the folder gone, "not found" would be a lie
            return None
        return content, content

    def put(self, key: str, content: bytes | Callable[[], Iterable[bytes]]) -> None:
        self._write(self._root / key, content() if callable(content) else [content], os.replace)

    def move(self, key: str, to: str) -> None:
        (self._root / key).replace(self._root / to)

    def swap(self, key: str, content: bytes, version: Version | None) -> bool:
        def replace_if_unchanged(draft: Path, path: Path) -> None:
            with (self._root / ".lock").open("a") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # released with the file, even if the process is killed
                if self.snapshot(key).version != version:
                    raise FileExistsError
                draft.replace(path)

        try:  # unlike a rename, a link never overwrites
            self._write(self._root / key, [content], os.link if version is None else replace_if_unchanged)
        except FileExistsError:
            return False
        return True

    def delete(self, key: str) -> None:
        path = self._root / key
        with contextlib.suppress(FileNotFoundError):
            path.unlink()
            flush_folder(path.parent)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for folder in Path(key).parents[:-2]:
                (self._root / folder).rmdir()

    def listing(self, folder: str, after: str = "") -> Iterator[Listed]:
        try:
            with os.scandir(self._root / folder) as found:
                entries = {entry.name + "/" * entry.is_dir(): entry for entry in found if entry.name[0] != "."}
        except FileNotFoundError:
            self.check()
            return
        for name in sorted(entries):
            key = f"{folder}/{name}"
            if name.endswith("/") and (key > after or after.startswith(key)):
                yield from self.listing(key[:-1], after)
            elif key > after:
                with contextlib.suppress(FileNotFoundError):
                    status = entries[name].stat()
                    yield Listed(key, status.st_size, status.st_mtime)

    def remove_debris(self, before: float) -> None:
        super().remove_debris(before)
        for draft in self._root.glob(".draft-*"):
            with contextlib.suppress(FileNotFoundError):
                if draft.stat().st_mtime < before:
                    draft.unlink()
        for folder in self._root.glob("models/m_*"):  # made for a draft that was never moved into it
            with contextlib.suppress(OSError):
                folder.rmdir()

    def check(self) -> None:
        if not (os.access(self._root, os.R_OK | os.W_OK | os.X_OK) and self._root.is_dir()):
            detail = "The data folder is missing or cannot be written to. Check PCA_DATA_DIR, its mount and its owner."
            raise Unavailable("store_away", detail)

    def _write(self, path: Path, chunks: Iterable[bytes], publish: Callable[[Path, Path], None]) -> None:
        """Flush the content under a hidden name, then give it its own, then flush the folders that lead to it."""
        self.check()
        draft = self._root / f".draft-{nonce()}"
        try:
            with draft.open("xb") as file:
                file.writelines(chunks)
                file.flush()
                _sync(file.fileno())
            for attempts_left in reversed(range(_ATTEMPTS)):
                try:
                    with contextlib.suppress(FileExistsError):  # which `swap` would take for its key being in use
                        path.parent.mkdir(parents=True)
                    publish(draft, path)
                    break
                except FileNotFoundError:  # a deletion pruned the folder while it was still empty
                    if not attempts_left:
                        raise
            for folder in path.relative_to(self._root).parents[:-1]:
                with contextlib.suppress(FileNotFoundError):  # deleted already
                    flush_folder(self._root / folder, os.fsync)
            flush_folder(self._root)  # which empties the drive's cache of them all
        finally:
            draft.unlink(missing_ok=True)


def _sync(descriptor: int) -> None:
    """On macOS fsync leaves the data in the drive's cache: see fsync(2). Not every file system there has the remedy."""
    if command := getattr(fcntl, "F_FULLFSYNC", None):
        with contextlib.suppress(OSError):
            fcntl.fcntl(descriptor, command)
            return
    os.fsync(descriptor)


def flush_folder(folder: Path, sync: Callable[[int], None] = _sync) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
