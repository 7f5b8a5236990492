"""Passes over the rows of a table, and the threads that run them."""
