"""List the member databases, and find their files. To add one, write its module and list it."""

import contextlib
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
from omicwb.annotate.libraries.base import MemberDatabase
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name

__all__ = ["KINDS", "find", "kind_name", "needs_files", "pick", "release_in"]

KINDS: dict[str, type[MemberDatabase]] = {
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
    """Give the key in `KINDS` that a user's name for a library would have."""
    return _ALIASES.get(name.lower(), name.lower())


def _kind_of(name: str) -> type[MemberDatabase]:
    return KINDS.get(kind_name(name), own.Own)


def needs_files(name: str) -> bool:
    """Tell whether an analysis reads any files."""
    return bool(_kind_of(name).FILES)


def pick(folder: str, patterns: Sequence[str]) -> str | None:
    """Find the file of the first pattern that has one, in any case, compressed or not."""
    with files.explained(f"read {folder}", kind=InputError):
        names = sorted(files.names_in(folder), reverse=True)
    plain = {unpacked_name(name.lower()): name for name in names if not name.startswith(".")}
    for pattern in patterns:
        fitting = sorted(plain[name] for name in fnmatch.filter(plain, pattern.lower()))
        if len(fitting) > 1:
            raise InputError(f"{files.redact(folder)} has {' and '.join(fitting)}; keep only one")
        if fitting:
            return f"{folder}/{fitting[0]}"
    return None


def release_in(folder: str, patterns: Sequence[str]) -> str:
    """Give `folder` or, as in InterProScan's data, the one numbered release inside it."""
    releases = sorted(name for name in files.names_in(folder) if re.fullmatch(_VERSION, name))
    if not releases or pick(folder, patterns):
        return folder
    if len(releases) > 1:
        raise UsageError(
            f"{files.redact(folder)} has the releases {', '.join(releases)}; name one's folder"
        )
    return f"{folder}/{releases[0]}"


def _option(label: str, choices: Any, value: Any) -> float | str:
    """Check one option against its entry in `OPTIONS`."""
    if choices is not float:
        if str(value).lower() in choices:
            return str(value).lower()
        raise UsageError(f"{label} must be {' or '.join(choices)}, not {value!r}")
    with contextlib.suppress(TypeError, ValueError):
        if 0 < float(value) < math.inf:
            return float(value)
    raise UsageError(f"{label} must be a number above 0, not {value!r}")


def _options(name: str, kind: type[MemberDatabase], given: Mapping[str, Any]) -> dict[str, Any]:
    options = {
        key: None if choices is float else choices[0] for key, choices in kind.OPTIONS.items()
    }
    for key, value in given.items():
        key = key.lower()
        if key not in kind.OPTIONS:
            known = ", ".join(kind.OPTIONS) or "none"
            raise UsageError(f"{name} has no option {key!r}; it has {known}")
        options[key] = _option(f"{name}.{key}", kind.OPTIONS[key], value)
    return options


def _locate(
    name: str, kind: type[MemberDatabase], path: files.PathLike
) -> tuple[str, dict[str, str]]:
    """Find a library's folder, and its file for each role."""
    url, shown = files.resolve(path), files.redact(os.fspath(path))
    main_role = next(iter(kind.FILES))
    urls = {}
    with files.explained(f"read the library {shown}", kind=InputError):
        if not files.is_folder(url):
            files.size(url)  # which fails if there is no such file
            folder = url.rpartition("/")[0]
            urls[main_role] = url
        elif kind is own.Own:
            raise UsageError(
                f"{name} is not one of {', '.join(KINDS)}; say which the folder holds, as in"
                f" --library pfam={shown}, or name a file of models of your own"
            )
        else:
            folder = release_in(url, kind.FILES[main_role])
    places = [folder, *(f"{folder}/{subfolder}" for subfolder in kind.SUBFOLDERS)]
    for role, patterns in kind.FILES.items():
        for place in places:
            if role not in urls and (file := pick(place, patterns)):
                urls[role] = file
        if role not in urls and role not in kind.OPTIONAL:
            raise InputError(f"{files.redact(folder)} has no {patterns[0]}, which {name} needs")
    return folder, urls


def find(
    name: str, path: files.PathLike | None, options: Mapping[str, Any], version: str | None = None
) -> MemberDatabase:
    """Set up an analysis from its folder, or from its main file with the others beside it."""
    kind = _kind_of(name)
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"a library's name has letters, digits and `_.+-` only, unlike {name!r}")
    chosen = _options(name, kind, options)
    data = {}
    if path is not None:
        if not kind.FILES:
            raise UsageError(f"{name} reads no files; give only its name")
        folder, urls = _locate(name, kind, path)
        data = {role: DataFile.at(url) for role, url in urls.items()}
        folder_name = folder.rpartition("/")[2]
        if version is None and re.fullmatch(_VERSION, folder_name):
            version = folder_name
    analysis = kind(name if kind is own.Own else kind.NAME, data, chosen, version)
    analysis.identity  # noqa: B018  (a missing program must show before any input is read)
    return analysis
