"""What is read from a name alone: an id's type, a file's sample and mate, and options' values."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from fuzzing import outcome, target
from omicwb.biology import spelling
from omicwb.clusters import resources
from omicwb.kmers.samples import file_names as naming
from omicwb.lake.iceberg import publications
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.store import names


@target(
    "9606.ENSP00000269305.4\nsp|P04637-2|P53\n7157.0\n2-Sep\n2021-03-01\n1.3.21\n44257\n",
    by_row=True,
)
def id_spellings(data, path):
    """Each id gets one type, and its spelling does not depend on its neighbours."""
    given = pa.array(data.decode(errors="replace").split("\n"))
    bare = spelling.bare(given)
    assert sorted(x for rows in spelling.detect(bare).values() for x in rows) == [
        at for at, x in enumerate(bare.to_pylist()) if x
    ]
    assert bare[-1] == spelling.bare(given[-1:])[0] and bare[0] == spelling.bare(given[:1])[0]
    for pattern in spelling.DATE, spelling.MAYBE_DATE:
        for date in bare.filter(pc.match_substring_regex(bare, pattern)).to_pylist():
            assert all(
                re.fullmatch(r"[A-Z]+\d+", x) for x in spelling.symbols_behind(date).to_pylist()
            )


@target("a_S1_L001_R1_001.fastq.gz", "b.2P.fq", "c_F.fa", "dR2.fq.zst")
def file_names(data, path):
    found = naming._parse(
        Source(0, "", name := data.decode(errors="replace")[:255].replace("\n", " "), 1)
    )
    assert found.whole.startswith(found.stem) and found.whole in name and found.mate in (0, 1, 2)


@target("1.5 GB", "800MiB", "master.hpa_23", "2025-03-16", "9606")
def option_values(data, path):
    """What becomes a part of a path cannot leave its folder."""
    text = data.decode(errors="replace")
    assert type(outcome(resources.size_in_bytes, text) or 0) is int
    assert 0 < (outcome(names.taxon_number, text) or 1) < 1 << 31
    words = *(outcome(names.split, text) or ()), outcome(names.version_word, text) or "a"
    assert all(re.fullmatch(r"\w+", x, re.ASCII) for x in words)


@target('{"version": 1, "catalog": "https://host/api", "table": "lab.t"}', "sqlite:///a.db", "glue")
def publication_records(data, path):
    """No catalog that is accepted has a place for a secret."""
    address = outcome(publications.catalog_address, data.decode(errors="replace")) or ""
    assert address.startswith("sqlite") or not re.search(r"://[^/]*:[^/]*@|\?", address)
    (path.parent / publications.FOLDER).mkdir(exist_ok=True)
    (path.parent / publications.FOLDER / "project.t.json").write_bytes(data)
    outcome(publications.Publication.read, str(path.parent), "project.t")
