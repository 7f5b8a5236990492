"""The use cases, a file for each. Nothing here knows about HTTP."""
