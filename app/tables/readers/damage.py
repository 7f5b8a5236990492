"""What libraries raise on a damaged file."""

import contextlib
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator

from app.errors import InvalidInput, clip

_DAMAGE: tuple[type[Exception], ...] = (
    *(ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError, TypeError),
    *(ValueError, struct.error, tokenize.TokenError, zipfile.BadZipFile, zlib.error),
)


@contextlib.contextmanager
def reading_errors(format_name: str, *more: type[Exception]) -> Iterator[None]:
    """Report these as bad input. `more` are the library's own exceptions."""
    try:
        yield
    except _DAMAGE + more as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None):  # the machine's fault, not the file's
            raise
        detail = f"The file cannot be read as {format_name}: {clip(str(error), 200).rstrip('.')}. Save it again."
        raise InvalidInput("unreadable_file", detail) from None
