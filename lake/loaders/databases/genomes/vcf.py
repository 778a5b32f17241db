"""Load VCF, with a typed column for each INFO field, and a list for each field of the samples."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError
from omicwb.lake.loaders.blocks import Block, query
from omicwb.lake.loaders.databases.genomes import attributes
from omicwb.lake.loaders.databases.genomics import POSITION
from omicwb.lake.loaders.loader import NUMBER, ByPosition, Column, Kind, Loader, Options, optional
from omicwb.lake.loaders.schemas import VCF
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text

_COLUMNS = {
    "chr": Column(),
    "start": Column(POSITION),
    "id": optional(),
    "reference": Column(Kind("[A-Za-z]+", "a run of bases")),
    "alt": optional(),
    "quality": optional(NUMBER),
    "filter": optional(),
    "info": optional(),
}
_TYPES = {"Integer": pa.int64(), "Float": pa.float64(), "Flag": pa.bool_()}
_DECLARATION = re.compile(r"##(INFO|FORMAT)=<(.*)")
_SETTING = re.compile(r'(\w+)=("(?:[^"\\]|\\.)*+"|[^,>]*)')

# A structural variant reaches to its END, or else as far as its SVLEN says.
_FIXED = r"""SELECT chr, start,
        greatest(start + len(reference) - 1, coalesce(
            try_cast(regexp_extract(info, '(?:^|;)END=(\d{1,15})(?:;|$)', 1) AS BIGINT),
            if(regexp_matches(alt, '<(DEL|DUP|INV|CNV)'), start + try_cast(
                regexp_extract(info, '(?:^|;)SVLEN=-?(\d{1,15})', 1) AS BIGINT), NULL))) AS "end",
        nullif(id, '.') AS id, reference, coalesce(split(nullif(alt, '.'), ','), []) AS alt,
        quality, coalesce(split(nullif(filter, '.'), ';'), []) AS filter
    FROM rows"""
_INFO_PAIRS = """
    WITH items AS (SELECT row, unnest(split(text, ';')) AS item FROM rows)
    SELECT row, split_part(item, '=', 1) AS key,
        if(contains(item, '='), item[strpos(item, '=') + 1:], 'true') AS value
    FROM items WHERE item NOT IN ('', '.')"""


class _Field(NamedTuple):
    """A field as the header declares it."""

    type: pa.DataType
    is_list: bool


_UNDECLARED = _Field(pa.string(), False)


@dataclass
class _Header:
    """What the lines above the variants say. `fields` are by `INFO` or `FORMAT`, and then by ID."""

    fields: dict[str, dict[str, _Field]] = field(default_factory=lambda: {"INFO": {}, "FORMAT": {}})
    samples: list[str] = field(default_factory=list)

    def declare(self, name: str, group: str, settings: dict[str, str]) -> None:
        kind = _TYPES.get(settings.get("Type", ""), pa.string())
        declared = _Field(kind, kind != pa.bool_() and settings.get("Number") not in ("0", "1"))
        key = settings.get("ID", "")
        if self.fields[group].setdefault(key, declared) != declared:
            raise InputError(f"{name} gives {group} {key} a second type; load it on its own")


def _read_header(source: Source, header: _Header) -> list[str]:
    """Add a file's declarations to `header`, and give the names of its columns."""
    with contextlib.closing(text.content(source)) as data:
        pieces = text.pieces(source.name, data, False)
        for line in (line for piece in pieces for line in piece.lines([])):
            if line.upper().startswith("#CHROM"):
                return line.rstrip().split("\t")
            if found := _DECLARATION.match(line):
                header.declare(source.name, found[1], dict(_SETTING.findall(found[2])))
            elif line.strip() and not line.startswith("#"):
                break
    raise InputError(f"{source.name} has no #CHROM line above its variants; is it VCF?")


