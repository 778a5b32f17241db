"""Define `omicwb propagate` and `modules`."""

import os
from collections.abc import Callable
from typing import Any

import click

import omicwb as ow
from omicwb.cli import biology, show

_network_options = biology._all_of(
    click.option("--min-score", type=float, help="Only edges from this score up."),
    click.option("--tissue", metavar="NAME", help="Only edges with both ends expressed there."),
    biology.descendants,
    biology.from_type,
    click.option("--seed", type=int, default=0, show_default=True, help="For random choices."),
    click.option("--plot", metavar="FILE", help="Also draw the network, as .png, .svg or .pdf."),
    biology.shared,
)
_EPILOG = """With -o FILE.graphml, .sif or .mitab, the network is written for Cytoscape in place of
the table."""


def _run(analysis: Callable[..., Any], settings: dict[str, Any]) -> None:
    """Call an analysis, and give its table or its network, and its picture."""
    from omicwb.biology.networks.formats import FORMATS
    from omicwb.lake.export import plot_files

    ids = biology._ids(settings)
    output, plot, force = settings.pop("output"), settings.pop("plot"), settings.pop("force")
    if plot is not None:
        plot_files.check(plot, force)
    result = analysis(ids=ids, **settings)
    biology._say_used(result.attrs)
    if os.path.splitext(output or "")[1][1:].lower() in FORMATS:
        result.network.write(output, force=force)
    else:
        show.show(result.arrow(), output, force)
    if plot is not None:
        result.network.plot(plot, force)


@click.command(epilog=_EPILOG)
@biology.id_list
@click.option(
    "--restart", default=0.5, show_default=True, help="The chance to go back to an id at each step."
)
@click.option("--weighted/--unweighted", default=True, help="Follow edges by their scores.")
@click.option(
    "--permutations", default=100, show_default=True, help="Sets of random ids; 0 for no p-values."
)
@click.option("--top", type=int, metavar="N", help="Only the first N genes.")
@_network_options
def propagate(**settings: Any) -> None:
    """Rank genes by a random walk with restart from some ids.

    For `p_value`, the n genes are put by weighted degree into bins of about the square root of n. A
    gene's arrivals, divided by their expected value, are compared with the random walks' in its
    whole bin: seeds with seeds, and others with others.

    Plots and exports have the --top genes, or else your ids and 30 more.
    """
    _run(ow.biology.propagate, settings)


@click.command(epilog=_EPILOG)
@biology.id_list
@click.option("--min-size", default=2, show_default=True, help="The fewest ids of a module.")
@click.option("--split", is_flag=True, help="Divide modules into their dense parts (Louvain).")
@click.option("--sets", metavar="FILE_OR_TABLE", help="Name by these gene sets, and not by GO.")
@click.option("--background", metavar="FILE", help="The ids that could have been hits.")
@_network_options
def modules(background: str | None, **settings: Any) -> None:
    """Find connected modules among some ids, and name each."""
    if background is not None:
        layout = biology._layout(dict(settings))
        settings["background"] = ow.biology.IdFile(
            background, settings["column"], or_list=True, **layout
        )
    _run(ow.biology.modules, settings)


COMMANDS = [propagate, modules]
