"""The options of the use cases. Each is None until it is given; its description states the default."""

from typing import Self

from pydantic import Field, model_validator

from app.core.decomposition import Scaling
from app.core.selection import Rule
from app.model.model import Missing
from app.options import Name, Options
from app.tables.options import MarkerOptions, ReadOptions


class FitOptions(MarkerOptions):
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
    selection: Rule | None = Field(default=None, description="Let this rule choose how many components to keep.")
    scaling: Scaling | None = Field(
        default=None,
        description="After centring, divide by: standard, the sd over n; standard_sample, the sd over n − 1; pareto, "
        "the root of that; or none. standard if not given.",
    )
    whiten: bool | None = Field(default=None, description="Give the scores unit variance. False if not given.")
    feature_columns: list[Name] | None = Field(
        default=None, description="The columns to analyse, in this order. Every column of numbers if not given."
    )
    label_columns: list[Name] | None = Field(
        default=None, description="More columns to carry through to results without analysing them."
    )
    missing: Missing | None = Field(
        default=None,
        description="For a missing value: error, drop its row, or fill in the column's mean. error if not given.",
    )
    description: str | None = Field(default=None, max_length=1000, description="Free text to keep with the model.")

    @model_validator(mode="after")
    def _one_way_to_count(self) -> Self:
        given = [name for name in ("n_components", "variance_threshold", "selection") if getattr(self, name)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each choose the number of components. Send only one")
        return self


class FitTableOptions(ReadOptions, FitOptions):
    pass


class ApplyOptions(ReadOptions):
    label_columns: list[Name] | None = Field(
        default=None, description="Columns to carry through to the result, besides the model's own label columns."
    )
    missing: Missing | None = Field(
        default=None,
        description="For a row with a missing value: error, drop for a row of nulls, or mean to fill in the training "
        "mean. The model's own if not given.",
    )


class FirstComponents(Options):
    n_components: int | None = Field(
        default=None, ge=1, le=2**31, description="Use only the first few components. All the model's if not given."
    )


class TransformOptions(ApplyOptions, FirstComponents):
    pass


class AnomalyOptions(ApplyOptions):
    alpha: float | None = Field(
        default=None,
        ge=1e-15,
        lt=1,
        description="How often each statistic passes its limit by chance. 0.01 if not given.",
    )
    t2_limit: float | None = Field(default=None, gt=0, description="Your own limit for T², in place of alpha's.")
    q_limit: float | None = Field(default=None, gt=0, description="Your own limit for Q, in place of alpha's.")
