"""Declare the tables that loaders make. Types are spelled as in SQL."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Schema:
    """A kind of table: its columns and its order. A loader may add columns after these."""

    name: str
    columns: dict[str, str]
    sort: tuple[str, ...]
    partition: tuple[str, ...] = ()
    also_sort: tuple[str, ...] = ()
    """The order of a second copy of the rows, for look-ups from the other side."""
    ids: tuple[str, ...] = ()
    """Columns of ids in their official spelling. Column X has its type in X_type, if any."""
    distinct: dict[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    """Properties of the manifest that list the few values of some groups of columns."""
    mirrored: bool = False
    """Whether each row is also stored with its `from_` and `to_` columns exchanged."""
    identity: tuple[str, ...] = ()
    """If given, rows that agree in these columns and in `sort` are merged."""
    group_rows: int = 8192
    part_rows: int = 1 << 20
    """Small groups make a look-up read little, and small parts keep their footers small."""

    @property
    def orders(self) -> list[tuple[str, ...]]:
        """The columns that each copy of the rows is sorted by."""
        return [self.sort, self.also_sort] if self.also_sort else [self.sort]

    @property
    def keys(self) -> list[str]:
        """The columns that a copy or a mirror is sorted by."""
        mirrored = self.ids if self.mirrored else ()
        return list(dict.fromkeys([*self.sort, *self.also_sort, *mirrored]))

    @property
    def taxa(self) -> list[str]:
        """The columns that hold a taxon."""
        return [x for x in self.columns if x.endswith("tax_id")]

    @property
    def listed(self) -> dict[str, tuple[tuple[str, ...], ...]]:
        """Every group of columns whose distinct values a load collects, by property."""
        types = tuple((x,) for x in self.columns if x.endswith("id_type"))
        return {"id_types": types, "taxa": tuple((x,) for x in self.taxa), **self.distinct}


def _columns(text: str) -> dict[str, str]:
    """Read columns written as `name:TYPE`, or as `name` for VARCHAR."""
    columns = (word.partition(":") for word in text.split())
    return {name: kind or "VARCHAR" for name, _, kind in columns}


# Each link is stored in both directions, so that any look-up is by `from_id`.
MAPPING = Schema(
    "mapping",
    _columns("from_id_type to_id_type from_id to_id tax_id:INTEGER"),
    sort=("from_id",),
    partition=("from_id_type", "to_id_type"),
    ids=("from_id", "to_id"),
    mirrored=True,
    group_rows=4096,
)
# One row for each pair, direction and sign. An undirected pair has the lesser id first.
INTERACTIONS = Schema(
    "interactions",
    _columns("""
        interactor_a_id interactor_b_id interactor_a_id_type interactor_b_id_type
        interactor_a_tax_id:INTEGER interactor_b_tax_id:INTEGER
        interactor_a_molecule_type_mi_id:INTEGER interactor_b_molecule_type_mi_id:INTEGER
        interactor_a_molecule_type_name interactor_b_molecule_type_name
        interaction_detection_methods_mi_id:INTEGER[] interaction_types_mi_id:INTEGER[]
        source_database_mi_id:INTEGER[] pmids:INTEGER[]
        directed:BOOLEAN sign:TINYINT score:DOUBLE evidence:VARCHAR[]
    """),
    sort=("interactor_a_id", "interactor_b_id"),
    also_sort=("interactor_b_id", "interactor_a_id"),
    ids=("interactor_a_id", "interactor_b_id"),
    identity=(
        *(f"interactor_{end}_{x}" for x in ("id_type", "tax_id") for end in "ab"),
        *("directed", "sign"),
    ),
    part_rows=1 << 18,
)
EXPRESSION = Schema(
    "expression",
    _columns("""
        molecule_id molecule_id_type molecule_name tax_id:INTEGER tissue_id tissue_name
        tissue_uberon_id:INTEGER tissue_uberon_name score:DOUBLE unit present:BOOLEAN source_db
    """),
    sort=("tissue_name", "molecule_id"),
    ids=("molecule_id",),
    distinct={"tissues": (("tissue_id", "tissue_name"),), "units": (("unit",),)},
    group_rows=16384,
)
ONTOLOGY = Schema(
    "ontology",
    _columns("""
        id prefix name namespace definition synonyms:VARCHAR[] alt_ids:VARCHAR[] xrefs:VARCHAR[]
        obsolete:BOOLEAN replaced_by:VARCHAR[] direct_parents:VARCHAR[] all_parents:VARCHAR[]
        direct_children:VARCHAR[] all_children:VARCHAR[]
    """),
    sort=("id",),
    ids=("id",),
    distinct={"prefixes": (("prefix",),)},
    identity=("prefix",),
)
GO_ANNOTATIONS = Schema(
    "go_annotations",
    _columns("""
        id id_type symbol go_id qualifier negated:BOOLEAN evidence aspect reference isoform
        assigned_by tax_id:INTEGER
    """),
    sort=("id", "go_id"),
    ids=("id", "go_id"),
)
GENE_SETS = Schema(
    "gene_sets",
    _columns("term description member tax_id:INTEGER"),
    sort=("term", "member"),
    ids=("member",),
)
# All positions count from 1, and ranges include both ends.
VARIANTS = Schema(
    "variants",
    _columns("chr location:BIGINT snp_id reference alt tax_id:INTEGER"),
    sort=("chr", "location"),
    also_sort=("snp_id",),
    ids=("snp_id",),
)
GENOME = Schema(
    "genome",
    _columns("chr start:BIGINT stop:BIGINT length:INTEGER sequence tax_id:INTEGER"),
    sort=("chr", "start"),
    group_rows=16,
)
FEATURES = Schema(
    "features",
    _columns("""
        chr start:BIGINT end:BIGINT strand entity_type entity_id entity_id_type number:INTEGER
        score:DOUBLE tax_id:INTEGER
    """),
    sort=("chr", "start"),
    ids=("entity_id",),
)
_PLACE = "chr start:BIGINT end:BIGINT"
# These three have a further column for each attribute, INFO field or qualifier.
GFF = Schema(
    "gff",
    _columns(f"{_PLACE} strand type source score:DOUBLE phase:INTEGER tax_id:INTEGER"),
    sort=("chr", "start"),
)
VCF = Schema(
    "vcf",
    _columns(f"{_PLACE} id reference alt:VARCHAR[] quality:DOUBLE filter:VARCHAR[] tax_id:INTEGER"),
    sort=("chr", "start"),
)
GENBANK = Schema(
    "genbank",
    _columns(f"{_PLACE} strand type feature:INTEGER part:INTEGER partial:BOOLEAN tax_id:INTEGER"),
    sort=("chr", "start"),
)
RANKS = ("domain", "kingdom", "phylum", "class", "order", "family", "genus", "species")
TAXONOMY = Schema(
    "taxonomy",
    _columns(f"""
        taxon:INTEGER parent:INTEGER rank name lineage:INTEGER[] {" ".join(RANKS)}
        other_names:VARCHAR[] merged:INTEGER[]
    """),
    sort=("taxon",),
)
# Like a mapping, stored in both directions.
ORTHOLOGS = Schema(
    "orthologs",
    _columns("""
        from_id to_id from_id_type to_id_type from_tax_id:INTEGER to_tax_id:INTEGER
        orthology_type oma_group:INTEGER
    """),
    sort=("from_id",),
    partition=("from_tax_id", "to_tax_id"),
    ids=("from_id", "to_id"),
    group_rows=4096,
)

SCHEMAS = {x.name: x for x in list(globals().values()) if isinstance(x, Schema)}

# UniProt's names for id types, and ours. Any other is put in lower case, with `_` for punctuation.
ID_TYPES = {
    "UniProtKB-ID": "uniprot_entry",
    "Gene_Name": "symbol",
    "Gene_Synonym": "synonym",
    "Gene_ORFName": "orf_name",
    "Gene_OrderedLocusName": "locus_name",
    "GeneID": "entrez",
    "Ensembl": "ensembl_gene",
    "Ensembl_TRS": "ensembl_transcript",
    "Ensembl_PRO": "ensembl_protein",
    "RefSeq": "refseq_protein",
    "RefSeq_NT": "refseq_nucleotide",
}

# Types that an id shows by its own shape, in the order in which they are tried.
ID_SHAPES = {
    "uniprot": r"([OPQ]\d[A-Z\d]{3}\d|[A-NR-Z]\d([A-Z][A-Z\d]{2}\d){1,2})(-\d+|-PRO_\d+)?",
    "ensembl_gene": r"ENS[A-Z]*G\d{11}(\.\d+)?",
    "ensembl_transcript": r"ENS[A-Z]*T\d{11}(\.\d+)?",
    "ensembl_protein": r"ENS[A-Z]*P\d{11}(\.\d+)?",
    "refseq_protein": r"[ANWXY]P_\d+(\.\d+)?",
    "refseq_nucleotide": r"[NX][MR]_\d+(\.\d+)?",
    "complex": r"COMPLEX:.+",
    "mirbase": r"MI(MAT)?\d{7}",
}
