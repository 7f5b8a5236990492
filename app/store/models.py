"""Models in the store. Each is a joblib file, another for its summary and, written last, a record of their hashes.

The record is the commit point: a model exists exactly when its record does. The joblib files hold dicts of arrays and
builtins, never our classes, so that renaming a class cannot strand a stored model.

No alias is left naming a deleted model, yet nothing is locked. A move reads the alias, pins its name in the model's
record, and swaps the alias. A deletion reads the record, rewrites each pinned alias as it is, and swaps the record for
a tombstone. So whichever comes second finds its version gone, and starts again.

Models are indexed by tag and by expiry, in empty blobs whose keys end in the id. These entries are written before the
record and deleted after it. So none is ever missing, but one may be stale, and the record has the last word.
"""

import contextlib
import hashlib
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice, takewhile
from typing import Any

import orjson
from pydantic import ValidationError

from app.cancellation import check_cancelled
from app.core.summary import Summary
from app.errors import Conflict, Damaged, NotFound, listing, quote
from app.logs import log, log_change
from app.model import document
from app.model.identity import has_passed, now
from app.model.model import Model
from app.store import joblib_files
from app.store.aliases import Alias, Aliases
from app.store.blobs import MIRROR, Blobs, RecordIndex, Snapshot, nonce
from app.store.cache import Cache

FOLDERS = "models", "tags", "expiries"  # of what a record owns

_LIGHT_BYTES = 4 << 20
_TAG_SAMPLE = 50
_ID_LENGTH = 26
_OWNER = re.compile(r"m_[0-9a-f]{24}(?=$|/\w+-[0-9a-f]{16}\.joblib$)")  # in an index entry's key, or a file's


