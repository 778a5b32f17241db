"""Store a text in the lake: its rows in Parquet, and its index in a SQLite file."""

import contextlib
import functools
import os
import shutil
import sqlite3
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from omicwb.errors import InputError, UsageError, refuse_newer
from omicwb.lake.arrow import frames
from omicwb.lake.catalog import Catalog, Taxon
from omicwb.lake.catalog.lineage import lineage
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.store import names, parts, trees
from omicwb.lake.store.table import PartFile
from omicwb.lake.stored import Columns, LakeTable
from omicwb.polystore.fulltext import accents, index
from omicwb.polystore.fulltext.corpus import Block, Corpus, Shape, index_folder

KIND = "text"
TEXT_VERSION = 1
INDEX = "words.sqlite"
BLOCK_ROWS, BLOCK_BYTES = 1 << 15, 2 << 20
"""A match costs the reading of its block."""

_copies: dict[tuple[int, str], sqlite3.Connection] = {}
MOST_COPIES = 4
COPY_BYTES = 8 << 20


def _unchanging(path: str) -> sqlite3.Connection:
    """Open an index without locks, which network file systems may lack."""
    with index.explained():
        return index.connect(f"file:{urllib.parse.quote(os.fsencode(path))}?mode=ro&immutable=1")


def _copied(file: PartFile, scratch: files.PathLike | None) -> sqlite3.Connection:
    """Open a local copy, which loses its name at once and lasts as long as its connection."""
    if (key := (os.getpid(), file.url)) not in _copies:
        with index_folder(scratch) as folder:
            with parts.write_file(parts.Destination(folder, "", False), INDEX) as sink:
                trees.copy(file, sink)
            with index.explained():
                accents.rename_option(sink.url, accents.STORED, accents.OLD)
            _copies[key] = _unchanging(sink.url)
        for old in list(_copies)[:-MOST_COPIES]:
            del _copies[old]
    return _copies[key]


class Snapshot(Corpus):
    """A text of the lake, as of one commit."""

    def __init__(self, stored: LakeTable, scratch: files.PathLike | None = None) -> None:
        if stored.kind != KIND:
            raise UsageError(f"{stored.id} is no text; index its rows with `omicwb text save`")
        facts = stored.properties
        refuse_newer(stored.id, facts["text_version"], TEXT_VERSION)
        self.stored, self._scratch = stored, scratch
        words = index.Words(tuple(facts["searched"]), facts["tokenizer"])
        schema = frames.decode_schema(facts["arrow_schema"])
        self.shape = Shape(schema, facts["key"], words, facts["body"])

    @property
    def provenance(self) -> dict[str, Any]:
        """The commit that is read."""
        return {"inputs": [self.stored.reference]}

    @property
    def skipped(self) -> dict[str, str]:
        """The files of its folder that were not loaded, and why."""
        return dict(self.stored.provenance.get("skipped", {}))

    @contextlib.contextmanager
    def blocks(self) -> Iterator[list[Block]]:
        """Open the rows, with a block for each row group."""

        def read(at: int, columns: list[str]) -> pa.Table:
            rows = parquet.read_row_group(at, columns, use_threads=False)
            return frames.conform(rows, pa.schema(map(self.schema.field, columns)))

        with self.stored.all_parts[0].open() as parquet:
            paths = [column.path for column in parquet.schema]
            key, blocks = self.shape.key, []
            for at in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(at)
                stats = group.column(paths.index(key)).statistics if key else None
                keys = (stats.min, stats.max) if stats and stats.has_min_max else None
                blocks.append(Block(group.num_rows, functools.partial(read, at), keys))
            yield blocks

    def index(self) -> sqlite3.Connection:
        """Open the verified index, from a local copy if it is on S3 or SQLite is old."""
        file = self.stored.all_parts[1]
        if files.is_remote(file.url) or accents.IS_OLD_SQLITE:
            return _copied(file, self._scratch)
        file.verify_once()
        return _unchanging(file.url)

    def __repr__(self) -> str:
        return f"<Text {self.stored.key}: {self.stored.rows:,} rows>"


def _blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """Cut batches into blocks that are full by their rows or by their bytes."""
    pending: list[pa.RecordBatch] = []
    fill = 0.0
    for batch in batches:
        share = max(1 / BLOCK_ROWS, batch.nbytes / len(batch) / BLOCK_BYTES)  # of a block, a row
        while len(batch):
            count = min(max(round((1 - fill) / share), 1), len(batch))
            pending.append(batch[:count])
            batch = batch[count:]
            fill += count * share
            if fill + share / 2 >= 1:
                yield pa.Table.from_batches(pending)
                pending, fill = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def write(
    writer: Writer,
    shape: Shape,
    batches: Iterable[pa.RecordBatch],
    provenance: dict[str, Any],
    scratch: files.PathLike | None = None,
) -> Snapshot:
    """Write rows and the index of their words, and commit them."""
    options = {"compression": "zstd", "write_statistics": [shape.key] if shape.key else False}
    options["use_dictionary"] = [field.name for field in shape.schema if field.type == pa.string()]
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(index_folder(scratch))
        try:
            part = stack.enter_context(
                parts.write_part(writer.destination, 0, shape.schema, **options)
            )
        except pa.ArrowNotImplementedError as error:
            raise InputError(f"a column cannot be stored ({error}); cast it to text") from None

        def written_blocks() -> Iterator[pa.Table]:
            for block in _blocks(shape.checked(writer.counted(batches))):
                part.write(block)
                yield block

        others = []
        if shape.words.columns:
            shape.words.build(f"{folder}/{INDEX}", written_blocks()).close()
            with index.explained():
                accents.rename_option(f"{folder}/{INDEX}", accents.OLD, accents.STORED)
            with (
                parts.write_file(writer.destination, f"_{INDEX}") as sink,
                open(f"{folder}/{INDEX}", "rb") as file,
            ):
                shutil.copyfileobj(file, sink, COPY_BYTES)
            others.append(sink.part(aside="index"))
        else:
            for _ in written_blocks():
                pass
        rows = part.finish({}, {})
    facts: dict[str, Any] = {"text_version": TEXT_VERSION, "key": shape.key, "body": shape.body}
    facts |= {"searched": list(shape.words.columns), "tokenizer": shape.words.tokenizer}
    stored = writer.finish(
        [rows, *others], shape.schema, kind=KIND, properties=facts, provenance=provenance
    )
    return Snapshot(stored, scratch)


def new_writer(
    lake: Catalog,
    name: str,
    version: object = None,
    taxon: Taxon = None,
    force: bool = False,
    owner: str | None = None,
) -> Writer:
    """Begin a text under a name that is free, or that `force` replaces."""
    names.refuse_loaded_zone(name)
    return lake.writer(name, version, taxon, "replace" if force else "create", owner)


def save(
    lake: Catalog,
    data: Any,
    name: str,
    key: str | None = None,
    search: Columns = None,
    stem: bool = False,
    scratch: files.PathLike | None = None,
    provenance: dict[str, Any] | None = None,
    **options: Any,
) -> Snapshot:
    """Store any table of rows as a text. `options` are those of `new_writer`."""
    with new_writer(lake, name, **options) as writer, frames.reading(data) as (schema, batches):
        origin = lineage(data) | (provenance or {})
        return write(writer, Shape.of(schema, key, search, stem), batches, origin, scratch)
