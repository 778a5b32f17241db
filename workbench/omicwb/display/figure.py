"""The figure that every plot is drawn on. Importing this loads Matplotlib."""

import io

from matplotlib import figure


class Figure(figure.Figure):
    """Shows itself in a notebook, which Matplotlib's own does only once pyplot has drawn."""

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        picture = io.BytesIO()
        self.savefig(picture, format="png", dpi=180)
        return picture.getvalue(), {"width": round(90 * self.get_figwidth())}
