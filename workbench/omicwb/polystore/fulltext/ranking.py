"""Ranked search, and the words that there are to search for."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import filters, frames
from omicwb.lake.arrow.frames import from_numpy
from omicwb.lake.stored import Columns
from omicwb.polystore.fulltext import index
from omicwb.polystore.fulltext.corpus import Corpus, Found, columns_in
from omicwb.polystore.tree import Condition


def _check_searchable(corpus: Corpus) -> None:
    if not corpus.shape.words.columns:
        raise UsageError("these rows have no column of text to search; cast one to text first")


def _unused(name: str, schema: pa.Schema) -> str:
    return _unused(f"match_{name}", schema) if name in map(str.lower, schema.names) else name


def search(
    corpus: Corpus,
    words: str,
    syntax: str = "all",
    limit: int | None = None,
    columns: Columns = None,
    snippet: int = 16,
    marks: Sequence[str] = ("[", "]"),
) -> Found:
    _check_searchable(corpus)
    if limit is not None and limit < 0:
        raise UsageError(f"a limit cannot be {limit}")
    if not 0 < snippet <= index.MOST_SNIPPET_WORDS or len(marks) != 2:
        raise UsageError(f"a snippet has 1 to {index.MOST_SNIPPET_WORDS} words, and two marks")
    shape, query = corpus.shape, index.expression(words, syntax)
    score, excerpt = (_unused(name, shape.schema) for name in ("score", "snippet"))
    whole = pa.schema([*shape.schema, (score, pa.float64()), (excerpt, pa.string())])
    searched = shape.words.columns
    body = searched.index(shape.body) if shape.body else -1
    hits = index.ranked(corpus.index(), query, limit)
    order = np.argsort(hits["at"])

    def batches(names: list[str], where: Sequence[Condition]) -> Iterator[pa.RecordBatch]:
        needed = {*names, *(searched if excerpt in names else ())}
        read = [x for x in shape.schema.names if x in needed] or [searched[0]]
        pieces, ranks, done = [], [], 0
        for rows in corpus.take(hits["at"][order], read):
            some, done = from_numpy(order[done : done + len(rows)]), done + len(rows)
            rows = rows.append_column(score, from_numpy(hits["score"][np.from_dlpack(some)]))
            if tests := [x for x in where if x.column != excerpt]:  # snippets cost the most
                passes = filters.passing(rows, tests).combine_chunks()
                rows, some = rows.filter(passes), some.filter(passes)
            if excerpt in names:
                texts = shape.words.snippets(rows, query, snippet, marks, body)
                rows = rows.append_column(excerpt, frames.array(texts, pa.string()))
            pieces.append(rows.select(names))
            ranks.append(np.from_dlpack(some))
        if pieces:
            best_first = pa.concat_tables(pieces).take(
                from_numpy(np.argsort(np.concatenate(ranks)))
            )
            yield from best_first.to_batches(frames.BATCH_ROWS)

    def found(wanted: Columns, where: Sequence[Condition] = ()) -> Found:
        names = columns_in(whole, wanted)
        return Found(pa.schema(map(whole.field, names)), lambda: batches(names, where), found)

    return found(columns or [x for x in whole.names if x != shape.body])


def terms(corpus: Corpus, prefix: str = "") -> Found:
    _check_searchable(corpus)

    def batches() -> Iterator[pa.RecordBatch]:
        for rows in index.terms(corpus.index(), prefix and index.folded(prefix)):
            columns = map(frames.array, zip(*rows, strict=True), index.TERMS.types)
            yield pa.RecordBatch.from_arrays(list(columns), schema=index.TERMS)

    return Found(index.TERMS, batches)
