"""Delimited text. `layout` inspects a sample of lines; `table` cuts the rest into pieces and reads them by it."""
