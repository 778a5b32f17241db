"""Count the genes of each family in each genome."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from omicwb.annotate.results import Matches
from omicwb.errors import UsageError
from omicwb.lake.sql.session import open_session
from omicwb.lake.stored import LakeTable

if TYPE_CHECKING:
    import xarray as xr

_LABELS = {"accession": ("library", "name", "description"), "interpro": ("interpro_description",)}
"""The columns that may define a family, each with those that describe it."""
_FAMILIES = """
SELECT {by} AS family, {labels} FROM matches WHERE {by} NOTNULL GROUP BY {by} ORDER BY {by}
"""
_CELLS = """
SELECT genome, {by} AS family, count(DISTINCT gene) AS genes
FROM matches WHERE {by} NOTNULL GROUP BY ALL
"""


class _Counts(NamedTuple):
    genomes: list[dict[str, Any]]
    families: pa.Table
    genes: NDArray[np.int32]
    """By genome and family."""


def _count(matches: Matches | LakeTable, by: str) -> _Counts:
    if by not in _LABELS:
        raise UsageError(f"families are by {' or '.join(_LABELS)}, not {by!r}")
    # The rows alone would lack a genome that has no match.
    genomes = getattr(matches, "provenance", {}).get("genomes")
    if not genomes:
        raise UsageError("families need a scan of genomes, or the table that was saved of one")
    labels = ", ".join(f"min({name}) AS {name}" for name in _LABELS[by])
    with open_session() as session:
        session.add_rows(
            "matches", matches.batches(["genome", "gene", by, *_LABELS[by]]).read_all()
        )
        families = session.query(_FAMILIES.format(by=by, labels=labels))
        cells = session.query(_CELLS.format(by=by))
    rows = pc.index_in(cells["genome"], pa.array([genome["name"] for genome in genomes]))
    if rows.null_count:
        raise UsageError("the table has rows of several scans; scan all the genomes in one")
    columns = pc.index_in(cells["family"], families["family"])
    genes = np.zeros((len(genomes), len(families)), np.int32)
    genes[rows.to_numpy(), columns.to_numpy()] = cells["genes"].to_numpy()
    return _Counts(genomes, families, genes)


def families(matches: Matches | LakeTable, by: str = "accession") -> "xr.DataArray":
    """Count the genes of each genome that match each family, as a `genome` by `family` array.

    A gene counts once, however many isoforms and domains it has. The columns of a sample sheet
    are coordinates of `genome`.

    Args:
        matches: A scan of genomes, or the lake table that was saved of one.
        by: `accession` for the libraries' signatures, or `interpro` for InterPro's entries.
    """
    import xarray as xr

    genomes, labels, genes = _count(matches, by)
    coordinates: dict[str, Any] = {"genome": [genome["name"] for genome in genomes]}
    for name in labels.column_names:
        coordinates[name] = "family", labels[name].to_numpy()
    for name in genomes[0]["metadata"]:
        values = pa.array([genome["metadata"][name] for genome in genomes])
        label = f"genome_{name}" if name in coordinates else name
        coordinates[label] = "genome", values.to_numpy(zero_copy_only=False)
    return xr.DataArray(genes, coordinates, ("genome", "family"), name="genes")


def family_table(matches: Matches | LakeTable, by: str = "accession") -> pa.Table:
    """Give the counts of `families` with a row for each family, and a column for each genome."""
    genomes, labels, genes = _count(matches, by)
    names = [genome["name"] for genome in genomes]
    names = [f"genome_{name}" if name in labels.column_names else name for name in names]
    return pa.table([*labels.columns, *genes], names=[*labels.column_names, *names])
