"""How much of the variance each component holds."""

from dataclasses import dataclass

from pydantic import Field

from app.core.loadings import axis_uncertainty
from app.core.pca import component_names
from app.core.selection import DEFAULT_THRESHOLD
from app.errors import Notice
from app.model.model import Model
from app.options import Options
from app.service.arrays import Numbers
from app.tables.writers import to_csv

_LISTS = ("explained_variance", "explained_variance_ratio", "cumulative_variance_ratio", "singular_values")


class VarianceOptions(Options):
    variance_threshold: float | None = Field(
        default=None,
        gt=0,
        le=1,
        description="The share of the variance to reach. The model's if not given, or else 0.95.",
    )


@dataclass
class VarianceReport:
    """The lists cover every component, kept or not; in a model that has no summary, only the kept ones.

    They are of the principal components, before any rotation. `axis_uncertainty_degrees` covers those that are kept:
    about how far another sample would turn each. From 20°, a component should not be read alone.
    """

    model_id: str
    n_components: int
    total_variance: float
    retained_variance_ratio: float
    explained_variance: Numbers
    explained_variance_ratio: Numbers
    cumulative_variance_ratio: Numbers
    singular_values: Numbers
    variance_threshold: float
    n_components_for_threshold: int | None
    elbow: int | None
    axis_uncertainty_degrees: Numbers
    warnings: list[Notice]

    def as_csv(self) -> bytes:
        names = component_names(len(self.explained_variance))
        return to_csv(["component", *_LISTS], zip(names, *(getattr(self, name) for name in _LISTS), strict=True))


def variance_report(model: Model, options: VarianceOptions) -> VarianceReport:
    pca, threshold = model.pca, options.variance_threshold or model.spec.variance_threshold or DEFAULT_THRESHOLD
    warnings = []
    if not model.growable:
        message = "The model has no summary, so only its own components are known: not the elbow, nor those after them."
        warnings.append(Notice("no_summary", message))
    if not pca.center:
        message = "The model is not centred, so these are shares of the rows' squared length, the mean's part included."
        warnings.append(Notice("uncentered", message))
    lists = pca.eigenvalues, pca.ratios, pca.cumulative_ratios, pca.singular_values
    shares = pca.total_variance, pca.retained_ratio
    counts = model.components_for(threshold), model.elbow
    angles = axis_uncertainty(pca)
    return VarianceReport(model.id, pca.n_components, *shares, *lists, threshold, *counts, angles, warnings)
