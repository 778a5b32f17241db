"""List the member databases, and find their files. To add one, write its module and list it."""

import contextlib
import math
import os
import re
from collections.abc import Mapping
from typing import Any

from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries import (
    antifam,
    funfam,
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
from omicwb.annotate.libraries.layout import locate, pick, release_in
from omicwb.annotate.libraries.motifs import coils, hamap, prosite_patterns, prosite_profiles
from omicwb.annotate.libraries.sites import pirsr, sfld
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files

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
    "funfam": funfam.Funfam,
    "antifam": antifam.Antifam,
    "sfld": sfld.Sfld,
    "pirsr": pirsr.Pirsr,
    "hamap": hamap.Hamap,
    "prositepatterns": prosite_patterns.PrositePatterns,
    "prositeprofiles": prosite_profiles.PrositeProfiles,
    "coils": coils.Coils,
}
_ALIASES = {
    "pfam-a": "pfam",
    "pfam_a": "pfam",
    "tigrfams": "tigrfam",
    "cath-gene3d": "gene3d",
    "cath-funfam": "funfam",
    **{
        f"prosite{sign}{kind}": f"prosite{kind}"
        for sign in "-_ "
        for kind in ("patterns", "profiles")
    },
}


def kind_name(name: str) -> str:
    """Give the key in `KINDS` that a user's name for a library would have."""
    return _ALIASES.get(name.lower(), name.lower())


def _kind_of(name: str) -> type[MemberDatabase]:
    return KINDS.get(kind_name(name), own.Own)


def needs_files(name: str) -> bool:
    """Tell whether an analysis reads any files."""
    return bool(_kind_of(name).FILES)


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


def _refuse_folder(name: str, path: files.PathLike) -> None:
    """Refuse a folder under a name that is not a library's, since only a file is a user's own."""
    shown = files.redact(os.fspath(path))
    with files.explained(f"read the library {shown}", kind=InputError):
        if files.is_folder(files.resolve(path)):
            raise UsageError(
                f"{name} is not one of {', '.join(KINDS)}; say which the folder holds, as in"
                f" --library pfam={shown}, or name a file of models of your own"
            )


def find(
    name: str, path: files.PathLike | None, options: Mapping[str, Any], version: str | None = None
) -> MemberDatabase:
    """Set up an analysis from its folder, or from its main file with the others beside it."""
    kind = _kind_of(name)
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UsageError(f"a library's name has letters, digits and `_.+-` only, unlike {name!r}")
    chosen = _options(name, kind, options)
    data: dict[str, DataFile] = {}
    if path is not None:
        if not kind.FILES:
            raise UsageError(f"{name} reads no files; give only its name")
        if kind is own.Own:
            _refuse_folder(name, path)
        data, release = locate(name, kind, path)
        version = version or release
    analysis = kind(name if kind is own.Own else kind.NAME, data, chosen, version)
    analysis.identity  # noqa: B018  (a missing program must show before any input is read)
    return analysis
