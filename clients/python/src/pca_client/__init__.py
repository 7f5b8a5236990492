"""Call pca-service with arrays, data frames and files."""

from pca_client._client import Client
from pca_client._display import Plot, Report
from pca_client._errors import PCAError, PCAWarning, Remedy
from pca_client._jobs import Job
from pca_client._model import Model

__all__ = ["Client", "Job", "Model", "PCAError", "PCAWarning", "Plot", "Remedy", "Report"]
