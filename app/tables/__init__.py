"""Bytes to blocks of rows, and back. `readers.formats` is the way in, `writers` the way out."""
