"""Give signatures their InterPro entries, GO terms and pathways, from InterProScan's files."""

import contextlib
import functools
import hashlib
import json
import logging
import operator
import os
import sqlite3
import threading
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from omicwb.annotate import cache
from omicwb.annotate.analysis import Match
from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries import pick, release_in
from omicwb.annotate.spans import mask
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
_MOST_CANDIDATES = 20  # among overlapping matches, since every subset of them may be tried
_MOST_OVERLAP = 0.3  # of the shorter of two representatives


class GoTerm(NamedTuple):
    """A term of the Gene Ontology."""

    id: str
    name: str | None
    category: str | None


class Pathway(NamedTuple):
    """A pathway in one of the databases that InterPro links to."""

    database: str
    id: str
    name: str

    @property
    def reference(self) -> str:
        """The database and the id, as in `Reactome:R-HSA-1`."""
        return f"{self.database}:{self.id}"


class Entry(NamedTuple):
    """An entry of InterPro, which joins the signatures of one family or domain."""

    accession: str
    name: str | None
    description: str | None
    type: str
    go: list[GoTerm]
    pathways: list[Pathway]


class Signature(NamedTuple):
    """What is known about an accession of a member database."""

    name: str | None
    description: str | None
    entry: Entry | None = None
    represents: str | None = None
    """`family` or `domain`, if its matches may be chosen as representative."""
    rank: int = 0
    """The place of its member database in that choice. Pfam's is 0."""


def _build(data: dict[str, DataFile], folder: Path) -> None:
    """Index the files, which take seconds to parse although a run needs little of them."""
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


def _find_files(path: files.PathLike, required: Sequence[str]) -> dict[str, DataFile]:
    with files.explained(f"read {os.fspath(path)}", kind=InputError):
        folder = release_in(files.resolve(path), _FILES["entries"])
    data: dict[str, DataFile] = {}
    for what, names in _FILES.items():
        urls = {name: url for name in names if (url := pick(folder, [name]))}
        if len(urls) == len(names):
            data |= {name: DataFile.at(url) for name, url in urls.items()}
            continue
        lack = f"{files.redact(folder)} has no {min(set(names) - set(urls))}"
        if what in ("entries", *required):
            raise InputError(f"{lack}; name the folder of InterProScan's InterPro files")
        log.warning("%s, so no %s are given.", lack, what)
    return data


class InterPro:
    """InterPro's mappings. Without a folder, signatures have only their libraries' names."""

    def __init__(self, path: files.PathLike | None = None, required: Sequence[str] = ()) -> None:
        if path is None and required:
            raise InputError(
                f"{required[0]} need InterPro's files; name their folder with --interpro, or"
                " download them with `omicwb lake fetch-pfam`"
            )
        self.__setstate__({"files": {} if path is None else _find_files(path, required)})

    def __getstate__(self) -> dict[str, Any]:
        return {"files": self.files}  # each machine has an index of its own

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.files: dict[str, DataFile] = state["files"]
        self.signature = functools.lru_cache(1 << 14)(self._signature)
        self._index: sqlite3.Connection | None = None
        self._lock = threading.Lock()  # for tasks that write several outputs at once

    def open(self) -> None:
        """Open the index of the files, and build it if this machine has none."""
        if self._index or not self.files:
            return
        checksums = [(name, file.sha256) for name, file in self.files.items()]
        digest = hashlib.sha256(repr(checksums).encode()).hexdigest()
        folder = cache.derived(f"{digest[:32]}-interpro-1", functools.partial(_build, self.files))
        address = f"{(folder / 'index').as_uri()}?immutable=1"
        self._index = sqlite3.connect(address, uri=True, check_same_thread=False)

    def _get(self, file: str, key: str | None) -> Any:
        query = "SELECT value FROM t WHERE file = ? AND key = ?"
        with self._lock:
            self.open()
            row = self._index and self._index.execute(query, (file, key)).fetchone()
        return json.loads(row[0]) if row else None

    def _list(self, file: str, key: str) -> list[Any]:
        values = self._get(file, key) or []
        if not isinstance(values, list):
            raise TypeError(key)
        return values

    def entry(self, accession: str) -> Entry:
        """Read an entry, with its GO terms and pathways."""
        go_terms = []
        for term in sorted(self._list("goterms.ipr.json", accession)):
            name, category = self._list("goterms.json", term) or (None, "")
            go_terms.append(GoTerm(term, name, _CATEGORIES.get(category)))
        pathways = []
        for pathway in self._list("pathways.ipr.json", accession):
            if details := self._list("pathways.json", pathway):
                database, name, *_ = details
                pathways.append(Pathway(_DATABASES.get(database, database), pathway, name))
        entry = self._get("entries.json", accession) or {}
        kind = (entry.get("type") or "unknown").upper()
        names = entry.get("name"), entry.get("description")
        return Entry(accession, *names, kind, go_terms, sorted(pathways))

    def _signature(self, accession: str, name: str | None, description: str | None) -> Signature:
        try:
            known = self._get("entries.json", accession) or {}
            role = known.get("representative") or {}
            signature = Signature(
                name=known.get("name") or name,
                description=known.get("description") or description,
                entry=self.entry(known["integrated"]) if known.get("integrated") else None,
                represents=role.get("type"),
                rank=operator.index(role.get("index") or 0),
            )
            _check_texts(signature)
            return signature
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

    def of(self, match: Match) -> Signature:
        """Look up the signature of a match."""
        return self.signature(match.accession, match.name, match.description)

    def representatives(self, matches: Sequence[Match]) -> set[Match]:
        """Choose, among the families and among the domains, those that best cover the protein."""
        chosen: set[Match] = set()
        for kind in "family", "domain":
            fitting = [one for one in matches if (self.of(one).represents or "").lower() == kind]
            for group in _overlapping(fitting):
                candidates = [_Candidate(mask(one.spans), self.of(one).rank, one) for one in group]
                candidates.sort(key=lambda one: (-one.residues.bit_count(), one.rank))
                _, best = _cover(candidates[:_MOST_CANDIDATES], 0, 0)
                chosen.update(best)
        return chosen


def _check_texts(signature: Signature) -> None:
    """Raise if a value that should be text is not, before a writer fails on it."""
    texts = [signature.name, signature.description, signature.represents]
    if entry := signature.entry:
        texts += entry.accession, entry.name, entry.description, entry.type
        texts += chain(*entry.go, *entry.pathways)
    "".join(text for text in texts if text is not None).encode()


def _overlapping(matches: list[Match]) -> list[list[Match]]:
    """Group the matches that overlap, directly or through others."""
    groups: list[list[Match]] = []
    for match in sorted(matches, key=lambda match: (match.start, match.end)):
        if not groups or match.start > max(other.end for other in groups[-1]):
            groups.append([])
        groups[-1].append(match)
    return groups


class _Candidate(NamedTuple):
    residues: int
    rank: int
    match: Match


def _cover(
    candidates: list[_Candidate], covered: int, pfams: int
) -> tuple[tuple[int, int], list[Match]]:
    """Find the subset that covers most, and then has most of Pfam. The longest come first."""
    if not candidates:
        return (covered.bit_count(), pfams), []
    (residues, rank, match), *rest = candidates
    fitting = [
        other
        for other in rest
        if (other.residues & residues).bit_count() < _MOST_OVERLAP * other.residues.bit_count()
    ]
    worth, matches = _cover(fitting, covered | residues, pfams + (rank == 0))
    if len(fitting) < len(rest):
        worth_without, matches_without = _cover(rest, covered, pfams)
        if worth_without > worth:
            return worth_without, matches_without
    return worth, [match, *matches]
