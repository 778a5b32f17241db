"""What a lake's tables are called in SQL, and which folder holds each."""

import re
from dataclasses import dataclass
from typing import Self

from omicwb.errors import UsageError
from omicwb.lake.store import versions

ZONES = ("raw", "landing", "master", "project")
LOADED_ZONES = ("raw", "landing")  # which only a load writes to
_TAKEN_BY_SQL = ("main", "memory", "temp", "system", "information_schema", "pg_catalog")
_WORD = re.compile(r"[a-z][a-z0-9_]{0,99}")
_FOLDER = re.compile(rf"({_WORD.pattern})(?:-([a-z0-9_]*)(?:-([1-9][0-9]*))?)?")


def is_namespace(word: str) -> bool:
    return bool(_WORD.fullmatch(word)) and word not in _TAKEN_BY_SQL


def split(text: str) -> tuple[str, str]:
    """The namespace and the rest of `namespace.table`, in lower case."""
    namespace, _, rest = str(text).strip().lower().partition(".")
    if not _WORD.fullmatch(namespace) or not _WORD.fullmatch(rest):
        given = repr(text) if isinstance(text, str) else f"a {type(text).__name__}"
        raise UsageError(
            f"{given} is not a table's name; write it like project.my_genes or master.omnipath,"
            " in letters, digits and _"
        )
    if not is_namespace(namespace):
        raise UsageError(f"SQL keeps the namespace {namespace} for itself; choose another")
    return namespace, rest


def zone_of(namespace: str) -> str:
    return namespace if namespace in ZONES else "project"


def refuse_loaded_zone(name: str) -> None:
    """Rows saved there could take the place of a download, or of its rejects."""
    if (zone := split(name)[0]) in LOADED_ZONES:
        raise UsageError(f"only `omicwb lake load` writes to {zone}; use project or master")


def folder_of(namespace: str) -> str:
    return f"project/{namespace}" if zone_of(namespace) == "project" else namespace


def version_word(version: object) -> str:
    """A version as SQL spells it: `2020-10-04` is `2020_10_04`."""
    word = re.sub(r"[^a-z0-9]+", "_", str(version).lower()).strip("_")
    if not 0 < len(word) <= 60:
        raise UsageError(f"--version {version!r} cannot work; write it like 12.0 or 2020-10-04")
    return word


def taxon_number(taxon: object) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,8}", str(taxon)):
        raise UsageError(f"--taxon must be an NCBI taxon number, such as 9606, not {taxon!r}")
    return int(str(taxon))


@dataclass(frozen=True)
class Name:
    """One version of a table for one species. `version` is empty if it has none."""

    namespace: str
    name: str
    version: str = ""
    taxon: int | None = None

    @classmethod
    def of(cls, text: str, version: object = None, taxon: object = None) -> Self:
        return cls(
            *split(text),
            "" if version is None else version_word(version),
            None if taxon is None else taxon_number(taxon),
        )

    @classmethod
    def from_folder(cls, namespace: str, folder: str) -> Self | None:
        found = _FOLDER.fullmatch(folder)
        name = found and cls(namespace, found[1], found[2] or "", int(found[3] or 0) or None)
        return name if name and name.folder.endswith(f"/{folder}") else None

    @property
    def folder(self) -> str:
        """Within the lake."""
        fields = f"{self.name}-{self.version}-{self.taxon or ''}".rstrip("-")
        return f"{folder_of(self.namespace)}/{fields}"

    @property
    def word(self) -> str:
        return f"{self.name}_{self.version}" if self.version else self.name

    @property
    def id(self) -> str:
        return f"{self.namespace}.{self.word}"

    @property
    def age(self) -> tuple[object, ...]:
        """A key that sorts versions from old to new."""
        return versions.age(self.version)

    def __str__(self) -> str:
        return self.id + (f" (taxon {self.taxon})" if self.taxon else "")
