"""InterPro's entries, GO terms and pathways for signatures, from InterProScan's JSON files."""

import contextlib
import functools
import hashlib
import json
import logging
import operator
import os
import sqlite3
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit, mask
from omicwb.annotate.libraries import pick, release_in
from omicwb.errors import InputError
from omicwb.lake.fs import files

log = logging.getLogger("omicwb")

_FILES = {
    "entries": ["entries.json"],
    "GO terms": ["goterms.ipr.json", "goterms.json"],
    "pathways": ["pathways.ipr.json", "pathways.json"],
}
_CATEGORIES = {"P": "BIOLOGICAL_PROCESS", "F": "MOLECULAR_FUNCTION", "C": "CELLULAR_COMPONENT"}
_DATABASES = {"t": "MetaCyc", "w": "UniPathway", "k": "KEGG", "r": "Reactome"}


class Entry(NamedTuple):
    accession: str
    name: str | None
    description: str | None
    type: str
    go: list[tuple[str, str | None, str | None]]
    """Id, name and category."""
    pathways: list[tuple[str, str, str]]
    """Database, id and name."""


class Signature(NamedTuple):
    name: str | None
    description: str | None
    entry: Entry | None = None
    represents: str | None = None
    rank: int = 0


def _build(data: dict[str, DataFile], folder: Path) -> None:
    """The files take seconds to parse, and a run needs little of them."""
    with contextlib.closing(sqlite3.connect(folder / "index")) as database, database:
        database.execute("CREATE TABLE t (file, key, value, PRIMARY KEY (file, key)) WITHOUT ROWID")
        for name, file in data.items():
            try:
                content = json.loads(file.text())
                items = content.get("terms", content).items()
                rows = ((name, key, json.dumps(value)) for key, value in items)
                database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
            except (ValueError, AttributeError, RecursionError) as error:
                raise file.damaged(f"it is not a JSON object ({error})") from None


class InterPro:
    """Without a folder, signatures have only the names that their libraries give them."""

    def __init__(self, path: files.PathLike | None = None, required: Sequence[str] = ()) -> None:
        self.signature = functools.lru_cache(1 << 14)(self._signature)
        self._index: sqlite3.Connection | None = None
        self.files: dict[str, DataFile] = {}
        if path is None:
            if required:
                raise InputError(
                    f"{required[0]} need InterPro's files; name their folder with --interpro, or"
                    " download them with `omicwb lake fetch-pfam`"
                )
            return
        with files.explained(f"read {os.fspath(path)}", kind=InputError):
            folder = release_in(files.resolve(path), _FILES["entries"])
        for what, names in _FILES.items():
            urls = {name: url for name in names if (url := pick(folder, [name]))}
            if len(urls) == len(names):
                self.files |= {name: DataFile.at(url) for name, url in urls.items()}
                continue
            lack = f"{files.redact(folder)} has no {min(set(names) - set(urls))}"
            if what in ("entries", *required):
                raise InputError(f"{lack}; name the folder of InterProScan's InterPro files")
            log.warning("%s, so no %s are given.", lack, what)
        digest = hashlib.sha256(repr([(k, x.sha256) for k, x in self.files.items()]).encode())
        name = f"{digest.hexdigest()[:32]}-interpro-1"
        index = cache.derived(name, functools.partial(_build, self.files)) / "index"
        address = f"{index.as_uri()}?immutable=1"
        self._index = sqlite3.connect(address, uri=True, check_same_thread=False)

    def _get(self, file: str, key: str | None) -> Any:
        query = "SELECT value FROM t WHERE file = ? AND key = ?"
        row = self._index and self._index.execute(query, (file, key)).fetchone()
        return json.loads(row[0]) if row else None

    def _list(self, file: str, key: str) -> list[Any]:
        if not isinstance(found := self._get(file, key) or [], list):
            raise TypeError(key)
        return found

    def entry(self, accession: str) -> Entry:
        entry, go, pathways = self._get("entries.json", accession) or {}, [], []
        for term in sorted(self._list("goterms.ipr.json", accession)):
            name, category = self._list("goterms.json", term) or (None, "")
            go.append((term, name, _CATEGORIES.get(category)))
        for pathway in self._list("pathways.ipr.json", accession):
            if found := self._list("pathways.json", pathway):
                pathways.append((_DATABASES.get(found[0], found[0]), pathway, found[1]))
        kind = (entry.get("type") or "unknown").upper()
        names = entry.get("name"), entry.get("description")
        return Entry(accession, *names, kind, go, sorted(pathways))

    def _signature(self, accession: str, name: str | None, description: str | None) -> Signature:
        try:
            known = self._get("entries.json", accession) or {}
            entry = self.entry(known["integrated"]) if known.get("integrated") else None
            role = known.get("representative") or {}
            names = known.get("name") or name, known.get("description") or description
            found = Signature(
                *names, entry, role.get("type"), operator.index(role.get("index") or 0)
            )
            more = chain(entry[:4], *entry.go, *entry.pathways) if entry else ()
            texts = (*names, found.represents, *more)
            "".join(x for x in texts if x is not None).encode()  # or a writer would fail on it
            return found
        except (
            AttributeError,
            TypeError,
            ValueError,
            LookupError,
            OverflowError,
            sqlite3.ProgrammingError,
        ):
            file = self.files["entries.json"]
            raise file.damaged(f"it or a file beside it misdescribes {accession}") from None

    def of(self, hit: Hit) -> Signature:
        return self.signature(hit.accession, hit.name, hit.description)

    def representatives(self, hits: Sequence[Hit]) -> set[Hit]:
        """Among the families, and among the domains, those that best cover the protein."""
        chosen: set[Hit] = set()
        for kind in "family", "domain":
            groups: list[list[Hit]] = []
            for hit in sorted(hits, key=lambda hit: (hit.start, hit.end)):
                if (self.of(hit).represents or "").lower() == kind:
                    if not groups or hit.start > max(other.end for other in groups[-1]):
                        groups.append([])
                    groups[-1].append(hit)
            for group in groups:
                items = [(mask(hit.spans), self.of(hit).rank, hit) for hit in group]
                items.sort(key=lambda item: (-item[0].bit_count(), item[1]))
                chosen.update(_cover(items[:20], 0, 0)[1])
        return chosen


def _cover(
    items: list[tuple[int, int, Hit]], covered: int, pfams: int
) -> tuple[tuple[int, int], list[Hit]]:
    """The best subset in which no two share 30% of the shorter. Items come longest first."""
    if not items:
        return (covered.bit_count(), pfams), []
    (residues, rank, hit), *rest = items
    fitting = [x for x in rest if (x[0] & residues).bit_count() < 0.3 * x[0].bit_count()]
    worth, hits = _cover(fitting, covered | residues, pfams + (rank == 0))
    if len(fitting) < len(rest) and (without := _cover(rest, covered, pfams))[0] > worth:
        return without
    return worth, [hit, *hits]
