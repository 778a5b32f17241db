"""Define `omicwb map`, `tissue`, `network`, `enrich` and `snp`."""

import dataclasses
import functools
import json
import os
import sys
from collections.abc import Callable
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show

Command = Callable[..., None]
_MOST_ISOLATED_NAMED = 20


def _all_of(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


id_list = _all_of(
    click.argument("ids", metavar="[ID]...", nargs=-1),
    click.option(
        "--ids", "id_file", metavar="FILE", help="A list, a table or a lake table; - is stdin."
    ),
    click.option("--column", metavar="NAME", multiple=True, help="The file's column of ids."),
    options.table,
)
from_type = click.option(
    "--from", "from_type", metavar="TYPE", help="The type of the ids.  [default: detected]"
)
mapping = _all_of(
    click.option("--to-taxon", type=int, metavar="ID", help="Map to orthologs in this species."),
    click.option(
        "--keep",
        type=_choice("all", "reviewed", "unique"),
        default="all",
        show_default=True,
        help="Every output; only Swiss-Prot entries; or none where there are several.",
    ),
)
descendants = click.option(
    "--descendants", is_flag=True, help="Include the tissue's parts and kinds."
)
show_sql = click.option(
    "--show-sql", is_flag=True, help="Print the query, for `lake sql`, in place of the result."
)
shared = _all_of(
    options.lake,
    click.option("--taxon", type=int, metavar="ID", help="The species, if the lake has several."),
    click.option(
        "--table",
        "tables",
        metavar="NAME",
        multiple=True,
        help="A lake table to use, in place of the newest of its kind; repeatable.",
    ),
    show.output,
    options.force,
)


def _layout(settings: dict[str, Any]) -> dict[str, Any]:
    """Take the options that say how a file is laid out from the others."""
    from omicwb.lake.readers.tabular.options import TableOptions

    names = [field.name for field in dataclasses.fields(TableOptions)]
    return {name: settings.pop(name) for name in names if name in settings}


def _ids(settings: dict[str, Any], needed: bool = True) -> Any:
    """Take from the settings the ids that were typed, and the file or lake table that was named."""
    from omicwb.biology.ids.lists import IdColumn
    from omicwb.lake.readers.id_lists import split

    typed, path, column = settings.pop("ids"), settings.pop("id_file"), settings.pop("column")
    layout = _layout(settings)
    if len(typed) == 1 and "." in typed[0] and os.path.isfile(typed[0]):
        raise click.UsageError(f"{typed[0]} is a file; write --ids before it")
    ids = split("\n".join(typed))
    if bool(ids or path) != needed:
        raise click.UsageError("name some ids, or --ids FILE" if needed else "--all takes no ids")
    if path is None:
        return ids
    if os.path.exists(path) or not path.startswith(("master.", "project.")):
        return ow.biology.IdFile(path, column, also=ids, **layout)
    if ids or len(column) > 1:
        raise click.UsageError(f"{path} is a lake table; give one --column, and no other ids")
    table = ow.Lake(settings["lake"]).table(path, taxon=settings["taxon"])
    return IdColumn(table, column[0] if column else None)


def _say_used(facts: dict[str, Any]) -> None:
    """Name the tables that a result was made from."""
    names = []
    for table in facts["tables"]:
        species = f" (taxon {table['taxon']})" if table["taxon"] else ""
        names.append(table["table"] + species)
    if names:
        click.echo(f"Used {', '.join(names)}.", err=True)
    if "background" in facts:
        click.echo(
            f"Tested {facts['terms_tested']:,} terms against {facts['background']}.", err=True
        )


def _wants_sql(settings: dict[str, Any]) -> bool:
    wanted: bool = settings.pop("show_sql", False)
    if wanted and settings["output"] is not None:
        raise click.UsageError("--show-sql prints the query in place of the result; leave out -o")
    return wanted


def _run(analysis: Callable[..., Any], settings: dict[str, Any], *arguments: Any) -> None:
    """Call an analysis, and print its rows or its query."""
    wants_sql = _wants_sql(settings)
    lake, output, force = settings.pop("lake"), settings.pop("output"), settings.pop("force")
    result = analysis(lake, *arguments, **settings, arrow=not wants_sql)
    if wants_sql:
        _say_used(result.attrs)
        click.echo(result.sql)
    else:
        _say_used(json.loads(result.schema.metadata[b"omicwb"]))
        show.show(result, output, force)


def _listing(analysis: Callable[..., Any], settings: dict[str, Any]) -> None:
    if settings["show_sql"]:
        raise click.UsageError("--list runs no query; leave out --show-sql")
    shared_names = "lake", "taxon", "tables", "output", "force"
    _run(analysis, {name: settings[name] for name in shared_names})


@click.command("map")
@id_list
@click.option("--to", metavar="TYPE", help="Such as uniprot, symbol, entrez or ensembl_gene.")
@from_type
@mapping
@click.option(
    "--input", "table", metavar="FILE", help="A table to print with each --column mapped."
)
@click.option("--list", "listing", is_flag=True, help="List the id types, and stop.")
@show_sql
@shared
def map_ids(table: str | None, listing: bool, **settings: Any) -> None:
    """Map ids to another type. Every input is printed, with a status."""
    if listing:
        _listing(ow.biology.id_types, settings)
    elif settings["to"] is None:
        raise click.UsageError("set --to TYPE; --list shows the types")
    elif table is None:
        _run(ow.biology.map_ids, settings, _ids(settings))
    elif settings["ids"] or settings["id_file"]:
        raise click.UsageError("give ids or --input, and not both")
    elif settings["show_sql"]:
        raise click.UsageError("--show-sql maps a list of ids; write --ids in place of --input")
    else:
        del settings["ids"], settings["id_file"]
        _run(ow.biology.map_table, settings, table)


@click.command()
@click.argument("name", nargs=-1)
@click.option("--top", type=int, metavar="N", help="Only the first N genes.")
@descendants
@click.option("--only", is_flag=True, help="Genes that no other tissue expresses.")
@click.option("--specific", is_flag=True, help="Genes that are highest here, ranked by tau.")
@click.option("--min-tau", type=float, help="As --specific, from this tau up.")
@click.option("--min-score", type=float, help="The level that counts as expressed.")
@click.option("--among", metavar="FILE", help="Only the genes in this list of ids.")
@click.option("--column", metavar="NAME", multiple=True, help="That file's column of ids.")
@options.table
@click.option("--to", metavar="TYPE", help="Add each gene's ids of this type.")
@click.option("--interactors", is_flag=True, help="One row for each of a gene's edges.")
@click.option("--min-interaction-score", type=float, help="Only edges from this score up.")
@click.option("--list", "listing", is_flag=True, help="List the tissues, and stop.")
@show_sql
@shared
def tissue(name: tuple[str, ...], listing: bool, among: str | None, **settings: Any) -> None:
    """Print the genes of a tissue, from the highest score down. NAME may be an ontology id.

    --top counts genes after all filters, and --interactors then adds their edges. A gene without
    edges keeps one row.

    Tau is the sum of `1 - x / max(x)` over the N tissues, divided by N - 1, where x is log2(1 +
    score).
    """
    if listing:
        _listing(ow.biology.list_tissues, settings)
    elif not name:
        raise click.UsageError("name a tissue; --list shows them")
    else:
        column, layout = settings.pop("column"), _layout(settings)
        settings["among"] = among and ow.biology.IdFile(among, column, **layout)
        _run(ow.biology.tissue, settings, " ".join(name))


def _say_isolated(result: Any) -> None:
    """Name the nodes of a network that have no edge, as the user typed them."""
    typed = {node["id"]: node["input"] for node in result.node_rows.to_pylist()}
    names = list(dict.fromkeys(typed[node] or node for node in result.isolated))
    more = " and more" if len(names) > _MOST_ISOLATED_NAMED else ""
    click.echo(f"No edges: {', '.join(names[:_MOST_ISOLATED_NAMED])}{more}.", err=True)


@click.command()
@id_list
@click.option("--all", "everything", is_flag=True, help="The whole network, in place of ids.")
@click.option(
    "--neighbours",
    "--neighbors",
    type=int,
    default=0,
    metavar="N",
    help="Steps to take from the ids.  [default: 0, the edges among them]",
)
@click.option("--among-neighbours", is_flag=True, help="Also the edges among the outermost nodes.")
@click.option("--min-score", type=float, help="Only edges from this score up.")
@click.option("--sign", metavar="SIGN", help="Only activation (1), inhibition (-1) or none (0).")
@click.option("--tissue", metavar="NAME", help="Only edges with both ends expressed there.")
@descendants
@click.option(
    "--complexes",
    type=_choice("keep", "expand", "drop"),
    default="keep",
    show_default=True,
    help="Make a complex one node, give its edges to each member, or leave it out.",
)
@from_type
@click.option("--to", metavar="TYPE", help="Name the nodes by this type of id.")
@mapping
@click.option("--nodes", is_flag=True, help="Print the nodes, in place of the edges.")
@click.option(
    "--format",
    type=_choice("tsv", "sif", "graphml", "mitab"),
    help="The format of the network.  [default: by -o]",
)
@click.option("--plot", metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
@show_sql
@shared
def network(
    everything: bool, nodes: bool, format: str | None, plot: str | None, **settings: Any
) -> None:
    """Print the interactions among some proteins, or around them."""
    if nodes and format not in (None, "tsv"):
        raise click.UsageError(f"--nodes prints a table, and not {format}")
    wants_sql = _wants_sql(settings)
    if wants_sql and (nodes or format or plot):
        raise click.UsageError(
            "--show-sql prints the query for the edges; leave out --nodes, --format and --plot"
        )
    ids = _ids(settings, needed=not everything)
    output, force = settings.pop("output"), settings.pop("force")
    if plot is not None:
        from omicwb.lake.export import plot_files

        plot_files.check(plot, force)
    result = ow.biology.network(ids=ids or None, **settings)
    _say_used({"tables": result.tables})
    if wants_sql:
        click.echo(result.sql)
        return
    if plot is not None:
        result.plot(plot, force)
    if nodes or (output is None and format in (None, "tsv")):
        show.show(result.arrow(nodes), output, force)
    else:
        result.write(sys.stdout.buffer if output is None else output, format, force)
    if not nodes and result.isolated:
        _say_isolated(result)
        hint = "Only edges among the ids are given; --neighbours 1 adds their partners."
        show.remark(hint, bool(ids) and not settings["neighbours"])


@click.command()
@id_list
@click.option(
    "--ranks", metavar="FILE|TABLE", help="A .rnk file, or DESeq2, edgeR or limma results."
)
@click.option("--score", metavar="NAME", help="The column to rank by.  [default: detected]")
@click.option("--sets", metavar="FILE|TABLE", help="Gene sets, as GMT.  [default: the lake's GO]")
@click.option("--annotations", metavar="TABLE", help="Make the sets from `annotate --save`'s rows.")
@click.option(
    "--terms",
    type=_choice("go", "domains", "interpro", "pathways"),
    help="Which sets to make from --annotations.  [default: go]",
)
@click.option("--genome", metavar="NAME", help="One of the genomes of --annotations.")
@from_type
@click.option(
    "--neighbours",
    "--neighbors",
    type=int,
    metavar="N",
    help="Add the ids' neighbours within N steps.",
)
@click.option(
    "--background",
    metavar="FILE",
    help="The ids that could have been in the list.  [default: all annotated]",
)
@click.option("--namespace", metavar="NAME", help="Only this part of GO: bp, mf or cc.")
@click.option("--propagate/--no-propagate", default=True, help="Count a term for its ancestors.")
@click.option("--exclude-evidence", metavar="CODE", multiple=True, help="Such as IEA; repeatable.")
@click.option("--min-size", type=int, help="Test no smaller term.  [default: 15 with --ranks]")
@click.option("--max-size", type=int, help="Test no larger term.  [default: 500 with --ranks]")
@click.option("--max-fdr", type=float, default=1.0, help="Print no term with a higher FDR.")
@click.option("--by", type=_choice("gene", "product"), help="What to count.  [default: by the ids]")
@click.option("--permutations", type=int, metavar="N", help="Random sets for nes.  [default: 1000]")
@click.option("--seed", type=int, help="Of the random sets.  [default: 0]")
@click.option("--plot", metavar="FILE", help="Also draw the first 20 terms, as .png, .svg or .pdf.")
@click.option("--term", metavar="NAME", help="Plot this term's running score instead.")
@show_sql
@shared
@options.threads
@options.memory
@options.quiet
@options.cluster
def enrich(neighbours: int | None, background: str | None, **settings: Any) -> None:
    """Print the enriched GO terms or gene sets of a list or ranking.

    Ids get a hypergeometric test, and --ranks gets gene set enrichment analysis (GSEA).

    For GO, two symbols are one gene if they share an id such as an HGNC, Entrez or Ensembl one; an
    alias alone is not enough. Genes that share a protein each get its annotations. If the evidence
    is mixed, a list with both is refused.

    In GSEA, `es` is the extreme of the running score, and `leading_edge` lists your ids up to it.
    `nes` divides it by the mean of those of the random sets that have its sign. P-values go down to
    1e-50. They depend on --seed, but not on the threads or the cluster.

    An infinite score ranks outermost, and weighs as much as the greatest finite score. If all
    scores have one sign, only the end farthest from 0 is tested.
    """
    analysis = functools.partial(ow.biology.enrich, force=settings["force"])
    if settings["ranks"] is not None:
        typed, id_file, columns = (settings.pop(name) for name in ("ids", "id_file", "column"))
        if typed or id_file or neighbours is not None:
            raise click.UsageError("--ranks takes no ids, --ids or --neighbours")
        if settings["show_sql"]:
            raise click.UsageError("--ranks is tested by sampling, not SQL; leave out --show-sql")
        if len(columns) > 1:
            raise click.UsageError("--column names the ids once; name the scores with --score")
        column = columns[0] if columns else None
        return _run(analysis, settings | {"column": column, "background": background})
    if not (settings["ids"] or settings["id_file"]):
        raise click.UsageError("name some ids, or --ids FILE, or --ranks FILE")
    if background is not None:
        # --column may be meant for --ids alone.
        settings["background"] = ow.biology.IdFile(
            background, settings["column"], or_list=True, **_layout(dict(settings))
        )
    ids = _ids(settings)
    if neighbours is not None:
        where = {name: settings[name] for name in ("lake", "taxon", "tables")}
        ids = ow.biology.network(
            ids=ids, neighbours=neighbours, from_type=settings.pop("from_type"), **where
        )
    _run(analysis, settings, ids)


@click.command()
@id_list
@click.option("--flank", type=int, default=50, show_default=True, help="Bases on each side.")
@shared
def snp(**settings: Any) -> None:
    """Print the sequence around each rs id or chr:position."""
    _run(ow.biology.snp, settings, _ids(settings))


COMMANDS = [map_ids, tissue, network, enrich, snp]
