"""Finding installed fonts for the characters that Matplotlib's own lacks, such as Chinese."""

from contextlib import suppress
from functools import cache

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font


@cache
def fonts_for(characters: frozenset[str]) -> tuple[list[str], set[str]]:
    """The font families to try in turn, and the characters that none of them has."""
    families, missing = [], {character for character in characters if character.isprintable()}

    def use(path: str) -> None:
        font = FT2Font(path)
        if covered := {character for character in missing if font.get_char_index(ord(character))}:
            font_manager.fontManager.addfont(path)
            families.append(font.family_name)
            missing.difference_update(covered)

    use(font_manager.findfont("DejaVu Sans"))
    # Not Matplotlib's list of fonts, which is as old as its first use on this machine.
    installed = font_manager.findSystemFonts() if missing else []
    for path in sorted(installed, key=lambda path: ("Sans" not in path, "Bold" in path, path)):
        if missing:
            with suppress(OSError, RuntimeError):  # Some fonts hold only bitmaps.
                use(path)
    return families, missing
