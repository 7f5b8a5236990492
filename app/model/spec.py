"""The fit options, each declared once. Its schema, default, inheritance and stored name follow from that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, Field, model_validator

from app.core.decomposition import Scaling
from app.core.selection import DEFAULT_THRESHOLD, Rule
from app.errors import InvalidInput, clip
from app.model.steps import Preprocessing
from app.options import AS_TEXT, NA_VALUES, Marker, Name, Options

Missing = Literal["error", "drop", "mean", "estimate"]
Tag = Annotated[str, Field(min_length=1, max_length=100), AS_TEXT]


def _steps(text: str) -> str:
    Preprocessing.parse(text)
    return text


Preprocess = Annotated[str, AfterValidator(_steps)]


# From an option's name, its value in each parent and the value that was sent (None if none was), to a child's value.
Inheritance = Callable[[str, list[Any], Any], Any]

_WAYS_TO_COUNT = ("n_components", "variance_threshold", "selection")


def from_first(name: str, inherited: list[Any], sent: Any) -> Any:
    return inherited[0] if sent is None else sent


def from_all(name: str, inherited: list[Any], sent: Any) -> Any:
    return list(dict.fromkeys(chain(*inherited, sent or ())))


def from_none(name: str, inherited: list[Any], sent: Any) -> Any:
    return sent


def unchangeable(name: str, inherited: list[Any], sent: Any) -> Any:
    """For an option that decided what the summary holds."""
    first = inherited[0]
    for value in inherited if sent is None else [*inherited, sent]:
        if set(value) != set(first) if isinstance(value, list) else value != first:
            detail = f"{name} is {_shown(first)} in the first model, and cannot also be {_shown(value)}."
            raise InvalidInput("conflicting_options", f"{detail} To change it, fit the rows again.")
    return first


def least_precise(name: str, inherited: list[Any], sent: Any) -> Any:
    return unchangeable(name, ["single"], sent) if "single" in inherited else from_first(name, inherited, sent)


@dataclass(frozen=True)
class Stored:
    """A field's name in stored and exported documents, which never changes; and how a child model comes by it."""

    key: str
    inherit: Inheritance = from_first


