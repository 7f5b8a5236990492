"""Checks on a fit's numbers, for signs that its table was misread or holds what is no data."""

from app.pipeline.checks.columns import dominant_column
from app.pipeline.checks.review import Reading, check_levels, checked

__all__ = ["Reading", "check_levels", "checked", "dominant_column"]
