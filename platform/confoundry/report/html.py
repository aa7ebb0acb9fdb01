"""Self-contained pages: escaped text and embedded pictures."""

import base64
import io
import warnings
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure
from matplotlib.text import Text

from confoundry.report.fonts import fonts_for

DOTS_PER_INCH = 220


def render(template: str, **values: Any) -> str:
    """Fill one of `templates/` with `values`, escaped."""
    loader = PackageLoader("confoundry.report")
    pages = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    pages.filters["png_uri"] = lambda png: "data:image/png;base64," + base64.b64encode(png).decode()
    return pages.get_template(template).render(**values)


def figure_bytes(figure: Figure, kind: str = "png") -> bytes:
    """The figure as a PNG or PDF file, with a font for each of its characters."""
    texts = figure.findobj(Text)
    characters = frozenset("".join(text.get_text() for text in texts) + "0")
    families, _ = fonts_for(characters)
    for text in texts:
        text.set_fontfamily(families)
    buffer = io.BytesIO()
    # Journals refuse Type 3 fonts, Matplotlib's default, but it embeds OpenType fonts only so.
    embedding = 42 if len(families) == 1 else 3
    with matplotlib.rc_context({"pdf.fonttype": embedding}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The page says so, once.
        figure.savefig(buffer, format=kind, dpi=DOTS_PER_INCH)
    return buffer.getvalue()
