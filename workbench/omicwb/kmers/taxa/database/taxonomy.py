"""Read and write `taxo.k2d`, the tree of a database's taxa.

A taxon has two numbers: its id, which users know, and its node here. Nodes are numbered level by
level from the root, which is 1. Node 0 stands for no taxon.
"""

import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from omicwb.errors import InputError, UsageError, some_of

MAGIC = b"K2TAXDAT"
NO_TAXON, ROOT = 0, 1
UNCLASSIFIED = "unclassified"
_HEADER = struct.Struct("<8sQQQ")
_FIELDS = "parent", "first_child", "children", "name", "rank", "id", "unused"
NODE = np.dtype([(field, "<i8") for field in _FIELDS])


def damaged(name: str, cause: str) -> InputError:
    """Make the error for a file of a database that cannot be trusted."""
    return InputError(f"{name} {cause}; download, unpack or build the whole database again")


def _is_tree(nodes: NDArray[Any]) -> bool:
    """Tell whether each node comes after its parent, which lists it among its children."""
    parents = nodes["parent"][ROOT + 1 :]
    numbers = np.arange(ROOT + 1, len(nodes))
    if nodes["parent"][: ROOT + 1].any() or ((parents < ROOT) | (parents >= numbers)).any():
        return False
    places = numbers - nodes["first_child"][parents]
    is_listed = (places >= 0) & (places < nodes["children"][parents])
    counts = np.bincount(parents, minlength=len(nodes))
    return bool(is_listed.all() and (counts == nodes["children"]).all())


def _are_texts(starts: NDArray[Any], texts: bytes) -> bool:
    return texts.endswith(b"\0") and bool(((starts >= 0) & (starts < len(texts))).all())


def _text_at(texts: bytes, start: int) -> str:
    return texts[start : texts.index(b"\0", start)].decode(errors="surrogateescape")


@dataclass(frozen=True, eq=False, repr=False)
class Taxonomy:
    """The nodes, and the texts that their names and ranks point into."""

    nodes: NDArray[Any]
    names: bytes
    ranks: bytes

    @classmethod
    def parse(cls, data: bytes, name: str) -> "Taxonomy":
        """Read and check the bytes of the file called `name`."""
        if len(data) < _HEADER.size or not data.startswith(MAGIC):
            raise damaged(name, "is not a taxonomy of Kraken 2")
        _, count, name_bytes, rank_bytes = _HEADER.unpack_from(data)
        names_at = _HEADER.size + count * NODE.itemsize
        ranks_at = names_at + name_bytes
        if len(data) != ranks_at + rank_bytes:
            raise damaged(name, f"has {len(data):,} bytes, and not {ranks_at + rank_bytes:,}")
        nodes = np.frombuffer(data, NODE, count, _HEADER.size)
        names, ranks = data[names_at:ranks_at], data[ranks_at:]
        if count <= ROOT or not _is_tree(nodes) or nodes["id"][0] or nodes["id"][ROOT:].min() < 1:
            raise damaged(name, "is damaged: its taxa do not form a tree")
        if not (_are_texts(nodes["name"], names) and _are_texts(nodes["rank"], ranks)):
            raise damaged(name, "is damaged: its taxa lack names or ranks")
        return cls(nodes, names, ranks)

    def to_bytes(self) -> bytes:
        """Write what `parse` reads."""
        header = _HEADER.pack(MAGIC, len(self), len(self.names), len(self.ranks))
        return header + self.nodes.tobytes() + self.names + self.ranks

    def __len__(self) -> int:
        return len(self.nodes)

    @cached_property
    def parents(self) -> NDArray[np.uint32]:
        """Each node's parent."""
        return self.nodes["parent"].astype(np.uint32)

    @cached_property
    def ids(self) -> NDArray[np.int64]:
        """Each node's taxon id."""
        return self.nodes["id"].astype(np.int64)

    def name(self, node: int) -> str:
        """Give a node's scientific name."""
        return _text_at(self.names, self.nodes["name"][node]) if node else UNCLASSIFIED

    def rank(self, node: int) -> str:
        """Give a node's rank, such as `species` or `no rank`."""
        return _text_at(self.ranks, self.nodes["rank"][node]) if node else UNCLASSIFIED

    def children(self, node: int) -> range:
        """Give the nodes directly below one."""
        first = int(self.nodes["first_child"][node])
        return range(first, first + int(self.nodes["children"][node]))

    def _named(self, name: str) -> list[int]:
        texts, wanted = b"\0" + self.names.lower(), b"\0" + name.encode().lower() + b"\0"
        starts = [texts.find(wanted)]
        while starts[-1] >= 0:
            starts.append(texts.find(wanted, starts[-1] + 1))
        return list(ROOT + np.flatnonzero(np.isin(self.nodes["name"][ROOT:], starts)))

    def find(self, taxon: int | str) -> int:
        """Find the node of an id, of a scientific name in any case, or of `unclassified`."""
        text = " ".join(str(taxon).split())
        if text.lower() == UNCLASSIFIED:
            return NO_TAXON
        is_id = text.isascii() and text.isdecimal()
        found = list(np.flatnonzero(self.ids == int(text))) if is_id else self._named(text)
        if not found:
            raise UsageError(
                f"the database has no taxon {text}; give an id or a name as a report shows it"
            )
        if len(found) > 1:
            raise UsageError(f"{text} names the taxa {some_of(self.ids[found].tolist())}; give one")
        return int(found[0])

    def clades(self, taxa: Iterable[int | str]) -> NDArray[np.bool_]:
        """Mark the nodes of these taxa, and all below them."""
        marked = np.zeros(len(self), np.bool_)
        marked[[self.find(taxon) for taxon in taxa]] = True
        below_root, parents = marked[ROOT + 1 :], self.parents[ROOT + 1 :]
        while (marked[parents] & ~below_root).any():
            below_root |= marked[parents]
        return marked
