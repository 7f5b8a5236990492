"""A model: what happened, under which options, how rows are encoded, and the PCA itself."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self, get_origin

from pydantic import BaseModel, ConfigDict, Field

from app.core.arrays import Vector
from app.core.fitting import Recipe
from app.core.pca import PCA
from app.core.regression import Regression
from app.core.selection import count_by_threshold, elbow
from app.core.summary import Summary
from app.errors import Notice
from app.model.encoder import Encoder
from app.model.held_out import HeldOutLimits
from app.model.spec import Spec

Count = Annotated[int, Field(ge=0, lt=2**53)]

# The options that a Model shows as they are; n_components shows the number that is kept.
SHOWN_OPTIONS = [name for name in Spec.model_fields if name != "n_components"]
LISTED_OPTIONS = [
    name for name in SHOWN_OPTIONS if get_origin(Spec.model_fields[name].annotation) is not list or name == "tags"
]


class CalibratedLimits(BaseModel):
    """Limits for T² and Q that were set from `n_rows` normal rows. `q` is null if no variance is left out."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    false_alarm_rate: float = Field(gt=0, lt=1)
    t2: float = Field(ge=0)
    q: float | None = Field(default=None, ge=0)
    n_rows: Count

    @property
    def alpha(self) -> float:
        """Each statistic's share of the rate."""
        return self.false_alarm_rate / (1 if self.q is None else 2)


class Record(BaseModel):
    """How a model came to be. It has no id or time until it is fitted."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    id: str = ""
    created_at: str = ""
    expires_at: str | None = None
    parents: list[str] = []
    roots: list[str] = []  # of itself and its ancestors, those fitted from rows alone; empty if it is not known
    count_chosen: bool = False  # by a request, its own or an ancestor's, and not by a default
    n_rows_dropped: int = 0
    n_values_filled: int = 0
    unnamed_width: int | None = None  # the training table's width, if it had no names
    sheet: str | None = None  # of the workbook that it was fitted on
    percent_columns: list[str] | None = None  # that were written like 34%; None where that is not known
    summary_rows: list[str] = []  # a hash of each row of totals that the fit left out
    limits: CalibratedLimits | None = None
    held_out_limits: HeldOutLimits | None = None  # None before format 3, and for a model imported from its parameters
    warnings: list[Notice] = []

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def warned(self, *notices: Notice) -> Self:
        return self.changed(warnings=[*self.warnings, *notices])


@dataclass(frozen=True, eq=False)
class Draft:
    """All of a model that is known before its rows are summarised."""

    record: Record
    spec: Spec
    encoder: Encoder

    @property
    def columns(self) -> list[str]:
        return self.encoder.columns

    @property
    def recipe(self) -> Recipe:
        spec, levels = self.spec, self.encoder.levels
        return Recipe(
            n_components=spec.n_components,
            selection=None if spec.selection == "cross_validation" else spec.selection,
            variance_threshold=spec.variance_threshold,
            scaling=spec.scaling,
            whiten=spec.whiten,
            center=spec.center,
            indicators=sum(map(len, levels.values())),
            variables=len(levels),
            single=spec.precision == "single",
        )

    def analysed_part(self, joint: Summary) -> Summary:
        """A summary without the target's columns."""
        return joint.select(range(len(self.columns))) if self.encoder.target else joint

    def warned(self, *notices: Notice) -> Self:
        return replace(self, record=self.record.warned(*notices))


@dataclass(frozen=True, eq=False)
class Model(Draft):
    pca: PCA
    # The columns' means and sds, where the PCA's own are not those because it is uncentred.
    marginals: tuple[Vector, Vector] | None = None
    regression: Regression | None = None

    @property
    def id(self) -> str:
        return self.record.id

    @property
    def growable(self) -> bool:
        """Whether it has a summary, which truncated and imported models lack."""
        return not self.pca.is_partial

    @property
    def mean_and_std(self) -> tuple[Vector, Vector]:
        return self.marginals or (self.pca.mean, self.pca.std)

    @property
    def most_components(self) -> int:
        """That the table could give. A category's indicators sum to 1, so it adds one fewer than it has levels."""
        pca = self.pca
        return max(min(pca.n_samples - pca.center, len(pca.mean) - len(self.encoder.levels)), pca.n_components)

    @property
    def elbow(self) -> int | None:
        """None without a summary, since the later eigenvalues are then unknown."""
        count = min(self.most_components, int(self.pca.varies.sum()))
        return elbow(self.pca.eigenvalues[:count]) if self.growable else None

    def components_for(self, threshold: float) -> int | None:
        """The fewest that hold this share of the variance; None if the known ones do not."""
        if self.growable:
            return count_by_threshold(self.pca.eigenvalues, threshold)
        return next((count for count, share in enumerate(self.pca.cumulative_ratios, 1) if share >= threshold), None)

    @property
    def overview(self) -> dict[str, Any]:
        """What a list shows."""
        return {
            **{name: getattr(self.record, name) for name in ("id", "created_at", "expires_at", "n_rows_dropped")},
            "n_samples": self.pca.n_samples,
            "n_features": len(self.columns),
            "n_components": self.pca.n_components,
            "retained_variance_ratio": self.pca.retained_ratio,
            "growable": self.growable,
            **{name: getattr(self.spec, name) for name in LISTED_OPTIONS},
        }
