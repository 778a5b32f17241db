"""Simulated downloads for the lake's benchmarks, in the real formats, each made once in a folder.

Protein number i has the same ids in every file: `accession(i)`, `ensembl("P", i)` and so on.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from zlib_ng import gzip_ng

PROTEINS = 19_699  # as in STRING 12 for human
TISSUES = ["brain", "colon", "liver", "lung", *(f"tissue {i}" for i in range(50))]
_SYMBOLS = np.frombuffer(b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", np.uint8)


def _join(*parts: object) -> pa.Array:
    parts = tuple(pa.array(x).cast(pa.string()) if isinstance(x, np.ndarray) else x for x in parts)
    return pc.binary_join_element_wise(*parts, "")


def _spell(numbers: np.ndarray, pattern: str) -> pa.Array:
    """Distinct numbers as distinct ids in no order. 9 is a digit, A a letter, and * either."""
    kinds = [{"9": (0, 10), "A": (10, 26), "*": (0, 36)}[x] for x in pattern]
    rest = (numbers + 1) * 2_654_435_761 % np.prod([size for _, size in kinds])
    letters = np.empty((len(numbers), len(kinds)), np.uint8)
    for i, (first, size) in enumerate(kinds):
        rest, digit = np.divmod(rest, size)
        letters[:, i] = _SYMBOLS[first + digit]
    return pa.array(letters.view(f"S{len(kinds)}").ravel()).cast(pa.string())


def accession(i: np.ndarray) -> pa.Array:
    short, long = _join("Q", _spell(i, "9***9")), _join("A0", _spell(i, "A**9A**9"))
    return pc.if_else(i < 80_000, short, long)


def ensembl(kind: str, i: np.ndarray) -> pa.Array:
    return _join(f"ENS{kind}000", _spell(i, "9" * 8))


def symbol(i: np.ndarray) -> pa.Array:
    return pc.if_else(i % 80 == 7, _join("C", i % 22 + 1, "orf", i), _spell(i, "AAAA*9"))


def entrez(i: np.ndarray) -> pa.Array:
    return _join(i * 7 + 1)


# Each type, its rows for one protein, and its id. The mix follows UniProt's human file.
_CROSS_REFERENCES = [
    ("UniProtKB-ID", 1, lambda i: _join(accession(i), "_HUMAN")),
    ("Gene_Name", 1, symbol),
    ("Gene_Synonym", 1, lambda i: _spell(i, "AAA*99")),
    ("GI", 4, lambda i: _join(i * 2_654_435_761 % 2_000_000_011)),
    *((f"UniRef{n}", 1, lambda i, n=n: _join(f"UniRef{n}_", accession(i))) for n in (100, 90, 50)),
    ("UniParc", 1, lambda i: _join("UPI000", _spell(i, "9*9*9*9"))),
    ("EMBL", 4, lambda i: _spell(i, "AA999999")),
    ("EMBL-CDS", 4, lambda i: _join(_spell(i, "AAA99999"), ".1")),
    ("NCBI_TaxID", 1, lambda i: _join(np.full(len(i), 9606))),
    ("RefSeq", 2, lambda i: _join("NP_", _spell(i, "9" * 9), ".2")),
    ("RefSeq_NT", 2, lambda i: _join("NM_", _spell(i, "9" * 9), ".4")),
    ("PDB", 1, lambda i: _spell(i, "9***")),
    ("Ensembl", 1, lambda i: _join(ensembl("G", i), ".12")),
    ("Ensembl_TRS", 1, lambda i: _join(ensembl("T", i), ".5")),
    ("Ensembl_PRO", 1, lambda i: _join(ensembl("P", i), ".3")),
    ("GeneID", 1, entrez),
    ("HGNC", 1, lambda i: _join("HGNC:", i + 5)),
    ("CRC64", 1, lambda i: _join(_spell(i, "9*9*9*9*"), _spell(i, "*9*99*9*"))),
]
ROWS_PER_PROTEIN = sum(count for _, count, _ in _CROSS_REFERENCES)


def idmapping(rows: int) -> Iterator[pa.Array]:
    proteins = rows // ROWS_PER_PROTEIN
    for start in range(0, proteins, 50_000):
        i = np.arange(start, min(start + 50_000, proteins))
        first = accession(i)
        yield _join(
            *(
                _join(first, f"\t{name}\t", spell(i * count + n), "\n")
                for name, count, spell in _CROSS_REFERENCES
                for n in range(count)
            )
        )


def string_links(rows: int) -> Iterator[pa.Array]:
    """Each pair in both directions, grouped by its first protein. Degrees are skewed."""
    chance = np.random.default_rng(1)
    a, b = (PROTEINS * chance.random((2, int(rows * 0.6))) ** 1.3).astype(np.int64)
    pairs = np.unique((np.minimum(a, b) * PROTEINS + np.maximum(a, b))[a != b])
    a, b = np.divmod(chance.permutation(pairs)[: rows // 2], PROTEINS)
    score = np.tile(np.minimum(150 + chance.exponential(120, len(a)).astype(int), 999), 2)
    a, b = np.concatenate([a, b]), np.concatenate([b, a])
    names = _join("9606.", ensembl("P", np.arange(PROTEINS)))
    order = np.argsort(pc.rank(names).to_numpy().astype(np.uint16)[a], kind="stable")
    yield pa.array(["protein1 protein2 combined_score\n"])
    for some in np.array_split(order, 14):
        yield _join(names.take(a[some]), " ", names.take(b[some]), " ", score[some], "\n")


def hpa(rows: int) -> Iterator[pa.Array]:
    gene, tissue = np.divmod(np.arange(rows), len(TISSUES))
    level = np.random.default_rng(2).lognormal(1.5, 2, rows).round(1)
    names = ensembl("G", gene), "\t", symbol(gene), "\t", pa.array(TISSUES).take(tissue)
    yield pa.array(["Gene\tGene name\tTissue\tnTPM\n"])
    yield _join(*names, "\t", level, "\n")


def tissues(rows: int) -> Iterator[pa.Array]:
    chance = np.random.default_rng(3)
    protein = np.sort(chance.integers(PROTEINS, size=rows))
    tissue = (len(TISSUES) * chance.random(rows) ** 2).astype(int)
    names = ensembl("P", protein), "\t", symbol(protein), "\tBTO:000", tissue + 1000, "\t"
    yield _join(*names, pa.array(TISSUES).take(tissue), "\tUniProtKB-RC\tCURATED\t4\n")


def go_files(folder: Path, terms: int = 40_000, count: int = 700_000) -> tuple[Path, Path]:
    """As many terms and annotations as GO has for human, with about ten ancestors to a term."""
    chance = np.random.default_rng(4)
    parents = (np.arange(terms) * chance.random((2, terms)) ** 3).astype(int).T.tolist()
    (obo := folder / "go.obo").write_text(
        "format-version: 1.2\n"
        + "".join(
            f"[Term]\nid: GO:{i:07d}\nname: term {i}\nnamespace: biological_process\n"
            + "".join(f"is_a: GO:{x:07d}\n" for x in set(above) - {i})
            for i, above in enumerate(parents)
        )
    )
    who = np.arange(PROTEINS)
    names = list(zip(accession(who).to_pylist(), symbol(who).to_pylist(), strict=True))
    pairs = zip(chance.choice(who, count), terms * chance.random(count) ** 3, strict=True)
    (gaf := folder / "go.gaf").write_text(
        "".join(
            f"UniProtKB\t{names[x][0]}\t{names[x][1]}\tinvolved_in\tGO:{int(y):07d}\tPMID:1\tIDA"
            "\t\tP\t\t\tprotein\ttaxon:9606\t20240101\tUniProt\t\t\n"
            for x, y in pairs
        )
    )
    return obo, gaf


FILES = {
    "uniprot-idmapping": (idmapping, 20_000_000, "HUMAN_9606_idmapping.dat.gz"),
    "string-links": (string_links, 14_000_000, "9606.protein.links.txt.gz"),
    "hpa": (hpa, 20_090 * len(TISSUES), "rna_tissue_consensus.tsv.gz"),
    "tissues": (tissues, 60_000, "human_tissue_knowledge_filtered.tsv.gz"),
}


def get(folder: Path, loader: str, rows: int | None = None) -> Path:
    """The input for a loader, with as many rows as the real one unless told."""
    lines, real, name = FILES[loader]
    path = folder / str(rows or real) / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with gzip_ng.open(draft := path.with_suffix(".draft"), "wb", 3) as file:
            for some in lines(rows or real):
                file.write(some.buffers()[2][: pc.sum(pc.binary_length(some)).as_py()])
        draft.rename(path)
    return path


if __name__ == "__main__":
    for loader in FILES:
        print(get(Path(sys.argv[1]), loader))
