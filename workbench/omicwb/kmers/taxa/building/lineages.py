"""Make a database's taxonomy from NCBI's dump: the genomes' taxa, and all above them."""

import os
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.kmers.taxa.database.taxonomy import NODE, ROOT, Taxonomy
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.loaders.databases.genomes.taxonomy import read_dumps
from omicwb.lake.readers.sequences.sources import find_sources, unpacked_name

ROOT_ID = 1
_DUMPS = "nodes.dmp", "names.dmp", "merged.dmp"


def _packed(texts: Iterable[str]) -> tuple[bytes, list[int]]:
    """Join texts, each with a zero byte after it, and say where each starts."""
    encoded = [text.encode() + b"\0" for text in texts]
    return b"".join(encoded), list(accumulate(map(len, encoded), initial=0))


def _rows(table: pa.Table, taxa: Iterable[int], column: str) -> dict[int, Any]:
    """Give one column's value for those of some taxa that a dump has."""
    wanted = frames.array(list(taxa), pa.int64())
    found = table.filter(pc.is_in(table["taxon"].cast(pa.int64()), wanted))
    return dict(zip(found["taxon"].to_pylist(), found[column].to_pylist(), strict=True))


class Dump:
    """NCBI's taxonomy, or another in its format: a folder of `.dmp` files, or their archive."""

    def __init__(self, path: files.PathLike) -> None:
        url = files.resolve(path)
        self.name = files.redact(os.fspath(path))
        with files.explained(f"read {self.name}", kind=InputError):
            is_folder = files.is_folder(url)
            self.listed = [f"{url}/{name}" for name in sorted(files.names_in(url)) if is_folder]
        dumps = [x for x in self.listed if unpacked_name(os.path.basename(x)) in _DUMPS]
        if is_folder and not dumps:
            raise InputError(f"{self.name} has no nodes.dmp and names.dmp; unpack taxdump.tar.gz")
        sources = find_sources(dumps or [path])
        self.urls = [source.url for source in sources]
        self._tables = read_dumps(sources)

    def current(self, taxa: Iterable[int]) -> dict[int, int]:
        """Give each taxon's id of today, through any merger. An unknown one is left out."""
        taxa = set(taxa)
        today = {taxon: taxon for taxon in _rows(self._tables["nodes.dmp"], taxa, "parent")}
        if (merged := self._tables.get("merged.dmp")) is not None:
            by_old_id = merged.rename_columns({"value": "taxon", "taxon": "new"})
            today |= _rows(by_old_id, taxa - today.keys(), "new")
        return today

    def _parents(self, taxa: Iterable[int]) -> dict[int, int]:
        """Give the parent of each of these taxa, and of all above them but the root."""
        parents: dict[int, int] = {}
        level = set(taxa) - {ROOT_ID}
        while level:
            found = _rows(self._tables["nodes.dmp"], level, "parent")
            if missing := level - found.keys():
                raise InputError(f"nodes.dmp lacks the taxon {min(missing)}; download it again")
            parents |= found
            level = set(found.values()) - parents.keys() - {ROOT_ID}
        return parents

    def taxonomy(self, taxa: Iterable[int]) -> Taxonomy:
        """Make the tree of these taxa, as Kraken 2's builder does."""
        parents = self._parents(taxa)
        children = defaultdict(list)
        for taxon, parent in sorted(parents.items()):
            children[parent].append(taxon)
        ids = [ROOT_ID]
        for taxon in ids:
            ids += children[taxon]
        if len(ids) <= len(parents):
            stray = min(parents.keys() - set(ids))
            raise InputError(f"nodes.dmp does not lead from the taxon {stray} to the root, 1")
        all_names = self._tables["names.dmp"]
        is_scientific = pc.match_substring_regex(all_names["key"], "^scientific name$")
        names = _rows(all_names.filter(is_scientific), ids, "value")
        ranks = _rows(self._tables["nodes.dmp"], ids, "rank")
        if unnamed := set(ids) - (names.keys() & ranks.keys()):
            raise InputError(f"{self.name} has no scientific name or rank for taxon {min(unnamed)}")
        rank_names = sorted(pc.unique(self._tables["nodes.dmp"]["rank"]).to_pylist())
        name_texts, name_starts = _packed(names[taxon] for taxon in ids)
        rank_texts, rank_starts = _packed(rank_names)
        numbers = {taxon: node for node, taxon in enumerate(ids, ROOT)}
        nodes = np.zeros(len(ids) + 1, NODE)
        own = nodes[ROOT:]
        own["id"], own["name"] = ids, name_starts[:-1]
        own["rank"] = [rank_starts[rank_names.index(ranks[taxon])] for taxon in ids]
        own["parent"][1:] = [numbers[parents[taxon]] for taxon in ids[1:]]
        own["children"] = [len(children[taxon]) for taxon in ids]
        own["first_child"] = ROOT + 1 + np.cumsum(own["children"]) - own["children"]
        return Taxonomy(nodes, name_texts, rank_texts)
