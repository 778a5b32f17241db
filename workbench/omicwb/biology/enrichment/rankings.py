"""Read a ranking of genes: two columns, or the results of DESeq2, edgeR or limma."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology import spelling
from omicwb.biology.arrays import distinct, mask, numbers, replaced
from omicwb.biology.enrichment import inputs
from omicwb.biology.enrichment.multilevel import Floats
from omicwb.biology.ids import lists
from omicwb.biology.sources.options import MOST_LISTED
from omicwb.biology.sources.tables import Sources
from omicwb.errors import InputError, UsageError, some_of
from omicwb.lake.arrow import frames
from omicwb.lake.readers.tabular import evidence, headers, read_table
from omicwb.lake.readers.tabular.rows import Rows

_IDS = (
    *("gene_id", "ensembl_gene_id", "ensembl_id", "ensembl", "gene", "genes", "id"),
    *("symbol", "gene_symbol", "gene_name", "entrez_id", "entrez", "names", "name", "row"),
)
_STATISTICS = "stat", "t", "score", "scores"
_FOLD_CHANGES = "log2FoldChange", "logFC", "log2FC", "avg_log2FC"
_P_VALUES = "pvalue", "p_val"
_WORD = r"(?i)(?![-+]?(inf|infinity|nan)$)-?[a-z]"
_WIDEST_SCALE = 1e9  # the greatest score over the median, as weights are whole numbers


class _Table(NamedTuple):
    """A table from a file or from memory."""

    name: str
    columns: pa.Table
    numbers: Callable[[str], pa.Array]

    def find(self, *aliases: str) -> str | None:
        return headers.find(self.columns.column_names, aliases)

    def lacking(self, what: str) -> InputError:
        names = some_of(self.columns.column_names, MOST_LISTED)
        return InputError(f"{self.name} has {what}; its columns are {names}")

    def need(self, column: str) -> str:
        if found := self.find(column):
            return found
        raise self.lacking(f"no column {column}")

    def floats(self, column: str) -> Floats:
        try:
            return numbers(self.numbers(column).cast(pa.float64(), safe=False))
        except pa.ArrowException:
            raise InputError(f"the column {column} of {self.name} is not numbers") from None


def _read_file(sources: Sources, path: Any, layout: dict[str, Any]) -> Rows:
    if ".rnk" not in os.fspath(path).lower() or layout.get("header") is not None:
        return read_table(path, **layout)
    # A .rnk file has a header only if its first score is a word.
    others = {name: value for name, value in layout.items() if name != "header"}
    rows = read_table(path, header=False, **others)
    if not len(rows):
        return rows
    name, score = (rows.column(rows.names[at])[0] or "" for at in (0, -1))
    if score in evidence.MISSING or not re.match(_WORD, score):
        return rows
    if name and not headers.find([name], _IDS):
        sources.note(f"{rows.name}: the first row, {name} {score}, is taken as a header")
    return read_table(path, header=True, **others)


def _open(sources: Sources, ranks: Any, layout: dict[str, Any]) -> _Table:
    if (table := inputs.lake_table(sources, ranks)) is not None:
        sources.record(table)
        sources.taxon = sources.taxon or table.taxon
        rows = table.read()
        return _Table(table.id, rows, rows.column)
    if inputs.is_path(ranks):
        read = _read_file(sources, ranks, layout)
        return _Table(read.name, read.columns, read.numbers)
    if isinstance(ranks, Mapping) or (hasattr(ranks, "items") and not hasattr(ranks, "columns")):
        pairs = list(ranks.items())
        ids = lists.given([name for name, _ in pairs], lambda _: {})
        ranks = pa.table({"id": ids, "score": pa.array([x for _, x in pairs], from_pandas=True)})
    elif frames.is_from(ranks, "pandas") and all(kind.kind == "f" for kind in ranks.dtypes):
        ranks = ranks.reset_index()  # the ids can only be there, even if they are numbers
    rows = frames.to_table(ranks)
    return _Table("the ranking", rows, rows.column)


def _scores(table: _Table, score: str | None) -> tuple[Floats, str]:
    """Choose what to rank by, and name it. A statistic with no sign, as of an LRT, will not do."""
    if score is not None:
        return table.floats(table.need(score)), table.need(score)
    names = table.columns.column_names
    if len(names) == 2:
        return table.floats(names[1]), names[1]
    statistic = table.find(*_STATISTICS)
    fold_change, p_value = table.find(*_FOLD_CHANGES), table.find(*_P_VALUES)
    if statistic:
        values = table.floats(statistic)
        if not fold_change or (values < 0).any() or not (table.floats(fold_change) < 0).any():
            return values, statistic
    if not (fold_change and p_value):
        raise table.lacking("no column that is known to rank genes, so name one with --score")
    with np.errstate(divide="ignore", invalid="ignore"):
        values = np.sign(table.floats(fold_change)) * -np.log10(table.floats(p_value))
    return values, f"-log10({p_value}) with the sign of {fold_change}"


def _first_column(table: _Table) -> str:
    """Name the first column, unless it only numbers the rows: those would pass for Entrez ids."""
    name: str = table.columns.column_names[0]
    values = set(map(str, table.columns[name].to_pylist()))
    is_numbering = values <= set(map(str, range(len(table.columns) + 1)))
    if values and is_numbering and (name == "index" or table.columns.num_columns > 2):
        raise table.lacking("row numbers first, so name its ids with --column")
    return name


def read_ranking(
    sources: Sources, ranks: Any, column: str | None, score: str | None, layout: dict[str, Any]
) -> tuple[pa.Table, str]:
    """Read each `id` and its `score`, and say what the score is. Rows that lack one are dropped."""
    table = _open(sources, ranks, layout)
    names = table.columns.column_names
    if len(names) < 2:
        raise InputError(f"{table.name} needs a column of ids and a column of scores")
    column = table.need(column) if column else table.find(*_IDS) or _first_column(table)
    if len(names) == 2 and column == names[1]:
        score = score or names[0]
    scores, meaning = _scores(table, score)
    ids = spelling.trimmed(lists.given(table.columns[column], lambda _: {}))
    has_id = ~np.isin(numbers(ids), ["", "NA"])
    if not has_id.all():
        sources.note(f"{(~has_id).sum():,} rows of the ranking have no {column}, and are left out")
    if lost := sorted(ids.filter(has_id & np.isnan(scores)).to_pylist()):
        sources.note(f"{len(lost):,} ids have no score, and are left out: {some_of(lost)}")
    rows = pa.table({"id": ids, "score": scores}).filter(has_id & ~np.isnan(scores))
    if not len(rows):
        raise InputError(f"{table.name} has no row with both an id and a score")
    return rows.sort_by([("id", "ascending"), ("score", "ascending")]), meaning


def in_order(sources: Sources, rows: pa.Table) -> pa.Table:
    """Sort a ranking from the highest score down, with one finite score for each `member`."""
    rows = rows.filter(rows["member"].is_valid())
    scores = numbers(rows["score"])
    rows = replaced(rows, nearness=-np.abs(scores), lowness=-scores)
    kept = distinct(rows, "member", then=["nearness", "lowness", "id"])
    if len(kept) < len(rows):
        counts = rows["member"].value_counts()
        repeated = counts.field("values").filter(mask(pc.greater(counts.field("counts"), 1)))
        sources.note(
            f"{len(repeated):,} genes are ranked more than once, and each keeps its score that is"
            f" farthest from 0: {some_of(repeated.to_pylist())}"
        )
    scores = numbers(kept["score"])
    if len(np.unique(scores)) < 2:
        raise InputError("the ranking needs genes with different scores; check its columns")
    is_infinite = np.isinf(scores)
    if is_infinite.any():
        greatest = np.abs(scores[~is_infinite]).max(initial=0) or 1.0
        limit = np.nextafter(greatest, np.inf)
        scores = np.clip(scores, -limit, limit)
        sources.note(
            f"{is_infinite.sum():,} scores are infinite, and rank outermost with the weight of the"
            f" greatest other: {some_of(kept['id'].filter(is_infinite).to_pylist())}"
        )
    sizes = np.abs(scores[scores != 0])
    if sizes.max() / _WIDEST_SCALE > np.median(sizes):
        raise UsageError(
            f"the score {sizes.max():g} is out of scale with the others; rank by a test statistic"
            " or a logarithm"
        )
    ranking = replaced(kept.select(["id", "member"]), score=scores)
    return ranking.sort_by([("score", "descending"), ("member", "ascending")])
