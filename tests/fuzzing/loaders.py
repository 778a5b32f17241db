"""Every loader, as far as the records that it lands."""

import json
import math
import re
from collections import Counter
from unittest import mock

from fuzzing import source_of, target
from fuzzing.sequences import FASTA, plain_records
from omicwb.lake.loaders import registry
from omicwb.lake.loaders.loader import Options
from omicwb.lake.loaders.stages import json_lines, landing, validation
from omicwb.lake.readers.sequences.blocks import codec_of


def _land(name, path, **given):
    """The sound rows of a file, and the records that they become."""
    loader, source, options = registry.find(name), source_of(path), Options(**given)
    loader = loader.adapt(loader, [source], options) if loader.adapt else loader
    job = landing.Job(loader, options, True, str(path.parent / "landing"))
    records, sound = [], []

    def checked(*args, check=validation.check):
        rows, faults = check(*args)
        sound.extend(rows.to_pylist())
        return rows, faults

    def written(job, name, some):
        lines = b"".join(bytes(x) for block in some for x in json_lines.encode(block))
        records.extend(map(json.loads, lines.splitlines() * name.startswith("part")))

    with (
        mock.patch.object(validation, "check", checked),
        mock.patch.object(landing, "_write_lines", written),
        mock.patch.object(landing.spill, "write", lambda _, kept, *more: list(kept)),
    ):
        for piece in landing._pieces(job, source):
            landing.land(job, *piece)
    return sound, records


@target(
    "##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t10\trs1;rs2\tA\tC,GT\t.\t.\tX\nX\t7\t.\tAC\t.\n",
    by_row=True,
)
def vcf(data, path):
    rows, records = _land("dbsnp", path)
    places = [x["location"] for x in rows for _ in x["id"].split(";") for _ in x["alt"].split(",")]
    assert sorted(x["location"] for x in records) == sorted(places)


@target(
    "track name=a\nchr1\t10\t90\tNM_1.2\t5\t-\t10\t90\t0\t2\t10,20,\t0,60,\nchr2\t0\t5\n",
    "chr1 5 9 a 1.5 +\n",
    by_row=True,
)
def bed(data, path):
    rows, records = _land("bed", path)
    wholes = [(x["start"], x["end"]) for x in records if x["entity_type"][0] in "rt"]
    assert sorted(wholes) == sorted((x["start"] + 1, x["stop"]) for x in rows)
    assert all(math.isfinite(x["score"] or 0) for x in rows)
    assert all(any(a <= x["start"] and x["end"] <= b for a, b in wholes) for x in records)


@target(
    "TP53\tpp\tMDM2\tEGFR\nLONE\n",
    "source,target,sign,directed\nP04637,Q00987,-1,true\n",
    by_row=True,
)
def sif(data, path):
    rows, records = _land("sif", path)
    assert len(records) == len(rows)


@target(
    "uniprotkb:P04637\tintact:EBI-1\t-\tuniprotkb:Q00987\t-\t-\t"
    'psi-mi:"MI:0018"(two hybrid)\t-\tpubmed:123\ttaxid:9606(human)\ttaxid:-1\t'
    'psi-mi:"MI:0915"\tpsi-mi:"MI:0469"\tintact:EBI-2\tintact-miscore:0.56\n',
    by_row=True,
)
def mitab(data, path):
    rows, records = _land("mitab", path)
    assert len(records) == len(rows)


@target(
    "!gaf-version: 2.2\nUniProtKB\tP04637\tTP53\tNOT|enables\tGO:0005515\tPMID:1\tIPI\t\tF\tp53\t"
    "\tprotein\ttaxon:9606|taxon:1\t20200101\tIntAct\t\tUniProtKB:P04637-2\n",
    by_row=True,
)
def gaf(data, path):
    rows, records = _land("gaf", path)
    assert [x["go_id"] for x in records] == [x["go_id"] for x in rows]


@target(
    'ontology: go\ndefault-namespace: n\n[Term]\nid: GO:1\nname: a\\Wb ! c\ndef: "d \\"e\\"" []\n'
    'synonym: "f" EXACT []\n[Term]\nid: GO:2\nis_a: GO:1 ! a\nrelationship: part_of GO:3\n'
    "is_obsolete: true\n[Typedef]\nid: part_of\n"
)
def obo(data, path):
    terms = {x["id"]: x for x in _land("obo", path)[1]}
    for name, term in terms.items():
        for parent in terms.keys() & term["direct_parents"]:
            assert name in terms[parent]["direct_children"]
            assert set(terms[parent]["all_parents"]) - {name} <= set(term["all_parents"])


