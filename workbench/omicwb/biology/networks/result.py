"""A network as a result: its tables, files and picture."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, BinaryIO

import pyarrow as pa

from omicwb.biology.arrays import among, concat
from omicwb.biology.interactions.edges import ENDS
from omicwb.biology.networks import formats
from omicwb.biology.sources.tables import Sources
from omicwb.errors import UsageError
from omicwb.lake.export.plot_files import save
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

MOST_DRAWN = 2000


class Network:
    """A network, with its `edges` and `nodes` as DataFrames.

    `sql` is the query for the edges. `tables` lists what was read, and `notes` any loss.
    """

    def __init__(
        self, edges: pa.Table, nodes: pa.Table, sources: Sources, taxon: int | None, sql: str
    ) -> None:
        self.sql = sql
        self.edge_rows, self.node_rows = edges, nodes
        self.sources = sources
        self.taxon = taxon
        self.tables = sources.references
        self.notes = sources.notes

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
        connected = concat(self.edge_rows[end] for end in ENDS)
        return list(ids.filter(~among(ids, connected)).to_pylist())

    def df(self) -> "pd.DataFrame":
        """Return the edges as a DataFrame."""
        return self.edges

    def arrow(self, nodes: bool = False) -> pa.Table:
        """Return the edges, or the nodes, as an Arrow table."""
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

    @property
    def _contents(self) -> formats.Contents:
        return formats.Contents(self.arrow(), self.node_rows, self.isolated, self.tables)

    def to_networkx(self) -> Any:
        """Convert to networkx: a MultiGraph if no edge has a direction.

        Otherwise a MultiDiGraph, where an edge with `directed` false stands once for both ways.
        """
        return formats.graph(self._contents)

    def write(
        self, path: PathLike | BinaryIO, format: str | None = None, force: bool = False
    ) -> None:
        """Write `sif`, `graphml`, `mitab`, or a table such as `tsv`; by default, as `path` ends."""
        formats.write(self._contents, path, format, force)

    def plot(self, path: PathLike | None = None, force: bool = False) -> "Figure":
        """Draw the network, and save it if `path` is a .png, .svg or .pdf."""
        from omicwb.biology.networks.plot import draw  # which loads Matplotlib

        if len(self.node_rows) > MOST_DRAWN:
            raise UsageError(
                f"{len(self.node_rows):,} nodes are too many to draw, and the limit is"
                f" {MOST_DRAWN:,}; filter the network, or write it as GraphML for Cytoscape"
            )
        figure = draw(self.to_networkx())
        if path is not None:
            save(figure, os.fspath(path), force)
        return figure
