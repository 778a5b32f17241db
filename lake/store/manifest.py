"""Read and write the numbered JSON files that say what a table is.

The highest number is current.

An append's manifest lists only the table's last parts, and follows an earlier one for the rest.
Each manifest in that chain has at least twice the parts of the next, so the chain stays short.

An object with many commits packs its old manifests into bundles, so that finding the current one
takes a short listing, and still no number is used twice.
"""

import contextlib
import gzip
import json
import re
import zlib
from dataclasses import dataclass, field, fields, replace
from typing import Any

from omicwb.errors import StorageError, refuse_newer
from omicwb.lake.fs import files, permissions

FORMAT_VERSION = 3
GROWN = "times_grown"  # the property that counts the appends which changed a table's columns
FOLDER = "_manifests"
REMOVED = "removed"  # a file among the manifests that voids them all
BUNDLE = 64  # manifests
LOOSE = 8  # the newest manifests are never bundled
FEW_PARTS = 16  # an append lists this many again, rather than follow their manifest
_PART_PATH = re.compile(r"(\w[\w.=-]*/)*\w[\w.=-]*")
_FILE_NAME = re.compile(r"(\d{8,})\.json")


class DamagedManifestError(StorageError):
    """A manifest cannot be read, or is not what was written."""


@dataclass(frozen=True)
class Part:
    """One data file. `path` is relative to the table; `properties` depend on the table's kind."""

    path: str
    bytes: int
    rows: int
    crc32: int
    properties: dict[str, Any] = field(default_factory=dict)

    @property
    def run(self) -> str:
        """The name of the run that wrote it, and of that run's folder."""
        return self.path.partition("/")[0]


@dataclass(frozen=True)
class Manifest:
    """What one commit says of a table: its columns, its files, and where it came from."""

    kind: str
    columns: list[dict[str, str]]
    parts: list[Part]
    properties: dict[str, Any] = field(default_factory=dict)
    name: str | None = None
    version: str | None = None
    taxon: int | None = None
    provenance: dict[str, Any] = field(default_factory=dict)
    operation: str = "create"
    number: int = 1
    follows: dict[str, Any] | None = None
    """The `number` and `run` of the manifest whose parts come first. `read` leaves none."""

    @property
    def has_grown(self) -> bool:
        """Whether older parts may lack some of the columns, or hold them in narrower types."""
        return self.kind == "table" and GROWN in self.properties

    @property
    def format_version(self) -> int:
        """The oldest version whose readers understand it."""
        if self.has_grown:
            return 3
        return 2 if self.follows else 1

    def encode(self) -> bytes:
        """Spell the manifest as one line of JSON, with its format version and checksum."""
        content = {"format": "omicwb", "format_version": self.format_version, **vars(self)}
        if not self.follows:
            del content["follows"]
        content["parts"] = [vars(part) for part in self.parts]
        content["crc32"] = _checksum(content)
        return json.dumps(content).encode() + b"\n"


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def path_of(table: str, number: int) -> str:
    """Give the URL that a manifest has until it is bundled."""
    return f"{table}/{FOLDER}/{number:08d}.json"


def _first_in_bundle(number: int) -> int:
    return number - number % BUNDLE


def _bundle_of(table: str, number: int) -> str:
    return f"{table}/{FOLDER}/older/{_first_in_bundle(number):08d}.jsonl.gz"


def numbers_of(names: list[str]) -> list[int]:
    """Find the numbers of the manifests among the names in their folder, in order."""
    if REMOVED in names:
        return []
    return sorted(int(match[1]) for match in map(_FILE_NAME.fullmatch, names) if match)


def _loose(table: str) -> list[int]:
    return numbers_of(files.names_in(f"{table}/{FOLDER}"))


def current_number(table: str) -> int:
    """Find the number of a table's newest manifest, or 0 if nothing has been committed."""
    return max(_loose(table), default=0)


def _bundled(table: str, number: int) -> bytes:
    """Read a manifest from its bundle, or give no bytes if no bundle has it."""
    try:
        packed = files.read_bytes(_bundle_of(table, number))
    except FileNotFoundError:
        return b""
    try:
        return gzip.decompress(packed).split(b"\n")[number % BUNDLE]
    except (gzip.BadGzipFile, EOFError, zlib.error, IndexError):
        path = files.redact(_bundle_of(table, number))
        raise DamagedManifestError(f"{path} is damaged; restore the table") from None


def _stored(table: str, number: int) -> bytes:
    try:
        return files.read_bytes(path_of(table, number))
    except FileNotFoundError:
        if data := _bundled(table, number):
            return data
        raise


def exists(table: str, number: int) -> bool:
    """Tell whether a number has been taken."""
    return files.exists(path_of(table, number)) or bool(_bundled(table, number))


def create(table: str, content: Manifest, durable: bool) -> bool:
    """Write a manifest unless its number is taken. Of all who ever try one, just one gets True."""
    path, data = path_of(table, content.number), content.encode()
    if not files.create(path, data, durable):
        return False
    permissions.inherit(path_of(table, content.number - 1), path)
    # A slow writer finds the name free again once the manifest that had it is bundled.
    if _bundled(table, content.number) in (b"", data.strip()):
        return True
    files.remove(path)
    return False


