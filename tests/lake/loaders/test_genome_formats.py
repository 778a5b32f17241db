import gzip
import io
import re
import tarfile

import pysam
import pytest

import omicwb as ow
from omicwb.errors import InputError
from omicwb.lake.loaders.databases.genomes import genbank
from omicwb.lake.readers.tabular import read_table, text
from support import zipped

GFF = """##gff-version 3
chr1|>sim|>gene|>1|>100|>.|>+|>.|>ID=g1;Name=a%3Bb+c 100%;score=high;partial
###
chr1|>.|>CDS|>7|>7|>0.5|>?|>2|>Parent=t1,t%2C2; Note=x=y;
chr2|>.|>region|>5|>9|>.|>.|>.|>.
##FASTA
>chr1
ACGT
"""
GTF = """#!genome-build simulated
1|>sim|>exon|>11|>20|>.|>-|>.|>gene_id "G1.2"; note "a; #b"; level 2; tag "x"; tag "y"; # so on
1|>sim|>exon|>21|>30|>.|>-|>.|>gene_id "G2"; transcript_id ""
"""
VCF = """##fileformat=VCFv4.2
##contig=<ID=1>
##FILTER=<ID=q10,Description="Low">
##INFO=<ID=DP,Number=1,Type=Integer,Description="Depth, with Type=Float in its text">
##INFO=<ID=AF,Number=A,Type=Float,Description="Frequency">
##INFO=<ID=DB,Number=0,Type=Flag,Description="Known">
##INFO=<ID=END,Number=1,Type=Integer,Description="End">
##FORMAT=<ID=GT,Number=1,Type=String,Description="Genotype">
##FORMAT=<ID=DP,Number=1,Type=Integer,Description="Depth">
##FORMAT=<ID=AD,Number=R,Type=Integer,Description="Depths">
#CHROM|>POS|>ID|>REF|>ALT|>QUAL|>FILTER|>INFO|>FORMAT|>ann|>bob
1|>1|>rs1|>A|>C,G|>30|>PASS|>DP=9;AF=0.5,.;DB|>GT:DP:AD|>0/1:4:2,2,0|>./.
1|>10|>.|>ACG|>A|>.|>q10|>NEW=x|>GT:DP|>1|1:.|>0|1:7
1|>20|>.|>A|><DEL>|>.|>.|>END=50|>GT|>0/0|>1/1
"""
GENBANK = """LOCUS       AB1     30 bp    DNA     circular BCT 01-JAN-2000
VERSION     AB1.2
FEATURES             Location/Qualifiers
     CDS             complement(join(<25..30,1..4))
                     /product="a long
                     name"
                     /pseudo
                     /db_xref="A:1"
                     /db_xref="B:2"
     misc_feature    5^6
     variation       7
                     /type="x"
ORIGIN
        1 aaaaaaaaaa aaaaaaaaaa aaaaaaaaaa
//
"""
NODES = [(1, 1, "no rank"), (9, 5, "species"), (2, 1, "superkingdom"), (5, 2, "genus")]
NAMES = [
    (1, "root", "", "scientific name"),
    (2, "Bacteria", "Bacteria <x>", "scientific name"),
    (5, "NA", "", "scientific name"),
    (9, '"Old" name', "", "synonym"),
    (9, "NA alba", "", "scientific name"),
]


def dump(rows):
    return "".join("\t|\t".join(map(str, row)) + "\t|\n" for row in rows).encode()


DUMPS = {"nodes.dmp": dump(NODES), "names.dmp": dump(NAMES), "merged.dmp": dump([(8, 9)])}


def columns(table, names):
    return [tuple(row[x] for x in names.split()) for row in table.read().to_pylist()]


@pytest.mark.parametrize("piece_bytes", [60, 1 << 20])
def test_gff(load, monkeypatch, piece_bytes):
    monkeypatch.setattr(text, "PIECE_BYTES", piece_bytes)
    table = load("gff", gzip.compress(GFF.replace("|>", "\t").replace("\n", "\r\n").encode()))
    assert columns(table, "chr start end strand source score phase") == [
        ("chr1", 1, 100, "+", "sim", None, None),
        ("chr1", 7, 7, None, None, 0.5, 2),
        ("chr2", 5, 9, None, None, None, None),
    ]
    assert columns(table, "id name attribute_score partial parent note") == [
        ("g1", "a;b+c 100%", "high", "true", None, None),
        (None, None, None, None, ["t1", "t,2"], ["x=y"]),
        (None,) * 6,
    ]


def test_gtf_meets_bed_at_the_right_base(load, tmp_path):
    table = load("gtf", GTF)
    assert columns(table, "gene_id note level tag transcript_id") == [
        ("G1.2", ["a; #b"], "2", ["x", "y"], None),
        ("G2", None, None, None, ""),
    ]
    (tmp_path / "a.bed").write_text("".join(f"chr1\t{x}\t{x + 1}\n" for x in (9, 10, 19, 20, 30)))
    found = ow.biology.overlap(tmp_path / "a.bed", table)
    assert found[["start", "b_gene_id"]].values.tolist() == [[11, "G1.2"], [20, "G1.2"], [21, "G2"]]


