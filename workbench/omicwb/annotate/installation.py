"""Find the libraries in the data folder of InterProScan 5 or 6."""

import json
import logging
import os
import re
from collections.abc import Sequence

from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries import KINDS, find, kind_name
from omicwb.annotate.libraries.base import NotInstalledError
from omicwb.annotate.libraries.layout import VERSION, pick, releases_in
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files

log = logging.getLogger("omicwb")

Named = tuple[str, files.PathLike | None]
"""A library's name, and its path if that is given."""

_FOLDERS = {
    "gene3d": ("gene3d", "cath"),
    "funfam": ("funfam", "cath"),
    "prositepatterns": ("prosite",),
    "prositeprofiles": ("prosite",),
}
"""Where a library is, unless its folder has its name. Version 5's folder comes first."""
_UNSUPPORTED = {"cdd", "prints", "mobidb", "phobius", "signalp", "tmhmm", "deeptmhmm", "prodom"}


def _releases(listing: DataFile) -> dict[str, str]:
    """Read the release of each library from InterPro's `databases.json`."""
    try:
        releases = json.loads(listing.text()).items()
        return {kind_name(name): one for name, one in releases if re.fullmatch(VERSION, one)}
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise listing.damaged("it must give a release for each library's name") from None


class Installation:
    """InterProScan's data folder. Its newest InterPro decides among the releases of a library."""

    def __init__(self, path: files.PathLike) -> None:
        self._url, self._shown = files.resolve(path), files.redact(os.fspath(path))
        with files.explained(f"read {self._shown}", kind=InputError):
            if not files.is_folder(self._url):
                raise InputError(
                    f"{self._shown} is not a folder; name InterProScan's `data` folder"
                )
            self._names = set(files.names_in(self._url))
            interpro = "/".join([self._url, "interpro", *releases_in(f"{self._url}/interpro")[-1:]])
        self.interpro = interpro if pick(interpro, ["entries.json"]) else None
        """The folder of InterPro's mappings, if it has them."""
        listing = pick(interpro, ["databases.json"])
        self._releases = _releases(DataFile.at(listing)) if listing else {}

    def _folder(self, kind: str) -> str | None:
        for name in _FOLDERS.get(kind, (kind,)):
            if name in self._names:
                folder = f"{self._url}/{name}"
                release = self._releases.get(kind)
                return f"{folder}/{release}" if release in releases_in(folder) else folder
        return None

    def libraries(self, named: Sequence[Named]) -> list[Named]:
        """Give each library to search its path.

        A name without a path chooses one of this folder's. If none does, all of them are searched,
        except where a path is given for the same library.
        """
        for name, path in named:
            if path == name and not files.exists(name):  # an unknown name is taken for a file's
                raise UsageError(f"{name} is neither a file nor one of {', '.join(KINDS)}")
        if any(path is None for _, path in named):
            return [(name, path or self._folder_of(name)) for name, path in named]
        return [*self._all_but({kind_name(name) for name, _ in named}).items(), *named]

    def _folder_of(self, name: str) -> str:
        if folder := self._folder(kind_name(name)):
            return folder
        raise UsageError(
            f"{self._shown} has no {name}; say where it is, as in --library {name}=FOLDER"
        )

    def _all_but(self, given: set[str]) -> dict[str, str]:
        """Give the folder of each library that can be searched, and say why others are skipped."""
        found, skipped = {}, {}
        kinds = [kind for kind in KINDS if kind not in given]
        for kind in kinds:
            if not (folder := self._folder(kind)):
                continue
            if kind == "tigrfam" and "ncbifam" in found:
                skipped[kind] = "NCBIfam has its models"
                continue
            try:
                find(kind, folder, {})
                found[kind] = folder
            except NotInstalledError as error:
                skipped[kind] = str(error)
        if not any(map(self._folder, KINDS)):
            raise InputError(
                f"{self._shown} has no library; name InterProScan's `data` folder, which holds"
                " folders such as pfam"
            )
        if unsupported := sorted(self._names & _UNSUPPORTED):
            skipped[", ".join(unsupported)] = "not supported"
        if absent := [kind for kind in kinds if kind != "tigrfam" and not self._folder(kind)]:
            skipped[", ".join(absent)] = f"not in {self._shown}"
        for names, reason in skipped.items():
            log.warning("Skipping %s: %s.", names, reason)
        if not found and not given:
            raise InputError(f"no library in {self._shown} has all its files")
        return found