def bundle(table: str) -> None:
    """Pack each full run of numbers that ends well before the current one."""
    *older, newest = _loose(table) or [0]
    older = [number for number in older if _first_in_bundle(number) + BUNDLE <= newest - LOOSE]
    for first in sorted(set(map(_first_in_bundle, older))):
        lines = [b""] * BUNDLE
        present = [number for number in older if _first_in_bundle(number) == first]
        for number in present:
            lines[number - first] = _stored(table, number).strip()
        files.make_folder(f"{table}/{FOLDER}/older")
        files.create(_bundle_of(table, first), gzip.compress(b"\n".join(lines), 3), durable=True)
        permissions.inherit(path_of(table, newest), _bundle_of(table, first))
        if not files.is_remote(table):
            files.sync_folder(f"{table}/{FOLDER}/older")
        for number in present:
            files.remove(path_of(table, number))


def copy_history(source: str, target: str, first: int, stop: int) -> None:
    """Copy the manifests from `first` up to `stop` that `source` has whole."""
    number = first
    while number < stop:
        wants_bundle = number == max(_first_in_bundle(number), 1) and number + BUNDLE <= stop
        if wants_bundle and files.exists(path := _bundle_of(source, number)):
            files.make_folder(f"{target}/{FOLDER}/older")
            files.create(_bundle_of(target, number), files.read_bytes(path))
            number = _first_in_bundle(number) + BUNDLE
            continue
        with contextlib.suppress(FileNotFoundError, DamagedManifestError):
            files.create(path_of(target, number), read_head(source, number).encode())
        number += 1


def _damaged(table: str, number: int, cause: object) -> DamagedManifestError:
    path = files.redact(path_of(table, number))
    return DamagedManifestError(f"{path} is damaged ({cause}); restore it, or make the table again")


def _decode(table: str, number: int, text: bytes) -> Manifest:
    try:
        content = json.loads(text)
        refuse_newer(table, content["format_version"], FORMAT_VERSION)
        if content.pop("crc32") != _checksum(content):
            raise ValueError("its checksum does not match")
        content.setdefault("follows", None)
        content["parts"] = [Part(**part) for part in content["parts"]]
        if not all(_PART_PATH.fullmatch(part.path) for part in content["parts"]):
            raise ValueError("it lists a file outside the table")
        return Manifest(**{item.name: content[item.name] for item in fields(Manifest)})
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _damaged(table, number, error) from None


def read_head(table: str, number: int) -> Manifest:
    """Read one manifest as it is stored. Unlike `read`, it may lack the table's earlier parts."""
    return _decode(table, number, _stored(table, number))


def _followed(table: str, later: Manifest) -> Manifest | None:
    """Read the manifest that `later` follows, if any."""
    if not later.follows:
        return None
    number, run = later.follows["number"], later.follows["run"]
    # A slow writer's manifest can stand for a moment in the place of one that is bundled.
    for fetch in _stored, _bundled:
        with contextlib.suppress(FileNotFoundError):
            text = fetch(table, number)
            earlier = _decode(table, number, text) if text else None
            if earlier and earlier.provenance.get("run") == run and earlier.number < later.number:
                return earlier
    raise _damaged(table, number, "it is missing, and lists some of the table's files")


def whole(table: str, head: Manifest) -> Manifest:
    """Give `head` the parts of all the manifests that it follows."""
    parts, link = head.parts, head
    while earlier := _followed(table, link):
        parts, link = earlier.parts + parts, earlier
    return replace(head, parts=parts, follows=None)


def read(table: str, number: int) -> Manifest:
    """Read a table as of one commit, with all its parts."""
    return whole(table, read_head(table, number))


def read_if_sound(table: str, number: int) -> Manifest | None:
    """Read a table as of one commit, or give None if that manifest is missing or damaged."""
    try:
        return read(table, number)
    except (FileNotFoundError, DamagedManifestError):
        return None


def appended(table: str, base: Manifest, added: Manifest) -> Manifest:
    """Make the manifest that has the parts of `base` and then those of `added`."""
    parts = added.parts
    link: Manifest | None = base
    while link and len(link.parts) < max(2 * len(parts), FEW_PARTS):
        parts, link = link.parts + parts, _followed(table, link)
    follows = {"number": link.number, "run": link.provenance.get("run")} if link else None
    return replace(added, parts=parts, follows=follows)


def note_newest(table: str, number: int) -> None:
    """Record the newest number apart from its manifest, so that the loss of that one would show."""
    files.write_bytes(f"{table}/{FOLDER}/newest", str(number).encode())


def is_noted_newest(table: str, number: int) -> bool:
    """Tell whether `note_newest` last recorded this number."""
    try:
        return files.read_bytes(f"{table}/{FOLDER}/newest") == str(number).encode()
    except FileNotFoundError:
        return False
