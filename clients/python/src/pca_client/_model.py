"""A stored model, and what can be asked of it."""

import os
from collections.abc import Mapping
from typing import Any, Protocol, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from pca_client._connection import Connection
from pca_client._errors import warn
from pca_client._tables import Packed, pack, read_array

_MOST_BYTES_SENT_TWICE = 1 << 20


class _HasColumns(Protocol):
    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=_HasColumns)


class Model:
    """One model, by its id, so it stays the same when an alias moves.

    Every member of the service's description, `info`, is an attribute. A method's keywords are its route's options.
    """

    id: str
    columns: list[str]
    n_components: int
    n_samples: int
    explained_variance: list[float]
    explained_variance_ratio: list[float]
    retained_variance_ratio: float
    parents: list[str]
    tags: list[str]
    expires_at: str | None

    def __init__(self, connection: Connection, info: Mapping[str, Any]) -> None:
        self._connection, self.info = connection, info

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("info", ()):
            raise AttributeError(f"A Model has no {name!r}.")
        return self.info[name]

    def __repr__(self) -> str:
        return f"<Model {self.id}: {self.n_components} components of {len(self.columns)} columns>"

    @overload
    def transform(self, table: Frame) -> Frame: ...
    @overload
    def transform(self, table: str | os.PathLike[str] | NDArray[Any]) -> NDArray[np.float64]: ...
    @overload
    def transform(self, table: object, **options: Any) -> Any: ...
    def transform(self, table: object, **options: Any) -> Any:
        """The scores: a frame for a frame, with its labels and index, and otherwise an array."""
        return self._apply("transform", pack(table), **options)

    def inverse_transform(self, scores: object, **options: Any) -> Any:
        """Rows in their original units."""
        return self._apply("inverse-transform", pack(scores), **options)

    def reconstruct(self, table: object, **options: Any) -> Any:
        """The rows, without what the components leave out."""
        return self._apply("reconstruct", pack(table), **options)

    def impute(self, table: object, **options: Any) -> Any:
        """The rows, with their gaps estimated."""
        return self._apply("impute", pack(table), **options)

    def anomalies(self, table: object, **options: Any) -> Any:
        """`t2`, `q`, `is_anomaly` and the columns to blame: a frame for a frame, and otherwise a dict."""
        if (packed := pack(table)).answer_format != "npy" or "format" in options:
            return self._apply("anomalies", packed, **options)
        found = self._apply("anomalies", packed, format="json", **options)
        statistics = {name: np.array(found[name], float) for name in ("t2", "q")}
        return found | statistics | {"is_anomaly": np.array(found["is_anomaly"])}

    def variance(self, **options: Any) -> dict[str, Any]:
        """The variance of every component, kept or not."""
        return self._connection.document("GET", "models", self.id, "variance", options=options)

    def drift(self, table: object, **options: Any) -> dict[str, Any]:
        """How far these rows have moved from those of the fit."""
        return self._connection.document("POST", "models", self.id, "drift", body=pack(table).body, options=options)

    def append(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> "Model":
        """A new model, of this one's rows and these."""
        return self._child("append", table, idempotency_key, options)

    def calibrate(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> "Model":
        """A new model, whose anomaly limits are set by these normal rows."""
        return self._child("calibrate", table, idempotency_key, options)

    def delete(self) -> None:
        self._connection.delete("models", self.id)

    def _child(self, action: str, table: object, key: str | None, options: Mapping[str, Any]) -> "Model":
        info = self._connection.create("models", self.id, action, table=table, key=key, options=options)
        return Model(self._connection, info)

    def _apply(self, action: str, packed: Packed, format: str | None = None, **options: Any) -> Any:
        path, options = ("models", self.id, action), {"exact_labels": format is None or None} | options
        if format == "json":
            return self._connection.document("POST", *path, body=packed.body, options=options)
        asked = options | {"format": format or packed.answer_format}
        response = self._connection.send("POST", *path, body=packed.body, options=asked)

        # Only a JSON answer has room for the warnings' messages. The others have their codes, in a header.
        if codes := response.headers.get_list("PCA-Warnings", split_commas=True):
            if packed.body.size <= _MOST_BYTES_SENT_TWICE:
                self._connection.document("POST", *path, body=packed.body, options=options | {"dtype": None})
            else:
                warn({"code": code, "message": "For the particulars, call again with format='json'."} for code in codes)
        if format is None:
            return packed.read(response.content)
        return read_array(response.content) if format == "npy" else response.content
