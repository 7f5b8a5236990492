"""A model as it is kept: the PCA, and the facts of how it came to be."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from app.core.decomposition import Scaling
from app.core.fitting import Recipe
from app.core.pca import PCA
from app.core.selection import Rule
from app.errors import Notice

Missing = Literal["error", "drop", "mean"]
ModelId = Annotated[str, Field(pattern=r"^m_[0-9a-f]{24}$")]
Count = Annotated[int, Field(ge=0, lt=2**53)]


class Facts(BaseModel):
    """Everything about a model but its arrays."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    id: ModelId
    created_at: str = Field(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ$")
    description: str | None = Field(default=None, max_length=1000)
    parents: list[ModelId]
    n_samples: Count
    n_rows_dropped: Count
    n_values_filled: Count
    columns: list[str]
    label_columns: list[str]
    unnamed_width: Count | None = Field(default=None, description="The training table's width, if it had no names.")
    requested_components: Count | None = Field(default=None, description="The n_components that was asked for, if any.")
    variance_threshold: float | None = Field(default=None, gt=0, le=1)
    selection: Rule | None = None
    scaling: Scaling
    whiten: bool
    missing: Missing
    na_values: list[str]
    warnings: list[Notice]

    @property
    def recipe(self) -> Recipe:
        return Recipe(
            n_components=self.requested_components,
            selection=self.selection,
            variance_threshold=self.variance_threshold,
            scaling=self.scaling,
            whiten=self.whiten,
        )


@dataclass(frozen=True, eq=False)
class Model:
    facts: Facts
    pca: PCA

    @property
    def id(self) -> str:
        return self.facts.id

    @property
    def overview(self) -> dict[str, Any]:
        """What a list shows: every single value, and none of the lists."""
        shown = ("id", "created_at", "description", "n_samples", "n_rows_dropped", "variance_threshold", "selection")
        return {name: getattr(self.facts, name) for name in (*shown, "scaling", "whiten", "missing")} | {
            "n_features": len(self.facts.columns),
            "n_components": self.pca.n_components,
            "retained_variance_ratio": self.pca.retained_ratio,
        }
