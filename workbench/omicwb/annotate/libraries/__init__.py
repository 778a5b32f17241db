"""The member databases, and finding their files. To add one, write its module and list it here."""

import fnmatch
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries import (
    gene3d,
    ncbifam,
    own,
    panther,
    pfam,
    pirsf,
    smart,
    superfamily,
)
from omicwb.annotate.libraries.base import Library
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name

KINDS: dict[str, type[Library]] = {
    "pfam": pfam.Pfam,
    "ncbifam": ncbifam.Ncbifam,
    "tigrfam": ncbifam.Tigrfam,
    "pirsf": pirsf.Pirsf,
    "gene3d": gene3d.Gene3d,
    "superfamily": superfamily.Superfamily,
    "panther": panther.Panther,
    "smart": smart.Smart,
}
_ALIASES = {"pfam-a": "pfam", "pfam_a": "pfam", "tigrfams": "tigrfam", "cath-gene3d": "gene3d"}
_VERSION = r"\d+([._]\d+)*"


def kind_name(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def pick(folder: str, patterns: Sequence[str]) -> str | None:
    """The file of the first pattern that has one, in any case, compressed or not."""
    with files.explained(f"read {folder}", kind=InputError):
        names = sorted(files.names_in(folder), reverse=True)
    plain = {unpacked_name(x.lower()): x for x in names if not x.startswith(".")}
    for pattern in patterns:
        found = sorted(plain[name] for name in fnmatch.filter(plain, pattern.lower()))
        if len(found) > 1:
            raise InputError(f"{files.redact(folder)} has {' and '.join(found)}; keep only one")
        if found:
            return f"{folder}/{found[0]}"
    return None


def release_in(folder: str, patterns: Sequence[str]) -> str:
    """`folder` or, as in InterProScan's data, the one numbered release inside it."""
    releases = sorted(x for x in files.names_in(folder) if re.fullmatch(_VERSION, x))
    if not releases or pick(folder, patterns):
        return folder
    if len(releases) > 1:
        raise UsageError(
            f"{files.redact(folder)} has the releases {', '.join(releases)}; name one's folder"
        )
    return f"{folder}/{releases[0]}"


def _options(name: str, kind: type[Library], given: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: None if x is float else x[0] for key, x in kind.OPTIONS.items()}
    for key, value in given.items():
        if (choices := kind.OPTIONS.get(key := key.lower())) is None:
            known = ", ".join(kind.OPTIONS) or "none"
            raise UsageError(f"{name} has no option {key!r}; it has {known}")
        try:
            chosen: Any = float(value) if choices is float else str(value).lower()
        except (TypeError, ValueError):
            chosen = math.nan
        if not (0 < chosen < math.inf if choices is float else chosen in choices):
            wanted = "a number above 0" if choices is float else " or ".join(choices)
            raise UsageError(f"{name}.{key} must be {wanted}, not {value!r}")
        options[key] = chosen
    return options


def find(
    name: str, path: files.PathLike, options: Mapping[str, Any], version: str | None = None
) -> Library:
    """A library from its folder, or from its file of models with the others beside it."""
    kind = KINDS.get(kind_name(name), own.Own)
    url, shown = files.resolve(path), files.redact(os.fspath(path))
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"a library's name has letters, digits and `_.+-` only, unlike {name!r}")
    chosen, urls = _options(name, kind, options), {}
    with files.explained(f"read the library {shown}", kind=InputError):
        if not files.is_folder(url):
            files.size(url)
            folder, urls["models"] = url.rpartition("/")[0], url
        elif kind is own.Own:
            raise UsageError(
                f"{name} is not one of {', '.join(KINDS)}; say which the folder holds, as in"
                f" --library pfam={shown}, or name a file of models of your own"
            )
        else:
            folder = release_in(url, kind.FILES["models"])
    for role, patterns in kind.FILES.items():
        places = (folder, f"{folder}/famhmm") if kind is panther.Panther else (folder,)
        if found := urls.get(role) or next(filter(None, (pick(x, patterns) for x in places)), None):
            urls[role] = found
        elif role not in kind.OPTIONAL:
            raise InputError(f"{files.redact(folder)} has no {patterns[0]}, which {name} needs")
    if version is None and re.fullmatch(_VERSION, last := folder.rpartition("/")[2]):
        version = last
    data = {role: DataFile.at(found) for role, found in urls.items()}
    library = kind(name if kind is own.Own else kind.NAME, data, chosen, version)
    library.identity  # noqa: B018  (a missing program must show before any input is read)
    return library
