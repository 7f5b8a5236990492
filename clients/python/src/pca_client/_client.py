"""The service's models, aliases and jobs."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from pca_client._bodies import json_body
from pca_client._connection import Connection, Secret, once
from pca_client._errors import PCAError
from pca_client._jobs import Job
from pca_client._local import LocalService
from pca_client._model import Model
from pca_client._tables import pack, pack_request

Place = str | os.PathLike[str]


class Client:
    """A connection to one service, which threads may share.

    The key is `api_key`, or else the environment's PCA_CLIENT_KEY. `timeout` bounds each wait, in seconds. After a
    429, a 503 or a broken connection a request is sent again, up to `retries` times.
    """

    def __init__(
        self, url: str, api_key: str | Secret | None = None, *, timeout: float = 600, retries: int = 6
    ) -> None:
        self._connection = Connection(url, api_key, timeout, retries)

    @classmethod
    def local(cls, data_dir: Place | None = None) -> Self:
        """A client with a private service, which ends with it. Models are kept only if there is a `data_dir`."""
        service = LocalService(data_dir)
        client = cls(service.url, service.key)
        client._connection.resources.callback(service.stop)
        return client

    @property
    def url(self) -> str:
        return self._connection.url

    @property
    def api_key(self) -> Secret | None:
        """The key that was given, in a form that prints nothing and that `RemotePCA` takes."""
        return self._connection.api_key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.resources.close()

    def health(self, *, ready: bool = True) -> None:
        """Raise unless the service answers and, with `ready`, reaches its store."""
        self._connection.send("GET", "health", "ready" if ready else "live")

    def preview(self, table: object, **options: Any) -> Any:
        """How a fit with these options would read the table: each column's role, and the first rows."""
        packed, options = pack_request(table, options)
        return self._connection.document("POST", "tables", "preview", body=packed.body, options=options)

    def fit(self, table: object, *, idempotency_key: str | None = None, **options: Any) -> Model:
        """Fit an array, a sparse matrix, a frame or the file at a path, with any of the service's fit options."""
        return Model.made(self._connection, key=idempotency_key, table=table, options=options)

    def fit_transform(
        self, table: object, *, idempotency_key: str | None = None, **options: Any
    ) -> tuple[Model | None, Any]:
        """The model and the scores, from one upload. With `store=False` nothing is kept, and the model is None."""
        (packed, options), is_stored = pack_request(table, options), options.get("store", True)
        headers = once(idempotency_key) if is_stored else None
        scores, model_id = self._connection.rows("fit-transform", packed=packed, options=options, headers=headers)
        return self.model(model_id) if is_stored else None, scores

    def append(self, alias: str, table: object, *, idempotency_key: str | None = None, **options: Any) -> Model:
        """Add rows to an alias's model and move the alias, as one step. Racing callers all keep their rows."""
        options = {"move_alias": True} | options
        return Model.made(self._connection, alias, "append", key=idempotency_key, table=table, options=options)

    def merge(self, models: Iterable[Model | str], *, idempotency_key: str | None = None, **options: Any) -> Model:
        """A new model, of all the rows of these."""
        return Model.made(
            self._connection, "merge", key=idempotency_key, options=options | {"models": map(_id, models)}
        )

    def import_model(self, export: Mapping[str, Any] | Place | bytes) -> Model:
        """Restore what `Model.export` gave or saved, under its own id."""
        body = json_body(export) if isinstance(export, Mapping) else pack(export).body
        return Model.made(self._connection, "import", key=None, body=body)

    def import_parameters(self, *, idempotency_key: str | None = None, **parameters: Any) -> Model:
        """A model of a PCA that was fitted elsewhere, from its `components`, `mean` and so on."""
        return Model.made(self._connection, "import", "parameters", key=idempotency_key, body=json_body(parameters))

    def model(self, name: str) -> Model:
        """The model with this id, or the one that this alias names now."""
        return Model.named(self._connection, name)

    def models(self, tag: str | Sequence[str] | None = None) -> list[dict[str, Any]]:
        """An overview of each model that has these tags, newest first."""
        return list(self._connection.pages("models", tag=tag))

    def start_fit(self, source: Place, *, idempotency_key: str | None = None, **options: Any) -> Job:
        """Start fitting the files at a path, a glob or an s3:// address of the service's."""
        return self._start("fit", idempotency_key, options | {"source": source})

    def start_transform(
        self,
        model: Model | str,
        source: Place,
        destination: Place,
        *,
        idempotency_key: str | None = None,
        **options: Any,
    ) -> Job:
        """Start writing the scores of files to an empty folder, as Parquet."""
        places = {"model": _id(model), "source": source, "destination": destination}
        return self._start("transform", idempotency_key, options | places)

    def job(self, job_id: str) -> Job:
        return Job(self._connection, {"id": job_id}).refresh()

    def jobs(self) -> list[Job]:
        """Newest first."""
        return [Job(self._connection, info) for info in self._connection.pages("jobs")]

    def aliases(self) -> dict[str, str]:
        """The id of each alias's model."""
        return {alias["name"]: alias["model_id"] for alias in self._connection.pages("aliases")}

    def set_alias(
        self, name: str, model: Model | str, *, if_match: Model | str | None = None, if_new: bool = False
    ) -> None:
        """Point an alias at a model. A 412 unless it now names the model `if_match` or, with `if_new`, is absent."""
        target = self._model_id(_id(model))  # once, so that every attempt means the same model
        headers = _if_match(if_match) | ({"If-None-Match": "*"} if if_new else {})
        try:
            self._connection.send("PUT", "aliases", name, body=json_body({"model_id": target}), headers=headers)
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

    def _start(self, kind: str, key: str | None, options: dict[str, Any]) -> Job:
        response = self._connection.send("POST", "jobs", kind, options=options, headers=once(key))
        return Job(self._connection, response.json())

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
