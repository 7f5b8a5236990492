"""A transform job's folder, which gets all of its scores or none.

Parts are staged under `_temporary`, which Spark and pyarrow pass over, with a suffix that `*.parquet` does not match.
When all are ready they get their own names, on disk in a hidden folder that then replaces the destination in one
rename. A bucket has no such step, so meanwhile it holds a marker that is not Parquet, and a reader fails on it.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterator
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from app.cancellation import stop_signal
from app.errors import Conflict, InvalidInput, quote
from app.pipeline.threads import Workers
from app.service.jobs.locations import Location, naming_faults
from app.store.local import LocalBlobs, flush_folder
from app.tables.writers import Answer

_WHOLE_BYTES = 64 << 20  # a larger file goes to S3 in parts
_AT_ONCE = 16
_STAGED = re.compile(r"_temporary/(j_[0-9a-f]{24})/.*")
_MARKER = re.compile(r"INCOMPLETE-(j_[0-9a-f]{24})\.parquet")
_UNFINISHED = b"The job that writes this folder has not finished."
_SUCCESS = "_SUCCESS"


@dataclass(frozen=True)
class Output:
    """Every name but `_SUCCESS` holds the job's id, so that a job which is slow to stop cannot harm the next."""

    folder: Location
    job_id: str
    is_root: bool = False

    def check_empty(self) -> set[str]:
        """Refuse a folder that holds anything but what killed jobs left, and return the ids of those."""
        unfinished: set[str] = set()
        with naming_faults(self.folder.url):
            for name in self._names():  # in order, so a marker comes before its parts
                if found := _STAGED.fullmatch(name) or _MARKER.fullmatch(name):
                    unfinished.add(found[1])
                elif not any(job_id in name for job_id in unfinished):
                    raise self._not_empty()
        return unfinished

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """Publish the parts that were staged meanwhile. After a failure, `discard` removes them."""
        for job_id in self.check_empty():  # again, since the job may have waited
            Output(self.folder, job_id).discard()
        yield
        self.check_empty()
        with naming_faults(self.folder.url):
            self._publish_in_bucket() if self.folder.is_in_s3 else self._publish_on_disk()

    def stage(self, number: int, content: Answer) -> None:
        """A cluster may run a task twice, and the second then replaces the first's file."""
        name = f"part-{number:08}-{self.job_id}.staged"
        with naming_faults(self.folder.url):
            if not self.folder.is_in_s3:
                (staging := self.folder.path() / self._staging).mkdir(parents=True, exist_ok=True)
                LocalBlobs(staging).put_chunks(name, content.chunks)
            elif content.size > _WHOLE_BYTES:
                self.folder.bucket().put_chunks(f"{self._staging}/{name}", content.chunks)
            else:
                self.folder.bucket().put(f"{self._staging}/{name}", b"".join(content.chunks()))

    def discard(self) -> None:
        """Remove all that this job wrote, even if it has been told to stop."""
        context = copy_context()
        context.run(stop_signal.set, None)
        context.run(self._discard)

    @property
    def _staging(self) -> str:
        return f"_temporary/{self.job_id}"

    @property
    def _marker(self) -> str:
        return f"INCOMPLETE-{self.job_id}.parquet"

    def _names(self) -> Iterator[str]:
        if self.folder.is_in_s3:
            return (name for name, file in self.folder.objects() if file.size)
        path = self.folder.path()
        nearest = next(filter(os.path.lexists, (path, *path.parents)))
        if nearest.is_file():
            raise self._not_empty()
        if not nearest.is_dir():
            detail = f"{nearest} is a loop of links, a pipe or a device. Choose a folder as the destination."
            raise InvalidInput("invalid_path", detail)
        names = [child.name for child in path.iterdir() if child.name != "_temporary"] if nearest == path else []
        return iter(sorted([*names, *(f"_temporary/{child.name}/" for child in path.glob("_temporary/*"))]))

    def _publish_in_bucket(self) -> None:
        bucket = self.folder.bucket()

        def move(key: str) -> None:
            bucket.copy(key, _published(key))
            bucket.delete(key)

        bucket.put(self._marker, _UNFINISHED)
        with Workers(_AT_ONCE) as workers:
            list(workers.in_order([partial(move, item.key) for item in bucket.listing(self._staging)]))
        bucket.delete(self._marker)
        bucket.put(_SUCCESS, b"")

    def _publish_on_disk(self) -> None:
        path = self.folder.path()
        is_replaceable = not (self.is_root or path.is_mount()) and path.stat().st_uid == os.geteuid()
        into = self._hidden if is_replaceable and os.access(path.parent, os.W_OK) else path
        if into != path:
            into.mkdir()
            shutil.copystat(path, into)
        (into / self._marker).write_bytes(_UNFINISHED)
        for part in list((path / self._staging).glob("*.staged")):
            part.rename(into / _published(part.name))
        self._remove_staging()
        (into / self._marker).unlink()
        (into / _SUCCESS).touch()
        flush_folder(into)
        try:
            into.rename(path)
        except OSError as error:
            raise self._not_empty() if error.errno in (errno.ENOTEMPTY, errno.EEXIST) else error from None
        flush_folder(path.parent if into != path else path)

    @property
    def _hidden(self) -> Path:
        return self.folder.path().parent / f".{self.job_id}"

    def _discard(self) -> None:
        """`_SUCCESS` goes first and the marker last, so that a kill here leaves nothing that passes for a result."""
        if not (self.folder.is_in_s3 or self.folder.path().is_dir()):
            return
        blobs = self.folder.bucket() if self.folder.is_in_s3 else LocalBlobs(self.folder.path())
        own = [name for name in self._names() if self.job_id in name and not name.endswith("/")]
        if any(name.startswith("part-") for name in own):
            blobs.delete(_SUCCESS)
            blobs.put(self._marker, _UNFINISHED)
        for name in [*(name for name in own if name != self._marker), self._marker]:
            blobs.delete(name)
        if not self.folder.is_in_s3:
            shutil.rmtree(self._hidden, ignore_errors=True)
            self._remove_staging()

    def _remove_staging(self) -> None:
        staging = self.folder.path() / self._staging
        shutil.rmtree(staging, ignore_errors=True)
        with contextlib.suppress(OSError):
            staging.parent.rmdir()

    def _not_empty(self) -> Conflict:
        detail = f"{quote(self.folder.url)} is not an empty folder. Choose another destination."
        return Conflict("destination_not_empty", detail)


def _published(staged: str) -> str:
    return Path(staged).with_suffix(".parquet").name
