"""Fetch sets of releases that make a useful lake, from their publishers' addresses."""

import contextlib
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa

from omicwb.errors import InputError, OmicwbError, UsageError, as_list
from omicwb.lake.catalog import Catalog
from omicwb.lake.fs import files
from omicwb.lake.fs.download import download
from omicwb.lake.loaders.pipeline import load
from omicwb.lake.scratch import temporary
from omicwb.lake.stored import LakeTable

log = logging.getLogger("omicwb")

MOST_REJECTS = 0.01  # beyond a few odd rows, the file is not what its loader knows
# UniProt gives its mappings no address by release, so a file beside them names their version.
CURRENT = "current"
_UNIPROT = "https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase"
_STRING = "https://stringdb-downloads.org/download/protein.{0}.v12.0/9606.protein.{0}.v12.0.txt.gz"
_GO = "https://release.geneontology.org/2024-01-17"


@dataclass(frozen=True)
class Release:
    """One published file, and the table that it becomes."""

    table: str
    loader: str
    version: str
    url: str
    taxon: int | None = 9606
    licence: str = "CC BY 4.0"

    @property
    def metalink(self) -> str | None:
        """Where the publisher states the version and the checksum."""
        folder = self.url.rpartition("/")[0]
        return f"{folder}/RELEASE.metalink" if self.version == CURRENT else None


SETS = {
    "human": [
        Release(
            "uniprot_idmapping",
            "uniprot-idmapping",
            CURRENT,
            f"{_UNIPROT}/idmapping/by_organism/HUMAN_9606_idmapping.dat.gz",
        ),
        Release(
            "uniprot_secondary",
            "uniprot-secondary",
            CURRENT,
            f"{_UNIPROT}/complete/docs/sec_ac.txt",
            None,
        ),
        Release("string_aliases", "string-aliases", "12.0", _STRING.format("aliases")),
        Release("string_links", "string-links", "12.0", _STRING.format("links")),
        Release(
            "omnipath",
            "omnipath",
            "2023-07-28",
            "https://archive.omnipathdb.org/"
            "omnipath_webservice_interactions__20230728-20250813.tsv.xz",
            licence="each resource's own; some forbid commercial use",
        ),
        Release(
            "hpa",
            "hpa",
            "23",
            "https://v23.proteinatlas.org/download/rna_tissue_consensus.tsv.zip",
            licence="CC BY-SA",
        ),
        Release(
            "uberon",
            "obo",
            "2024-09-03",
            "https://purl.obolibrary.org/obo/uberon/releases/2024-09-03/uberon-basic.obo",
            None,
            "CC BY 3.0",
        ),
        Release("go", "obo", "2024-01-17", f"{_GO}/ontology/go-basic.obo", None),
        Release("gaf", "gaf", "2024-01-17", f"{_GO}/annotations/goa_human.gaf.gz"),
    ]
}


def _releases(name: str, only: Sequence[str] = ()) -> list[Release]:
    if name.lower() not in SETS:
        raise UsageError(f"there is no starter set {name!r}; there is {', '.join(SETS)}")
    releases = {x.table: x for x in SETS[name.lower()]}
    for table in (only := as_list(only)):
        if table not in releases:
            raise UsageError(f"{name} has no table {table!r}; it has {', '.join(releases)}")
    return [releases[x] for x in only or releases]


def listing(name: str) -> pa.Table:
    """List every file that a mirror needs."""
    return pa.Table.from_pylist(
        [
            {"table": x.table, "version": x.version, "licence": x.licence, "url": url}
            for x in _releases(name)
            for url in filter(None, [x.metalink, x.url])
        ]
    )


def _stated(metalink: str, file: str) -> tuple[str, str]:
    """Read the release and the MD5 from one document, so no other bytes can take that name."""
    with temporary.scratch_folder(None) as folder:
        download(metalink, f"{folder}/metalink")
        with contextlib.suppress(ElementTree.ParseError):
            root = ElementTree.parse(f"{folder}/metalink")
            version = root.findtext("{*}version", "").strip()
            md5 = root.findtext(f".//{{*}}file[@name='{file}']//{{*}}hash[@type='md5']", "").strip()
            if re.fullmatch(r"\d{4}_\d\d", version) and md5:
                return version, md5
    raise InputError(
        f"{files.redact(metalink)} does not give the release and the checksum of {file};"
        " try again later"
    )


def fetch(
    lake: Catalog,
    name: str,
    *,
    only: Sequence[str] = (),
    mirror: files.PathLike | None = None,
    **options: Any,
) -> list[LakeTable]:
    """Load what the lake lacks of a set. One table's failure does not stop the others.

    A `mirror` is a folder or a server that holds each file as HOST/PATH. Some files have their
    release only in their path.
    """

    def address(url: str) -> str:
        return f"{files.resolve(mirror)}/{url.partition('://')[2]}" if mirror else url

    tables, failures = [], []
    for release in _releases(name, only):
        table = f"master.{release.table}"
        try:
            version, md5 = release.version, None
            if release.metalink:
                version, md5 = _stated(address(release.metalink), release.url.rpartition("/")[2])
            if lake.exists(table, version, release.taxon):
                tables.append(lake.table(table, version, release.taxon))
                continue
            # A user cannot mend a publisher's file, so its odd rows are kept aside and counted.
            settings: dict[str, Any] = {"name": release.table, "taxon": release.taxon}
            settings |= {"allow_rejects": True, "most_rejects": MOST_REJECTS}
            settings |= {"version": version, "md5": md5, "licence": release.licence}
            tables.append(load(lake, release.loader, address(release.url), **settings | options))
        except UsageError:
            raise
        except OmicwbError as error:
            log.warning("%s: %s", table, error)
            failures.append(release.table)
    if failures:
        raise InputError(
            f"could not fetch {', '.join(failures)}; the lake keeps the {len(tables)} other tables,"
            " and the same command tries again for what is missing"
        )
    return tables
