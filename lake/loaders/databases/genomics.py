"""Load a genome, and what lies along it. Positions count from 1, and ranges include both ends."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.loaders.databases.ontology import as_read
from omicwb.lake.loaders.loader import (
    INTEGER,
    NUMBER,
    ByPosition,
    Column,
    Kind,
    Loader,
    Opened,
    Options,
    all_optional,
    optional,
    shape,
    unversioned,
)
from omicwb.lake.loaders.schemas import FEATURES, GENOME, VARIANTS
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text
from omicwb.lake.readers.tabular.cells import Cells
from omicwb.lake.readers.tabular.headers import Layout

CHUNK = 4096  # letters in a row of a genome
# R writes 100000 as 1e+05. A spreadsheet's 1.23E+08 has been rounded, and is no position.
_WHOLE = r"\d{1,15}(\.0*)?|\d(\.\d{1,14})?e\+?(0?\d|1[0-4])|\d(\.0*)?E\+?(0?\d|1[0-4])"
POSITION = Kind(_WHOLE, "a position", pa.float64())
_POSITIONS = Kind(f"({_WHOLE})(, ?({_WHOLE}))*,?", "numbers with commas between them")

_TRACK_LINE = re.compile(rb"^(track|browser)[ \t]++[a-z].*", re.MULTILINE)
_QUOTED_FIELD = re.compile(rb'(?<![^\t\n])"([^"\t\n]*+)"(?=[\t\n])')  # as R writes text
_SPACED_LINE = re.compile(
    rb"""^(?:
        (?![^\t\n]++\t\ *+\d\S*+\ *+\t\ *+\d\S*+\ *+(?:\t|$))  # tabs do not set its positions apart
        | (?=\S++\ ++\d\S*+\ ++\d)                           # spaces do
        | (?=(?:\S++\t){3}\S++\ ++[-.\d]++\ ++[-+.*]\s)      # they part its name, score and strand
    ).+""",
    re.MULTILINE | re.VERBOSE,
)


def _chunks(source: Source) -> Iterator[Cells]:
    """Cut a genome's sequences into rows of `CHUNK` letters."""
    seen, step = set(), max(text.PIECE_BYTES // CHUNK, 1) * CHUNK
    for records in read_records(source):
        held, size = [], 0
        for name, sequence in zip(records.ids().to_pylist(), records.sequences, strict=True):
            if name in seen or not name:
                cause = f"two sequences are named {name}" if name else "a sequence has no name"
                raise InputError(f"{source.name}: {cause}; give each a name of its own")
            seen.add(name)
            letters = sequence.as_buffer()
            for at in range(0, len(letters), step):
                stretch = letters[at : at + step]
                edges = np.append(np.arange(0, len(stretch), CHUNK), len(stretch)).astype(np.int32)
                texts = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), stretch)
                places = edges.astype(np.int64) + at
                columns = {"chr": pa.repeat(name, len(texts)), "start": places[:-1] + 1}
                columns |= {"stop": places[1:], "length": np.diff(edges)}
                held.append(pa.table(columns | {"sequence": pa.concat_arrays([texts])}))
                size += len(stretch)
                if size >= step:
                    yield _joined(held)
                    held, size = [], 0
        if held:
            yield _joined(held)


def _joined(tables: list[pa.Table]) -> Cells:
    rows = pa.concat_tables(tables).combine_chunks()
    return Cells(rows, np.zeros(len(rows), np.int64))


def _read_genome(loader: Loader, source: Source, options: Options) -> Opened:
    return Layout(tuple(GENOME.columns)), _chunks(source)


def _with_tabs(piece: text.Text) -> text.Text:
    """Put tabs between BED's fields. Where tabs part them already, a name keeps its spaces."""
    data = piece.data
    if b"track" in data or b"browser" in data:
        data = _TRACK_LINE.sub(b"", data)
    if b"\t" not in data and b"  " not in data and b"\n " not in b"\n" + data:
        data = data.replace(b" ", b"\t")
    elif b" " in data or b"\t\t" in data:
        data = _SPACED_LINE.sub(lambda line: b"\t".join(line[0].split()), data)
    if b'"' in data:
        data = _QUOTED_FIELD.sub(rb"\1", data)
    return text.Text(piece.first, data)


