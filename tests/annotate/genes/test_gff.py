"""Gene models give the proteins that were planted, and matches at the bases that encode them."""

import random
import subprocess

import pytest

import omicwb as ow
from annotating import DOMAINS, write_fasta
from simulated_genes import DIALECTS, decode, encode, eukaryote, gff_lines, other_strand
from support import program


@pytest.fixture
def scan(tmp_path, models):
    def run(contigs, lines, **options):
        (tmp_path / "genes.gff").write_text("".join(lines))
        fasta = write_fasta(tmp_path / "genome.fna", contigs)
        outputs = [tmp_path / "out.gff3", tmp_path / "out.faa"]
        gff = tmp_path / "genes.gff"
        return ow.annotate.scan(fasta, models, outputs, gff=gff, force=True, **options)

    return run


def proteins_of(matches):
    return {result.protein.id: result.protein.sequence for result in matches.proteins()}


def cds(start, end, about, strand="+", source="x", kind="CDS"):
    return f"c\t{source}\t{kind}\t{start}\t{end}\t.\t{strand}\t0\t{about}\n"


def features(path):
    for line in path.read_text().splitlines():
        if not line.startswith("#"):
            _, _, kind, start, end, _, strand, _, about = line.split("\t")
            about = dict(pair.split("=") for pair in about.split(";"))
            yield kind, int(start), int(end), strand, about


@pytest.mark.parametrize("seed, dialect", list(enumerate(DIALECTS)))
def test_spliced_genes(scan, tmp_path, seed, dialect):
    contig, genes = eukaryote(seed, 40)
    lines = list(gff_lines(genes, dialect))
    random.Random(seed).shuffle(lines)
    matches = scan({"chr": contig.lower(), "bare": "ACGT"}, lines)
    named = {DIALECTS[dialect][3].format(g=gene.name): gene for gene in genes}
    assert proteins_of(matches) == {name: gene.residues for name, gene in named.items()}

    rows = matches.to_arrow().to_pylist()
    assert len(rows) == len(genes)
    for row in rows:
        gene = named[row["id"]]
        bases = gene.bases[gene.phase :][3 * row["start"] - 3 : 3 * row["end"]]
        assert (row["contig_start"], row["contig_end"]) == (min(bases), max(bases))
        ends = f"{gene.phase > 0:d}{not gene.has_stop:d}"
        assert row["partial"] == (ends if gene.strand == "+" else ends[::-1])
        assert (row["gene"], row["transcript"]) == (gene.name, f"{gene.name}.t")

    written = list(features(tmp_path / "out.gff3"))
    assert [x[1] for x in written] == sorted(x[1] for x in written)
    for kind, start, end, strand, about in written:
        if kind == "protein_match":
            parts = [x[1:3] for x in written if x[4].get("Parent") == about["ID"]]
            bases = "".join(contig[left - 1 : right] for left, right in parts or [(start, end)])
            name, first, last = about["Target"].split()
            residues = named[name].residues[int(first) - 1 : int(last)]
            assert decode(bases if strand == "+" else other_strand(bases)) == residues


def test_genometools_and_gffread_agree(scan, tmp_path):
    contig, genes = eukaryote(9, 40)
    scan({"chr": contig}, gff_lines(genes, "ncbi"))
    validate = [program("gt"), "gff3validator", "-typecheck", "so", "out.gff3"]
    subprocess.run(validate, cwd=tmp_path, check=True)
    for name in "genes.gff", "out.gff3":
        extract = [program("gffread"), "-y", "theirs.faa", "-g", "genome.fna", name]
        subprocess.run(extract, cwd=tmp_path, check=True)
        records = (tmp_path / "theirs.faa").read_text().split(">")[1:]
        theirs = ["".join(record.split("\n")[1:]) for record in records]
        assert sorted(theirs) == sorted((tmp_path / "out.faa").read_text().splitlines()[1::2])


