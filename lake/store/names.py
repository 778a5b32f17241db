"""Name the tables of a lake, in SQL and as folders."""

import re
from dataclasses import dataclass
from typing import Self

from omicwb.errors import UsageError
from omicwb.lake.store import versions

ZONES = ("raw", "landing", "master", "project")
LOADED_ZONES = ("raw", "landing")  # which only a load writes to
LONGEST_VERSION = 60
_TAKEN_BY_SQL = ("main", "memory", "temp", "system", "information_schema", "pg_catalog")
_WORD = re.compile(r"[a-z][a-z0-9_]{0,99}")
_FOLDER = re.compile(rf"({_WORD.pattern})(?:-([a-z0-9_]*)(?:-([1-9][0-9]*))?)?")


def is_namespace(word: str) -> bool:
    """Tell whether a word can name a zone, or a namespace in the project zone."""
    return bool(_WORD.fullmatch(word)) and word not in _TAKEN_BY_SQL


def split(text: str) -> tuple[str, str]:
    """Check `namespace.table`, and give its two words in lower case."""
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
    """Give a namespace's zone. Any that users make is in the project zone."""
    return namespace if namespace in ZONES else "project"


def refuse_loaded_zone(name: str) -> None:
    """Refuse a name in raw or landing, where rows could take the place of a download."""
    if (zone := split(name)[0]) in LOADED_ZONES:
        raise UsageError(f"only `omicwb lake load` writes to {zone}; use project or master")


def folder_of(namespace: str) -> str:
    """Give a namespace's folder within the lake."""
    return f"project/{namespace}" if zone_of(namespace) == "project" else namespace


def version_word(version: object) -> str:
    """Spell a version as SQL does: `2020-10-04` is `2020_10_04`."""
    word = re.sub(r"[^a-z0-9]+", "_", str(version).lower()).strip("_")
    if not 0 < len(word) <= LONGEST_VERSION:
        raise UsageError(f"--version {version!r} cannot work; write it like 12.0 or 2020-10-04")
    return word


def taxon_number(taxon: object) -> int:
    """Check an NCBI taxon number, given as a number or as text."""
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
        """Check what a user wrote, and make the name."""
        return cls(
            *split(text),
            "" if version is None else version_word(version),
            None if taxon is None else taxon_number(taxon),
        )

    @classmethod
    def from_folder(cls, namespace: str, folder: str) -> Self | None:
        """Read a folder's name, or give None if no table would have that folder."""
        match = _FOLDER.fullmatch(folder)
        if match is None:
            return None
        name, version, taxon = match.groups("")
        key = cls(namespace, name, version, int(taxon) if taxon else None)
        return key if key.folder.endswith(f"/{folder}") else None

    @property
    def folder(self) -> str:
        """Its folder within the lake, such as `master/omnipath-2020_10_04-9606`."""
        fields = f"{self.name}-{self.version}-{self.taxon or ''}".rstrip("-")
        return f"{folder_of(self.namespace)}/{fields}"

    @property
    def word(self) -> str:
        """Its name in SQL without the namespace, such as `omnipath_2020_10_04`."""
        return f"{self.name}_{self.version}" if self.version else self.name

    @property
    def id(self) -> str:
        """Its full name in SQL, such as `master.omnipath_2020_10_04`."""
        return f"{self.namespace}.{self.word}"

    @property
    def age(self) -> tuple[object, ...]:
        """A key that sorts versions from old to new."""
        return versions.age(self.version)

    def __str__(self) -> str:
        return self.id + (f" (taxon {self.taxon})" if self.taxon else "")
