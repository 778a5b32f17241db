"""Provide the figure that every plot is drawn on. Importing this loads Matplotlib."""

import base64
import html
import io

from matplotlib import figure

SCREEN_DPI = 90  # pictures are drawn twice as finely, for dense screens


class Figure(figure.Figure):
    """A figure that shows itself in a notebook, as Matplotlib's own does only through pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return _png(self)


def _png(drawn: figure.Figure) -> tuple[bytes, dict[str, int]]:
    picture = io.BytesIO()
    drawn.savefig(picture, format="png", dpi=2 * SCREEN_DPI)
    return picture.getvalue(), {"width": round(SCREEN_DPI * drawn.get_figwidth())}


def as_html(drawn: figure.Figure, description: str) -> str:
    """Write an `img` element that holds its own picture."""
    picture, size = _png(drawn)
    source = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    shape = f'width="{size["width"]}" style="max-width: 100%"'
    return f'<img src="{source}" alt="{html.escape(description)}" {shape}>'
