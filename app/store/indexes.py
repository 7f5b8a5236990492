"""Finding models by tag and by expiry. An entry is an empty blob whose key ends in the model's id.

Entries are written before the model's record and deleted after it. So none is ever missing, but one may be stale, and
the record has the last word.
"""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, takewhile

from app.store.blobs import Blobs
from app.store.ids import mirrored

FOLDERS = ("tags", "expiries")

_SAMPLE = 50
_ID_LENGTH = 26


def entries(model_id: str, tags: Sequence[str], expires_at: str | None) -> list[str]:
    keys = [_tag_key(tag, model_id) for tag in tags]
    return [*keys, f"{_expiry_prefix(expires_at)}.{model_id}"] if expires_at else keys


def with_rarest_tag(blobs: Blobs, tags: Sequence[str], cursor: str | None) -> Iterator[str]:
    """The ids under one of the tags, newest first: the tag whose next 50 entries are fewest or reach furthest back."""
    listings = [blobs.keys(_tag_folder(tag), _tag_key(tag, cursor) if cursor else "") for tag in tags]
    streams = [(key[-_ID_LENGTH:] for key in listing) for listing in listings]
    samples = [(list(islice(stream, _SAMPLE)), stream) for stream in streams]
    return chain(*min(samples, key=lambda sample: sample[0][_SAMPLE - 1 :]))


def expired_by(blobs: Blobs, time: str) -> Iterator[str]:
    """The ids of the models whose expiry is at or before this time, earliest first."""
    end = f"{_expiry_prefix(time)}~"
    return (key[-_ID_LENGTH:] for key in takewhile(lambda key: key < end, blobs.keys("expiries")))


def _tag_folder(tag: str) -> str:
    return f"tags/{hashlib.sha256(tag.encode()).hexdigest()[:32]}"


def _tag_key(tag: str, model_id: str) -> str:
    """One subfolder for each 72 minutes: few enough for a rare tag, and short enough for a common one."""
    digits = mirrored(model_id)
    return f"{_tag_folder(tag)}/{digits[:6]}/{digits[6:]}.{model_id}"


def _expiry_prefix(time: str) -> str:
    """A subfolder for each hour."""
    digits = re.sub(r"\D", "", time)
    return f"expiries/{digits[:10]}/{digits[10:]}"
