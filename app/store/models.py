"""Models in the store. Each is a joblib file, another for its summary and, written last, a record of their hashes.

The record is the commit point: a model exists exactly when its record does. The joblib files hold dicts of arrays and
builtins, never our classes, so that renaming a class cannot strand a stored model.

The record also lists the model's pins: each alias that has been about to name it. See `service/catalog.py`.
"""

import contextlib
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import orjson
from pydantic import ValidationError

from app.cancellation import check_cancelled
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
from app.model.identity import now
from app.model.model import Model
from app.store import indexes, joblib_files
from app.store.blobs import Blobs, Snapshot, nonce
from app.store.cache import Cache

_LIGHT_BYTES = 4 << 20
_OWNER = re.compile(r"m_[0-9a-f]{24}(?=$|/\w+-[0-9a-f]{16}\.joblib$)")  # in an index entry's key, or a file's


class Models:
    def __init__(self, blobs: Blobs, cache_bytes: int) -> None:
        self._blobs = blobs
        self._records = indexes.RecordIndex(blobs, "records", "m")
        self._cache: Cache[tuple[Model, str]] = Cache(cache_bytes)  # with the hash of its file

    def add(self, model: Model, summary: Summary | None, *, reuses_id: bool = False) -> bool:
        """Store the model durably, unless its id is taken."""
        free = self._records.read(model.id) if reuses_id else Snapshot(self._blobs, self._records.key(model.id))
        if free.content is not None:
            return False
        parts = {"model": to_document(model)} | ({"summary": summary_to_document(summary)} if summary else {})
        hashes: dict[str, str] = {}
        try:
            for name, part in parts.items():
                # The nonce gives the file a name of its own, which the deletion of an earlier model of this id spares.
                content = joblib_files.dump({"format_version": FORMAT_VERSION, **part, "nonce": nonce()})
                hashes[name] = hashlib.sha256(content).hexdigest()
                self._blobs.put(_file_key(model.id, name, hashes[name]), content)
            for key in indexes.entries(model.id, model.spec.tags, model.record.expires_at):
                self._blobs.put(key, b"")
            record = {"format_version": FORMAT_VERSION, "overview": model.overview, "sha256": hashes}
            is_added = free.replace(orjson.dumps(record))
        except OSError:  # give a full disk its room back
            with contextlib.suppress(OSError):
                if not self.exists(model.id):
                    self.discard(model.id, [_file_key(model.id, *file) for file in hashes.items()])
            raise
        if reuses_id:
            self.discard(model.id, [] if is_added else [_file_key(model.id, *file) for file in hashes.items()])
        return is_added

    def pin(self, model_id: str, alias: str) -> None:
        """Note that an alias is about to name the model. A deletion that has read the record must then start again."""
        while True:
            stored = self._records.read(model_id)
            record = _parsed(model_id, stored.content)
            pins = sorted({*record.get("pins", ()), alias})
            if stored.replace(orjson.dumps(record | {"pins": pins, "nonce": nonce()})):
                return

    def exists(self, model_id: str) -> bool:
        return self._records.read(model_id).content is not None

    def cached(self, model_id: str) -> Model | None:
        """The model, if it can be had without touching the store."""
        entry = self._cache.fresh(model_id)
        return entry[0] if entry else None

    def get(self, model_id: str) -> Model:
        checked, digest = time.monotonic(), self._record(model_id)["sha256"]["model"]
        return self._model(model_id, digest, checked)

    def get_if_light(self, model_id: str) -> Model | None:
        """None if the model is large and would have to be loaded."""
        checked, record = time.monotonic(), self._record(model_id)
        digest, overview = record["sha256"]["model"], record["overview"]
        is_light = _size(overview.get("n_components", 0), overview.get("n_features", 0)) <= _LIGHT_BYTES
        return self._model(model_id, digest, checked) if is_light or self._loaded(model_id, digest) else None

    def summary_if_any(self, model: Model) -> Summary | None:
        return self.summary(model.id) if model.growable else None

    def summary(self, model_id: str) -> Summary:
        """Of the analysed columns."""
        return self.get(model_id).analysed_part(self.joint_summary(model_id))

    def joint_summary(self, model_id: str) -> Summary:
        """Whatever needs a model's summary gets it here, and so is refused in one way if there is none."""
        if not isinstance(digest := self._record(model_id)["sha256"].get("summary"), str):
            raise Conflict(
                "no_summary",
                f"This needs a summary of the rows, and model {model_id} has none: it is truncated, or was fitted "
                "elsewhere. Fit the rows again with the exact solver.",
            )
        return summary_from_document(self._load(model_id, "summary", digest))

    def overview(self, model_id: str) -> dict[str, Any] | None:
        """None if there is no such model. A record that cannot be read is logged, and gives an empty one."""
        try:
            return completed_overview(self._record(model_id)["overview"])
        except NotFound:
            return None
        except Damaged as error:
            log(error.code, "error", model_id=model_id)
            return {}

    def overviews(self, cursor: str | None, tags: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """Of the models that have all of these tags, newest first. One that cannot be read hides no other."""
        self._records.check_cursor(cursor)
        for model_id in indexes.with_rarest_tag(self._blobs, tags, cursor) if tags else self._records.ids(cursor):
            if (overview := self.overview(model_id)) and all(tag in overview["tags"] for tag in tags):
                yield overview

    def due(self) -> Iterator[str]:
        """The ids of all the models that have expired, and perhaps of some that are gone already."""
        return indexes.expired_by(self._blobs, now())

    def delete(self, model_id: str, check: Callable[[Sequence[str], str | None], None]) -> None:
        """`check` is given the model's pins and its expiry, and raises to keep it."""
        while True:
            stored = self._records.read(model_id)
            try:
                record = _parsed(model_id, stored.content)
            except Damaged:
                record = {"overview": {}}
            tags, expires_at = record["overview"].get("tags", ()), record["overview"].get("expires_at")
            check(record.get("pins", ()), expires_at)
            files = list(self._blobs.keys(f"models/{model_id}"))
            if stored.replace(None):
                break
        self._cache.forget(model_id)
        self.discard(model_id, files + indexes.entries(model_id, tags, expires_at))

    def discard(self, model_id: str, keys: Sequence[str]) -> None:
        """Delete files and index entries. If an import has taken the id meanwhile, its entries are put back."""
        for key in keys:
            self._blobs.delete(key)
        if overview := self.overview(model_id):
            for key in indexes.entries(model_id, overview["tags"], overview["expires_at"]):
                self._blobs.put(key, b"")

    def keys_without_record(self, before: float) -> dict[str, list[str]]:
        """By id, the files and index entries from before this time of models that were deleted or never finished."""
        recorded, found = set(self._records.ids(None)), defaultdict(list)
        for item in chain.from_iterable(map(self._blobs.listing, ("models", *indexes.FOLDERS))):
            check_cancelled()
            if item.modified < before and (owner := _OWNER.search(item.key)) and owner[0] not in recorded:
                found[owner[0]].append(item.key)
        return found

    def _loaded(self, model_id: str, digest: str) -> Model | None:
        entry = self._cache.stale(model_id)
        return entry[0] if entry and entry[1] == digest else None

    def _model(self, model_id: str, digest: str, checked: float) -> Model:
        try:
            model = self._loaded(model_id, digest) or from_document(self._load(model_id, "model", digest))
        except ValidationError:  # its hash is sound, so it holds an option that this release lacks
            raise _newer(model_id) from None
        self._cache.put(model_id, (model, digest), size=_size(*model.pca.components.shape), checked=checked)
        return model

    def _record(self, model_id: str) -> dict[str, Any]:
        return _parsed(model_id, self._records.read(model_id).content)

    def _load(self, model_id: str, name: str, digest: str) -> dict[str, Any]:
        content = self._blobs.get(_file_key(model_id, name, digest)) if digest.isalnum() else None
        if content is not None and hashlib.sha256(content).hexdigest() == digest:
            with contextlib.suppress(ValueError):
                return {member: value for member, value in joblib_files.load(content).items() if member != "nonce"}
        raise _damaged(model_id) if self.exists(model_id) else no_such_model(model_id)


def _parsed(model_id: str, content: bytes | None) -> dict[str, Any]:
    if content is None:
        raise no_such_model(model_id)
    with contextlib.suppress(orjson.JSONDecodeError):
        match record := orjson.loads(content):
            case {"format_version": int(version)} if version > FORMAT_VERSION:
                raise _newer(model_id)
            case {"overview": {"id": stored}, "sha256": {"model": str()}} if stored == model_id:
                return dict(record)
    raise _damaged(model_id)


def no_such_model(name: str) -> NotFound:
    return NotFound("model_not_found", f"There is no model or alias {quote(name)}.")


def _newer(model_id: str) -> Damaged:
    return Damaged("newer_format", f"Model {model_id} was stored by a newer release. Upgrade this one.")


def _damaged(model_id: str) -> Damaged:
    return Damaged("damaged_model", f"The files of model {model_id} are damaged. Restore them, or delete the model.")


def _size(n_components: int, n_features: int) -> int:
    """Bytes in memory: the components, their projection, and some 200 a column for its name and statistics."""
    return (2 * 8 * n_components + 200) * n_features + 4096


def _file_key(model_id: str, name: str, digest: str) -> str:
    return f"models/{model_id}/{name}-{digest[:16]}.joblib"
