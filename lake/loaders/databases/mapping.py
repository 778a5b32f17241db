"""Load ids: UniProt's mappings and secondary accessions, STRING's names, and OMA's orthologs."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from omicwb.errors import InputError, UsageError
from omicwb.lake.loaders.blocks import Block
from omicwb.lake.loaders.loader import (
    ACCESSION,
    INTEGER,
    VERSION,
    ByPosition,
    Column,
    Kind,
    Loader,
    Opened,
    Options,
    first_line,
    optional,
    shape,
    unversioned,
)
from omicwb.lake.loaders.schemas import ID_SHAPES, ID_TYPES, MAPPING, ORTHOLOGS
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular import text
from omicwb.lake.readers.tabular.headers import Layout

STRING_ID = Kind(r"\d{1,9}\.\S+", "a STRING id, such as 9606.ENSP00000000233")
_FEWEST_SELECTED_TABS = 12  # idmapping.dat has 2 to a line, and idmapping_selected.tab 21
_LONGEST_PREAMBLE = 200  # lines of sec_ac.txt
_ID_TYPE = Kind(r"[A-Za-z][\w.() /-]*", "the name of an id type")


def id_type(name: str) -> str:
    """Give our name for one of UniProt's id types, or for one that a user typed."""
    return ID_TYPES.get(name) or re.sub(r"\W+", "_", name.lower()).strip("_")


def _unversioned(ids: Any) -> Any:
    """Remove the versions of ids. Where all have one, trimming is five times as fast."""
    if pc.all(pc.match_substring_regex(ids, VERSION.replace("(_PAR_Y)?", ""))).as_py():
        return pc.ascii_rtrim(pc.ascii_rtrim(ids, "0123456789"), ".")
    return pc.replace_substring_regex(ids, VERSION, r"\1")


def _taxa(ids: pa.Array, options: Options) -> pa.Array:
    """Read the proteins' taxa, and refuse any but the user's.

    A protein's other rows do not name its species, so another's cannot be left out.
    """
    taxa = pc.if_else(pc.match_substring_regex(ids, r"^\d{1,9}$"), ids, None).cast(pa.int32())
    if options.taxon and (others := set(taxa.unique().to_pylist()) - {options.taxon, None}):
        raise InputError(
            f"the file has proteins of taxon {min(others)}, and --taxon is {options.taxon};"
            " use one species' file, from UniProt's by_organism folder, with its own taxon"
        )
    return taxa


def _links(rows: pa.Table, options: Options) -> Iterator[Block]:
    columns = zip(("from_id", "to_id_type", "to_id"), rows.columns, strict=True)
    whole = Block({name: x.combine_chunks() for name, x in columns}, len(rows))
    for block in whole.split(["to_id_type"]):
        kind, ids = id_type(block.values["to_id_type"].as_py()), block.values["to_id"]
        if kind.startswith(("ensembl", "refseq")):
            ids = _unversioned(ids)
        more: dict[str, Any] = {}
        if kind == "embl_cds":  # a sequence with no protein has `-`
            more["left_out"] = pc.if_else(pc.equal(ids, "-"), "a link to no id", None)
        if kind == "ncbi_taxid":
            more["tax_id"] = _taxa(block.values["to_id"], options)
        block |= {"from_id_type": "uniprot", "to_id_type": kind, "to_id": ids} | more
        yield from block.split(["left_out"])  # JSON is written fastest without missing values


_SELECTED = """UniProtKB-ID GeneID RefSeq GI PDB GO UniRef100 UniRef90 UniRef50 UniParc PIR
    taxon MIM UniGene PubMed EMBL EMBL-CDS Ensembl Ensembl_TRS Ensembl_PRO
    Additional_PubMed""".split()  # noqa: SIM905
_SELECTED_LINKS = " UNION ALL ".join(
    f"""SELECT accession, taxon, '{id_type(x)}' kind,
        trim(unnest(split("{x}", ';'))) id FROM rows"""
    for x in _SELECTED
    if x != "taxon"
)


