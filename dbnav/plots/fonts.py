"""Fonts for the scripts that a figure's names use, and the width of text in them.

matplotlib falls back only through the families that it is given, and looks for none. This chooses them.
"""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from matplotlib import font_manager
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

BASE_FAMILY = "DejaVu Sans"


class Fonts:
    """`families` hold the characters of `texts`, except those in `missing`, which no installed font has."""

    def __init__(self, texts: Iterable[str]) -> None:
        self.families: list[str] = []
        self.missing = {character for text in texts for character in text if not character.isspace()}
        upright = {
            font.name for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400)
        }
        # The Last Resort font claims every character, and draws a box for each.
        for family in [BASE_FAMILY, *sorted(name for name in upright if not name.startswith("Last Resort"))]:
            if not self.missing:
                break
            font = font_manager.get_font(font_manager.findfont(FontProperties(family=[family])))
            if found := {character for character in self.missing if font.get_char_index(ord(character))}:
                self.families.append(family)
                self.missing -= found

    def at(self, size: float) -> FontProperties:
        return FontProperties(family=[*self.families, "sans-serif"], size=size)

    def width(self, text: str, size: float) -> float:
        """In points."""
        with ignoring_missing_glyphs():
            return text_to_path.get_text_width_height_descent(text, self.at(size), ismath=False)[0]


@contextmanager
def ignoring_missing_glyphs() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        yield
