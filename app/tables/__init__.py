"""Bytes to blocks of rows, and back. `upload` is the way in, `writers` the way out."""
