"""The service as a step of a scikit-learn pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pca_client._client import Client
from pca_client._connection import Secret
from pca_client._model import Model

_WEEK = 7 * 24 * 3600


class RemotePCA(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """PCA by the service at `url`. Unlike scikit-learn's, it standardises the columns unless `scaling="none"`.

    The parameters are the service's fit options, and `options` holds any others. A search fits many models, so each
    expires after `ttl_seconds`. To keep one, give None or point an alias at `model_id_`.
    """

    def __init__(
        self,
        url: str,
        n_components: float | str | None = None,
        *,
        api_key: str | None = None,
        variance_threshold: float | None = None,
        selection: str | None = None,
        scaling: str | None = None,
        whiten: bool | None = None,
        center: bool | None = None,
        missing: str | None = None,
        feature_columns: Sequence[str] | None = None,
        categorical_columns: Sequence[str] | None = None,
        tags: Sequence[str] | None = None,
        ttl_seconds: int | None = _WEEK,
        options: Mapping[str, Any] | None = None,
    ) -> None:
        self.url = url
        self.n_components = n_components
        self.api_key = api_key
        self.variance_threshold = variance_threshold
        self.selection = selection
        self.scaling = scaling
        self.whiten = whiten
        self.center = center
        self.missing = missing
        self.feature_columns = feature_columns
        self.categorical_columns = categorical_columns
        self.tags = tags
        self.ttl_seconds = ttl_seconds
        self.options = options

    def fit(self, X: Any, y: object = None) -> Self:
        """Raises ValueError if the service took a column for a label, as it does text and a column called `id`."""
        options = self.get_params(deep=False)
        with Client(options.pop("url"), options.pop("api_key")) as client:
            options |= options.pop("options") or {}
            if isinstance(count := self.n_components, str | float):  # as in scikit-learn: "mle", or a share to keep
                options |= {
                    "n_components": None,
                    "selection" if isinstance(count, str) else "variance_threshold": count,
                }
            model = client.fit(X, **options)
            if left_out := _unanalysed(model, options):
                model.delete()
                raise ValueError(
                    f"The service did not analyse {', '.join(map(repr, left_out))}. Drop such columns, or name those "
                    "to analyse in feature_columns (numbers) and categorical_columns (text)."
                )
        validate_data(self, X, skip_check_array=True)
        self._info = model.info
        self.model_id_, self.n_components_ = model.id, model.n_components
        self.explained_variance_ = np.array(model.explained_variance)
        self.explained_variance_ratio_ = np.array(model.explained_variance_ratio)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        validate_data(self, X, skip_check_array=True, reset=False)
        return self._call("transform", X)

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._call("inverse_transform", np.asarray(X))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        check_is_fitted(self)
        return np.array([f"PC{number}" for number in range(1, self.n_components_ + 1)], object)

    def __setattr__(self, name: str, value: object) -> None:
        """scikit-learn prints an estimator from `get_params`, so the key itself must not show."""
        super().__setattr__(name, Secret(value) if name == "api_key" and isinstance(value, str) else value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing not in (None, "error")
        return tags

    def _call(self, method: str, table: object) -> NDArray[np.float64]:
        """Each call has its own connection, so the estimator holds nothing to close or to share across a fork."""
        with Client(self.url, self.api_key) as client:
            answer: NDArray[np.float64] = getattr(Model(client._connection, self._info), method)(table, format="npy")
        return answer


def _unanalysed(model: Model, options: Mapping[str, Any]) -> list[str]:
    """The model's labels, but for those that an option asked for."""
    if options["feature_columns"] is not None and len(options["feature_columns"]):
        return []
    asked = {*model.categorical_columns, model.weight_column, *map(str, np.ravel(options.get("label_columns", [])))}
    return [name for name in model.label_columns if name not in asked]