@target("A\thttp://a\tTP53\tMDM2\t\nB\t\tATM,1.0\n", 'A,"a, b",TP53,MDM2\nB,,ATM,\n')
def gmt(data, path):
    rows, records = _land("gmt", path)
    pairs = [(x["term"], x["member"]) for x in records]
    assert len(set(pairs)) == len(rows)
    assert all(term and member for term, member in pairs)


def _traced(name, path, per_row=1, **given):
    """Each sound row gives its records, and their ids and scores are in the file."""
    rows, records = _land(name, path, **given)
    assert per_row is None or len(records) == per_row * len(rows)
    text = path.read_bytes().decode(errors="replace").replace('"', "").replace("\r", "\n")
    for record in records:
        ids = [y for x, y in record.items() if re.fullmatch(r"(from|to|molecule|\w+_[ab])_id", x)]
        assert ids and all(x and x.replace('"', "").split("\n")[0] in text for x in ids)
        assert math.isfinite(record.get("score") or 0)
    return rows, records


def _tabbed(*rows):
    return "".join(f"{row}\n" for row in rows).replace(" ", "\t")


@target(
    _tabbed(
        "GeneID AnatomicalEntityID AnatomicalEntityName Expression ExpressionScore FDR",
        "ENSMUSG00000000001.4 UBERON:0001155 colon present 91.5 1e-9",
        "7157 CL:0000057 fibroblast absent 3 NA",
    ),
    by_row=True,
)
def bgee(data, path):
    rows, records = _traced("bgee", path)
    assert [x["present"] for x in records] == [x["call"].lower() == "present" for x in rows]


@target(
    _tabbed("Gene GeneName Tissue nTPM", "ENSG00000141510 TP53 colon 31.5", "A1 A1 skin 0"),
    "Gene,Tissue,Cell type,Level\nTP53,colon,glia,High\nMDM2,skin,glia,Not detected\n",
    by_row=True,
)
def hpa(data, path):
    for row, record in zip(*_traced("hpa", path), strict=True):
        assert row["nTPM"] is None or record["score"] == row["nTPM"]


@target(
    _tabbed("ENSP00000269305 TP53 BTO:0000269 Colon HPA High 2", "A1 A1 BTO:1 Skin 4.5 1.2 http:"),
    by_row=True,
)
def tissues(data, path):
    _traced("tissues", path)


@target(
    _tabbed(
        "source target is_directed is_stimulation is_inhibition references ncbi_tax_id_source",
        "P04637 COMPLEX:Q00987_P1 1 1 0 SIGNOR:123;KEA:45 9606",
        "5957 Q00987 False 0.0 True - -1",
    ),
    by_row=True,
)
def omnipath(data, path):
    for row, record in zip(*_traced("omnipath", path), strict=True):
        assert record["sign"] * (row["is_stimulation"] - row["is_inhibition"]) >= 0


@target(
    "protein1 protein2 fusion combined_score\n9606.ENSP00000000233 9606.b1 0 490\n1.a 1.b 9 1000\n",
    "from,to,score\n9606.a,9606.b,0.5\n9606.a,9606.c,1e-2\n",
    by_row=True,
)
def string_links(data, path):
    for row, record in zip(*_traced("string-links", path), strict=True):
        assert row["protein1"].split(".", 1)[1] == record["interactor_a_id"]
        assert 0 <= (record.get("score") or 0) <= 1


@target(
    _tabbed("Uniprot_A Uniprot_B pmid:method:quality", "P04637 Q00987 123:0018:HT|45:MI:0096:LC"),
    by_row=True,
)
def hint(data, path):
    _traced("hint", path)


@target(
    _tabbed("GeneA GeneB UniprotA UniprotB pW pNI pInt", "7157 4193 P04637 UNKNOWN 1e-9 0.1 0.9"),
    by_row=True,
)
def bioplex(data, path):
    rows, records = _traced("bioplex", path)
    assert [x["score"] for x in records] == [x["p_interaction_score"] for x in rows]


