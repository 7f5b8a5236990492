"""Principal component analysis over HTTP."""

__version__ = "1.0.0"
