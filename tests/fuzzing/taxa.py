"""The files of a Kraken 2 database, Bracken's distributions, and maps of genomes to taxa."""

import io
import struct

import omicwb as ow
from fuzzing import target
from omicwb.kmers.taxa.building import genome_taxa
from omicwb.kmers.taxa.database import distributions
from omicwb.kmers.taxa.database.minimizers import Scheme
from support import fasta, reads

NODES = (0,) * 7, (0, 2, 2, 0, 0, 1, 0), (1, 4, 0, 5, 8, 562, 0), (1, 4, 0, 7, 8, 9606, 0)
TEXTS = b"root\0a\0b\0", b"no rank\0species\0"
GOOD = {
    "opts.k2d": Scheme(5, 2).to_bytes(),
    "taxo.k2d": struct.pack("<8s31Q", b"K2TAXDAT", 4, *map(len, TEXTS), *sum(NODES, ()))
    + b"".join(TEXTS),
    # With keys of one bit, most minimizers find a cell.
    "hash.k2d": struct.pack("<4Q4I", 4, 3, 1, 31, 2, 1 << 31 | 3, 1, 0),
}
READS = fasta(reads(4, 30))


def _classify_with(name, data, path):
    """Whatever database is taken, each read gets a line, and the report adds up."""
    (db := path.parent / "db").mkdir(exist_ok=True)
    for file, content in (GOOD | {name: data, "reads.fa": READS}).items():
        (db / file).write_bytes(content)
    lines, report = io.BytesIO(), io.BytesIO()
    result = ow.kmers.classify(db / "reads.fa", db, lines, report=report, threads=1)
    assert lines.getvalue().count(b"\n") == sum(result.to_arrow()["reads"].to_pylist()) == 4


@target(GOOD["opts.k2d"])
def kraken_options(data, path):
    _classify_with("opts.k2d", data, path)


@target(GOOD["taxo.k2d"])
def kraken_taxonomy(data, path):
    _classify_with("taxo.k2d", data, path)


@target(GOOD["hash.k2d"], struct.pack("<4Q", 2, 2, 9, 31) + b"\2\0\0\0\7" * 2)
def kraken_table(data, path):
    _classify_with("hash.k2d", data, path)


@target(distributions.to_bytes({(1, 562): 3, (562, 562): 7, (0, 9606): 1}))
def bracken_distributions(data, path):
    for shares in distributions.parse(data, "file").values():
        assert all(share > 0 for share in shares.values())


@target("NC_1.1\t562\nb.fa\t9606\n", "taxid,name\n562,a\n")
def genome_maps(data, path):
    assert all(name and taxon >= 0 for name, taxon in genome_taxa.read_map(path).items())
