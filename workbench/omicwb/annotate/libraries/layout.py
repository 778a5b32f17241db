"""Find a library's files in its folder, as InterProScan 5 or 6 lays them out."""

import fnmatch
import glob
import os
import re
from collections.abc import Sequence

from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries.base import MemberDatabase, NotInstalledError
from omicwb.errors import InputError, UsageError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name

VERSION = r"\d+([._]\d+)*"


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


def releases_in(folder: str) -> list[str]:
    """List the numbered folders in a folder, the oldest first."""
    releases = [name for name in files.names_in(folder) if re.fullmatch(VERSION, name)]
    return sorted(releases, key=lambda name: [int(number) for number in re.split("[._]", name)])


def _only_release(folder: str) -> str:
    releases = releases_in(folder)
    if len(releases) > 1:
        raise UsageError(
            f"{files.redact(folder)} has the releases {', '.join(releases)}; name one's folder"
        )
    return f"{folder}/{releases[0]}" if releases else folder


def release_in(folder: str, patterns: Sequence[str]) -> str:
    """Give `folder` or, as in InterProScan's data, the one numbered release inside it."""
    return folder if pick(folder, patterns) else _only_release(folder)


def _several(folder: str, pattern: str) -> list[str]:
    """List the files that fit a pattern such as `profiles/*.prf`, compressed or not."""
    with files.explained(f"read {folder}", kind=InputError):
        urls = files.expand(f"{glob.escape(folder)}/{pattern}*")
    plain = {unpacked_name(url): url for url in reversed(urls)}
    return sorted(plain[url] for url in fnmatch.filter(plain, f"*/{pattern}"))


def _places(folder: str, kind: type[MemberDatabase]) -> list[str]:
    """List the folders that may hold a library's files. S3 knows no `..`, so that is resolved."""
    places = [folder]
    for subfolder in kind.SUBFOLDERS:
        place, path = folder, subfolder.format(release=folder.rpartition("/")[2])
        while path.startswith("../"):
            place, path = place.rpartition("/")[0], path.removeprefix("../")
        if place and not place.endswith("/"):
            places.append(f"{place}/{path}")
    return places


def _file_for(role: str, folder: str, kind: type[MemberDatabase]) -> DataFile | None:
    """Find a role's file or, for a pattern with a `/`, its set of files."""
    for place in _places(folder, kind):
        for pattern in kind.FILES[role]:
            if "/" not in pattern:
                if url := pick(place, [pattern]):
                    return DataFile.at(url)
            elif urls := _several(place, pattern):
                return DataFile.of_parts(place, urls)
    return None


def locate(
    name: str, kind: type[MemberDatabase], path: files.PathLike
) -> tuple[dict[str, DataFile], str | None]:
    """Find a library's file for each role, and its release, from its folder or its main file."""
    folder, shown = files.resolve(path), files.redact(os.fspath(path))
    main_role, *other_roles = kind.FILES
    with files.explained(f"read the library {shown}", kind=InputError):
        if not files.is_folder(folder):
            files.size(folder)  # which fails if there is no such file
            main: DataFile | None = DataFile.at(folder)
            folder = folder.rpartition("/")[0]
        elif not (main := _file_for(main_role, folder, kind)):
            folder = _only_release(folder)
            main = _file_for(main_role, folder, kind)
    found = {main_role: main} | {role: _file_for(role, folder, kind) for role in other_roles}
    for role, file in found.items():
        if not file and role not in kind.OPTIONAL:
            usual, *others = kind.FILES[role]
            wanted = " or ".join([usual, *(other for other in others if "/" in other)])
            raise NotInstalledError(f"{files.redact(folder)} has no {wanted}, which {name} needs")
    parent, _, release = folder.rpartition("/")
    if release in kind.SUBFOLDERS:
        release = parent.rpartition("/")[2]
    data = {role: file for role, file in found.items() if file}
    return data, release if re.fullmatch(VERSION, release) else None