class Models:
    def __init__(self, blobs: Blobs, cache_bytes: int) -> None:
        self._blobs, self.aliases = blobs, Aliases(blobs)
        self._records = RecordIndex(blobs, "records", "m")
        self.cache: Cache[tuple[Model, str]] = Cache(cache_bytes)  # with the hash of its file

    def add(self, model: Model, summary: Summary | None, *, reuses_id: bool = False) -> bool:
        """Store the model durably, unless its id is taken. Only an import `reuses_id`."""
        if reuses_id and self.exists(model.id):
            self.remove_expired([model.id])
        free = self._records.read(model.id) if reuses_id else Snapshot(self._blobs, self._records.key(model.id))
        if free.content is not None:
            return False
        parts = {"model": document.to_document(model)}
        if summary:
            parts["summary"] = document.summary_to_document(summary)
        version, hashes, files = {"format_version": document.FORMAT_VERSION}, {}, []
        try:
            for name, part in parts.items():
                # The nonce gives the file a name of its own, which the deletion of an earlier model of this id spares.
                content = joblib_files.dump({**version, **part, "nonce": nonce()})
                hashes[name] = hashlib.sha256(content).hexdigest()
                files.append(_file_key(model.id, name, hashes[name]))
                self._blobs.put(files[-1], content)
            for key in _entries(model.id, model.overview):
                self._blobs.put(key, b"")
            is_added = bool(free.replace(orjson.dumps({**version, "overview": model.overview, "sha256": hashes})))
        except OSError:  # give a full disk its room back
            with contextlib.suppress(OSError):
                if not self.exists(model.id):
                    self._discard(model.id, files)
            raise
        if reuses_id:
            self._discard(model.id, [] if is_added else files)
        if is_added:
            log_change("model_created", model_id=model.id)
        return is_added

    def move_alias(self, alias: Alias, model_id: str) -> bool:
        """Point the alias at the model, unless the alias has been written since it was read."""
        is_pinned = False
        while not is_pinned:
            stored = self._records.read(model_id)
            record = _parsed(model_id, stored.content)
            pins = sorted({*record.get("pins", ()), alias.name})
            is_pinned = bool(stored.replace(orjson.dumps(record | {"pins": pins, "nonce": nonce()})))
        if is_moved := self.aliases.move(alias, model_id):
            log_change("alias_moved", alias=alias.name, model_id=model_id, previous_model_id=alias.model_id)
        return is_moved

    def exists(self, model_id: str) -> bool:
        return self._records.read(model_id).content is not None

    def get(self, model_id: str) -> Model:
        checked = time.monotonic()
        return self._model(model_id, self._record(model_id)["sha256"]["model"], checked)

    def get_if_light(self, model_id: str) -> Model | None:
        """None if the model is large and would have to be loaded."""
        checked, record = time.monotonic(), self._record(model_id)
        digest, overview = record["sha256"]["model"], record["overview"]
        is_light = _size(overview.get("n_components", 0), overview.get("n_features", 0)) <= _LIGHT_BYTES
        return self._model(model_id, digest, checked) if is_light or self.cache.stale(model_id) else None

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
        return document.summary_from_document(self._load(model_id, "summary", digest))

    def overview(self, model_id: str) -> dict[str, Any] | None:
        """None if there is no such model. A record that cannot be read is logged, and gives an empty one."""
        try:
            return document.completed_overview(self._record(model_id)["overview"])
        except NotFound:
            return None
        except Damaged as error:
            log(error.code, "error", model_id=model_id)
            return {}

    def overviews(self, cursor: str | None, tags: Sequence[str] = ()) -> Iterator[dict[str, Any]]:
        """Of the models that have all of these tags, newest first. One that cannot be read hides no other."""
        self._records.check_cursor(cursor)
        for model_id in self._with_rarest_tag(tags, cursor) if tags else self._records.ids(cursor):
            if (overview := self.overview(model_id)) and all(tag in overview["tags"] for tag in tags):
                yield overview

    def due(self) -> Iterator[str]:
        """The ids of all the models that have expired, and perhaps of some that are gone already."""
        end = f"{_expiry_prefix(now())}~"
        return (key[-_ID_LENGTH:] for key in takewhile(lambda key: key < end, self._blobs.keys("expiries")))

    def delete(self, model_id: str, *, expired: bool = False) -> None:
        """To a request a model that has expired is gone already, and with `expired` only such a one is found."""
        while True:
            stored = self._records.read(model_id)
            try:
                record = _parsed(model_id, stored.content)
            except Damaged:
                record = {"overview": {}}
            names = [] if expired else [name for name, target in self.aliases.items() if target == model_id]
            if names := names or self.aliases.naming(model_id, record.get("pins", ())):
                detail = f"Model {model_id} is named by {listing(names)}. Move or delete that alias first."
                raise Conflict("model_in_use", detail)
            if has_passed(record["overview"].get("expires_at")) != expired:
                raise no_such_model(model_id)
            files = list(self._blobs.keys(f"models/{model_id}"))
            if stored.replace(None):
                break
        self.cache.forget(model_id)
        self._discard(model_id, files + _entries(model_id, record["overview"]))
        log_change("model_deleted", model_id=model_id, reason="expired" if expired else "requested")

    def remove_expired(self, model_ids: Iterable[str]) -> None:
        """Delete those of these models that have expired and that no alias names."""
        named = cache(self.aliases.named)  # this may be stale, since an alias that names a model later has pinned it
        for model_id in model_ids:
            check_cancelled()
            if model_id not in named():
                with contextlib.suppress(NotFound, Conflict):
                    self.delete(model_id, expired=True)

    def remove_leftovers(self, before: float) -> int:
        """Delete what was written before this time for ids that have no record, and count those ids."""
        recorded, found = set(self._records.ids(None)), defaultdict(list)
        for item in chain.from_iterable(map(self._blobs.listing, FOLDERS)):
            check_cancelled()
            if item.modified < before and (owner := _OWNER.search(item.key)) and owner[0] not in recorded:
                found[owner[0]].append(item.key)
        for model_id, keys in found.items():
            check_cancelled()
            if not self.exists(model_id):
                self._discard(model_id, keys)
                log("leftovers_deleted", model_id=model_id, count=len(keys))
        self._blobs.remove_debris(before)
        return len(found)

    def _discard(self, model_id: str, keys: Sequence[str]) -> None:
        """Delete files and index entries. If an import has taken the id meanwhile, its entries are put back."""
        for key in keys:
            self._blobs.delete(key)
        for key in _entries(model_id, self.overview(model_id) or {}):
            self._blobs.put(key, b"")

    def _with_rarest_tag(self, tags: Sequence[str], cursor: str | None) -> Iterator[str]:
        """The ids under one tag, newest first: the tag whose next 50 entries are fewest or reach furthest back."""
        listings = [self._blobs.keys(_tag_folder(tag), _tag_key(tag, cursor) if cursor else "") for tag in tags]
        streams = [(key[-_ID_LENGTH:] for key in listing) for listing in listings]
        samples = [(list(islice(stream, _TAG_SAMPLE)), stream) for stream in streams]
        return chain(*min(samples, key=lambda sample: sample[0][_TAG_SAMPLE - 1 :]))

    def _model(self, model_id: str, digest: str, checked: float) -> Model:
        model, cached_digest = self.cache.stale(model_id) or (None, None)
        try:
            if not model or cached_digest != digest:
                model = document.from_document(self._load(model_id, "model", digest))
        except ValidationError:  # its hash is sound, so it holds an option that this release lacks
            raise _newer(model_id) from None
        self.cache.put(model_id, (model, digest), size=_size(*model.pca.components.shape), checked=checked)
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
            case {"format_version": int(version)} if version > document.FORMAT_VERSION:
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


def _entries(model_id: str, overview: dict[str, Any]) -> list[str]:
    keys = [_tag_key(tag, model_id) for tag in overview.get("tags", ())]
    return [*keys, f"{_expiry_prefix(expiry)}.{model_id}"] if (expiry := overview.get("expires_at")) else keys


def _tag_folder(tag: str) -> str:
    return f"tags/{hashlib.sha256(tag.encode()).hexdigest()[:32]}"


def _tag_key(tag: str, model_id: str) -> str:
    """One subfolder for each 72 minutes: few enough for a rare tag, and short enough for a common one."""
    digits = model_id[2:].translate(MIRROR)
    return f"{_tag_folder(tag)}/{digits[:6]}/{digits[6:]}.{model_id}"


def _expiry_prefix(time: str) -> str:
    """A subfolder for each hour."""
    digits = re.sub(r"\D", "", time)
    return f"expiries/{digits[:10]}/{digits[10:]}"
