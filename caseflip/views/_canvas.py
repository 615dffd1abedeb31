"""What the charts share: colours, a place to draw, and text that shows as it was typed."""

import functools
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from matplotlib import font_manager, rcParams
from matplotlib.axes import Axes

OLD, NEW = "#b4bcc7", "#1f5c99"
WORSE, BETTER = "#c8402b", "#2b7bc4"
RISE, FALL = "#c2620a", "#12857a"
QUIET = "#7d8793"


def axes(ax: Axes | None, width: float, height: float, layout: str = "constrained") -> Axes:
    if ax is not None:
        return ax
    # Here, since importing pyplot chooses a backend, and a report must not.
    from matplotlib import pyplot

    return pyplot.subplots(figsize=(width, height), layout=layout)[1]


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Text properties under which `$1 not $2` is no formula, and Korean and Chinese find a font."""
    return {"parse_math": False, "usetex": False, "fontfamily": _families(texts)}


def _families(texts: Iterable[str]) -> list[str]:
    families = list(rcParams["font.family"])
    default = font_manager.findfont(font_manager.FontProperties(family=families))
    lacking = {ord(character) for text in texts for character in text} - _characters(default) - {ord("\n")}
    lacking = _add_families(families, lacking)
    if lacking:
        _register_new_fonts()
        _add_families(families, lacking)
    return families


def _add_families(families: list[str], lacking: set[int]) -> set[int]:
    """Add the families that have some of the `lacking` characters, and return those that none has."""
    # Not the Last Resort font: it draws a box for every character.
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=lambda font: ("Sans" not in font.name, "Mono" in font.name, font.weight != 400, font.name))
    for font in fonts:
        if not lacking:
            break
        if font.name not in families and (found := lacking & _characters(font.fname)):
            families.append(font.name)
            lacking = lacking - found
    return lacking


def _register_new_fonts() -> None:
    """matplotlib lists the system's fonts once, in a cache that misses any installed since."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        # Some files are no fonts that it can draw with, such as colour emoji.
        with suppress(OSError, RuntimeError, ValueError):
            font_manager.fontManager.addfont(path)


@functools.lru_cache(maxsize=16)
def _characters(path: str) -> frozenset[int]:
    # matplotlib's list of fonts is a cache, and can name one that has since been removed.
    with suppress(OSError, RuntimeError):
        return frozenset(font_manager.get_font(path).get_charmap())
    return frozenset()


def text_width(text: str, size: float) -> float:
    """About how many points wide, in any font: the viewer of an SVG uses its own."""
    return size * sum(1.05 if unicodedata.east_asian_width(c) in "WF" or c in "MWmw@" else 0.64 for c in text)
