"""Pictures of k-mer tables."""

import os

from matplotlib.figure import Figure

from omicwb.errors import UsageError
from omicwb.lake import files
from omicwb.lake.outputs import open_output

_AUTHOR = "Plotted by omicwb"
_AUTHOR_FIELDS = {"png": "Software", "svg": "Creator", "pdf": "Creator"}


def spectrum_figure(k: int, spectrum: dict[int, int]) -> Figure:
    """On log scales, so that errors, the coverage peak and repeats all show."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    axes.set(title=f"{k}-mer spectrum", xlabel="Count", ylabel=f"Distinct {k}-mers with that count")
    if spectrum:
        axes.loglog(list(spectrum), list(spectrum.values()), ".", markersize=5)
    axes.grid(alpha=0.3)
    return figure


def save(figure: Figure, output: files.PathLike, force: bool) -> None:
    kind = os.path.splitext(output)[1][1:].lower()
    if kind not in _AUTHOR_FIELDS:
        raise UsageError(
            f"{files.redact(os.fspath(output))}: end a plot's name in .png, .svg or .pdf"
        )
    with open_output(output, force, lambda old: _AUTHOR.encode() in old.read(1 << 26)) as file:
        figure.savefig(file, format=kind, dpi=150, metadata={_AUTHOR_FIELDS[kind]: _AUTHOR})