def _read_bed(loader: Loader, source: Source, options: Options) -> Opened:
    above = r"$|(t?rack|browser)[ \t]|chr(om\w*)?[ \t]+[a-z]"
    layout, pieces = ByPosition(above, least=3, comment="#")(loader, source, options)
    return layout, (_with_tabs(x) if isinstance(x, text.Text) else x for x in pieces)


def _list(column: str) -> str:
    return f"regexp_extract_all({column}, '[^, ]+')::DOUBLE[]"


def _has_fraction(*lists: str) -> str:
    return f"len(list_filter(list_concat({', '.join(lists)}), lambda x: x % 1 > 0)) > 0"


_NAME = f"""{unversioned("name")} entity_id,
    coalesce($id_type, {shape("name", skip="uniprot")}) entity_id_type,
    if(strand IN ('+', '-'), strand, NULL) strand, score"""

LOADERS = [
    Loader(
        "dbsnp",
        "dbSNP's VCF, or the first five columns of any other",
        VARIANTS,
        {
            "chr": Column(),
            "location": Column(POSITION),
            "id": Column(),
            "reference": Column(Kind("[A-Za-z]+", "a run of bases")),
            "alt": Column(),
        },
        """SELECT chr, location, nullif(unnest(split(id, ';')), '.') snp_id, reference, alt
            FROM (SELECT * REPLACE (nullif(unnest(split(alt, ',')), '.') AS alt) FROM rows)""",
        ByPosition(least=5, comment="#"),
        checks={"its location is not a whole number": "location % 1 > 0"},
    ),
    Loader("genome", "A genome's FASTA", GENOME, {}, as_read, _read_genome),
    Loader(
        "bed",
        "BED, with the exons and introns of BED12",
        FEATURES,
        {
            "chr": Column(),
            "start": Column(POSITION),
            "stop": Column(POSITION),
            "name": optional(),
            "score": optional(NUMBER),
            "strand": optional(Kind("[-+.*?]", "+, - or .")),
            **all_optional("thick_start", "thick_end", "colour"),
            "blocks": optional(INTEGER),
            "sizes": optional(_POSITIONS),
            "starts": optional(_POSITIONS),
        },
        f"""WITH named AS (SELECT chr, start, stop, {_NAME}, blocks,
                {_list("sizes")} sizes, {_list("starts")} starts FROM rows),
            parts AS (SELECT *, unnest(range(1, blocks + 1)) i FROM named WHERE sizes NOTNULL)
        SELECT chr, strand, entity_id, entity_id_type, score, start + 1 "start", stop "end",
            if(sizes IS NULL, 'region', 'transcript') entity_type, NULL::BIGINT number FROM named
        UNION ALL SELECT chr, strand, entity_id, entity_id_type, score, start + starts[i] + 1,
            start + starts[i] + sizes[i], 'exon', if(strand = '-', blocks + 1 - i, i) FROM parts
        UNION ALL SELECT chr, strand, entity_id, entity_id_type, score,
            start + starts[i] + sizes[i] + 1, start + starts[i + 1], 'intron',
            if(strand = '-', blocks - i, i) FROM parts
            WHERE starts[i + 1] > starts[i] + sizes[i]""",
        _read_bed,
        checks={
            "a position is not a whole number": _has_fraction(
                "[start, stop]", _list("sizes"), _list("starts")
            ),
            "it ends before it starts": "stop < start",
            "its blocks are out of order": f"{_list('starts')} != list_sort({_list('starts')})",
            "a block ends after it does": f"""start + list_max(list_transform(
                list_zip({_list("starts")}, {_list("sizes")}), lambda x: x[1] + x[2])) > stop""",
            "its block count is not that of its sizes and starts": f"""sizes NOTNULL AND (
                blocks IS DISTINCT FROM len({_list("sizes")})
                OR blocks IS DISTINCT FROM len({_list("starts")}))""",
        },
        takes=["id_type"],
    ),
]
