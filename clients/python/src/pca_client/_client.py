"""The service's models and aliases."""

from typing import Any, Self

from pca_client._connection import Connection, Secret
from pca_client._errors import PCAError
from pca_client._model import Model


class Client:
    """A connection to one service, which threads may share.

    The key is `api_key`, or else the environment's PCA_CLIENT_KEY. `timeout` bounds each wait, in seconds. After a
    429, a 503 or a broken connection a request is sent again, up to `retries` times.
    """

    def __init__(
        self, url: str, api_key: str | Secret | None = None, *, timeout: float = 600, retries: int = 6
    ) -> None:
        self._connection = Connection(url, api_key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def fit(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> Model:
        """Fit an array, a sparse matrix, a frame or the file at a path, with any of the service's fit options."""
        info = self._connection.create("models", table=table, key=idempotency_key, options=options)
        return Model(self._connection, info)

    def model(self, name: str) -> Model:
        """The model with this id, or the one that this alias names now."""
        return Model(self._connection, self._connection.send("GET", "models", name).json())

    def aliases(self) -> dict[str, str]:
        """The id of each alias's model."""
        found: dict[str, str] = {}
        cursor = None
        while True:
            page = self._connection.document("GET", "aliases", options={"limit": 1000, "cursor": cursor})
            found |= {alias["name"]: alias["model_id"] for alias in page["items"]}
            if not (cursor := page["next_cursor"]):
                return found

    def set_alias(
        self, name: str, model: Model | str, *, if_match: Model | str | None = None, if_new: bool = False
    ) -> None:
        """Point an alias at a model. A 412 unless it now names the model `if_match` or, with `if_new`, is absent."""
        target = self._model_id(_id(model))  # once, so that every attempt means the same model
        headers = _if_match(if_match) | ({"If-None-Match": "*"} if if_new else {})
        try:
            self._connection.send("PUT", "aliases", name, json={"model_id": target}, headers=headers)
        except PCAError as error:
            if not (error.status in (404, 412) and (lost := error.__cause__)):
                raise
            # The attempt that got no answer may have moved the alias, and a 412 would have the caller redo its update.
            if not self._descends(name, target):
                raise lost from None

    def delete_alias(self, name: str, *, if_match: Model | str | None = None) -> None:
        """Delete an alias. A 412 unless it now names the model `if_match`."""
        while True:
            # Every attempt has a condition, or one that is sent again could delete what another writer has just set.
            seen = self._model_id(name)
            try:
                self._connection.send("DELETE", "aliases", name, headers=_if_match(if_match or seen))
            except PCAError as error:
                if error.status in (404, 412) and error.__cause__ and _id(if_match or seen) == seen:
                    return
                if error.status != 412 or if_match:
                    raise
            else:
                return

    def _model_id(self, name: str) -> str:
        return name if name.startswith("m_") else self._connection.document("GET", "aliases", name)["model_id"]

    def _descends(self, alias: str, ancestor: str) -> bool:
        """Whether the alias names this model, or one that other writers have grown from it."""
        try:
            model_id = self._model_id(alias)
            while model_id > ancestor:  # ids sort by time
                model_id = max(self.model(model_id).parents, default="")
        except PCAError:
            return False
        return model_id == ancestor


def _id(model: Model | str) -> str:
    return model if isinstance(model, str) else model.id


def _if_match(model: Model | str | None) -> dict[str, str]:
    return {} if model is None else {"If-Match": f'"{_id(model)}"'}
