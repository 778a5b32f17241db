"""Draw a fitted model over its spectrum."""

from matplotlib.ticker import EngFormatter

from omicwb.display.figure import Figure
from omicwb.kmers.spectra.mixture import Model
from omicwb.kmers.spectra.topologies import Floats


def model_figure(model: Model, observed: Floats, title: str, has_errors: bool) -> Figure:
    """Draw the first peaks of a spectrum, with the model's curves over them."""
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    kmers = observed[: int((2 * model.ploidy + 1) * model.coverage) + 2]
    counts = range(1, len(kmers))
    tallest = max(model.expected(counts).max(), kmers[int(model.coverage) :].max(initial=1))
    errors = model.errors(kmers)[1:]
    axes.fill_between(counts, kmers[1:], step="mid", color="#9ecae9", label="Observed")
    axes.plot(counts, model.expected(counts), color="black", label="Model")
    axes.plot(counts, model.unique(counts), "--", color="#e69f00", label="Unique sequence")
    if has_errors:
        axes.plot(counts[: len(errors)], errors, color="#d55e00", label="Errors")
    for peak in range(1, 2 * model.ploidy + 1):
        axes.axvline(peak * model.coverage, color="grey", linestyle=":", linewidth=0.8)
    axes.set_title(title, size=10)
    axes.set(xlabel="Count", ylabel=f"Distinct {model.k}-mers with that count")
    axes.set(xlim=(0, len(kmers)), ylim=(0, 1.25 * tallest))
    axes.yaxis.set_major_formatter(EngFormatter())
    axes.legend()
    return figure
