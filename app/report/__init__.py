"""Plots and the HTML report, drawn from core values."""
