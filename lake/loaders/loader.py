"""Declare a loader: its columns, what makes a row malformed, and how rows become records."""

import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import pyarrow as pa

from omicwb.errors import InputError
from omicwb.lake.engine import connections
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.schemas import ID_SHAPES, Schema
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import cells, headers, text
from omicwb.lake.readers.tabular.cells import Piece
from omicwb.lake.readers.tabular.headers import Layout
from omicwb.lake.readers.tabular.options import TableOptions


@dataclass(frozen=True)
class Options(TableOptions):
    """What a user may say about the files. SQL sees the first three as `$taxon` and so on."""

    taxon: int | None = None
    to_taxon: int | None = None
    id_type: str | None = None
    sort: Sequence[str] = ()


@dataclass(frozen=True)
class Kind:
    """What a cell must look like, how to say so, and the type that it then takes."""

    pattern: str | None
    noun: str
    type: pa.DataType = field(default_factory=pa.string)


TEXT = Kind(None, "text")
INTEGER = Kind(r"-?\d{1,9}(\.0*)?", "a whole number", pa.int32())
NUMBER = Kind(r"[-+]?(\d+[.]?\d*|[.]\d+)([eE][-+]?\d+)?", "a number", pa.float64())
TRUTH = Kind(r"(?i:true|false|[01](\.0)?)", "1, 0, true or false", pa.bool_())
ACCESSION = Kind(r"[A-Z][0-9][A-Z0-9]{4,8}(-[A-Z_0-9]+)?", "a UniProt accession")


@dataclass(frozen=True)
class Column:
    """A column of a loader's input."""

    kind: Kind = TEXT
    aliases: str = ""
    """Other names that a header may have for it, with `|` between them."""
    required: bool = True
    coded: bool = False
    """Whether `convert` is a function that may get it as a dictionary, since its values repeat."""


def optional(kind: Kind = TEXT, aliases: str = "") -> Column:
    """Declare a column that a file may lack, or leave empty."""
    return Column(kind, aliases, required=False)


def all_optional(*names: str, kind: Kind = TEXT) -> dict[str, Column]:
    """Declare several optional columns of one kind."""
    return dict.fromkeys(names, optional(kind))


Opened = tuple[Layout, Iterator[Piece]]


def by_header(loader: "Loader", source: Source, options: Options) -> Opened:
    """Open a table as anyone may have saved it, with its columns in any order."""
    names = {
        name: [name, *filter(None, column.aliases.split("|"))]
        for name, column in loader.columns.items()
    }
    expect = [*chain(*names.values())]
    layout, pieces = cells.open_table(source, replace(options, header=True), expect)
    if layout.separator == headers.JSON:
        layout, whole = cells.gathered(source.name, layout, (cells.cut(x, layout) for x in pieces))
        pieces = iter([whole])
    known_as = {headers.find(layout.names, names[name]): name for name in reversed(names)}
    for name, column in loader.columns.items():
        if column.required and not headers.find(layout.names, names[name]) and layout.names:
            wanted, given = " or ".join(names[name][:3]), ", ".join(layout.names[:12])[:200]
            raise InputError(
                f"{source.name}, line {max(layout.start - 1, 1)}: {loader.name} needs the column"
                f" {wanted}, and the header has {given}; is it another loader's file?"
            )
    renamed = tuple(known_as.get(x, f"unread {x}") for x in layout.names)
    return replace(layout, names=renamed), pieces


@dataclass(frozen=True)
class ByPosition:
    """A format whose columns have fixed places. `preamble` matches the lines above its data."""

    preamble: str = "$"
    least: int | None = None
    comment: str | None = None
    quoted: bool = False

    def __call__(self, loader: "Loader", source: Source, options: Options) -> Opened:
        """Open a file, below its preamble."""
        pieces = text.pieces(source.name, text.content(source), self.quoted)
        first = next(pieces, text.Text(1, b""))
        comment = re.escape(self.comment or "\n")
        above = re.compile(rf"(?:(?:{comment}|{self.preamble}).*\n)*+".encode(), re.I | re.M)
        start = 1 + above.match(first.data)[0].count(b"\n")  # type: ignore[index]
        names, first = tuple(loader.columns), first.from_line(start)
        layout = Layout(names, "\t", self.quoted, start, False, self.comment, self.least)
        return layout, chain([first], pieces)


@dataclass(frozen=True)
class Loader:
    """How one kind of file becomes a table of `schema`."""

    name: str
    summary: str
    schema: Schema
    columns: Mapping[str, Column]
    convert: str | Callable[[pa.Table, Options], Iterable[Block]]
    """SQL over `rows`, or a function. A record with a reason in `left_out` stays in landing."""
    read: Callable[["Loader", Source, Options], Opened] = by_header
    checks: Mapping[str, str] = field(default_factory=dict)
    """Each fault of a row, and the SQL condition that finds it."""
    taxon: int | None = None
    """The species, if neither the user nor the rows name one."""
    adapt: Callable[["Loader", Sequence[Source], Options], "Loader"] | None = None
    """Gives the loader that suits these files, where a format has several layouts."""
    takes: Sequence[str] = ()
    """The options, besides `taxon` and `sheet`, that mean something to it."""
    table: str | None = None
    """The name of its table, if not its own."""


def first_line(source: Source) -> bytes:
    """Read the start of a file's first line that is not empty."""
    with contextlib.closing(text.content(source)) as data:
        head, _ = text.peek(data)
    return head.lstrip().split(b"\n", 1)[0]


def shape(value: str, otherwise: str = "NULL", skip: str = "") -> str:
    """Write SQL for the type that an id shows by its shape."""
    cases = (
        f"WHEN regexp_full_match({value}, {connections.literal(pattern)}) THEN '{name}'"
        for name, pattern in ID_SHAPES.items()
        if name != skip
    )
    return f"CASE {' '.join(cases)} ELSE {otherwise} END"


def numbers_in(value: str, pattern: str) -> str:
    """Write SQL for a list of the numbers that the first group of `pattern` finds."""
    return f"regexp_extract_all(coalesce({value}, ''), '{pattern}', 1)::INTEGER[]"


VERSION = r"^(ENS[A-Z]*[GTP]\d+|[A-Z]{2}_\d+)\.\d+(_PAR_Y)?$"


def unversioned(value: str) -> str:
    """Write SQL for an Ensembl or RefSeq id without its version. Other ids keep their dots."""
    return rf"regexp_replace({value}, '{VERSION}', '\1')"
