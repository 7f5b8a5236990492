"""The fit options, each declared once. Its schema, default and inheritance follow from that."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from app.core.fitting import Scaling
from app.core.loadings import Rotation
from app.core.selection import DEFAULT_THRESHOLD, Rule
from app.errors import InvalidInput, Remedy, clip, remedy
from app.model.steps import USAGE, Preprocessing
from app.names import folded
from app.options import AS_TEXT, NA_VALUES, Marker, Name, Options

Missing = Literal["error", "drop", "mean", "estimate"]
MISSING_REMEDIES = {
    "estimate": remedy("Estimate missing values from the other columns", missing="estimate"),
    "mean": remedy("Fill missing values with the column's mean", missing="mean"),
    "drop": remedy("Leave out the rows that have missing values", missing="drop"),
}
Selection = Literal[Rule, "cross_validation"]
Tag = Annotated[str, Field(min_length=1, max_length=100), AS_TEXT]


def _steps(text: str) -> str:
    Preprocessing.parse(text)
    return "".join(text.split())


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
    """For an option that decided what the summary holds. A name may be sent in another case, as to a fit."""
    first = inherited[0]
    others = [value for value in inherited if _as_set(value) != _as_set(first)]
    if sent is not None and {*map(folded, _as_set(sent))} != {*map(folded, _as_set(first))}:
        others.append(sent)
    if others:
        detail = f"{name} is {_shown(first)} in the first model, and cannot also be {_shown(others[0])}."
        raise InvalidInput("conflicting_options", f"{detail} To change it, fit the rows again.")
    return first


def same_levels(name: str, inherited: list[Any], sent: Any) -> Any:
    """Levels that were joined cannot be parted, and those that were kept apart cannot be joined."""
    if len({value is False for value in (inherited if sent is None else [*inherited, sent])}) > 1:
        detail = f"{name}=false joins levels for good, so a model has it only if all its parents do."
        raise InvalidInput("conflicting_options", f"{detail} To change it, fit the rows again.")
    return from_first(name, inherited, sent)


def least_precise(name: str, inherited: list[Any], sent: Any) -> Any:
    return unchangeable(name, ["single"], sent) if "single" in inherited else from_first(name, inherited, sent)


@dataclass(frozen=True)
class Inherited:
    """Marks an option that a child does not simply take from its first parent."""

    rule: Inheritance


class Spec(Options):
    """In a request, the options as they were sent. In a model, as they were settled by the table and the parents."""

    na_values: Annotated[list[Marker], Inherited(from_all)] = NA_VALUES
    n_components: int | None = Field(
        default=None, ge=1, le=2**31, description="Keep this many components; at most min(rows − 1, columns)."
    )
    variance_threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="Keep the fewest components that hold this share of the variance. "
        "0.95 if none of n_components, variance_threshold and selection is given.",
    )
    selection: Selection | None = Field(
        default=None,
        description="Let this rule choose how many components to keep. With no other choice, a target_column takes "
        "cross_validation, and a rotation parallel.",
    )
    scaling: Scaling = Field(
        default="standard",
        description="After centring, divide by: standard, the sd over n; standard_sample, the sd over n − 1; pareto, "
        "the root of that; or none. standard if not given.",
    )
    whiten: bool = Field(default=False, description="Give the scores unit variance. False if not given.")
    label_columns: Annotated[list[Name], Inherited(from_all)] = Field(
        default=[], description="More columns to carry through to results without analysing them."
    )
    missing: Missing = Field(
        default="error",
        description="For a missing value: error, drop its row, fill in the column's mean, or estimate it from the "
        "row's other columns. error if not given.",
    )
    description: str | None = Field(default=None, max_length=1000, description="Free text to keep with the model.")
    center: bool = Field(
        default=True,
        description="False keeps the origin and scales nothing, which suits a search of embeddings. If not "
        "given: false for a vector column, unless another option needs centring, and otherwise true.",
    )
    vector_column: Annotated[Name | None, Inherited(unchangeable)] = Field(
        default=None,
        description="The column whose cells are the vectors to analyse. If not given, one is taken when it is longer "
        "than the columns of numbers are many.",
    )
    categorical_columns: Annotated[list[Name], Inherited(unchangeable)] = Field(
        default=[], description="Columns of categories to analyse too, through an indicator for each level."
    )
    weight_column: Annotated[Name | None, Inherited(unchangeable)] = Field(
        default=None, description="Rows count in proportion to this column. A weight of 0 drops its row."
    )
    preprocess: Annotated[Preprocess, Inherited(unchangeable)] = Field(
        default="none",
        description=f"Steps to put each row through first, in order and separated by commas: {USAGE}. "
        "none if not given.",
    )
    most_variable: Annotated[int | None, Inherited(unchangeable)] = Field(
        default=None,
        ge=1,
        le=2**31,
        description="Analyse only this many columns of numbers: those of greatest variance after preprocess.",
    )
    target_column: Annotated[Name | None, Inherited(unchangeable)] = Field(
        default=None,
        description="A column to predict from the components: numbers by regression, and text, or a column also in "
        "categorical_columns, by discriminant analysis.",
    )
    rotation: Rotation = Field(
        default="none",
        description="Rotate the components, so that each has a few columns of its own. The scores are then RC1, RC2 "
        "and so on, of variance 1. none if not given.",
    )
    match_case: Annotated[bool | None, Inherited(same_levels)] = Field(
        default=None,
        description="For levels that differ only in case: true keeps them apart, and false joins them, in lower case. "
        "They are refused if not given.",
    )
    checks: Literal["error", "warn"] = Field(
        default="error",
        description="warn fits the table as it stands, even with rows of totals, a row counter or codes such as -999. "
        "error if not given, which leaves those out or refuses.",
    )
    outliers: Literal["keep", "drop"] = Field(
        default="keep", description="drop leaves out rows that lie far from the rest. keep if not given."
    )
    solver: Literal["exact", "truncated"] = Field(
        default="exact",
        description="truncated finds only the first n_components, of a table of any shape, and its model cannot grow. "
        "If not given: exact, unless the table is too large for that.",
    )
    precision: Annotated[Literal["double", "single"], Inherited(least_precise)] = Field(
        default="double",
        description="single multiplies in float32: quicker, with eigenvalues good to 1e-6 of the first. "
        "double if not given.",
    )
    tags: list[Tag] = Field(default=[], max_length=20, description="Words to find the model by.")
    ttl_seconds: Annotated[int | None, Inherited(from_none)] = Field(
        default=None,
        ge=1,
        le=10**10,
        description="Delete the model after this long, as soon as no alias names it. Never if not given.",
    )

    @property
    def chooses_count(self) -> bool:
        return any(getattr(self, name) for name in _WAYS_TO_COUNT)

    @property
    def categories(self) -> list[str]:
        """The categorical columns that are analysed."""
        return [name for name in self.categorical_columns if name != self.target_column]

    @model_validator(mode="after")
    def _one_way_to_count(self) -> Self:
        if len(given := [name for name in _WAYS_TO_COUNT if getattr(self, name)]) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the number of components. Choose one")
        return self


class FitOptions(Spec):
    """A model has no use for this one: its encoder lists the columns."""

    feature_columns: list[Name] = Field(
        default=[], description="The columns to analyse, in this order. Every column of numbers if not given."
    )


def settle(options: Spec, parents: Sequence[Spec] = ()) -> Spec:
    """A new model's options: those that were sent, then its parents', then the defaults."""
    sent = {name: getattr(options, name) for name in options.model_fields_set & Spec.model_fields.keys()}
    if parents and parents[0].target_column in parents[0].categorical_columns and "categorical_columns" in sent:
        sent["categorical_columns"] = [*sent["categorical_columns"], parents[0].target_column]  # as its text implied
    values = {
        name: _inheritance_of(name)(name, [getattr(parent, name) for parent in parents], sent.get(name))
        for name in Spec.model_fields
        if parents
    } or sent.copy()
    if options.chooses_count:  # they are one choice, so any of them replaces all three
        values |= {name: sent.get(name) for name in _WAYS_TO_COUNT}
    elif not parents:
        values |= (
            {"selection": "cross_validation"} if options.target_column else {"variance_threshold": DEFAULT_THRESHOLD}
        )
    if values.get("center") is False and "scaling" not in sent:
        values["scaling"] = "none"
    spec = Spec.model_construct(**values)
    check_compatible(spec)
    return spec


def check_compatible(spec: Spec) -> None:
    for one, other, remedies in clashes(spec):
        first, second = (f"{name}={_shown(getattr(spec, name))}" for name in (one, other))
        raise InvalidInput("conflicting_options", f"{first} and {second} cannot go together.", remedies=remedies)


def clashes(spec: Spec) -> Iterator[tuple[str, str, list[Remedy]]]:
    """Pairs of options whose values cannot go together, each with the ways out."""
    if not spec.center:
        centre = remedy("Centre the columns", center=True)
        if spec.scaling != "none":
            yield "center", "scaling", [remedy("Leave the columns unscaled", scaling="none"), centre]
        if spec.categories:
            yield "center", "categorical_columns", [centre]
        if spec.selection in ("parallel", "mle"):
            yield "center", "selection", [centre]
    if spec.missing in ("mean", "estimate") and Preprocessing.parse(spec.preprocess).needs_whole_row:
        yield "preprocess", "missing", [MISSING_REMEDIES["drop"]]
    if spec.solver == "truncated":
        if spec.outliers == "drop":
            yield "solver", "outliers", [remedy("Keep every row", outliers="keep")]
        if spec.missing == "estimate":
            yield "solver", "missing", [MISSING_REMEDIES["mean"]]
        if spec.target_column:
            yield "solver", "target_column", [remedy("Use the exact solver", solver="exact")]
        if spec.variance_threshold == DEFAULT_THRESHOLD:
            yield "solver", "n_components", [remedy("Find 10 components", n_components=10)]
        elif not spec.n_components:
            yield "solver", "selection" if spec.selection else "variance_threshold", []
    if spec.weight_column in spec.categorical_columns:
        yield "weight_column", "categorical_columns", []
    if spec.target_column and spec.target_column == spec.weight_column:
        yield "weight_column", "target_column", []
    if spec.selection == "cross_validation" and not spec.target_column:
        yield "selection", "target_column", []


def _inheritance_of(name: str) -> Inheritance:
    return next((mark.rule for mark in Spec.model_fields[name].metadata if isinstance(mark, Inherited)), from_first)


def _as_set(value: object) -> set[str]:
    return {*value} if isinstance(value, list) else {f"{value}"} if value else set()


def _shown(value: object) -> str:
    if isinstance(value, list):
        value = ", ".join(value) or None
    return "unset" if value is None else str(value).lower() if isinstance(value, bool) else clip(str(value))
