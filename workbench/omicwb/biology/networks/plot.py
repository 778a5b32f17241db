"""Draw a network. Importing this loads Matplotlib."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from omicwb.biology.networks.formats import networkx
from omicwb.display.figure import Figure

_EDGE_COLOURS = {1: "#0072b2", -1: "#d55e00", 0: "#999999"}
_MEANINGS = {1: "activation", -1: "inhibition", 0: "no sign"}
_INPUT_COLOUR, _OTHER_COLOUR = "#f0c24b", "#d5e3ee"
_MODULE_COLOURS = [colormaps["Set3"](place) for place in (0, 5, 2, 3, 6, 4, 7, 11, 9)]
_LEGEND_WIDTH = 40  # characters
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


def _kind(node: dict[str, Any]) -> tuple[str | None, Any]:
    """Give a node's entry in the legend, and its colour: by its module, or as one of the query."""
    if "module" not in node:
        return ("query", _INPUT_COLOUR) if "input" in node else (None, _OTHER_COLOUR)
    if node["module"] > len(_MODULE_COLOURS):
        return "smaller modules", _OTHER_COLOUR
    label = f"{node['module']}: {node.get('module_name', 'no name')}"
    return textwrap.fill(label, _LEGEND_WIDTH), _MODULE_COLOURS[node["module"] - 1]


def _layout(graph: Any) -> dict[str, Any]:
    """Place the nodes. Modules lie side by side in rows, each with an area to match its size."""
    nx = networkx()
    plain = nx.Graph(graph)
    modules = nx.utils.groups(nx.get_node_attributes(graph, "module"))
    if not modules:
        return dict(nx.spring_layout(plain, seed=0, weight=None, method="energy"))
    sides = {module: math.sqrt(len(modules[module])) + 1 for module in sorted(modules)}
    width = 1.3 * math.hypot(*sides.values())
    places: dict[Any, Any] = {}
    left = top = bottom = 0.0
    for module, side in sides.items():
        if left + side > width:
            left, top = 0.0, bottom
        part = nx.empty_graph(sorted(modules[module]))  # in order, so that the picture repeats
        part.add_edges_from(plain.subgraph(part).edges)
        centre = left + side / 2, top - side / 2
        places |= nx.spring_layout(
            part, seed=0, method="energy", center=centre, scale=(side - 1) / 2
        )
        left, bottom = left + side, min(bottom, top - side)
    return places


def _draw_nodes(axes: Any, graph: Any, places: Any) -> None:
    """Draw the nodes, and label all of them or, if they are many, the user's own."""
    inputs = [node for node, data in graph.nodes(data=True) if "input" in data]
    colours = [to_rgba(_kind(data)[1]) for _, data in graph.nodes(data=True)]
    area = _node_area(graph)
    networkx().draw_networkx_nodes(graph, places, ax=axes, node_color=colours, node_size=area)
    labelled = graph if len(graph) <= _MOST_LABELS else inputs
    if len(labelled) <= _MOST_LABELS:
        for node in labelled:
            label = graph.nodes[node].get("symbol", node)
            axes.text(*places[node], label, size=8, ha="center", va="center", parse_math=False)


def _set_limits(axes: Any, places: Any) -> None:
    points = list(places.values())
    if len(points) < 2:
        points += [(-1, -1), (1, 1)]
    low, high = np.min(points, axis=0), np.max(points, axis=0)
    margin = _MARGIN * (high - low).max()
    axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))


def draw(graph: Any) -> Figure:
    """Draw the graph of `Network.to_networkx`."""
    places = _layout(graph)
    inches = (6, 5) if len(graph) <= _MOST_IN_SMALL_FIGURE else (8, 7)
    figure = Figure(figsize=inches, layout="constrained")
    axes = figure.subplots()
    axes.set_axis_off()
    legend = []
    for sign, colour in _EDGE_COLOURS.items():
        if _draw_edges(axes, graph, places, sign):
            legend.append(Line2D([], [], color=colour, label=_MEANINGS[sign]))
    _draw_nodes(axes, graph, places)
    kinds = dict(_kind(data) for _, data in graph.nodes(data=True))
    for label in sorted(filter(None, kinds)):
        legend.append(Line2D([], [], color=kinds[label], marker="o", ls="", label=label))
    _set_limits(axes, places)
    columns = 2 if networkx().get_node_attributes(graph, "module") else 4
    box = figure.legend(handles=legend, loc="outside lower center", ncols=columns, frameon=False)
    for text in box.get_texts():
        text.set_parse_math(False)
    return figure
