"""A stored or exported model's plain members, in the current format, and the upgrades from earlier ones.

The names, types and bounds are the format's own, so a change to an option's default or bounds leaves stored models as
they are. Every member is written.
"""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from app.errors import Notice
from app.model.held_out import HeldOutLimits
from app.model.model import CalibratedLimits, Count
from app.model.spec import Preprocess

FORMAT_VERSION = 3

# The members that each version added, with the values that they have in every model of an earlier one. Version 2 also
# left out those of its own that had these values.
_ADDED: dict[int, dict[str, Any]] = {
    2: {
        "center": True,
        "categorical_columns": [],
        "levels": {},
        "preprocess": "none",
        "outliers": "keep",
        "solver": "exact",
        "precision": "double",
        "tags": [],
        **dict.fromkeys(["vector_column", "weight_column", "ttl_seconds", "expires_at", "limits"]),
        **dict.fromkeys(["effective_count", "total_variance"]),
    },
    3: {
        "roots": [],
        "count_chosen": False,  # so a threshold of 0.95 is taken for the default
        "read_columns": [],
        "cv_rmse": [],
        "rotation": "none",
        "checks": "warn",
        **dict.fromkeys(["most_variable", "target_column", "match_case", "held_out_limits"]),
        **dict.fromkeys(["sheet", "percent_columns"]),
        "summary_rows": [],
    },
}
EARLIER_VALUES = _ADDED[2] | _ADDED[3]

ModelId = Annotated[str, Field(pattern=r"^m_[0-9a-f]{24}$")]
Time = Annotated[str, Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")]
StoredNotice = Annotated[Notice, WithJsonSchema({"type": "object", "additionalProperties": True})]  # unlike an answer's
Positive = Annotated[float, Field(gt=0)]


def _as_in_any_version(schema: dict[str, Any]) -> None:
    schema["required"] = [name for name in schema["required"] if name not in EARLIER_VALUES]


class Metadata(BaseModel):
    """Everything about a model but its arrays. An export in an earlier format lacks some members."""

    model_config = ConfigDict(
        extra="forbid", allow_inf_nan=False, defer_build=True, json_schema_extra=_as_in_any_version
    )

    id: ModelId
    created_at: Time
    expires_at: Time | None = None  # JSON writers differ on whether they write a null, so each may be absent
    parents: list[ModelId]
    roots: list[ModelId]
    n_samples: Count
    effective_count: Positive | None = None
    n_rows_dropped: Count
    n_values_filled: Count
    columns: list[str]
    read_columns: list[str]  # the numbers that a table must have, if `columns` is chosen from them
    levels: dict[str, list[str]]
    unnamed_width: Count | None = None
    sheet: str | None = None
    percent_columns: list[str] | None = None
    summary_rows: list[Annotated[str, Field(pattern="^[0-9a-f]{1,16}$")]]
    total_variance: Positive | None = None
    cv_rmse: list[Annotated[float, Field(ge=0)]]
    limits: CalibratedLimits | None = None
    held_out_limits: HeldOutLimits | None = None
    warnings: list[StoredNotice]  # before format 3, each had only a code and a message

    requested_components: Annotated[int, Field(ge=1, le=2**31)] | None = None
    variance_threshold: Annotated[float, Field(gt=0, le=1)] | None = None
    selection: Literal["kaiser", "elbow", "broken_stick", "parallel", "mle", "cross_validation"] | None = None
    count_chosen: bool
    center: bool
    scaling: Literal["standard", "standard_sample", "pareto", "none"]
    whiten: bool
    rotation: Literal["none", "varimax", "promax", "oblimin"]
    preprocess: Preprocess
    most_variable: Annotated[int, Field(ge=1, le=2**31)] | None = None
    label_columns: list[str]
    categorical_columns: list[str]
    vector_column: str | None = None
    weight_column: str | None = None
    target_column: str | None = None
    match_case: bool | None = None
    checks: Literal["error", "warn"]
    na_values: list[str]
    missing: Literal["error", "drop", "mean", "estimate"]
    outliers: Literal["keep", "drop"]
    solver: Literal["exact", "truncated"]
    precision: Literal["double", "single"]
    description: Annotated[str, Field(max_length=1000)] | None = None
    tags: Annotated[list[Annotated[str, Field(min_length=1, max_length=100)]], Field(max_length=20)]
    ttl_seconds: Annotated[int, Field(ge=1, le=10**10)] | None = None


def upgraded(members: dict[str, Any], version: int) -> dict[str, Any]:
    """The members of a document of any version, as the current one has them."""
    return members if version == FORMAT_VERSION else EARLIER_VALUES | members
