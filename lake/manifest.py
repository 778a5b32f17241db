"""The numbered JSON files that say what a table is. The highest number is current."""

import json
import re
import zlib
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from omicwb.errors import StorageError
from omicwb.lake import files

FORMAT_VERSION = 1
FOLDER = "_manifests"


class DamagedManifestError(StorageError):
    pass


@dataclass(frozen=True)
class Part:
    """One data file. `path` is relative to the table; `properties` depend on the table's kind."""

    path: str
    bytes: int
    rows: int
    crc32: int
    properties: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Manifest:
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

    def encode(self) -> bytes:
        content = {"format": "omicwb", "format_version": FORMAT_VERSION, **asdict(self)}
        return json.dumps(content | {"crc32": _checksum(content)}).encode() + b"\n"


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(content, sort_keys=True, separators=(",", ":")).encode())


def path_of(table: str, number: int) -> str:
    return f"{table}/{FOLDER}/{number:08d}.json"


def current_number(table: str) -> int:
    """0 if nothing has been committed."""
    names = files.names_in(f"{table}/{FOLDER}")
    return max((int(name[:-5]) for name in names if re.fullmatch(r"\d{8,}\.json", name)), default=0)


def read(table: str, number: int) -> Manifest:
    path = path_of(table, number)
    try:
        content = json.loads(files.read_bytes(path))
        if content["format_version"] > FORMAT_VERSION:
            raise StorageError(
                f"{files.redact(table)} has format version {content['format_version']}, and this"
                f" omicwb reads up to {FORMAT_VERSION}; upgrade omicwb"
            )
        if content.pop("crc32") != _checksum(content):
            raise ValueError("its checksum does not match")
        content["parts"] = [Part(**part) for part in content["parts"]]
        if any(
            not re.fullmatch(r"(\w[\w.=-]*/)*\w[\w.=-]*", part.path) for part in content["parts"]
        ):
            raise ValueError("it lists a file outside the table")
        return Manifest(**{item.name: content[item.name] for item in fields(Manifest)})
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise DamagedManifestError(
            f"{files.redact(path)} is damaged ({error}); restore it, or make the table again"
        ) from None
