"""A stored model, and what can be asked of it."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from pca_client._connection import Connection, once
from pca_client._display import Plot, Report, model_html
from pca_client._tables import pack_request


class _HasColumns(Protocol):
    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=_HasColumns)


class Described:
    """Every member of the service's description, `info`, is an attribute."""

    def __init__(self, connection: Connection, info: Mapping[str, Any]) -> None:
        self._connection, self.info = connection, info

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("info", ()):
            raise AttributeError(f"A {type(self).__name__} has no {name!r}.")
        return self.info[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.info]


class Model(Described):
    """One model, by its id, so it stays the same when an alias moves. A method's keywords are its route's options."""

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

    @classmethod
    def named(cls, connection: Connection, name: str) -> Self:
        return cls(connection, connection.send("GET", "models", name).json())

    @classmethod
    def made(cls, connection: Connection, *path: str, key: str | None, table: object = None, **request: Any) -> Self:
        if table is not None:
            packed, request["options"] = pack_request(table, request["options"])
            request["body"] = packed.body
        return cls(connection, connection.document("POST", "models", *path, headers=once(key), **request))

    def __repr__(self) -> str:
        return f"<Model {self.id}: {self.n_components} components of {len(self.columns)} columns>"

    def _repr_html_(self) -> str:
        return model_html(self.info)

    @overload
    def transform(self, table: Frame) -> Frame: ...
    @overload
    def transform(self, table: str | os.PathLike[str] | NDArray[Any]) -> NDArray[np.float64]: ...
    @overload
    def transform(self, table: object, **options: Any) -> Any: ...
    def transform(self, table: object, **options: Any) -> Any:
        """The scores: a frame for a frame, with its labels and index, and otherwise an array."""
        return self._apply("transform", table, options)

    def inverse_transform(self, scores: object, **options: Any) -> Any:
        """Rows in their original units."""
        return self._apply("inverse-transform", scores, options)

    def reconstruct(self, table: object, **options: Any) -> Any:
        """The rows, without what the components leave out."""
        return self._apply("reconstruct", table, options)

    def impute(self, table: object, **options: Any) -> Any:
        """The rows, with their gaps estimated."""
        return self._apply("impute", table, options)

    def predict(self, table: object, **options: Any) -> Any:
        """The target: a frame for a frame, with any classes' probabilities, and otherwise an array of predictions."""
        return self._unless_frame("predict", table, options, _predictions)

    def anomalies(self, table: object, **options: Any) -> Any:
        """`t2`, `q`, `is_anomaly` and the columns to blame: a frame for a frame, and otherwise a dict."""
        return self._unless_frame("anomalies", table, options, _statistics)

    def contributions(self, table: object, **options: Any) -> Any:
        """Each column's signed part in every row's alarm statistics."""
        return self._apply("contributions", table, options)

    def drift(self, table: object, **options: Any) -> Any:
        """How far these rows have moved from those of the fit."""
        return self._ask("drift", table=table, options=options)

    def associations(self, table: object, **options: Any) -> Any:
        """How much of each component each label column explains."""
        return self._ask("associations", table=table, options=options)

    def recall(self, table: object, **options: Any) -> Any:
        """For each count of components, the share of these vectors' nearest neighbours that their scores keep."""
        return self._ask("recall", table=table, options=options)

    def recommend(self, table: object, **options: Any) -> Any:
        """For each row, the absent or zero cells whose reconstruction is highest."""
        return self._ask("recommend", table=table, options=options)

    def variance(self, **options: Any) -> Any:
        """The variance of every component, kept or not."""
        return self._ask("variance", options=options)

    def components(self, **options: Any) -> Any:
        """`components` as [component][column], with each column's `mean` and `scale`."""
        return self._ask("components", options=options)

    def loadings(self, **options: Any) -> Any:
        """What each component means, by its correlations with the columns."""
        return self._ask("loadings", options=options)

    def diagnostics(self, **options: Any) -> Any:
        """Whether PCA suits the data, and how many components each rule would keep."""
        return self._ask("diagnostics", options=options)

    def regression(self, **options: Any) -> Any:
        """The coefficients that give the target from the columns."""
        return self._ask("regression", options=options)

    def plot(self, kind: str = "scree", table: object = None, **options: Any) -> Plot:
        """A plot of the model, or of these rows: SVG, or PNG with `format="png"`."""
        return Plot(self._ask("plots", kind, table=table, options=options))

    def report(self, table: object = None, **options: Any) -> Report:
        """A page that explains the model, and these rows if given."""
        return Report(self._ask("report", table=table, options=options).decode())

    def export(self, path: str | os.PathLike[str] | None = None) -> dict[str, Any]:
        """The whole model, for `Client.import_model`. It is also saved as JSON if a path is given."""
        response = self._connection.send("GET", "models", self.id, "export")
        if path is not None:
            Path(path).write_bytes(response.content)
        return dict(response.json())

    def onnx(self, path: str | os.PathLike[str] | None = None, **options: Any) -> bytes:
        """The model as an ONNX graph. It is also saved if a path is given."""
        graph: bytes = self._ask("onnx", options=options)
        if path is not None:
            Path(path).write_bytes(graph)
        return graph

    def append(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> Self:
        """A new model, of this one's rows and these."""
        return self.made(self._connection, self.id, "append", key=idempotency_key, table=table, options=options)

    def calibrate(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> Self:
        """A new model, whose anomaly limits are set by these normal rows."""
        return self.made(self._connection, self.id, "calibrate", key=idempotency_key, table=table, options=options)

    def derive(self, *, idempotency_key: str | None = None, **options: Any) -> Self:
        """A new model, of the same rows under other options."""
        return self.made(self._connection, self.id, "derive", key=idempotency_key, options=options)

    def delete(self) -> None:
        self._connection.delete("models", self.id)

    def _ask(self, *action: str, table: object = None, options: dict[str, Any]) -> Any:
        if table is None:
            return self._connection.document("GET", "models", self.id, *action, options=options)
        packed, options = pack_request(table, options)
        return self._connection.document("POST", "models", self.id, *action, body=packed.body, options=options)

    def _apply(self, action: str, table: object, options: dict[str, Any]) -> Any:
        packed, options = pack_request(table, options)
        return self._connection.rows("models", self.id, action, packed=packed, options=options)[0]

    def _unless_frame(self, action: str, table: object, options: dict[str, Any], read: Callable[[Any], Any]) -> Any:
        """For results that an array cannot hold: a frame for a frame, and otherwise what `read` makes of JSON."""
        packed, options = pack_request(table, options)
        if packed.answer_format != "npy" or "format" in options:
            return self._connection.rows("models", self.id, action, packed=packed, options=options)[0]
        return read(self._connection.document("POST", "models", self.id, action, body=packed.body, options=options))


def _predictions(answer: dict[str, Any]) -> NDArray[Any]:
    if answer["columns"] == ["prediction"]:
        return np.array(answer["data"], float)[:, 0]
    return np.array(answer["labels"]["prediction"])


def _statistics(answer: dict[str, Any]) -> dict[str, Any]:
    statistics = {name: np.array(answer[name], float) for name in ("t2", "q")}
    return answer | statistics | {"is_anomaly": np.array(answer["is_anomaly"])}
