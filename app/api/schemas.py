"""The JSON answers, but for those that a use case gives ready made, and the paging that every list has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, make_dataclass
from itertools import islice
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, create_model

from app.errors import Notice, Place, Remedy
from app.model.metadata import Metadata
from app.model.model import LISTED_OPTIONS, SHOWN_OPTIONS, CalibratedLimits
from app.model.spec import Spec
from app.options import Options
from app.service.arrays import CellRows, NumberRows, Numbers

T = TypeVar("T")


class PageOptions(Options):
    limit: int | None = Field(default=None, ge=1, le=1000, description="The most items to give. 50 if not given.")
    cursor: str | None = Field(default=None, description="The next_cursor of the page before.")


def page(items: Iterable[T], options: PageOptions, cursor_of: Callable[[T], str]) -> dict[str, Any]:
    """A page of items, and the cursor for the next if there is one."""
    limit = options.limit or 50
    found = list(islice(items, limit + 1))
    return {"items": found[:limit], "next_cursor": cursor_of(found[limit - 1]) if len(found) > limit else None}


def _page_of(noun: str, item: Any) -> type:
    return make_dataclass(f"{noun}List", [("items", list[item]), ("next_cursor", str | None)])


def _with_options(names: list[str]) -> Any:
    """A base class that shows these fit options."""
    fields: dict[str, Any] = {name: Spec.model_fields[name].annotation for name in names}
    return create_model("Shown", __config__=ConfigDict(defer_build=True), **fields)


@dataclass
class Problem:
    """An error (RFC 9457). `code` is stable. `detail` is `cause` with the first remedies; `errors`, up to 20 places."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    request_id: str
    errors: list[Place]
    cause: str
    columns: list[str]
    remedies: list[Remedy]


@dataclass
class Health:
    status: str


class _Overview(BaseModel):
    model_config = ConfigDict(defer_build=True)

    id: str
    created_at: str
    expires_at: str | None
    n_samples: int
    n_rows_dropped: int
    n_features: int
    n_components: int
    retained_variance_ratio: float
    growable: bool


class ModelSummary(_with_options(LISTED_OPTIONS), _Overview):  # type: ignore[misc]
    """A model without its long lists."""


class Model(_with_options(SHOWN_OPTIONS), _Overview):  # type: ignore[misc]
    """A fitted model. It never changes. One that is not `growable` has no summary for append, merge or derive."""

    parents: list[str]
    columns: list[str]
    explained_variance: Numbers
    explained_variance_ratio: Numbers
    limits: CalibratedLimits | None
    warnings: list[Notice]


@dataclass
class Table:
    """One row for each row sent, in order. It can be posted back as it is. Only fit-transform gives `model`."""

    model_id: str
    columns: list[str]
    data: CellRows
    labels: dict[str, list[str | None]]
    warnings: list[Notice]
    model: Model | None = None


@dataclass
class Alias:
    name: str
    model_id: str


@dataclass
class ModelExport:
    """A whole model. `spread`, if it has a summary, is the rows' scatter or a factor of it."""

    format: str
    format_version: int
    model: Metadata
    mean: Numbers
    mean_remainder: Numbers
    scale: Numbers
    deviation: Numbers
    eigenvalues: Numbers
    components: NumberRows
    rotation: NumberRows = None
    coefficients: NumberRows = None
    intercepts: Numbers = None
    origin: Numbers = None
    offset: Numbers = None
    spread: NumberRows = None
    weight_sum: float | None = None
    weight_squares: float | None = None
    column_mean: Numbers = None
    column_deviation: Numbers = None


@dataclass
class Job:
    """`kind` is fit or transform. `status` is queued, running, succeeded, failed or cancelled. `progress` is 0 to 1."""

    id: str
    kind: str
    created_at: str
    source: str
    destination: str | None
    status: str
    progress: float
    model_id: str | None
    error: Problem | None
    warnings: list[Notice]


ModelList, AliasList, JobList = _page_of("Model", ModelSummary), _page_of("Alias", Alias), _page_of("Job", Job)