@target("tf,confidence,target,mor\nTP53,A,MDM2,1\nMYC,E,TP53,-0.5\n", by_row=True)
def dorothea(data, path):
    rows, records = _traced("dorothea", path)
    assert [x["sign"] for x in records] == [(x["mor"] > 0) - (x["mor"] < 0) for x in rows]


@target(
    _tabbed("P04637 NCBI_TaxID 9606", "P04637 EMBL-CDS -", "P04637-2 RefSeq NP_000537.3"),
    "P04637\tP53_HUMAN\t7157\tNP_1.3; NP_2.1\t\t1A1U:A" + "\t" * 7 + "9606" + "\t" * 8 + "\tx\n",
    by_row=True,
)
def idmapping(data, path):
    _traced("uniprot-idmapping", path, 1 if data.count(b"\t") < 12 else None)


@target(
    "Secondary AC  Primary AC\n______ ______\nQ15086   P04637\nQ15087   P04637\n",
    "ID   P53\nAC   P04637; Q15086;\nAC   Q15087;\n//\nID   MDM2\nAC   Q00987; A6NL51;\n//\n",
    by_row=True,
)
def secondary(data, path):
    _traced("uniprot-secondary", path, None)


@target(
    _tabbed("#string_protein_id alias source", "9606.ENSP00000269305 NM_1.2 Ensembl_gene"),
    _tabbed("#string_protein_id preferred_name protein_size", "9606.ENSP00000269305 TP53 393"),
    by_row=True,
)
def string_names(data, path):
    rows, records = _traced("string-info" if b"pref" in data else "string-aliases", path, None)
    assert {x["tax_id"] for x in records} == {int(x["protein"].split(".")[0]) for x in rows}


@target(_tabbed("# pairs", "P53_HUMAN Q8VF49_MOUSE 1:n 77", "ENSG00000141510 A1 m:n"), by_row=True)
def oma(data, path):
    records = _traced("oma", path, 2, taxon=9606, to_taxon=10090)[1]
    pairs = Counter((x["from_id"], x["to_id"]) for x in records)
    assert all(pairs[b, a] == count for (a, b), count in pairs.items())


@target(FASTA)
def genome(data, path):
    if not codec_of(data) and not data.startswith((b"BAM", b"CRAM")):
        found = "".join(x["sequence"] for x in _land("genome", path)[1])
        assert found.encode() == b"".join(x[1] for x in plain_records(data))


@target(
    'id\tn\tx\tl\nvarchar\tint\tdouble\t[]int\na"b\t1\t2.5\t1, 2\nc\t-3\t1e3\t\n',
    "id,x,l\nvarchar,double,[]double\na,1,2.5\nb,2,3e2\n",
    "id;x;day\n;mg;\na;1,5;31.01.2020\nb;2;1.2.2020\nSum;3,5;\n",
    by_row=True,
)
def loaded_tables(data, path):
    rows, records = _land("table", path, suspect_rows="drop")
    assert len(records) == len(rows)
    if not re.search(rb"(?i)inf", data):
        json.dumps(records, allow_nan=False)


def _placed(name, path):
    rows, records = _land(name, path)
    assert [x["start"] for x in records] == [x["start"] for x in rows]
    assert all(x["end"] >= x["start"] for x in records)


@target(_tabbed("c s gene 1 9 . + . ID=a%3B;Parent=b,c;x", "c . CDS 2 2 1 ? 0 ."), by_row=True)
def gff(data, path):
    _placed("gff", path)


@target('c\ts\texon\t1\t9\t.\t-\t.\tgene_id "a;"; level 2; tag "x"; tag "y"; # z\n', by_row=True)
def gtf(data, path):
    _placed("gtf", path)


@target(
    _tabbed(
        "##INFO=<ID=AF,Number=A,Type=Float>\n##FORMAT=<ID=DP,Number=1,Type=Integer>",
        "#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT a b",
        "1 5 . AC A,<DEL> 3 PASS AF=0.5,.;END=9;DB GT:DP 0/1:4 ./.",
    )
)
def vcf_fields(data, path):
    _placed("vcf", path)


@target(
    "LOCUS       A1     9 bp    DNA     linear BCT 01-JAN-2000\n"
    f"FEATURES{' ' * 13}Location/Qualifiers\n"
    f'     CDS{" " * 13}complement(join(<1..3,5^6,B.1:2))\n{" " * 21}/note="a"\n//\n'
)
def genbank(data, path):
    assert all(x["end"] + 1 >= x["start"] for x in _land("genbank", path)[1])
