"""Find any loader by its name."""

import difflib

from omicwb.errors import UsageError
from omicwb.lake.loaders.databases import (
    expression,
    gene_sets,
    genomics,
    interactions,
    mapping,
    mitab,
    ontology,
    sif,
    table,
)
from omicwb.lake.loaders.databases.genomes import genbank, gff, taxonomy, vcf
from omicwb.lake.loaders.loader import Loader

_MODULES = (
    mapping,
    interactions,
    sif,
    mitab,
    expression,
    ontology,
    gene_sets,
    genomics,
    gff,
    vcf,
    genbank,
    taxonomy,
    table,
)
LOADERS: dict[str, Loader] = {
    loader.name: loader for module in _MODULES for loader in module.LOADERS
}


def find(name: str) -> Loader:
    """Find a loader, or suggest those with similar names."""
    word = str(name).lower().replace("_", "-")
    if word not in LOADERS:
        near = difflib.get_close_matches(word, LOADERS) or LOADERS
        raise UsageError(f"there is no loader {name!r}; try {', '.join(near)}")
    return LOADERS[word]


def table_name(loader: Loader) -> str:
    """Give the name that a loader's table has if the user gives none."""
    return loader.table or loader.name.replace("-", "_")
