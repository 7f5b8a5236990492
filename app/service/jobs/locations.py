"""The files and folders that jobs read and write, on disk or in S3."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from app.errors import Conflict, Forbidden, InvalidInput, quote
from app.store.local import LocalBlobs
from app.tables.source import FileSource, Source

if TYPE_CHECKING:
    from app.store.s3 import S3Blobs

S3 = "s3://"


@dataclass(frozen=True)
class Location:
    """A file or a folder: an absolute path with its links resolved, or an s3:// address. It can be sent to a worker."""

    url: str
    instance_role: bool
    size: int = 0

    @property
    def is_in_s3(self) -> bool:
        return self.url.startswith(S3)

    def exists(self) -> bool:
        return bool(self.measure() or any(self.objects())) if self.is_in_s3 else Path(self.url).exists()

    def measure(self) -> int:
        """Its size now, and 0 unless it is a file."""
        if not self.is_in_s3:
            return Path(self.url).stat().st_size if Path(self.url).is_file() else 0
        bucket, _, key = self.url.removeprefix(S3).partition("/")
        return self._bucket(bucket).size(key) if key else 0

    def objects(self) -> Iterator[tuple[str, int]]:
        """The key and the size of everything below this folder in S3."""
        return self._bucket(self.url).sizes()

    @contextlib.contextmanager
    def open(self) -> Iterator[Source]:
        if self.is_in_s3:
            folder, _, name = self.url.rpartition("/")
            yield _S3Source(self._bucket(folder), name, self.size)
            return
        try:
            file = self._unmoved().open("rb")
        except OSError as error:
            raise InvalidInput("unreadable_file", f"It cannot be opened: {error.strerror}.") from None
        with file:
            if (source := FileSource(file)).size != self.size:
                raise Conflict("file_changed", "It changed while the job ran. Start the job again.")
            yield source

    def check_empty(self) -> None:
        if self.is_in_s3:
            taken = any(size for _, size in self.objects())
        else:
            path = self._unmoved()
            with needing_permission():
                taken = any(path.iterdir()) if path.is_dir() else any(map(Path.is_file, (path, *path.parents)))
        if taken:
            raise Conflict(
                "destination_not_empty", f"{quote(self.url)} is not an empty folder. Choose another destination."
            )

    def write_new(self, name: str, content: bytes) -> None:
        """Add a file to this folder. Finding the same one there is no fault, since a cluster may run a task twice."""
        with needing_permission():
            if self.is_in_s3:
                folder: LocalBlobs | S3Blobs = self._bucket(self.url)
            else:
                self._unmoved().mkdir(parents=True, exist_ok=True)
                folder = LocalBlobs(Path(self.url))
            is_written = folder.create(name, content) or folder.get(name) == content
        if not is_written:
            raise Conflict("destination_not_empty", f"{name} has appeared in the destination. Choose an empty folder.")

    def _unmoved(self) -> Path:
        if os.path.realpath(self.url) != self.url:
            detail = f"{quote(self.url)} has become a link since it was checked against PCA_JOB_ROOTS. Start again."
            raise Forbidden("outside_roots", detail)
        return Path(self.url)

    def _bucket(self, url: str) -> "S3Blobs":
        from app.store.s3 import S3Blobs  # needs the extra `s3`

        return S3Blobs(url, instance_role=self.instance_role)


@contextlib.contextmanager
def needing_permission() -> Iterator[None]:
    try:
        yield
    except PermissionError as error:
        detail = f"The service has no permission for {error.filename}. Grant it, or choose another path."
        raise InvalidInput("invalid_path", detail) from None


class _S3Source(Source):
    def __init__(self, folder: "S3Blobs", name: str, size: int) -> None:
        self._folder, self._name, self.size = folder, name, size

    def read(self, offset: int, length: int) -> bytes:
        length = min(length, self.size - offset)
        return self._folder.get_range(self._name, offset, length) if length > 0 else b""
