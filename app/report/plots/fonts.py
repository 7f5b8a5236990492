"""Installed fonts for the letters that Matplotlib's own font lacks, such as Chinese and Japanese."""

import contextlib
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


def fallback_families(letters: set[str]) -> list[str]:
    """Font families that hold these letters between them, as far as any do."""
    missing = {ord(letter) for letter in letters if letter.isalnum()}
    missing -= FT2Font(font_manager.findfont("DejaVu Sans")).get_charmap().keys()
    families = []
    for path in _installed() if missing else ():
        with contextlib.suppress(OSError, RuntimeError):  # a damaged file, or a font of bitmaps
            font = FT2Font(path)
            if found := set(filter(font.get_char_index, missing)):
                families.append(_register(path))
                if not (missing := missing - found):
                    break
    return families


@cache
def _installed() -> list[str]:
    """Regular sans-serif fonts first. Matplotlib's cached list would lack any that were installed after it was made."""
    paths = font_manager.findSystemFonts()
    return sorted(paths, key=lambda path: ("Serif" in path or "Mono" in path, "Regular" not in path, path))


@cache
def _register(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return FT2Font(path).family_name
