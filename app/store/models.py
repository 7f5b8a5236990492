"""Models in the store. Each is two joblib files and, written last, a small record that holds their hashes.

The record is the commit point: a model exists exactly when its record does. The joblib files hold dicts of arrays and
builtins, never our classes, so that renaming a class cannot strand a stored model.
"""

import contextlib
import hashlib
import io
import time
from collections.abc import Iterator
from typing import Any

import orjson
from pydantic import ValidationError

from app.core.summary import Summary
from app.errors import Conflict, Damaged, NotFound, quote
from app.logs import log
from app.model.document import (
    FORMAT_VERSION,
    completed_overview,
    from_document,
    summary_from_document,
    summary_to_document,
    to_document,
)
from app.model.model import Model
from app.store.blobs import Blobs
from app.store.cache import Cache
from app.store.ids import RecordIndex


class Models:
    def __init__(self, blobs: Blobs, cache_bytes: int) -> None:
        self._blobs = blobs
        self._records = RecordIndex(blobs, "records", "m")
        self._cache: Cache[tuple[Model, str]] = Cache(cache_bytes)  # with the hash of its file

    def add(self, model: Model, summary: Summary | None) -> bool:
        """Store the model durably, unless its id is taken."""
        parts = {"model": to_document(model)} | ({"summary": summary_to_document(summary)} if summary else {})
        version = parts["model"]["format_version"]
        hashes: dict[str, str] = {}
        try:
            for name, part in parts.items():
                content = _dump(part | {"format_version": version})
                hashes[name] = hashlib.sha256(content).hexdigest()
                self._blobs.put(_file_key(model.id, name, hashes[name]), content)
            record = {"format_version": version, "overview": model.overview, "sha256": hashes}
            return self._blobs.create(self._records.key(model.id), orjson.dumps(record))
        except OSError:
            with contextlib.suppress(OSError):
                if not self.exists(model.id):
                    self._delete_files(model.id)
            raise

    def exists(self, model_id: str) -> bool:
        return self._records.get(model_id) is not None

    def cached(self, model_id: str) -> Model | None:
        """The model, if it can be had without touching the store."""
        entry = self._cache.fresh(model_id)
        return entry[0] if entry else None

    def get(self, model_id: str) -> Model:
        checked = time.monotonic()
        digest = self._record(model_id)["sha256"]["model"]
        if (entry := self._cache.stale(model_id)) and entry[1] == digest:
            model = entry[0]
        else:
            try:
                model = from_document(self._load(model_id, "model", digest))
            except ValidationError:  # its hash is sound, so it holds an option that this release lacks
                raise _newer(model_id) from None
        # The components, their projection, and some 200 bytes a column for its name and statistics.
        size = 2 * model.pca.components.nbytes + 200 * len(model.columns) + 4096
        self._cache.put(model_id, (model, digest), size=size, checked=checked)
        return model

    def summary(self, model_id: str) -> Summary:
        """Whatever needs a model's summary gets it here, and so is refused in one way if there is none."""
        if not isinstance(digest := self._record(model_id)["sha256"].get("summary"), str):
            raise Conflict(
                "no_summary",
                f"This needs a summary of the rows, and model {model_id} has none: it is truncated, or was fitted "
                "elsewhere. Fit the rows again with solver=exact.",
            )
        return summary_from_document(self._load(model_id, "summary", digest))

    def overviews(self, cursor: str | None) -> Iterator[dict[str, Any]]:
        """Newest first. A record that cannot be read is logged and passed over, so that it hides no other."""
        for model_id in self._records.ids(cursor):
            try:
                yield completed_overview(self._record(model_id)["overview"])
            except NotFound:
                continue
            except Damaged as error:
                log(error.code, "error", model_id=model_id)

    def delete(self, model_id: str) -> None:
        if not self.exists(model_id):
            raise no_such_model(model_id)
        self._blobs.delete(self._records.key(model_id))
        self._cache.forget(model_id)
        self._delete_files(model_id)

    def _delete_files(self, model_id: str) -> None:
        for key in list(self._blobs.keys(f"models/{model_id}")):
            self._blobs.delete(key)

    def _record(self, model_id: str) -> dict[str, Any]:
        if (content := self._records.get(model_id)) is None:
            raise no_such_model(model_id)
        with contextlib.suppress(orjson.JSONDecodeError):
            match record := orjson.loads(content):
                case {"format_version": int(version)} if version > FORMAT_VERSION:
                    raise _newer(model_id)
                case {"overview": {"id": stored}, "sha256": {"model": str()}} if stored == model_id:
                    return dict(record)
        raise _damaged(model_id)

    def _load(self, model_id: str, name: str, digest: str) -> dict[str, Any]:
        import joblib  # slow to load, and not needed to start

        content = self._blobs.get(_file_key(model_id, name, digest)) if digest.isalnum() else None
        # Loading is unpickling, so nothing is loaded that is not byte for byte what was written.
        if content is None or hashlib.sha256(content).hexdigest() != digest:
            raise _damaged(model_id) if self.exists(model_id) else no_such_model(model_id)
        part: dict[str, Any] = joblib.load(io.BytesIO(content))
        return part


def no_such_model(name: str) -> NotFound:
    return NotFound("model_not_found", f"There is no model or alias {quote(name)}. GET /v1/models lists the models.")


def _newer(model_id: str) -> Damaged:
    return Damaged("newer_format", f"Model {model_id} was stored by a newer release. Upgrade this one.")


def _damaged(model_id: str) -> Damaged:
    return Damaged("damaged_model", f"The files of model {model_id} are damaged. Restore them, or delete the model.")


def _file_key(model_id: str, name: str, digest: str) -> str:
    """The hash is in the name so that two imports racing for one id cannot overwrite each other's files."""
    return f"models/{model_id}/{name}-{digest[:16]}.joblib"


def _dump(part: dict[str, Any]) -> bytes:
    import joblib  # slow to load, and not needed to start

    buffer = io.BytesIO()
    joblib.dump(part, buffer, protocol=4)
    return buffer.getvalue()
