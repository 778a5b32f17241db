"""Search a text with ranks, and list the words that there are to search for."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from omicwb.errors import UsageError
from omicwb.lake.arrow import filters, frames
from omicwb.lake.arrow.frames import from_numpy
from omicwb.lake.stored import Columns
from omicwb.polystore.fulltext import index
from omicwb.polystore.fulltext.corpus import Corpus, Selection, columns_in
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
) -> Selection:
    """Select the rows that have the words, best first, with a `score` and a `snippet`."""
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
        needed = {*names, *searched} if excerpt in names else set(names)
        read = [name for name in shape.schema.names if name in needed] or [searched[0]]
        tests = [test for test in where if test.column != excerpt]
        pieces, all_ranks, done = [], [], 0
        for rows in corpus.take(hits["at"][order], read):
            ranks = order[done : done + len(rows)]
            done += len(rows)
            rows = rows.append_column(score, from_numpy(hits["score"][ranks]))
            if tests:  # before the snippets, which cost the most
                passes = filters.passing(rows, tests).combine_chunks()
                rows = rows.filter(passes)
                ranks = np.from_dlpack(from_numpy(ranks).filter(passes)).astype(np.intp)
            if excerpt in names:
                texts = shape.words.snippets(rows, query, snippet, marks, body)
                rows = rows.append_column(excerpt, frames.array(texts, pa.string()))
            pieces.append(rows.select(names))
            all_ranks.append(ranks)
        if pieces:
            best_first = from_numpy(np.argsort(np.concatenate(all_ranks)))
            yield from pa.concat_tables(pieces).take(best_first).to_batches(frames.BATCH_ROWS)

    def select(wanted: Columns, where: Sequence[Condition] = ()) -> Selection:
        names = columns_in(whole, wanted)
        return Selection(pa.schema(map(whole.field, names)), lambda: batches(names, where), select)

    return select(columns or [name for name in whole.names if name != shape.body])


def terms(corpus: Corpus, prefix: str = "") -> Selection:
    """Select each word of the index, with how many rows have it and how often."""
    _check_searchable(corpus)

    def batches() -> Iterator[pa.RecordBatch]:
        for rows in index.terms(corpus.index(), prefix and index.folded(prefix)):
            columns = map(frames.array, zip(*rows, strict=True), index.TERMS.types)
            yield pa.RecordBatch.from_arrays(list(columns), schema=index.TERMS)

    return Selection(index.TERMS, batches)