def _cast(texts: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    try:
        return pc.if_else(pc.is_in(texts, pa.array([".", ""])), None, texts).cast(kind)
    except pa.ArrowInvalid as error:
        raise InputError(f"{name} is not of the type that the header gives it ({error})") from None


def _typed_info(texts: pa.Array, declared: _Field, name: str) -> pa.Array:
    if declared.type == pa.bool_():
        return _cast(texts, declared.type, name).fill_null(False)
    if not declared.is_list:
        return _cast(texts, declared.type, name)
    lists = pc.split_pattern(texts, ",")
    items = _cast(lists.values, declared.type, name)
    return pa.ListArray.from_arrays(lists.offsets, items, mask=lists.is_null())


def _info_name(key: str) -> str:
    is_like_format = key.lower().startswith("sample")
    return attributes.column_name(f"info_{key}" if is_like_format else key, VCF, "info")


def _info_columns(rows: pa.Table, declared: dict[str, _Field]) -> dict[str, pa.Array]:
    found = attributes.spread(query(_INFO_PAIRS, attributes.numbered(rows["info"])), len(rows), str)
    texts, columns = attributes.joined(found, ()), {}
    for key in [*declared, *sorted(texts.keys() - declared.keys())]:
        name = _info_name(key)
        if name in columns:
            raise InputError(f"two INFO fields would be the column {name}; rename {key}")
        values = texts.get(key, pa.nulls(len(rows), pa.string()))
        columns[name] = _typed_info(values, declared.get(key, _UNDECLARED), f"INFO {key}")
    return columns


def _sample_columns(rows: pa.Table, header: _Header) -> dict[str, pa.Array]:
    """Make a column for each FORMAT field, with a list that has a value for each sample."""
    count = len(header.samples)
    by_sample = pa.concat_arrays([x.combine_chunks() for x in rows.columns[-count:]])
    row_by_row = np.arange(len(by_sample)).reshape(count, -1).T.ravel()
    cells = pc.split_pattern(by_sample.take(row_by_row), ":")
    edges = cells.offsets.to_numpy()
    formats = pc.dictionary_encode(rows["format"].combine_chunks())
    layouts = [format.split(":") for format in formats.dictionary.to_pylist()]
    layout_of_cell = np.repeat(formats.indices.to_numpy(), count)
    sizes = np.diff(edges)
    if (sizes > np.array(list(map(len, layouts)))[layout_of_cell]).any():
        raise InputError("a sample has more values than its FORMAT names; correct the file")
    offsets = pa.array(np.arange(len(rows) + 1) * count, pa.int32())
    columns = {}
    for key in dict.fromkeys(key for layout in layouts for key in layout if key != "."):
        name = attributes.column_name(f"sample_{key}", VCF, "format")
        if name in columns:
            raise InputError(f"two FORMAT fields would be the column {name}; rename {key}")
        places = np.array([x.index(key) if key in x else -1 for x in layouts])[layout_of_cell]
        is_absent = (places < 0) | (places >= sizes)  # a sample may leave out its last fields
        texts = cells.values.take(pa.array(edges[:-1] + places, mask=is_absent))
        declared = header.fields["FORMAT"].get(key, _UNDECLARED)
        kind = pa.string() if declared.is_list else declared.type
        columns[name] = pa.ListArray.from_arrays(offsets, _cast(texts, kind, f"FORMAT {key}"))
    return columns


def _convert(header: _Header, rows: pa.Table, options: Options) -> Iterator[Block]:
    block = Block.of(query(_FIXED, rows.select(list(_COLUMNS))))
    block |= _info_columns(rows, header.fields["INFO"])
    if header.samples:
        block |= {"samples": pa.scalar(header.samples)} | _sample_columns(rows, header)
    yield block


def _adapt(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Fit the loader to the fields and the samples that the files' headers name."""
    header = _Header()
    names = _read_header(sources[0], header)
    for source in sources[1:]:
        if _read_header(source, header) != names:
            raise InputError(
                f"{source.name} has other samples than {sources[0].name}; load it on its own"
            )
    header.samples = names[len(_COLUMNS) + 1 :]
    columns = dict(_COLUMNS)
    if len(names) > len(columns):
        columns["format"] = Column() if header.samples else optional()
    columns |= {f"sample {number}": Column() for number in range(1, len(header.samples) + 1)}
    return replace(loader, columns=columns, convert=functools.partial(_convert, header))


LOADERS = [
    Loader(
        "vcf",
        "VCF, with its INFO fields and genotypes",
        VCF,
        _COLUMNS,
        _FIXED,
        ByPosition(comment="#"),
        checks={"its position is not a whole number": "start % 1 > 0"},
        adapt=_adapt,
    )
]
