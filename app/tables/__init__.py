"""Bytes to blocks of rows, and back. `formats` is the way in, `writers` the way out."""