def test_vcf_equals_pysam(load, tmp_path):
    table = load("vcf", VCF, "a.vcf")
    with pysam.VariantFile(tmp_path / "a.vcf") as peer:
        assert columns(table, "start end id reference alt quality filter dp db") == [
            (
                *(x.pos, x.stop, x.id, x.ref, list(x.alts), x.qual, list(x.filter)),
                *(x.info.get("DP"), "DB" in x.info),
            )
            for x in peer
        ]
    assert columns(table, "af new info_end sample_gt sample_dp sample_ad") == [
        ([0.5, None], None, None, ["0/1", "./."], [4, None], ["2,2,0", None]),
        (None, "x", None, ["1|1", "0|1"], [None, 7], [None, None]),
        (None, None, 50, ["0/0", "1/1"], [None, None], [None, None]),
    ]
    assert columns(table, "samples") == [(["ann", "bob"],)] * 3


@pytest.mark.parametrize(
    "content",
    [GENBANK, re.sub(r" +1 a.*\n", "", GENBANK), GENBANK.replace("\n", "  \n")],
    ids=["whole", "bare", "trailing spaces"],
)
def test_genbank(load, monkeypatch, content):
    monkeypatch.setattr(genbank, "PIECE_ROWS", 2)
    table = load("genbank", content)
    assert columns(table, "chr start end strand feature part partial") == [
        ("AB1.2", 1, 4, "-", 1, 1, False),
        ("AB1.2", 6, 5, "+", 2, 1, False),
        ("AB1.2", 7, 7, "+", 3, 1, False),
        ("AB1.2", 25, 30, "-", 1, 2, True),
    ]
    qualifiers = columns(table, "product pseudo db_xref qualifier_type")
    assert qualifiers[0] == ("a long name", "true", ["A:1", "B:2"], None)
    assert qualifiers[2] == (None, None, None, "x")


@pytest.mark.parametrize(
    "location",
    ["9..x", "1-9", "2.10", "1 ..9", "1..5,7..9", "1,000..2,000", "join(" * 99 + "1" + ")" * 99],
)
def test_a_malformed_genbank_location_is_refused(load, location):
    content = re.sub(r"(FEATURES.*\n)", rf"\1     gene            {location}\n", GENBANK)
    with pytest.raises(InputError, match="cannot read the location"):
        load("genbank", content)


def test_taxonomy_loads_from_files_or_archives(load, lake, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in DUMPS.items():
            (tmp_path / name).write_bytes(content)
            tar.add(tmp_path / name, name)
    for table in (
        load("taxonomy", packed.getvalue(), "taxdump.tar.gz"),
        load("taxonomy", zipped(DUMPS), "taxdmp.zip"),
        lake.load("taxonomy", [tmp_path / name for name in DUMPS], version=1),
    ):
        assert columns(table, "taxon name lineage domain genus species other_names merged") == [
            (1, "root", [1], None, None, None, [], []),
            (2, "Bacteria", [1, 2], "Bacteria", None, None, [], []),
            (5, "NA", [1, 2, 5], "Bacteria", "NA", None, [], []),
            (9, "NA alba", [1, 2, 5, 9], "Bacteria", "NA", "NA alba", ['"Old" name'], [8]),
        ]


@pytest.mark.parametrize(
    ("source", "content", "cause"),
    [
        ("gff", GTF, "line 2: .*lake load gtf"),
        ("gtf", GFF, "line 2: .*lake load gff"),
        ("gff", GFF.replace("|>1|>100", "|>0|>100"), "line 2: a position"),
        ("vcf", GFF, "no #CHROM line"),
        ("vcf", VCF.replace("DP=9", "DP=x"), "INFO DP is not of the type"),
        ("vcf", VCF.replace("|>1/1", ""), "line 14: it has 10 cells"),
        ("vcf", VCF.replace("|>1/1", "|>1/1:3"), "more values than its FORMAT"),
        ("genbank", GENBANK[:-30], "does not end with //"),
        ("taxonomy", zipped({"names.dmp": dump(NAMES)}), "nodes.dmp is missing"),
        ("taxonomy", zipped(DUMPS | {"names.dmp": dump(NAMES[:3])}), "does not name every"),
        (
            "taxonomy",
            zipped(DUMPS | {"nodes.dmp": dump([(1, 9, "x"), *NODES[1:]])}),
            "own ancestor",
        ),
    ],
    ids=range(11),
)
def test_bad_files_are_refused(load, source, content, cause):
    with pytest.raises(InputError, match=cause):
        load(source, content, "input.zip" if source == "taxonomy" else "input.txt")


@pytest.mark.parametrize(
    ("source", "content"),
    {
        "gff": GFF,
        "gtf": GTF,
        "vcf": VCF,
        "genbank": GENBANK,
        "taxonomy": dump(NAMES).decode(),
    }.items(),
    ids=range(5),
)
def test_the_table_reader_names_the_loader(tmp_path, source, content):
    (tmp_path / "file").write_text(content.replace("|>", "\t"))
    with pytest.raises(InputError, match=f"lake load {source}`"):
        read_table(tmp_path / "file")
