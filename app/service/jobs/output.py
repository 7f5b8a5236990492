"""A transform job's folder, which gets all of its scores or none.

Parts are staged under `_temporary`, which Spark and pyarrow pass over, with a suffix that `*.parquet` does not match.
When all are ready they get their own names, and meanwhile the folder holds a marker that is not Parquet, on which a
reader fails. On disk the folder is also hidden for that moment, so that even a kill shows no part.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from app.errors import Conflict, InvalidInput, quote
from app.pipeline.threads import Workers
from app.service.jobs.locations import Location, naming_faults
from app.store.blobs import flush
from app.tables.writers import Answer

_WHOLE_BYTES = 64 << 20  # a larger file goes to S3 in parts
_AT_ONCE = 16
_UNFINISHED = re.compile(r"(?:_temporary/|INCOMPLETE-)(j_[0-9a-f]{24})[/.].*")


@dataclass(frozen=True)
class Output:
    """Every name but `_SUCCESS` holds the job's id, so that a job which is slow to stop cannot harm the next."""

    folder: Location
    job_id: str

    def check_empty(self) -> set[str]:
        """Refuse a folder that holds anything but what killed jobs left, and return the ids of those."""
        unfinished: set[str] = set()
        with naming_faults(self.folder.url):
            for name in self._names():  # in order, so a marker comes before its parts
                if found := _UNFINISHED.fullmatch(name):
                    unfinished.add(found[1])
                elif not any(job_id in name for job_id in unfinished):
                    detail = f"{quote(self.folder.url)} is not an empty folder. Choose another destination."
                    raise Conflict("destination_not_empty", detail)
        return unfinished

    @contextlib.contextmanager
    def publishing(self) -> Iterator[None]:
        """Publish the parts that were staged meanwhile. After a failure, `discard` removes them."""
        for job_id in self.check_empty():  # again, since the job may have waited
            Output(self.folder, job_id).discard()
        yield
        self.check_empty()
        with naming_faults(self.folder.url), self._hidden() as output, Workers(_AT_ONCE) as workers:
            blobs = output.folder.blobs()
            names = {item.key: f"{Path(item.key).stem}.parquet" for item in blobs.listing(self._staging)}
            with output._marked():
                list(workers.in_order(partial(blobs.move, *move) for move in names.items()))
            blobs.put("_SUCCESS", b"")

    def stage(self, number: int, content: Answer) -> None:
        """A cluster may run a task twice, and the second then replaces the first's file."""
        name = f"part-{number:08}-{self.job_id}.staged"
        with naming_faults(self.folder.url):
            if not self.folder.is_in_s3:
                (self.folder.path() / self._staging).mkdir(parents=True, exist_ok=True)
            staging = replace(self.folder, url=f"{self.folder.url}/{self._staging}").blobs()
            is_whole = self.folder.is_in_s3 and content.size <= _WHOLE_BYTES
            staging.put(name, b"".join(content.chunks()) if is_whole else content.chunks)

    def discard(self) -> None:
        """Remove all that this job wrote."""
        if own := [name for name in self._names() if self.job_id in name]:
            blobs = self.folder.blobs()
            with self._marked():
                if own[-1].startswith("part-"):
                    blobs.delete("_SUCCESS")
                for name in own:
                    if name.endswith(".staged") or name.startswith("part-"):
                        blobs.delete(name)

    @property
    def _staging(self) -> str:
        return f"_temporary/{self.job_id}"

    def _names(self) -> Iterator[str]:
        if self.folder.is_in_s3:
            yield from (name for name, file in self.folder.objects() if file.size)
            return
        path = self.folder.path()
        nearest = next(filter(os.path.lexists, (path, *path.parents)))
        if not (nearest.is_dir() or nearest.is_file()):
            detail = f"{nearest} is a loop of links, a pipe or a device. Choose a folder as the destination."
            raise InvalidInput("invalid_path", detail)
        if nearest.is_file():
            yield nearest.name
        elif nearest == path:
            staged = (f"_temporary/{job.name}/" for job in path.glob("_temporary/*"))
            yield from sorted({*(child.name for child in path.iterdir()), *staged} - {"_temporary"})

    @contextlib.contextmanager
    def _marked(self) -> Iterator[None]:
        """The marker stands while only some parts are there, and the staging folder goes before it."""
        blobs, marker = self.folder.blobs(), f"INCOMPLETE-{self.job_id}.parquet"
        blobs.put(marker, b"The job that writes this folder has not finished.")
        yield
        if not self.folder.is_in_s3:
            shutil.rmtree(staging := self.folder.path() / self._staging, ignore_errors=True)
            with contextlib.suppress(OSError):
                staging.parent.rmdir()
        blobs.delete(marker)

    @contextlib.contextmanager
    def _hidden(self) -> Iterator["Output"]:
        """The folder under a hidden name, where it can be renamed: not in a bucket, or if it is a root or a mount."""
        path = Path(self.folder.url)
        if self.folder.is_in_s3 or self.folder.is_root or path.is_mount() or not os.access(path.parent, os.W_OK):
            yield self
            return
        prefix = f".{hashlib.sha256(path.name.encode()).hexdigest()[:16]}-"
        for left in path.parent.glob(f"{prefix}j_*"):  # by a job that was killed as it published this folder
            shutil.rmtree(left, ignore_errors=True)
        hidden = self.folder.path().rename(path.with_name(prefix + self.job_id))
        try:
            yield replace(self, folder=replace(self.folder, url=str(hidden)))
        finally:
            hidden.rename(path)
            flush(path.parent)