def _mapping_layout(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    """Adapt the loader to idmapping.dat or to idmapping_selected.tab."""
    if first_line(sources[0]).count(b"\t") < _FEWEST_SELECTED_TABS:
        named = re.search(r"[A-Z]_(\d+)_idmapping[^/]*$", sources[0].name)
        return replace(loader, taxon=int(named[1]) if named and len(sources) == 1 else None)
    columns = {x: optional(INTEGER) if x == "taxon" else optional() for x in _SELECTED}
    return replace(
        loader,
        columns={"accession": Column(ACCESSION), **columns},
        read=ByPosition(preamble="UniProtKB.AC\t", quoted=True),
        convert=f"""SELECT DISTINCT 'uniprot' from_id_type, accession from_id, kind to_id_type,
            CASE WHEN kind = 'pdb' THEN regexp_extract(id, '.[^:]*')
                WHEN kind SIMILAR TO '(ensembl|refseq).*' THEN {unversioned("id")} ELSE id END
            to_id, taxon tax_id FROM ({_SELECTED_LINKS}) WHERE id NOT IN ('', '-')""",
    )


def _pairs_of_list(pieces: Iterator[text.Text]) -> Iterator[text.Text]:
    """Rewrite sec_ac.txt as lines of `secondary<TAB>primary`. Its other lines become empty."""
    for piece in pieces:
        lines = piece.data.split(b"\n")[:-1]
        if piece.first == 1:
            top = list(enumerate(lines[:_LONGEST_PREAMBLE]))
            rules = [at + 1 for at, line in top if line.startswith(b"_____")]
            headers = [at + 2 for at, line in top if line.startswith(b"Secondary AC")]
            start = max([0, *rules[:1], *headers])
            lines[:start] = [b""] * start
        notices = b"-----", b"Copyright", b"Distributed"
        pairs = [b"" if line.startswith(notices) else b"\t".join(line.split()) for line in lines]
        yield text.Text(piece.first, b"\n".join([*pairs, b""]))


def _pairs_of_flat_file(pieces: Iterator[text.Text]) -> Iterator[text.Text]:
    """Rewrite AC lines as `secondaries<TAB>primary`. All other lines become empty."""
    primary = b""
    for piece in pieces:
        pairs = []
        for line in piece.data.split(b"\n")[:-1]:
            accessions = []
            if line.startswith(b"AC   "):
                accessions = line[5:].replace(b";", b" ").split() or [b"none"]  # is malformed
                primary = primary or accessions.pop(0)
            elif line.startswith(b"//"):
                primary = b""
            pairs.append(b" ".join(accessions) + b"\t" + primary if accessions else b"")
        yield text.Text(piece.first, b"\n".join([*pairs, b""]))


def _read_secondary(loader: Loader, source: Source, options: Options) -> Opened:
    rewrite = _pairs_of_flat_file if first_line(source).startswith(b"ID   ") else _pairs_of_list
    pieces = text.pieces(source.name, text.content(source), quoted=False)
    return Layout(tuple(loader.columns), quoted=False), rewrite(pieces)


def _from_string(select: str) -> str:
    return f"""SELECT DISTINCT split_part(protein, '.', 1)::INTEGER tax_id,
        substr(protein, strpos(protein, '.') + 1) from_id, {select},
        {_string_type("from_id")} from_id_type FROM rows"""


def _string_type(value: str) -> str:
    pattern = ID_SHAPES["ensembl_protein"]
    return f"if(regexp_full_match({value}, '{pattern}'), 'ensembl_protein', 'string_protein')"


# The sources of STRING's aliases that are ids of a type that we know.
_ALIASES = {
    "uniprot": "(BLAST_)?UniProt_AC|Ensembl_UniProt_AC|Ensembl_HGNC_uniprot_ids",
    "uniprot_entry": "(BLAST_|Ensembl_)?UniProt_ID",
    "symbol": "(BLAST_)?UniProt_GN_Name|Ensembl_HGNC_symbol|BioMart_HUGO|KEGG_NAME",
    "synonym": r"\w+_GN_Synonyms|Ensembl_HGNC_(alias|prev)_symbol|\w+_external_synonym_\w+",
    "entrez": "(BLAST_)?(KEGG_GENEID|UniProt_DR_GeneID)|Ensembl_HGNC_entrez_id",
    "ensembl_gene": "Ensembl_gene|Ensembl_HGNC_ensembl_gene_id",
    "ensembl_transcript": "Ensembl_transcript",
    "hgnc": "Ensembl_HGNC_hgnc_id",
    "pdb": "Ensembl_PDB|UniProt_DR_PDB",
    "orf_name": "UniProt_GN_ORFNames",
}
_ALIAS_TYPE = " ".join(
    f"WHEN regexp_matches(source, '(^| )({pattern})( |$)') THEN '{name}'"
    for name, pattern in _ALIASES.items()
)
_ALIAS_SHAPE = shape("alias", "'alias'", skip="uniprot")


def _two_species(loader: Loader, sources: Sequence[Source], options: Options) -> Loader:
    if not (options.taxon and options.to_taxon):
        raise UsageError("OMA's pairs do not name their species; give --taxon and --to-taxon")
    return replace(loader, table=f"oma_{options.taxon}to{options.to_taxon}")


def _oma_id(column: str) -> str:
    """Write SQL for an id and its type. OMA writes an unreviewed protein as in Q8VF49_MOUSE."""
    bare = rf"regexp_replace({column}, '^({ID_SHAPES['uniprot']})_[A-Z0-9]+$', '\1')"
    other = f"if({bare} LIKE '%\\_%' ESCAPE '\\', 'uniprot_entry', 'oma')"
    return f"{bare} {column}_id, {shape(bare, other)} {column}_type"


LOADERS = [
    Loader(
        "uniprot-idmapping",
        "UniProt's idmapping.dat of one species, or any idmapping_selected.tab",
        MAPPING,
        {"accession": Column(ACCESSION), "type": Column(_ID_TYPE), "id": Column()},
        _links,
        ByPosition(preamble="UniProtKB.AC\t"),
        adapt=_mapping_layout,
    ),
    Loader(
        "uniprot-secondary",
        "UniProt's sec_ac.txt, or the AC lines of a Swiss-Prot flat file",
        MAPPING,
        {
            "secondary": Column(replace(ACCESSION, pattern=f"({ACCESSION.pattern} ?)+")),
            "accession": Column(ACCESSION),
        },
        """SELECT 'uniprot' from_id_type, accession from_id, 'uniprot_secondary' to_id_type,
            unnest(split(secondary, ' ')) to_id FROM rows""",
        _read_secondary,
    ),
    Loader(
        "string-aliases",
        "STRING's protein.aliases",
        MAPPING,
        {"protein": Column(STRING_ID, "string_protein_id"), "alias": Column(), "source": Column()},
        _from_string(f"""CASE {_ALIAS_TYPE} ELSE {_ALIAS_SHAPE} END to_id_type,
            {unversioned("alias")} to_id, if(to_id = from_id AND to_id_type = 'ensembl_protein',
                'a protein''s own id', NULL) left_out"""),
    ),
    Loader(
        "string-info",
        "STRING's protein.info",
        MAPPING,
        {
            "protein": Column(STRING_ID, "string_protein_id|protein_external_id"),
            "preferred_name": Column(),
            "protein_size": optional(INTEGER),
            "annotation": optional(),
        },
        _from_string("'symbol' to_id_type, preferred_name to_id, protein_size, annotation"),
    ),
    Loader(
        "oma",
        "OMA's pairwise orthologs",
        ORTHOLOGS,
        {
            "one": Column(),
            "other": Column(),
            "relation": Column(Kind("[1mn]:[1mn]", "a relation such as 1:1 or n:m")),
            "oma_group": optional(INTEGER),
        },
        f"""WITH pairs AS (SELECT {_oma_id("one")}, {_oma_id("other")}, * FROM rows)
        SELECT one_id from_id, other_id to_id, one_type from_id_type, other_type to_id_type,
            $taxon from_tax_id, $to_taxon to_tax_id, relation orthology_type, oma_group FROM pairs
        UNION ALL SELECT other_id, one_id, other_type, one_type, $to_taxon, $taxon,
            if('1' IN relation, reverse(relation), relation), oma_group FROM pairs""",
        ByPosition(least=3, comment="#"),
        adapt=_two_species,
        takes=["to_taxon"],
    ),
]
