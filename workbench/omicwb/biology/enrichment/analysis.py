"""Test GO terms or any gene sets, in a list of ids or in a ranking."""

from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.biology.enrichment import inputs, ranked
from omicwb.biology.enrichment.annotations import Annotations
from omicwb.biology.enrichment.gene_sets import GeneSets
from omicwb.biology.enrichment.over_representation import GoTest, Limits, SetTest
from omicwb.biology.enrichment.rankings import read_ranking
from omicwb.biology.enrichment.saved_annotation import SavedAnnotation
from omicwb.biology.networks.result import Network
from omicwb.biology.sources.options import Names, Place, check_count
from omicwb.biology.sources.tables import Sources
from omicwb.clusters.graphs.runner import Runner
from omicwb.errors import UsageError, as_list
from omicwb.lake.export import plot_files
from omicwb.lake.fs.files import PathLike

RANKED_SIZES = 15, 500  # the least and most members by default, as in GSEA
PERMUTATIONS = 1000
_LEAST_PERMUTATIONS = 100


def _refuse(cause: str, **options: Any) -> None:
    """Refuse any of these options that is set."""
    for name, value in options.items():
        if value is not None and value is not False:
            raise UsageError(f"--{name.replace('_', '-')} {cause}")


def _save_plot(
    path: PathLike, force: bool, rows: pa.Table, curve: ranked.Curve | None = None
) -> None:
    from omicwb.biology.enrichment import plot  # which loads Matplotlib

    figure = plot.running_score(curve, rows.to_pylist()[0]) if curve else plot.dot_plot(rows)
    plot_files.save(figure, path, force)


def enrich(
    lake: Place = None,
    ids: Any = None,
    *,
    sets: Any = None,
    annotations: Any = None,
    terms: str | None = None,
    genome: str | None = None,
    ranks: Any = None,
    column: str | None = None,
    score: str | None = None,
    background: Any = None,
    namespace: str | None = None,
    propagate: bool = True,
    exclude_evidence: Names = None,
    min_size: int | None = None,
    max_size: int | None = None,
    max_fdr: float = 1.0,
    by: str | None = None,
    from_type: str | None = None,
    permutations: int | None = None,
    seed: int | None = None,
    plot: PathLike | None = None,
    term: str | None = None,
    force: bool = False,
    taxon: int | None = None,
    tables: Names = None,
    threads: int | None = None,
    memory: int | str | None = None,
    progress: bool = True,
    arrow: bool = False,
    **layout: Any,
) -> Any:
    """Test the lake's GO terms, or `sets`; a DataFrame, with the least `p_value` first.

    `sets` is a GMT file, a lake table, a dict of lists, or a frame of `term` and `member`. `fdr`
    is Benjamini and Hochberg's, over every term that has `min_size` to `max_size` members.

    `annotations` makes the sets from a result of `annotate.scan`, or its lake table. `terms` are
    its `go` terms, `domains`, `interpro` entries or `pathways`, and `genome` is one of its genomes.

    `ids`, a list or a `Network`, get the one-sided hypergeometric test. The background is all that
    is in a term, or that part of `background`. For GO, `by` counts each `gene` or each `product`;
    by default products for a list of the annotations' own ids, and otherwise genes. The result's
    `sql` is the query that counted and tested the terms.

    `ranks`, a file, Series, DataFrame or lake table, gets gene set enrichment analysis of the terms
    with 15 to 500 members. `column` and `score` name its columns, and `layout` has a file's
    `TableOptions`. The result depends on `seed` and `permutations`, but not on the threads.

    `plot` is a file for a dot plot, or for the running score of one `term`.
    `attrs["inputs"]` has digests of the ranks and sets.
    """
    if (ids is None) == (ranks is None):
        raise UsageError("give either some ids, or a ranking with --ranks")
    if ranks is None:
        unused = {"score": score, "permutations": permutations, "seed": seed, "term": term}
        _refuse("needs --ranks", column=column, **unused, **layout)
        least, most = 1, max_size
    else:
        _refuse("is for a list of ids, and not for --ranks", background=background)
        _refuse("is for a list of ids, and not for --ranks", by=by if annotations is None else None)
        least, most = RANKED_SIZES[0], RANKED_SIZES[1] if max_size is None else max_size
    if annotations is None:
        _refuse("needs --annotations", terms=terms, genome=genome)
    else:
        others = {"sets": sets, "exclude_evidence": exclude_evidence or None, "from": from_type}
        _refuse("does not go with --annotations", **others)
    if sets is not None:
        for_go = {"namespace": namespace, "exclude_evidence": exclude_evidence or None, "by": by}
        _refuse("is for GO, and not for --sets", no_propagate=not propagate, **for_go)
    least = least if min_size is None else min_size
    check_count("min-size", least, 1)
    check_count("max-size", most, least)
    check_count("permutations", permutations, _LEAST_PERMUTATIONS)
    check_count("seed", seed)
    if not 0 <= max_fdr <= 1:
        raise UsageError(f"--max-fdr is {max_fdr}; use a fraction, such as 0.05")
    if plot is None:
        _refuse("chooses what to draw, and needs --plot", term=term)
    else:
        plot_files.check(plot, force)

    sources = Sources(lake, taxon or (ids.taxon if isinstance(ids, Network) else None), tables)
    if isinstance(ids, Network):
        sources.used |= ids.sources.used
        sources.notes += ids.notes
        # Its nodes may be the many accessions of a few genes.
        ids, by = ids.node_rows["id"], by or "gene"
    if isinstance(background, Network):
        background = background.node_rows["id"]
    gene_sets: Annotations | GeneSets
    if annotations is not None:
        gene_sets = SavedAnnotation(sources, annotations, terms, genome, by, namespace, propagate)
    elif sets is None:
        gene_sets = Annotations(sources, namespace, as_list(exclude_evidence))
    else:
        gene_sets = GeneSets(sources, sets)
    given = dict(gene_sets.inputs) if isinstance(gene_sets, GeneSets) else {}

    if ranks is None:
        limits = Limits(least, most, max_fdr)
        if isinstance(gene_sets, GeneSets):
            tested = SetTest(sources, gene_sets, background, from_type, limits).of(ids)
        else:
            test = GoTest(sources, gene_sets, background, from_type, limits, by, propagate)
            tested = test.of(ids)
        if plot is not None:
            _save_plot(plot, force, tested.rows)
        return sources.result(tested.rows, arrow, lambda: tested.sql, inputs=given, **tested.facts)

    runner = Runner.current(threads, memory, progress)
    ranking, meaning = read_ranking(sources, ranks, column, score, layout)
    given["ranks"] = inputs.fingerprint(ranks, ranking)
    if isinstance(gene_sets, GeneSets):
        ranking, members = ranked.with_sets(gene_sets, ranking, from_type)
    else:
        ranking, members = ranked.with_go(sources, gene_sets, propagate, ranking, from_type)
    found = ranked.RankedSets(sources, ranking, members, least, most or RANKED_SIZES[1])
    curve = None if term is None else found.curve(term)
    settings: dict[str, Any] = {"permutations": permutations or PERMUTATIONS, "seed": seed or 0}
    every = found.test(runner, **settings)
    rows = every.filter(pc.field("fdr") <= max_fdr)
    if plot is not None:
        _save_plot(plot, force, every.filter(pc.field("term") == term) if curve else rows, curve)
    genes = f"{len(found.ranking):,} genes ranked by {meaning} ({found.in_a_set:,} are in a set)"
    return sources.result(
        rows, arrow, inputs=given, background=genes, terms_tested=len(every), **settings
    )
