"""A job over files that the service reads where they lie."""

import time
from typing import Self

from pca_client._errors import PCAError, warn
from pca_client._model import Described, Model


class Job(Described):
    """A job as it was last seen. `refresh`, `wait` and `cancel` bring it up to date."""

    id: str
    kind: str
    status: str
    progress: float
    model_id: str | None

    def __repr__(self) -> str:
        return f"<Job {self.id}: {self.kind}, {self.status}, {self.progress:.0%}>"

    @property
    def model(self) -> Model:
        """The model that it fitted or applied. This waits for a fit to succeed."""
        return Model.named(self._connection, self.model_id or self.wait().info["model_id"])

    def refresh(self) -> Self:
        self.info = self._connection.send("GET", "jobs", self.id).json()
        return self

    def wait(self, timeout: float | None = None) -> Self:
        """Wait until it has succeeded. Raises its PCAError if it fails or is cancelled, or else TimeoutError."""
        started = time.monotonic()
        while self.refresh().status in ("queued", "running"):
            if (waited := time.monotonic() - started) >= (float("inf") if timeout is None else timeout):
                raise TimeoutError(f"Job {self.id} is still {self.status}.")
            time.sleep(min(0.02 + waited / 10, 1))
        if self.status == "cancelled":
            raise PCAError(409, "cancelled", f"Job {self.id} was cancelled.")
        if self.status == "failed":
            raise PCAError.from_problem(self.info["error"])
        warn(self.info["warnings"])
        return self

    def cancel(self) -> Self:
        self.info = self._connection.send("POST", "jobs", self.id, "cancel").json()
        return self

    def delete(self) -> None:
        """Delete the record of a job that has ended. What it made stays."""
        self._connection.delete("jobs", self.id)
