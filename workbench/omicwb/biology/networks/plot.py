"""Draw a network. Importing this loads Matplotlib."""

from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from omicwb.biology.networks.formats import networkx
from omicwb.display.figure import Figure

_EDGE_COLOURS = {1: "#0072b2", -1: "#d55e00", 0: "#999999"}
_MEANINGS = {1: "activation", -1: "inhibition", 0: "no sign"}
_INPUT_COLOUR, _OTHER_COLOUR = "#f0c24b", "#d5e3ee"
_MOST_IN_SMALL_FIGURE = 12  # nodes
_MOST_LARGE_NODES = 30
_MOST_LABELS = 150
_MOST_ARROWS = 1000  # edges, as arrows are drawn one by one
_MARGIN = 0.06  # of the picture's width


def _node_area(graph: Any) -> int:
    if len(graph) <= _MOST_LARGE_NODES:
        return 1100
    return 260 if len(graph) <= _MOST_LABELS else 20


def _draw_edges(axes: Any, graph: Any, places: Any, sign: int) -> bool:
    """Draw the edges of one sign, and tell whether there are any."""
    edges = [(a, b, data) for a, b, data in graph.edges(data=True) if data["sign"] == sign]
    for directed in True, False:
        chosen = [(a, b) for a, b, data in edges if data["directed"] == directed]
        has_arrows = directed and graph.number_of_edges() <= _MOST_ARROWS
        # Arrows bend, so that both ways of a pair show.
        style = {"connectionstyle": f"arc3,rad={0.08 + sign * 0.05}"} if has_arrows else {}
        networkx().draw_networkx_edges(
            networkx().DiGraph(chosen),
            places,
            ax=axes,
            edge_color=_EDGE_COLOURS[sign],
            arrows=has_arrows,
            node_size=_node_area(graph),
            width=1 if len(graph) <= _MOST_LABELS else 0.3,
            **style,
        )
    return bool(edges)


def _draw_nodes(axes: Any, graph: Any, places: Any, inputs: set[str]) -> None:
    """Draw the nodes, and label all of them or, if they are many, the user's own."""
    colours = [_INPUT_COLOUR if node in inputs else _OTHER_COLOUR for node in graph]
    area = _node_area(graph)
    networkx().draw_networkx_nodes(graph, places, ax=axes, node_color=colours, node_size=area)
    labelled = graph if len(graph) <= _MOST_LABELS else inputs
    if len(labelled) <= _MOST_LABELS:
        for node in labelled:
            axes.text(*places[node], node, size=8, ha="center", va="center", parse_math=False)


def _set_limits(axes: Any, places: Any) -> None:
    points = list(places.values())
    if len(points) < 2:
        points += [(-1, -1), (1, 1)]
    low, high = np.min(points, axis=0), np.max(points, axis=0)
    margin = _MARGIN * (high - low).max()
    axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))


def draw(graph: Any) -> Figure:
    """Draw the graph of `Network.to_networkx`."""
    nx = networkx()
    places = nx.spring_layout(nx.Graph(graph), seed=0, weight=None, method="energy")
    inches = (6, 5) if len(graph) <= _MOST_IN_SMALL_FIGURE else (8, 7)
    figure = Figure(figsize=inches, layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    legend = []
    for sign, colour in _EDGE_COLOURS.items():
        if _draw_edges(axes, graph, places, sign):
            legend.append(Line2D([], [], color=colour, label=_MEANINGS[sign]))
    inputs = {node for node, data in graph.nodes(data=True) if "input" in data}
    _draw_nodes(axes, graph, places, inputs)
    if inputs:
        legend.append(Line2D([], [], color=_INPUT_COLOUR, marker="o", ls="", label="query"))
    _set_limits(axes, places)
    figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
    return figure
