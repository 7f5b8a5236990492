"""Call pca-service with arrays, data frames and files."""

from pca_client._client import Client
from pca_client._errors import PCAError, PCAWarning
from pca_client._model import Model

__all__ = ["Client", "Model", "PCAError", "PCAWarning"]
