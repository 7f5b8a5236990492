"""Ids that sort by time, and the times at which things are made and expire."""

import secrets
import threading
import time
from datetime import UTC, datetime, timedelta

from app.model.model import Record
from app.model.spec import Spec

_lock = threading.Lock()
_latest = 0


def new_id(prefix: str) -> str:
    """The prefix, then the microsecond in 14 hexadecimal digits, then 10 random ones."""
    global _latest
    with _lock:
        _latest = max(_latest + 1, time.time_ns() // 1000)
        return f"{prefix}_{_latest:014x}{secrets.token_hex(5)}"


def now(plus_seconds: float = 0) -> str:
    return (datetime.now(UTC) + timedelta(seconds=plus_seconds)).strftime("%Y-%m-%dT%H:%M:%SZ")


def issued(record: Record, spec: Spec) -> Record:
    """The record with a new id, and the times that start now."""
    model_id = new_id("m")
    roots = record.roots if record.parents else [model_id]
    return record.changed(id=model_id, roots=roots, created_at=now(), expires_at=expiry(spec))


def expiry(spec: Spec) -> str | None:
    """Rounded up to a whole second, so that a model never has less than its time."""
    return now(spec.ttl_seconds + 0.999999) if spec.ttl_seconds else None


def has_passed(moment: str | None) -> bool:
    return moment is not None and moment <= now()
