"""The operator's settings. Each is read from a PCA_* environment variable."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, SecretStr
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.errors import Remedy, TooLarge

MIB = 1 << 20

Limit = Literal[
    "max_upload_bytes",
    "max_json_bytes",
    "max_columns",
    "max_rank",
    "max_cells",
    "max_workbook_bytes",
    "max_levels",
    "max_truncated",
]


def _split_commas(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _prefix(value: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", value, re.ASCII):
        raise ValueError("It must be a path that starts with a slash, such as /pca")
    return value.rstrip("/")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _usable_memory() -> int:
    """The machine's memory, or the container's limit under either version of cgroups."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):  # no limit is written as "max"
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)


Keys = Annotated[list[SecretStr], NoDecode, BeforeValidator(_split_commas)]


class Limits(BaseSettings):
    """How large a table or an answer may be."""

    model_config = SettingsConfigDict(env_prefix="PCA_", env_ignore_empty=True, frozen=True, hide_input_in_errors=True)

    max_upload_bytes: PositiveInt = 4096 * MIB
    max_json_bytes: PositiveInt = 128 * MIB
    max_columns: PositiveInt = 100_000
    max_rank: PositiveInt = 5_000
    max_cells: PositiveInt = 100_000_000
    max_workbook_bytes: PositiveInt = 256 * MIB
    max_levels: PositiveInt = 1_000
    max_truncated: PositiveInt = 500

    def check(
        self, limit: Limit, amount: int, what: str, advice: str = "Send less at a time", remedies: Iterable[Remedy] = ()
    ) -> None:
        if amount > (most := getattr(self, limit)):
            detail = f"{what} is past PCA_{limit.upper()}, which is {most:,}. {advice}, or raise that setting."
            raise TooLarge(limit, detail, remedies=remedies)


class Settings(Limits):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    root_path: Annotated[str, AfterValidator(_prefix)] = ""
    workers: PositiveInt = 1
    data_dir: Path = Field(default_factory=lambda: user_data_path("pca-service"))
    store_url: str | None = Field(default=None, pattern="^s3://[^/]+")
    s3_instance_role: bool = False
    cache_bytes: NonNegativeInt = 256 * MIB
    sweep_seconds: PositiveFloat = 60

    api_keys: Keys = []
    read_only_api_keys: Keys = []
    allow_anonymous: bool = False

    threads: PositiveInt = Field(default_factory=_usable_cores)
    max_active: PositiveInt = 4
    max_queue: NonNegativeInt = 32
    memory_bytes: PositiveInt | None = None
    body_timeout_seconds: PositiveFloat = 30
    access_log: bool = True

    job_roots: Annotated[list[str], NoDecode, BeforeValidator(_split_commas)] = []
    job_part_bytes: PositiveInt = 64 * MIB
    job_timeout_seconds: PositiveFloat = 15
    dask_scheduler: str | None = None

    @property
    def has_keys(self) -> bool:
        return bool(self.api_keys or self.read_only_api_keys)

    @property
    def memory_budget(self) -> int:
        return self.memory_bytes or _usable_memory() * 3 // 4 // self.workers

    @property
    def limits(self) -> Limits:
        """The limits alone, which can be sent to a cluster without the keys."""
        return Limits(**{name: getattr(self, name) for name in Limits.model_fields})
