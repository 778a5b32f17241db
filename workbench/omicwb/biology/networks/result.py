"""A network as a result: its tables, files and picture."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pyarrow as pa

from omicwb.biology.arrays import among, concat
from omicwb.biology.interactions.edges import ENDS
from omicwb.biology.networks import formats
from omicwb.biology.sources.tables import Sources
from omicwb.errors import UsageError
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_DRAWN = 2000
_COLOURS = {1: "#0072b2", -1: "#d55e00", 0: "#999999"}
_MEANINGS = {1: "activation", -1: "inhibition", 0: "no sign"}


class Network:
    """`edges` and `nodes` are DataFrames. `tables` lists what was read, and `notes` any loss."""

    def __init__(
        self, edges: pa.Table, nodes: pa.Table, sources: Sources, taxon: int | None, sql: str
    ) -> None:
        self.sql = sql
        self.edge_rows, self.node_rows, self.sources, self.taxon = edges, nodes, sources, taxon
        self.tables, self.notes = sources.references, sources.notes

    @cached_property
    def edges(self) -> "pd.DataFrame":
        """One row for each pair, direction and sign."""
        return self.sources.result(self.edge_rows, write_sql=lambda: self.sql)

    @cached_property
    def nodes(self) -> "pd.DataFrame":
        """`id`, `id_type`, the `input` that named it, and its `step` from the nearest input."""
        return self.sources.result(self.node_rows)

    @property
    def isolated(self) -> list[str]:
        """The nodes that have no edge."""
        ids = self.node_rows["id"]
        return list(ids.filter(~among(ids, concat(self.edge_rows[x] for x in ENDS))).to_pylist())

    def df(self) -> "pd.DataFrame":
        return self.edges

    def arrow(self, nodes: bool = False) -> pa.Table:
        """The edges, or the nodes, as an Arrow table."""
        return self.sources.result(self.node_rows if nodes else self.edge_rows, arrow=True)

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.arrow().__arrow_c_stream__(requested_schema)

    @property
    def provenance(self) -> dict[str, Any]:
        """What `lake.save` records with the edges."""
        return {"operation": "biology.network", "inputs": self.tables}

    def __len__(self) -> int:
        return len(self.edge_rows)

    def __repr__(self) -> str:
        names = ", ".join(table.id for table in self.sources.used.values())
        return f"<Network of {len(self.node_rows):,} nodes and {len(self):,} edges, from {names}>"

    def to_networkx(self) -> Any:
        """A MultiGraph if no edge has a direction.

        Otherwise a MultiDiGraph, where an edge with `directed` false stands once for both ways.
        """
        return formats.graph(self.edge_rows, self.node_rows, self.tables)

    def write(
        self, path: PathLike | BinaryIO, format: str | None = None, force: bool = False
    ) -> None:
        """Write `sif`, `graphml`, `mitab`, or a table such as `tsv`; by default, as `path` ends."""
        formats.write(self, path, format, force)

    def plot(self, path: PathLike | None = None, force: bool = False) -> "Figure":
        """Draw the network, and save it if `path` is a .png, .svg or .pdf."""
        from matplotlib.lines import Line2D

        from omicwb.display.figure import Figure
        from omicwb.lake.export.plot_files import save

        if len(self.node_rows) > MOST_DRAWN:
            raise UsageError(
                f"{len(self.node_rows):,} nodes are too many to draw, and the limit is"
                f" {MOST_DRAWN:,}; filter the network, or write it as GraphML for Cytoscape"
            )
        nx, graph = formats.networkx(), self.to_networkx()
        small = len(graph) <= 150
        places = nx.spring_layout(nx.Graph(graph), seed=0, weight=None, method="energy")
        figure = Figure(figsize=(6, 5) if len(graph) <= 12 else (8, 7), layout="constrained")
        axes = figure.subplots()
        axes.set_axis_off()
        size, legend = (1100 if len(graph) <= 30 else 260 if small else 20), []
        for sign, colour in _COLOURS.items():
            edges = [x for x in graph.edges(data=True) if x[2]["sign"] == sign]
            legend += [Line2D([], [], color=colour, label=_MEANINGS[sign])] * bool(edges)
            for directed in True, False:
                chosen = [(a, b) for a, b, data in edges if data["directed"] == directed]
                # Arrows are drawn one by one. They bend, so that both ways of a pair show.
                arrows = directed and len(self) <= 1000
                style = {"connectionstyle": f"arc3,rad={0.08 + sign * 0.05}"} if arrows else {}
                nx.draw_networkx_edges(
                    nx.DiGraph(chosen),
                    places,
                    ax=axes,
                    edge_color=colour,
                    arrows=arrows,
                    node_size=size,
                    width=1 if small else 0.3,
                    **style,
                )
        asked = {node for node, data in graph.nodes(data=True) if "input" in data}
        colours = ["#f0c24b" if node in asked else "#d5e3ee" for node in graph]
        nx.draw_networkx_nodes(graph, places, ax=axes, node_color=colours, node_size=size)
        for node in graph if small else asked if len(asked) <= 150 else ():
            x, y = places[node]
            axes.text(x, y, node, size=8, ha="center", va="center", parse_math=False)
        legend += [Line2D([], [], color="#f0c24b", marker="o", ls="", label="query")] * bool(asked)
        points = np.array([*places.values(), *[(-1, -1), (1, 1)] * (len(graph) < 2)])
        low, high = points.min(axis=0), points.max(axis=0)
        margin = 0.06 * (high - low).max()
        axes.set(xlim=(low[0] - margin, high[0] + margin), ylim=(low[1] - margin, high[1] + margin))
        figure.legend(handles=legend, loc="outside lower center", ncols=4, frameon=False)
        if path is not None:
            save(figure, os.fspath(path), force)
        return figure
