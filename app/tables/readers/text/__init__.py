"""Delimited text. `layout` judges a sample of lines; `table` cuts the rest into pieces and reads them by it."""