@pytest.mark.parametrize(
    "bases, lines, expected",
    [
        ("GTGAAATAA", [cds(1, 9, "ID=p;transl_table=11")], {"p": "MK"}),
        ("GTGAAATAA", [cds(1, 9, "ID=p;transl_table=11;start_range=.,1")], {"p": "VK"}),
        ("GTGAAATAA", [cds(1, 9, "ID=p")], {"p": "VK"}),
        ("GTGAAATAA", [cds(1, 9, "ID=1_7;partial=01;", source="Prodigal_v2")], {"c_7": "MK"}),
        ("ATGTGAAAATAA", [cds(1, 12, "ID=p;transl_table=4")], {"p": "MWK"}),
        ("ATGTGAAAATAA", [cds(1, 12, "ID=p")], {"p": "MXK"}),
        (
            other_strand("ATGTGAAAATAA"),
            [cds(1, 12, "ID=p;transl_except=(pos:complement(7..9)%2Caa:Sec)", "-")],
            {"p": "MUK"},
        ),
        (
            "ATGTGAAAATAA",
            [
                cds(1, 12, 'gene_id "g"; transcript_id "t";'),
                cds(4, 6, 'gene_id "g"; transcript_id "t";', kind="Selenocysteine"),
            ],
            {"t": "MUK"},
        ),
        (  # a virus's gene, of which one protein needs a slip of the ribosome
            "ATGAAACGTAAGTAA",
            [
                cds(1, 15, "ID=g", kind="gene"),
                cds(1, 6, "ID=long;Parent=g"),
                cds(6, 11, "ID=long;Parent=g"),
                cds(1, 15, "ID=short;Parent=g"),
            ],
            {"long": "MKT", "short": "MKRK"},
        ),
        (
            "AAATAACCCCCCCCATG",
            [cds(1, 17, "ID=c;Is_circular=true", kind="region"), cds(15, 23, "ID=p")],
            {"p": "MK"},
        ),
        (
            other_strand("AAATAACCCCCCCCATG"),
            [
                cds(1, 17, "ID=c;Is_circular=true", kind="region"),
                cds(1, 3, "ID=p", "-"),
                cds(12, 17, "ID=p", "-"),
            ],
            {"p": "MK"},
        ),
        (
            "AAACCCGGGATGTAACCATG",
            [
                cds(18, 20, 'gene_id "g"; protein_id "p"; transl_table "11";'),
                cds(1, 12, 'gene_id "g"; protein_id "p"; transl_table "11";'),
                cds(13, 15, 'gene_id "g"; protein_id "p";', kind="stop_codon"),
            ],
            {"p": "MKPGM"},
        ),
        (  # Prokka's
            "TTGAAATAA",
            [
                cds(1, 9, "ID=A_1_gene;locus_tag=A_1", kind="gene"),
                cds(1, 9, "ID=A_1_mRNA;locus_tag=A_1", kind="mRNA"),
                cds(1, 9, "ID=A_1;Parent=A_1_gene,A_1_mRNA;locus_tag=A_1", source="Prodigal:2.6"),
                "##FASTA\n>c\nTTGAAATAA\n",
            ],
            {"A_1": "MK"},
        ),
        ("ATGAAATAA", [cds(1, 9, "Parent=a,b")], {"a": "MK", "b": "MK"}),
        ("ATGAAATAA", [cds(1, 9, "ID=p"), cds(2, 9, "ID=q;pseudo=true")], {"p": "MK"}),
    ],
)
def test_special_cases(scan, tmp_path, bases, lines, expected):
    assert proteins_of(scan({"c": bases}, lines)) == expected
    subprocess.run([program("gt"), "gff3validator", tmp_path / "out.gff3"], check=True)


def test_two_genes_of_one_protein_id_keep_their_rows(scan):
    gene = encode("M" + DOMAINS["alpha"] + "*")
    size = len(gene)
    lines = [
        cds(1 + n * size, size + n * size, f"ID=cds-W;Parent=gene-{n};locus_tag=L{n};protein_id=W")
        for n in range(2)
    ]
    matches = scan({"c": gene * 2}, lines)
    assert matches.to_arrow()["gene"].to_pylist() == ["L0", "L1"]
    assert ow.annotate.families(matches).item() == 2


def test_what_is_left_out_is_named(scan, caplog):
    lines = [cds(1, 9, "ID=p"), cds(1, 3, "ID=mixed"), cds(7, 9, "ID=mixed", "-")]
    scan({"c": "ATGAAATAA"}, [*lines, cds(1, 9, "ID=dead;pseudo=true")])
    assert "left out: 1 (mixed)" in caplog.text
    assert "left out: 1 (dead)" in caplog.text


@pytest.mark.parametrize(
    "lines, cause",
    [
        ([cds(1, 9, "ID=p").replace("c", "chr1", 1)], "has genes on chr1"),
        ([cds(1, 99, "ID=p")], "ends past the contig"),
        ([cds(1, 9, "ID=p", ".")], "has no strand"),
        ([cds(1, 9, "ID=p"), cds(4, 12, "ID=p")], "overlaps itself"),
        ([cds(1, 9, "ID=p;transl_table=99")], "transl_table=99"),
        ([cds(9, 1, "ID=p")], "line 1.*ends before"),
        ([cds(1, 9, "ID=p", kind="exon")], "no CDS lines"),
        ([], "no CDS lines"),
        ([">c\nACGT\n"], "no CDS lines"),
        ([cds(1, 12, f"ID=p{n}") for n in range(5)], "5 of the 5 genes .* stop codons"),
    ],
)
def test_refusals(scan, tmp_path, lines, cause):
    with pytest.raises(ow.InputError, match=cause):
        scan({"c": "ATGTGAAAATAA"}, lines)
    assert not (tmp_path / "out.gff3").exists()


@pytest.mark.parametrize("name", ["MT", "chrM", "Mito", "mitochondrion_genome"])
def test_a_mitochondrion_is_never_read_in_the_nuclear_code(scan, name):
    contigs = {"c": "ATGATAAAATAA", name: "ATGATAAAATAA"}
    lines = [cds(1, 12, "ID=nuclear"), cds(1, 12, "ID=own").replace("c", name, 1)]
    with pytest.raises(ow.InputError, match="--mito-code"):
        scan(contigs, lines)
    assert proteins_of(scan(contigs, lines, mito_code=2)) == {"nuclear": "MIK", "own": "MMK"}
