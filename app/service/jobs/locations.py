"""The files and folders that jobs read and write, on disk or in S3."""

import contextlib
import errno
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Self

from app.errors import Conflict, Forbidden, InvalidInput, ServiceError, quote
from app.store.blobs import Blobs, Refused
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
    version: str | None = None  # the ETag or the modification time that it had when it was listed
    # The values of its key=value folders. Every file of a job has the same keys, with None for those that it lacks.
    partitions: dict[str, str | None] = field(default_factory=dict, compare=False)

    @property
    def is_in_s3(self) -> bool:
        return self.url.startswith(S3)

    def exists(self) -> bool:
        return bool(self.measured().size or any(self.objects())) if self.is_in_s3 else Path(self.url).exists()

    def measured(self) -> Self:
        """With the size and the version that it has now. The size is 0 unless it is a file."""
        if self.is_in_s3:
            bucket, _, key = self.url.removeprefix(S3).partition("/")
            if found := key and self.bucket(bucket).head(key):
                return replace(self, size=found["size"], version=found["e_tag"])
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
        self._check_unchanged()
        try:
            file = self.path().open("rb")
        except OSError as error:
            raise InvalidInput("unreadable_file", f"It cannot be opened: {error.strerror}.") from None
        with file:
            try:
                yield FileSource(file)
            finally:  # a change also explains whatever error the reading ended in
                self._check_unchanged()

    def _check_unchanged(self) -> None:
        if (now := self.measured()) != self:
            raise _changed(now)

    def path(self) -> Path:
        """On disk, checked again just before it is used."""
        if os.path.realpath(self.url) != self.url:
            detail = f"{quote(self.url)} has become a link since it was checked against PCA_JOB_ROOTS. Start again."
            raise Forbidden("outside_roots", detail)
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
        raise InvalidInput("invalid_path", f"{quote(url)} cannot be used. {error.detail}") from None
    except PermissionError as error:
        detail = f"The service has no permission for {error.filename or url}. Grant it, or choose another path."
        raise InvalidInput("invalid_path", detail) from None
    except OSError as error:
        if error.errno not in (errno.EEXIST, errno.ELOOP, errno.ENOTDIR, errno.EROFS):
            raise
        detail = f"{quote(url)} cannot be used: {error.strerror}. Choose another path."
        raise InvalidInput("invalid_path", detail) from None


def _changed(now: Location) -> ServiceError:
    what = "changed" if now.size or now.version else "was deleted"
    return Conflict(
        "file_changed", f"It {what} while the job ran. Start the job again once its files stay as they are."
    )


class _S3Source(Source):
    def __init__(self, file: Location) -> None:
        folder, _, self._name = file.url.rpartition("/")
        self._file, self._folder, self.size = file, file.bucket(folder), file.size

    def read(self, offset: int, length: int) -> bytes:
        if (length := min(length, self.size - offset)) <= 0:
            return b""
        with naming_faults(self._file.url):
            if (content := self._folder.get_range(self._name, offset, length, self._file.version)) is None:
                raise _changed(self._file.measured())
        return content
