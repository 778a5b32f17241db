"""Load GFF3 and GTF, which count from 1 and include both ends, as the lake does."""

import functools
import re
from collections.abc import Iterator

import pyarrow as pa

from omicwb.lake.engine.connections import literal
from omicwb.lake.loaders.blocks import Block, query
from omicwb.lake.loaders.databases.genomes import attributes
from omicwb.lake.loaders.databases.genomics import POSITION
from omicwb.lake.loaders.loader import (
    INTEGER,
    NUMBER,
    ByPosition,
    Column,
    Kind,
    Loader,
    Opened,
    Options,
    optional,
)
from omicwb.lake.loaders.schemas import GFF
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular.cells import Piece
from omicwb.lake.readers.tabular.text import Text

_SEQUENCES = re.compile(rb"^(##FASTA|>[^\t\n]*$)", re.MULTILINE)
_GFF_LISTS = ["Parent", "Alias", "Note", "Dbxref", "Ontology_term"]  # as the standard has them
_LISTS = {*map(str.lower, _GFF_LISTS), "tag", "ont", "db_xref"}

_GFF_ATTRIBUTE = r"\s*([^=;\s][^=;]*=[^;]*|[^=;\s]*\s*)"
_GFF_PAIRS = f"""
    WITH items AS (SELECT row, trim(unnest(split(nullif(text, '.'), ';'))) AS item FROM rows),
    pairs AS (
        SELECT row, trim(split_part(item, '=', 1)) AS key,
            if(contains(item, '='), item[strpos(item, '=') + 1:], 'true') AS value
        FROM items WHERE item != '')
    SELECT row, url_decode(key) AS key,
        url_decode(unnest(if(key IN {literal(_GFF_LISTS)}, split(value, ','), [value]))) AS value
    FROM pairs"""

_GTF_ATTRIBUTE = r'[^\s;="]+\s+(?:"[^"]*"|[^\s;"#]+)'
_GTF_PAIRS = rf"""
    WITH items AS (
        SELECT row, unnest(regexp_extract_all(text, '{_GTF_ATTRIBUTE}|#.*')) AS item FROM rows)
    SELECT row, split_part(item, ' ', 1) AS key, trim(item[len(key) + 1:], ' "') AS value
    FROM items WHERE NOT starts_with(item, '#')"""


def _above_sequences(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Stop where GFF3 goes on with the FASTA of its sequences."""
    for piece in pieces:
        assert isinstance(piece, Text)
        may_end = b"##FASTA" in piece.data or b">" in piece.data
        if may_end and (found := _SEQUENCES.search(piece.data)):
            yield Text(piece.first, piece.data[: found.start()] + b"\n")
            return
        yield piece


def _read(loader: Loader, source: Source, options: Options) -> Opened:
    layout, pieces = ByPosition(r"$|(track|browser) ", comment="#")(loader, source, options)
    return layout, _above_sequences(pieces)


def _column_name(key: str) -> str:
    return attributes.column_name(key, GFF, "attribute")


def _convert(pairs: str, rows: pa.Table, options: Options) -> Iterator[Block]:
    fixed = query(
        """SELECT chr, start, "end", if(strand IN ('+', '-'), strand, NULL) AS strand, type,
            nullif(source, '.') AS source, score, phase FROM rows""",
        rows,
    )
    found = query(pairs, attributes.numbered(rows["attributes"]))
    columns = attributes.spread(found, len(rows), _column_name)
    yield Block.of(fixed) | attributes.joined(columns, _LISTS)


def _loader(name: str, summary: str, pairs: str, pattern: str, fault: str) -> Loader:
    return Loader(
        name,
        summary,
        GFF,
        {
            "chr": Column(),
            "source": optional(),
            "type": Column(),
            "start": Column(POSITION),
            "end": Column(POSITION),
            "score": optional(NUMBER),
            "strand": optional(Kind("[-+.?]", "+, - or .")),
            "phase": optional(Kind("[012]", "0, 1, 2 or .", INTEGER.type)),
            "attributes": optional(),
        },
        functools.partial(_convert, pairs),
        _read,
        checks={
            "a position is not a whole number from 1": 'start < 1 OR start % 1 + "end" % 1 > 0',
            "it ends before it starts": '"end" < start',
            fault: f"attributes != '.' AND NOT regexp_full_match(attributes, '{pattern}')",
        },
    )


LOADERS = [
    _loader(
        "gff",
        "GFF3, with a column for each attribute",
        _GFF_PAIRS,
        f"{_GFF_ATTRIBUTE}(;{_GFF_ATTRIBUTE})*",
        "its attributes are not key=value, as in GFF3 (for GTF, use `lake load gtf`)",
    ),
    _loader(
        "gtf",
        "GTF, with a column for each attribute",
        _GTF_PAIRS,
        rf"([\s;]*{_GTF_ATTRIBUTE}\s*;)*(\s*{_GTF_ATTRIBUTE})?[\s;]*(#.*)?",
        'its attributes are not key "value";, as in GTF (for GFF3, use `lake load gff`)',
    ),
]
