"""Principal component analysis over HTTP."""

__version__ = "2.0.0"
