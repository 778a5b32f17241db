"""Sets of releases that make a useful lake, with their publishers' addresses."""

import dataclasses
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError, OmicwbError, UsageError
from omicwb.lake import files, scratch
from omicwb.lake.catalog import Lake
from omicwb.lake.download import download
from omicwb.lake.stored import LakeTable

log = logging.getLogger("omicwb")

# UniProt gives its mappings no address by release, so their version is read from the server.
CURRENT = "current"
_UNIPROT = "https://ftp.uniprot.org/pub/databases/uniprot/current_release/knowledgebase"
UNIPROT_RELEASE = f"{_UNIPROT}/complete/reldate.txt"
_STRING = "https://stringdb-downloads.org/download/protein.{0}.v12.0/9606.protein.{0}.v12.0.txt.gz"
_GO = "https://release.geneontology.org/2024-01-17"


@dataclass(frozen=True)
class Release:
    table: str
    loader: str
    version: str
    url: str
    taxon: int | None = 9606
    licence: str = "CC BY 4.0"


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
    for table in (only := [only] if isinstance(only, str) else only):
        if table not in releases:
            raise UsageError(f"{name} has no table {table!r}; it has {', '.join(releases)}")
    return [releases[x] for x in only or releases]


def listing(name: str) -> pa.Table:
    releases = _releases(name)
    date = Release("(their version)", "", CURRENT, UNIPROT_RELEASE, None)
    rows = pa.Table.from_pylist(
        [dataclasses.asdict(x) for x in (*releases[:2], date, *releases[2:])]
    )
    return rows.select(["table", "version", "licence", "url"])


def _uniprot_release(url: str) -> str:
    with scratch.scratch_folder(None) as folder:
        download(url, f"{folder}/date")
        if found := re.search(rb"\b\d{4}_\d\d\b", files.read_bytes(f"{folder}/date")):
            return found[0].decode()
    raise InputError(f"{files.redact(url)} names no UniProt release; try again later")


def fetch(
    lake: Lake,
    name: str,
    *,
    only: Sequence[str] = (),
    mirror: files.PathLike | None = None,
    **options: Any,
) -> list[LakeTable]:
    """Load what the lake lacks of a set. One table's failure does not stop the others.

    A `mirror` is a folder or a server that holds the files under their own names.
    """

    def address(url: str) -> str:
        return f"{files.resolve(mirror)}/{url.rpartition('/')[2]}" if mirror else url

    tables, failures, current = [], [], None
    for release in _releases(name, only):
        table = f"master.{release.table}"
        try:
            if (version := release.version) == CURRENT:
                version = current = current or _uniprot_release(address(UNIPROT_RELEASE))
            if lake.exists(table, version, release.taxon):
                tables.append(lake.table(table, version, release.taxon))
                continue
            # A user cannot mend a publisher's file, so its odd rows are kept aside and counted.
            said = {"name": release.table, "taxon": release.taxon, "licence": release.licence}
            said |= {"version": version, "allow_rejects": True}
            tables.append(lake.load(release.loader, address(release.url), **said | options))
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
