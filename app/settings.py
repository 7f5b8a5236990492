"""The operator's settings. Each is read from a PCA_* environment variable."""

import contextlib
import difflib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, SecretStr, ValidationError, model_validator
from pydantic.types import NonNegativeInt, PositiveFloat, PositiveInt

from app.errors import Remedy, TooLarge

MIB = 1 << 20

# What Kubernetes defines for a Service whose name starts with "pca", as NAME=VALUE.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_HOST|SERVICE_PORT\w*|PORT_\d+_\w+)=.*|\w+_PORT=(tcp|udp|sctp)://.*")


def _split_commas(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _prefix(value: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", value, re.ASCII):
        raise ValueError("It must be a path that starts with a slash, such as /pca")
    return value.rstrip("/")


def _host_name(value: str) -> str:
    if not (found := re.fullmatch(r"([\w.-]+|\[[\da-f:.]+\])(:\d+)?", value.lower(), re.ASCII)):
        raise ValueError("Each must be a name or an address, such as pca.example.com, with no scheme or wildcard")
    return found[1].strip("[].")


def _origin(value: str) -> str:
    """As a browser writes it: in lower case, with neither a last slash nor the scheme's own port."""
    origin = value.lower().removesuffix("/")
    if not re.fullmatch(r"\*|[a-z][a-z\d+.-]*://[\w.:\[\]-]+", origin, re.ASCII):
        raise ValueError("Each must be a scheme and a host, such as https://app.example.com, with no path")
    return origin.removesuffix({"https": ":443", "http": ":80"}.get(origin.partition(":")[0], ""))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _usable_memory() -> int:
    """The machine's memory, or the container's limit under either version of cgroups."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in "memory.max", "memory/memory.limit_in_bytes":
        with contextlib.suppress(OSError, ValueError):  # no limit is written as "max"
            sizes.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(sizes)


_COMMAS = BeforeValidator(_split_commas)


class Limits(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    """How large a table or an answer may be."""

    max_upload_bytes: PositiveInt = 4096 * MIB
    max_json_bytes: PositiveInt = 128 * MIB
    max_columns: PositiveInt = 100_000
    max_rank: PositiveInt = 5_000
    max_cells: PositiveInt = 100_000_000
    max_workbook_bytes: PositiveInt = 256 * MIB
    max_levels: PositiveInt = 1_000
    max_truncated: PositiveInt = 500

    def check(
        self, limit: str, amount: int, what: str, advice: str = "Use less data", remedies: Iterable[Remedy] = ()
    ) -> None:
        if amount > (most := getattr(self, limit)):
            detail = f"{what} is past PCA_{limit.upper()}, which is {most:,}. {advice}, or raise that setting."
            raise TooLarge(limit, detail, remedies=remedies)


class Settings(Limits, frozen=True):
    host: str = "127.0.0.1"
    port: int = Field(default=8000, ge=0, le=65535)
    root_path: Annotated[str, AfterValidator(_prefix)] = ""
    workers: PositiveInt = 1
    data_dir: Path = Field(default_factory=lambda: user_data_path("pca-service"))
    store_url: str | None = Field(default=None, pattern="^s3://[^/]+")
    s3_instance_role: bool = False
    cache_bytes: NonNegativeInt = 256 * MIB
    sweep_seconds: PositiveFloat = 60

    api_keys: Annotated[list[SecretStr], _COMMAS] = []
    read_only_api_keys: Annotated[list[SecretStr], _COMMAS] = []
    allow_anonymous: bool = False
    allowed_hosts: Annotated[list[Annotated[str, AfterValidator(_host_name)]], _COMMAS] = []
    cors_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], _COMMAS] = []

    threads: PositiveInt = Field(default_factory=_usable_cores)
    max_active: PositiveInt = 4
    max_queue: NonNegativeInt = 32
    memory_bytes: PositiveInt | None = None
    body_timeout_seconds: PositiveFloat = 30
    access_log: bool = True

    job_roots: Annotated[list[str], _COMMAS] = []
    job_part_bytes: PositiveInt = 64 * MIB
    job_timeout_seconds: PositiveFloat = 15
    dask_scheduler: str | None = None

    @model_validator(mode="after")
    def _not_open_to_every_site(self) -> Self:
        if "*" in self.cors_origins and not self.has_keys:
            raise ValueError("PCA_CORS_ORIGINS=* would let every web page in. Name the origins, or set PCA_API_KEYS")
        return self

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


def read_settings(*, checks_spelling: bool = True, **given: Any) -> Settings:
    """The environment's settings, but for those given. Exits if any is bad, with a message that shows no value."""
    values, faults = {}, []
    for variable, value in os.environ.items():
        if not (value and re.match("(?i)PCA[_-]", variable)) or _SERVICE_LINK.fullmatch(f"{variable}={value}"):
            continue
        if (name := variable.lower().removeprefix("pca_")) in Settings.model_fields:
            values[name] = value
        elif checks_spelling and (meant := _nearest_setting(variable)):
            faults.append(f"{variable} is not a setting. Did you mean {meant}?")
    try:
        settings = Settings(**(values | given))
    except ValidationError as error:
        for fault in error.errors():
            name = f"PCA_{str(fault['loc'][0]).upper()}: " if fault["loc"] else ""
            faults.append(name + fault["msg"].removeprefix("Value error, "))
    if faults:
        sys.exit("\n".join(faults))
    return settings


def _nearest_setting(variable: str) -> str | None:
    """None if it is like no setting, since other programs may have PCA_* variables of their own."""
    spellings = {text: name for name in Settings.model_fields for text in (name, re.sub("_(bytes|seconds)$", "", name))}
    near = difflib.get_close_matches(variable[4:].lower().replace("-", "_"), spellings, n=1, cutoff=0.7)
    return f"PCA_{spellings[near[0]].upper()}" if near else None
