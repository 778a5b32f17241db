"""The numbered JSON files that say what a table is. The highest number is current.

An object with many commits packs its old manifests into bundles, so that finding the current one
takes a short listing, and still no number is used twice.
"""

import contextlib
import json
import re
import zlib
from dataclasses import dataclass, field, fields
from typing import Any

from omicwb.errors import StorageError, refuse_newer
from omicwb.lake import files

FORMAT_VERSION = 1
FOLDER = "_manifests"
BUNDLE = 64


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
        content = {"format": "omicwb", "format_version": FORMAT_VERSION, **vars(self)}
        content["parts"] = [vars(part) for part in self.parts]
        content["crc32"] = _checksum(content)
        if self.kind != "table":
            return json.dumps(content).encode() + b"\n"
        # A table's parts are most of the text. In the checksum's spelling, they are checked as is.
        text = json.dumps(content | {"parts": []}).encode()
        return text.replace(b'"parts": []', b'"parts":' + _canonical(content["parts"]), 1) + b"\n"


def _canonical(content: Any) -> bytes:
    return json.dumps(content, sort_keys=True, separators=(",", ":")).encode()


def _checksum(content: dict[str, Any]) -> int:
    return zlib.crc32(_canonical(content))


def _matches(content: dict[str, Any], text: bytes) -> bool:
    stated, start = content.pop("crc32"), text.find(b'"parts":[')
    if start >= 0:
        parts = text[start : text.find(b', "properties": ', start)]
        if stated == zlib.crc32(_canonical(content | {"parts": 0}).replace(b'"parts":0', parts, 1)):
            return True
    return bool(stated == _checksum(content))


def path_of(table: str, number: int) -> str:
    return f"{table}/{FOLDER}/{number:08d}.json"


def _bundle_of(table: str, number: int) -> str:
    return f"{table}/{FOLDER}/older/{number - number % BUNDLE:08d}.jsonl.gz"


def numbers_of(names: list[str]) -> list[int]:
    return sorted(int(name[:-5]) for name in names if re.fullmatch(r"\d{8,}\.json", name))


def _loose(table: str) -> list[int]:
    return numbers_of(files.names_in(f"{table}/{FOLDER}"))


def current_number(table: str) -> int:
    """0 if nothing has been committed."""
    return max(_loose(table), default=0)


def _bundled(table: str, number: int) -> bytes:
    """Empty if no bundle has it."""
    try:
        packed = files.read_bytes(_bundle_of(table, number))
    except FileNotFoundError:
        return b""
    import gzip

    try:
        return gzip.decompress(packed).split(b"\n")[number % BUNDLE]
    except (gzip.BadGzipFile, EOFError, zlib.error, IndexError):
        path = files.redact(_bundle_of(table, number))
        raise DamagedManifestError(f"{path} is damaged; restore it, or remove it") from None


def _stored(table: str, number: int) -> bytes:
    try:
        return files.read_bytes(path_of(table, number))
    except FileNotFoundError:
        if data := _bundled(table, number):
            return data
        raise


def exists(table: str, number: int) -> bool:
    return files.exists(path_of(table, number)) or bool(_bundled(table, number))


def create(table: str, content: Manifest, durable: bool) -> bool:
    """Of all the writers that ever try a number, just one gets True."""
    path, data = path_of(table, content.number), content.encode()
    if not files.create(path, data, durable):
        return False
    # A slow writer finds the name free again once its first holder is bundled.
    if _bundled(table, content.number) in (b"", data.strip()):
        return True
    files.remove(path)
    return False


def bundle(table: str) -> None:
    """Pack each full run of numbers that ends well before the current one."""
    import gzip

    *older, newest = _loose(table) or [0]
    older = [x for x in older if x // BUNDLE < (newest - 8) // BUNDLE]
    for first in sorted({x - x % BUNDLE for x in older}):
        lines = [b""] * BUNDLE
        present = [x for x in range(first, first + BUNDLE) if x in older]
        for number in present:
            lines[number - first] = _stored(table, number).strip()
        files.make_folder(f"{table}/{FOLDER}/older")
        files.create(_bundle_of(table, first), gzip.compress(b"\n".join(lines), 3), durable=True)
        if not files.is_remote(table):
            files.sync_folder(f"{table}/{FOLDER}/older")
        for number in present:
            files.remove(path_of(table, number))


def copy_history(source: str, target: str, first: int, stop: int) -> None:
    """The manifests from `first` up to `stop` that `source` has whole."""
    number = first
    while number < stop:
        whole = number == max(number - number % BUNDLE, 1) and number + BUNDLE <= stop
        if whole and files.exists(path := _bundle_of(source, number)):
            files.make_folder(f"{target}/{FOLDER}/older")
            files.create(_bundle_of(target, number), files.read_bytes(path))
            number += BUNDLE - number % BUNDLE
            continue
        with contextlib.suppress(FileNotFoundError, DamagedManifestError):
            files.create(path_of(target, number), read(source, number).encode())
        number += 1


def read(table: str, number: int) -> Manifest:
    path = path_of(table, number)
    try:
        content = json.loads(text := _stored(table, number))
        refuse_newer(table, content["format_version"], FORMAT_VERSION)
        if not _matches(content, text):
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
