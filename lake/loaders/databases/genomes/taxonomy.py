"""Load NCBI's taxonomy dump, with a row for each taxon and its lineage."""

import functools
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.loaders.databases.genomes import attributes
from omicwb.lake.loaders.databases.ontology import as_read
from omicwb.lake.loaders.loader import Loader, Opened, Options
from omicwb.lake.loaders.schemas import RANKS, TAXONOMY
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout

PIECE_ROWS = 1 << 15
DEEPEST = 200  # NCBI's longest lineages have about 40 taxa
_TAXON = {"taxon": pa.int32()}
_FIELDS = {
    "nodes.dmp": _TAXON | {"parent": pa.int32(), "rank": pa.string()},
    "names.dmp": _TAXON | {"value": pa.string(), "unique": pa.string(), "key": pa.string()},
    "merged.dmp": {"value": pa.int32()} | _TAXON,
}
_REMEDY = "give taxdump.tar.gz, or nodes.dmp and names.dmp together"


def _members(source: Source) -> Iterator[tuple[str, IO[bytes]]]:
    """Open each file of an archive, or else the file itself."""
    with files.open_read(source.url, sequential=True) as file:
        if ".dmp" in source.name.rpartition("/")[2]:
            from xopen import xopen

            with xopen(file, "rb", threads=0) as plain:
                yield source.name, plain
        elif source.name.endswith(".zip"):
            archive = zipfile.ZipFile(file)
            yield from ((name, archive.open(name)) for name in archive.namelist())
        else:
            with tarfile.open(fileobj=file, mode="r|*") as tar:
                for member in tar:
                    if content := member.isfile() and tar.extractfile(member):
                        yield member.name, content


def _read_dump(file: IO[bytes], fields: dict[str, pa.DataType]) -> pa.Table:
    """Read the first fields of a dump. With tabs as separators, every other column is a bar."""
    types = {f"f{2 * place}": kind for place, kind in enumerate(fields.values())}
    table = csv.read_csv(
        file,
        csv.ReadOptions(autogenerate_column_names=True, use_threads=False),
        csv.ParseOptions(delimiter="\t", quote_char=False),
        csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[]),
    )
    return table.rename_columns(list(fields)).sort_by("taxon").combine_chunks()


def read_dumps(sources: Sequence[Source]) -> dict[str, pa.Table]:
    """Read nodes.dmp, names.dmp and any merged.dmp, by their names and each sorted by taxon."""
    dumps = {}
    for source in sources:
        try:
            for path, file in _members(source):
                name = path.rpartition("/")[2].partition(".dmp")[0] + ".dmp"
                if name in dumps:
                    raise InputError(f"{name} is given twice; {_REMEDY}")
                if name in _FIELDS:
                    dumps[name] = _read_dump(file, _FIELDS[name])
        except (
            tarfile.TarError,
            zipfile.BadZipFile,
            pa.ArrowException,
            EOFError,
            OSError,
        ) as error:
            raise InputError(f"{source.name} cannot be read ({error}); {_REMEDY}") from None
    for name in "nodes.dmp", "names.dmp":
        if name not in dumps:
            raise InputError(f"{name} is missing; {_REMEDY}")
    return dumps


def _rows_of(taxa: pa.ChunkedArray, nodes: pa.Table) -> NDArray[Any]:
    rows = pc.index_in(taxa, nodes["taxon"].combine_chunks())
    if rows.null_count:
        absent = taxa.filter(rows.is_null())[0]
        raise InputError(f"taxon {absent} is not in nodes.dmp; give whole files of one release")
    return np.asarray(rows)


def _lists(pairs: pa.Table, key: Any, nodes: pa.Table) -> dict[str, pa.Array]:
    pairs = pa.table({"row": _rows_of(pairs["taxon"], nodes), "key": key, "value": pairs["value"]})
    return attributes.spread(pairs, len(nodes), _name_column)


def _name_column(name_class: str) -> str:
    return {"scientific name": "name", "merged": "merged"}.get(name_class, "other_names")


def _ancestry(rows: NDArray[Any], parents: NDArray[Any]) -> NDArray[Any]:
    """Give each row's ancestors and itself, from the root down, with -1 in front to fill up."""
    levels: list[NDArray[Any]] = []
    while (rows >= 0).any():
        if len(levels) == DEEPEST:
            raise InputError("nodes.dmp has a taxon that is its own ancestor; download it again")
        levels.append(rows)
        rows = np.where((rows < 0) | (parents[rows] == rows), -1, parents[rows])
    return np.stack(levels[::-1], axis=1)


def _taxa(sources: Sequence[Source]) -> Iterator[Cells]:
    dumps = read_dumps(sources)
    nodes, names = dumps["nodes.dmp"], dumps["names.dmp"]
    if pc.count_distinct(nodes["taxon"]).as_py() < len(nodes):
        raise InputError("nodes.dmp has a taxon twice; download it again")
    lists = _lists(names, names["key"], nodes)
    if "name" not in lists or lists["name"].null_count:
        raise InputError("names.dmp does not name every taxon; give whole files of one release")
    if merged := dumps.get("merged.dmp"):
        lists |= _lists(merged, pa.repeat("merged", len(merged)), nodes)
    name = pc.list_element(lists.pop("name"), 0)
    parents = _rows_of(nodes["parent"], nodes)
    # NCBI's top rank was named superkingdom until 2025.
    ranks = pc.replace_substring_regex(nodes["rank"], "^superkingdom$", "domain")
    rank_numbers = np.asarray(pc.index_in(ranks, pa.array(RANKS)).fill_null(-1))
    taxa = nodes["taxon"].combine_chunks()
    for first in range(0, len(nodes), PIECE_ROWS):
        rows = np.arange(first, min(first + PIECE_ROWS, len(nodes)))
        ancestry = _ancestry(rows, parents)
        taxon_of, _ = np.nonzero(ancestry >= 0)
        ancestors = ancestry[ancestry >= 0]
        offsets = pa.array(np.searchsorted(taxon_of, np.arange(len(rows) + 1)), pa.int32())
        columns = {column: nodes[column].take(rows) for column in nodes.column_names}
        columns["name"] = name.take(rows)
        columns["lineage"] = pa.ListArray.from_arrays(offsets, taxa.take(ancestors))
        columns |= {column: values.take(rows).fill_null([]) for column, values in lists.items()}
        ranks_of_ancestors = rank_numbers[ancestors]
        for number, rank in enumerate(RANKS):
            at_rank, is_of_rank = np.full(len(rows), -1), ranks_of_ancestors == number
            at_rank[taxon_of[is_of_rank]] = ancestors[is_of_rank]
            columns[rank] = name.take(pa.array(at_rank, mask=at_rank < 0))
        yield Cells(pa.table(columns), np.zeros(len(rows), np.int64))


def _read(sources: Sequence[Source], loader: Loader, source: Source, options: Options) -> Opened:
    """Read all the files in place of the first, since a lineage needs both nodes and names."""
    return Layout(tuple(TAXONOMY.columns)), _taxa(sources) if source == sources[0] else iter(())


def _adapt(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    return replace(loader, read=functools.partial(_read, sources))


LOADERS = [
    Loader(
        "taxonomy",
        "NCBI's taxdump.tar.gz, or its nodes.dmp and names.dmp",
        TAXONOMY,
        {},
        as_read,
        functools.partial(_read, ()),
        adapt=_adapt,
    )
]
