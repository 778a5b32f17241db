"""Provide the figure that every plot is drawn on. Importing this loads Matplotlib."""

import io

from matplotlib import figure

SCREEN_DPI = 90  # pictures are drawn twice as finely, for dense screens


class Figure(figure.Figure):
    """A figure that shows itself in a notebook, as Matplotlib's own does only through pyplot."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=2 * SCREEN_DPI)
        return picture.getvalue(), {"width": round(SCREEN_DPI * self.get_figwidth())}
