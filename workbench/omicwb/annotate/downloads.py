"""Download Pfam and InterPro's mappings, as InterProScan 6 distributes them, into the raw zone."""

import json
import re
import shutil
import tarfile
from typing import Any, NamedTuple

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.libraries import pick
from omicwb.clusters.graphs.graph import Graph
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import InputError, UsageError
from omicwb.lake.catalog import Catalog
from omicwb.lake.fs import files
from omicwb.lake.scratch.temporary import scratch_folder
from omicwb.lake.store.manifest import Part
from omicwb.lake.store.parts import Destination, write_file
from omicwb.lake.stored import LakeTable

MIRROR = "https://ftp.ebi.ac.uk/pub/software/unix/iprscan/6/6.0"
_WANTED = {
    "interpro": r"(databases|entries|(goterms|pathways)(\.ipr)?)\.json",
    "pfam": r"pfam_a\.(hmm|dat)",
}
_NEEDED = {"interpro": {"databases.json", "entries.json"}, "pfam": {"pfam_a.hmm", "pfam_a.dat"}}
_RELEASE = r"\d+(\.\d+)*"


class Download(NamedTuple):
    """Where a lake keeps the files of a release, and which release it is."""

    folder: str
    version: str | None


def lake_for(lake: "files.PathLike | Catalog | None") -> Catalog:
    """Open the user's lake or, if none is set up, one in the user's cache."""
    return Catalog.given(lake) or Catalog(cache.folder("lake"))


def fetched(lake: Catalog, name: str) -> Download | None:
    """Find and verify the newest download of `interpro` or `pfam`."""
    for table in lake.tables(f"raw.{name}"):
        if table.provenance.get("operation") == "annotate.fetch":
            for file in table.parts():
                cache.verify(file)
            return Download(table.files[0].rpartition("/")[0], table.version)
    return None


def _download(url: str, target: str, progress: bool, md5: str | None = None) -> Any:
    from omicwb.lake.fs.download import download  # which loads HTTP and SSL

    graph = Graph()
    task = graph.add(download, url, target, None, md5)
    label = f"Downloading {url.rpartition('/')[2]}"
    return Runner.local(1, None, progress).run(graph, [task], label, None, "B")[0]


def _version_in(file: DataFile, key: str) -> str:
    """Read the newest release that a JSON file lists under `key`."""
    try:
        value = {name.lower(): entry for name, entry in json.loads(file.text()).items()}[key]
        listed = map(str, value if isinstance(value, list) else [value])
        version = max(listed, key=lambda text: list(map(int, re.findall(r"\d+", text))))
    except (ValueError, LookupError, AttributeError):
        version = ""
    if not re.fullmatch(_RELEASE, version):
        raise InputError(f"{file.url.rpartition('/')[2]} gives no release of {key}; check --mirror")
    return version


def _unpack(packed: Any, wanted: str, destination: Destination) -> dict[str, Part]:
    """Store the files of a tar archive whose names match `wanted`, without their folders."""
    parts = {}
    with tarfile.open(fileobj=packed, mode="r|gz", bufsize=1 << 16) as archive:
        for member in archive:
            name = member.name.rpartition("/")[2]
            is_wanted = member.isfile() and re.fullmatch(wanted, name)
            if is_wanted and (content := archive.extractfile(member)):
                with write_file(destination, name) as sink:
                    shutil.copyfileobj(content, sink, 1 << 20)
                parts[name] = sink.part()
    return parts


def _archive(
    lake: Catalog, name: str, version: str, mirror: str, folder: str, progress: bool
) -> LakeTable:
    """Download one release and store the files of it that scans read, unless the lake has it."""
    if tables := lake.tables(f"raw.{name}", version):
        return tables[0]
    url, target = f"{mirror}/{name}/{name}-{version}.tar.gz", f"{folder}/{name}"
    _download(f"{url}.md5", target, False)
    if not (md5 := re.search(rb"\b[0-9a-fA-F]{32}\b", files.read_bytes(target))):
        raise InputError(f"{files.redact(url)}.md5 holds no checksum; check --mirror")
    source = _download(url, target, progress, md5[0].decode())
    with lake.writer(f"raw.{name}", version) as writer, files.open_read(target, True) as packed:
        try:
            parts = _unpack(packed, _WANTED[name], writer.destination)
        except tarfile.TarError as error:
            raise InputError(f"{source.url} is not a sound archive: {error}") from None
        if lacking := _NEEDED[name] - parts.keys():
            raise InputError(f"{source.url} has no {min(lacking)}; check --mirror")
        provenance = {"operation": "annotate.fetch", "source_url": source.url}
        provenance |= {"date": source.date, "sha256": source.sha256}
        return writer.finish(list(parts.values()), kind="files", provenance=provenance)


def fetch(
    lake: "files.PathLike | Catalog | None" = None,
    release: str | None = None,
    *,
    mirror: str = MIRROR,
    scratch: files.PathLike | None = None,
    progress: bool = True,
) -> list[LakeTable]:
    """Store a release of InterPro, by default the newest, and its Pfam, unless the lake has them.

    They become `raw.interpro` and `raw.pfam`, which `scan` finds by itself.
    """
    lake, mirror = lake_for(lake), mirror.rstrip("/")
    if release is not None and not re.fullmatch(_RELEASE, str(release)):
        raise UsageError(f"--release must be a release of InterPro, such as 105.0, not {release!r}")
    with scratch_folder(scratch) as folder:
        if release is None:
            _download(f"{mirror}/versions.json", f"{folder}/versions.json", False)
            release = _version_in(DataFile.at(f"{folder}/versions.json"), "interpro")
        release = str(release) if "." in str(release) else f"{release}.0"
        interpro = _archive(lake, "interpro", release, mirror, folder, progress)
        listing = pick(interpro.files[0].rpartition("/")[0], ["databases.json"])
        version = _version_in(DataFile.at(listing or interpro.files[0]), "pfam")
        return [interpro, _archive(lake, "pfam", version, mirror, folder, progress)]