class Spec(Options):
    """In a request, the options as they were sent. In a model, as they were settled by the table and the parents."""

    na_values: Annotated[list[Marker], Stored("na_values", from_all)] = NA_VALUES
    n_components: Annotated[int | None, Stored("requested_components")] = Field(
        default=None, ge=1, le=2**31, description="Keep this many components; at most min(rows − 1, columns)."
    )
    variance_threshold: Annotated[float | None, Stored("variance_threshold")] = Field(
        default=None,
        gt=0,
        le=1,
        description="Keep the fewest components that hold this share of the variance. "
        "0.95 if none of n_components, variance_threshold and selection is given.",
    )
    selection: Annotated[Rule | None, Stored("selection")] = Field(
        default=None, description="Let this rule choose how many components to keep."
    )
    scaling: Annotated[Scaling, Stored("scaling")] = Field(
        default="standard",
        description="After centring, divide by: standard, the sd over n; standard_sample, the sd over n − 1; pareto, "
        "the root of that; or none. standard if not given.",
    )
    whiten: Annotated[bool, Stored("whiten")] = Field(
        default=False, description="Give the scores unit variance. False if not given."
    )
    label_columns: Annotated[list[Name], Stored("label_columns", from_all)] = Field(
        default=[], description="More columns to carry through to results without analysing them."
    )
    missing: Annotated[Missing, Stored("missing")] = Field(
        default="error",
        description="For a missing value: error, drop its row, fill in the column's mean, or estimate it from the "
        "row's other columns. error if not given.",
    )
    description: Annotated[str | None, Stored("description")] = Field(
        default=None, max_length=1000, description="Free text to keep with the model."
    )
    center: Annotated[bool, Stored("center")] = Field(
        default=True,
        description="False keeps the origin and scales nothing, which suits a search of embeddings. True if not given.",
    )
    vector_column: Annotated[Name | None, Stored("vector_column", unchangeable)] = Field(
        default=None,
        description="The column whose cells are the vectors to analyse. If not given, one is taken when it is longer "
        "than the columns of numbers are many.",
    )
    categorical_columns: Annotated[list[Name], Stored("categorical_columns", unchangeable)] = Field(
        default=[], description="Columns of categories to analyse too, through an indicator for each level."
    )
    weight_column: Annotated[Name | None, Stored("weight_column", unchangeable)] = Field(
        default=None, description="Rows count in proportion to this column. A weight of 0 drops its row."
    )
    preprocess: Annotated[Preprocess, Stored("preprocess", unchangeable)] = Field(
        default="none",
        description="Before all else: log1p of each value, or snv, each row to mean 0 and sd 1. none if not given.",
    )
    outliers: Annotated[Literal["keep", "drop"], Stored("outliers")] = Field(
        default="keep", description="drop leaves out rows that lie far from the rest. keep if not given."
    )
    solver: Annotated[Literal["exact", "truncated"], Stored("solver")] = Field(
        default="exact",
        description="truncated finds only the first n_components, of a table of any shape, and its model cannot grow. "
        "If not given: exact, unless the table is too large for that.",
    )
    precision: Annotated[Literal["double", "single"], Stored("precision", least_precise)] = Field(
        default="double",
        description="single multiplies in float32: quicker, with eigenvalues good to 1e-6 of the first. "
        "double if not given.",
    )
    tags: Annotated[list[Tag], Stored("tags")] = Field(
        default=[], max_length=20, description="Words to find the model by."
    )
    ttl_seconds: Annotated[int | None, Stored("ttl_seconds", from_none)] = Field(
        default=None,
        ge=1,
        le=10**10,
        description="Delete the model after this long, as soon as no alias names it. Never if not given.",
    )

    @model_validator(mode="after")
    def _one_way_to_count(self) -> Self:
        if len(given := [name for name in _WAYS_TO_COUNT if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the number of components. Send only one")
        return self


class FitOptions(Spec):
    """A model has no use for this one: its encoder lists the columns."""

    feature_columns: list[Name] = Field(
        default=[], description="The columns to analyse, in this order. Every column of numbers if not given."
    )


@cache
def stored_fields(kind: type[BaseModel]) -> dict[str, Stored]:
    """Each field's declaration, by its name. A field that lacks one is an error as soon as the service starts."""
    return {
        name: next(item for item in field.metadata if isinstance(item, Stored))
        for name, field in kind.model_fields.items()
    }


def settle(options: Spec, parents: Sequence[Spec] = ()) -> Spec:
    """A new model's options: those that were sent, then its parents', then the defaults."""
    sent = {name: getattr(options, name) for name in options.model_fields_set & Spec.model_fields.keys()}
    values = {
        name: stored.inherit(name, [getattr(parent, name) for parent in parents], sent.get(name))
        for name, stored in stored_fields(Spec).items()
        if parents
    } or sent.copy()
    if any(map(sent.get, _WAYS_TO_COUNT)):  # they are one choice, so any of them replaces all three
        values |= {name: sent.get(name) for name in _WAYS_TO_COUNT}
    elif not parents:
        values["variance_threshold"] = DEFAULT_THRESHOLD
    if values.get("center") is False and "scaling" not in sent:
        values["scaling"] = "none"
    spec = Spec.model_construct(**values)
    check_compatible(spec)
    return spec


def check_compatible(spec: Spec) -> None:
    uncentred, truncated = not spec.center, spec.solver == "truncated"
    clashes = {
        ("center", "scaling"): uncentred and spec.scaling != "none",
        ("center", "categorical_columns"): uncentred and spec.categorical_columns,
        ("center", "selection"): uncentred and spec.selection in ("parallel", "mle"),
        ("preprocess", "missing"): spec.missing in ("mean", "estimate")
        and Preprocessing.parse(spec.preprocess).needs_whole_row,
        ("solver", "outliers"): truncated and spec.outliers == "drop",
        ("solver", "missing"): truncated and spec.missing == "estimate",
    }
    for names in filter(clashes.get, clashes):
        one, other = (f"{name}={_shown(getattr(spec, name))}" for name in names)
        raise InvalidInput("conflicting_options", f"{one} and {other} cannot go together. Change one of them.")
    if truncated and not spec.n_components:
        detail = "solver=truncated finds a set number of components, and not by variance_threshold or selection."
        raise InvalidInput("conflicting_options", f"{detail} Send n_components.")
    if spec.weight_column and spec.weight_column in spec.categorical_columns:
        raise InvalidInput(
            "conflicting_options", "weight_column is among the categorical_columns. Choose one role for it."
        )


def _shown(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(value) or None
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else clip(str(value))
