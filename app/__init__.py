"""Principal component analysis over HTTP."""

__version__ = "1.1.0"
