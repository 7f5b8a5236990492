"""The service as a step of a scikit-learn pipeline."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pca_client._client import Client
from pca_client._connection import Secret
from pca_client._display import component_names
from pca_client._errors import PCAError
from pca_client._model import Model

_WEEK = 7 * 24 * 3600
_SMALL_SUMMARY_CELLS = 1 << 18
_NOT_FEATURES = "categorical_columns", "label_columns", "ignore_columns", "weight_column", "target_column"


class _InvalidData(PCAError, ValueError):
    """scikit-learn's callers expect a ValueError for a table or a parameter that cannot be used."""


class RemotePCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """PCA by the service at `url`. Unlike scikit-learn's, it standardises the columns unless `scaling="none"`.

    The parameters are the service's fit options, and `options` holds any others. A search fits many models, so each
    expires after `ttl_seconds`. The estimator keeps a copy of its own, and imports it again if it is gone.
    """

    def __init__(
        self,
        url: str,
        n_components: float | str | None = None,
        *,
        api_key: str | Secret | None = None,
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
        """Every row and column is analysed as it stands, unless an option gives it another role."""
        X, options = self._checked(X, reset=True), self._fit_options()
        if hasattr(X, "columns") and options["feature_columns"] is None and not options.get("vector_column"):
            others = {str(name) for option in _NOT_FEATURES for name in _listed(options.get(option))}
            names = getattr(X, "column_names", X.columns)
            options["feature_columns"] = [name for name in map(str, names) if name not in others]
        with self._client() as client:
            model = client.fit(X, **options)
            parts, total = model.components(), sum(model.explained_variance) / model.retained_variance_ratio
        self._info = model.info
        self._export: bytes | None = None
        self.model_id_, self.n_components_, self.n_samples_ = model.id, model.n_components, model.n_samples
        self.components_, self.mean_, self.scale_ = (np.array(parts[name]) for name in ("components", "mean", "scale"))
        self.explained_variance_ = np.array(model.explained_variance)
        self.explained_variance_ratio_ = np.array(model.explained_variance_ratio)
        self.singular_values_ = np.sqrt(self.explained_variance_ * (model.n_samples - 1))
        rank, left_over = min(model.n_samples, len(model.columns)), max(total - self.explained_variance_.sum(), 0)
        self.noise_variance_ = left_over / (rank - model.n_components) if rank > model.n_components else 0.0
        if rank * len(model.columns) <= _SMALL_SUMMARY_CELLS:  # a larger one is fetched only for a pickle
            self._keep_export()
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._call("transform", self._checked(X, reset=False))

    def inverse_transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self._call("inverse_transform", np.asarray(X))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        super().get_feature_names_out(input_features)  # which checks them
        return np.array(component_names(self._info), object)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def __getstate__(self) -> dict[str, Any]:
        if hasattr(self, "_info") and not self._export:
            self._keep_export()
        return dict(super().__getstate__())

    def __setattr__(self, name: str, value: object) -> None:
        """scikit-learn prints an estimator from `get_params`, so the key itself must not show."""
        super().__setattr__(name, Secret(value) if name == "api_key" and isinstance(value, str) else value)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self._fit_options()["missing"] not in (None, "error")
        return tags

    def _checked(self, X: Any, *, reset: bool) -> Any:
        """A frame goes as it is, since it may hold categories."""
        return validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=hasattr(X, "columns"),
            accept_sparse=["csr", "csc"],
            dtype=[np.float64, np.float32],
            ensure_all_finite=not self.__sklearn_tags__().input_tags.allow_nan,
            ensure_min_samples=2 if reset else 1,
        )

    def _fit_options(self) -> dict[str, Any]:
        options: dict[str, Any] = {"checks": "warn"} | self.get_params(deep=False) | dict(self.options or {})
        if isinstance(
            count := self.n_components, str | float | np.floating
        ):  # as in scikit-learn: "mle", or a share to keep
            options |= {"n_components": None, "selection" if isinstance(count, str) else "variance_threshold": count}
        return {name: value for name, value in options.items() if name not in ("url", "api_key", "options")}

    @contextlib.contextmanager
    def _client(self) -> Iterator[Client]:
        """Each call has its own connection, so the estimator holds nothing to close or to share across a fork."""
        try:
            with Client(self.url, self.api_key) as client:
                yield client
        except PCAError as error:
            if error.status != 422:
                raise
            raise _InvalidData(*error.args) from None

    def _keep_export(self) -> None:
        with self._client() as client:
            self._export = client._connection.send("GET", "models", self.model_id_, "export").content

    def _call(self, method: str, table: object) -> NDArray[np.float64]:
        with self._client() as client:
            call = getattr(Model(client._connection, self._info), method)
            try:
                return np.asarray(call(table, format="npy"))
            except PCAError as error:
                if error.code != "model_not_found" or not self._export:
                    raise
            client.import_model(self._export)
            return np.asarray(call(table, format="npy"))


def _listed(names: Any) -> list[Any]:
    return [] if names is None else [names] if isinstance(names, str | int) else list(names)
