"""Each loader against a plain reading of a real download, or on a few lines of its format."""

import csv
import gzip
import re
import sqlite3
from collections import Counter, defaultdict

import pytest

import omicwb as ow
from omicwb.errors import InputError
from support import dna, fasta, outside

A, B = "interactor_a_id", "interactor_b_id"


def tuples(table, *columns):
    return list(zip(*table.to_arrow(list(columns)).to_pydict().values(), strict=True))


def lines(name, separator="\t", comment="#"):
    with gzip.open(outside(f"lake/{name}.gz"), "rt") as file:
        return [x.rstrip("\n").split(separator) for x in file if x.strip() and x[0] != comment]


def records(name, separator="\t"):
    with gzip.open(outside(f"lake/{name}.gz"), "rt") as file:
        return list(csv.DictReader(file, delimiter=separator))


@pytest.fixture
def real(lake):
    return lambda source, name, **x: lake.load(source, outside(f"lake/{name}.gz"), version=1, **x)


def links(table, one, other):
    rows = tuples(table, "from_id_type", "to_id_type", "from_id", "to_id")
    return Counter(row[2:] for row in rows if row[:2] == (one, other))


def test_idmapping(real):
    table = real("uniprot-idmapping", "human/idmapping_gene_name.dat")
    rows = lines("human/idmapping_gene_name.dat")
    assert links(table, "symbol", "uniprot") == Counter((x[2], x[0]) for x in rows)


def test_only_ensembl_and_refseq_lose_versions(load):
    rows = "Ensembl ENSG00000182378.14_PAR_Y,RefSeq NP_000537.3,EnsemblGenome SPAC1002.01"
    rows += ",PomBase SPAC1002.01,EMBL-CDS -,EMBL-CDS AAA1.1"
    table = load(
        "uniprot-idmapping", "".join(f"P04637 {x}\n" for x in rows.split(",")).replace(" ", "\t")
    )
    assert [x for (x,) in tuples(table, "to_id") if x != "P04637"] == [
        *("AAA1.1", "ENSG00000182378", "SPAC1002.01", "SPAC1002.01", "NP_000537")
    ]


def test_idmapping_selected(real):
    table = real("uniprot-idmapping", "formats/idmapping_selected_head.tab")
    rows = lines("formats/idmapping_selected_head.tab")
    expected = [(x[0], y.split(".")[0]) for x in rows for y in x[3].strip('"').split("; ")]
    assert links(table, "uniprot", "refseq_protein") == Counter(expected)
    assert table.taxon == 9606


def test_secondary_accessions(real, load):
    table = real("uniprot-secondary", "formats/uniprot_sprot_human_sample.dat")
    whole = gzip.decompress(outside("lake/formats/uniprot_sprot_human_sample.dat.gz").read_bytes())
    entries = [
        re.findall(r"(\w+);", "".join(re.findall(r"(?m)^AC .*", entry)))
        for entry in whole.decode().split("\n//")
    ]
    expected = Counter((old, x[0]) for x in entries for old in x[1:])
    assert links(table, "uniprot_secondary", "uniprot") == expected
    listed = "  UniProt\n\nSecondary AC  Primary AC\n____________  __________\nP19790        Q1\n"
    with pytest.raises(InputError, match="line 5"):
        load("uniprot-secondary", listed)
    listed = listed.replace("Q1\n", "P0DP23\nP19790   P0DP24\n\n-------\nCopyrighted by them\n")
    found = links(load("uniprot-secondary", listed), "uniprot_secondary", "uniprot")
    assert set(found) == {("P19790", "P0DP23"), ("P19790", "P0DP24")}


def test_string_names(real):
    rows = lines(name := "formats/3750.protein.aliases.v12.0.head.txt")
    expected = {(x[1], x[0][5:]) for x in rows if x[2] in ("KEGG_GENEID", "UniProt_DR_GeneID")}
    assert links(real("string-aliases", name), "entrez", "string_protein") == Counter(expected)
    rows = lines(name := "formats/3750.protein.info.v12.0.head.txt")
    found = links(real("string-info", name), "string_protein", "symbol")
    assert found == Counter((x[0][5:], x[1]) for x in rows)


def test_string_links(real, load):
    rows = records(name := "formats/9606.protein.links.detailed.v12.0.head.txt", " ")
    expected = {
        (*sorted((x["protein1"][5:], x["protein2"][5:])), int(x["textmining"])) for x in rows
    }
    assert tuples(real("string-links", name), A, B, "textmining") == sorted(expected)
    table = load("string-links", "protein1 protein2 combined_score\n4896.SPAC1.01 4896.SPB.2 900\n")
    assert tuples(table, A, f"{A}_type", "score") == [("SPAC1.01", "string_protein", 0.9)]


@pytest.mark.parametrize(
    "name",
    [
        "formats/omnipath_interactions_1000.tsv",
        "formats/omnipath_collectri_truefalse.tsv",
        "human/omnipath_tf_2020_12_08.csv",
    ],
)
def test_omnipath(real, name):
    expected = set()
    for row in records(name, "," if name.endswith("csv") else "\t"):
        yes = {key for key, value in row.items() if value in ("1", "True")}
        by = "consensus" if {"is_stimulation", "is_inhibition"} <= yes else "is"
        sign = (f"{by}_stimulation" in yes) - (f"{by}_inhibition" in yes)
        pair = (list if "is_directed" in yes else sorted)((row["source"], row["target"]))
        papers = {int(x.split(":")[-1]) for x in row["references"].split(";") if x}
        # The source has run a few PubMed ids together.
        expected.add((*pair, "is_directed" in yes, sign, *sorted(x for x in papers if x < 1e9)))
    found = tuples(real("omnipath", name), A, B, "directed", "sign", "pmids")
    assert {(*x[:4], *x[4]) for x in found} == expected


def test_sif(real, load):
    rows = lines("human/omnipath_signed_symbols.sif")[1:]
    table = real("sif", "human/omnipath_signed_symbols.sif")
    assert set(tuples(table, A, "sign", B)) == {(a, int(sign), b) for a, sign, b in rows}
    assert table.properties["id_types"] == ["symbol"]
    table = load("sif", "# a few edges\nP2RY12 pp GNAI2 TP53\nTP53 pp P2RY12\nA pd A\nLONE\n")
    assert tuples(table, A, B, "directed", f"{A}_type") == [
        ("A", "A", True, "symbol"),
        ("GNAI2", "P2RY12", False, "symbol"),
        ("P2RY12", "TP53", False, "symbol"),
    ]
    assert table.provenance["counts"]["left_out"] == {"a node with no edge": 1}
    assert tuples(load("sif", "Target,Source,weight\nq00987,p04637,0.5\n"), A, B) == [
        ("P04637", "Q00987")
    ]
    signs = load("sif", "A \u22121 B\nA 1E+00 C\nA inhibits D\nA negative E\n")
    assert tuples(signs, "sign", "directed") == [(-1, True), (1, True), (-1, True), (-1, False)]
    assert load("sif", "1 pp 2\n", id_type="entrez").properties["id_types"] == ["entrez"]
    with pytest.raises(InputError, match="line 1: its target is a weight"):
        load("sif", "A B 0.5\n")


def test_hint_bioplex_and_dorothea(real):
    table = real("hint", "formats/hint.tsv")
    assert tuples(table, A, B, "pmids", "interaction_detection_methods_mi_id")[:2] == [
        ("A0A024QYV7", "A0A024QYV7", [14667819], [18]),
        ("A0A024QYV7", "Q01844", [16189514], [18, 398]),
    ]
    first = tuples(real("bioplex", "formats/bioplex.tsv"), A, "interactor_a_symbol", "score")[0]
    assert first == ("A5A3E0", "POTEF", 0.999668141677489)
    rows = lines("human/dorothea_hs.tsv")[1:]
    table = real("dorothea", "human/dorothea_hs.tsv")
    assert set(tuples(table, A, "confidence_score", B, "sign")) == {
        (*x[:3], int(x[3])) for x in rows
    }


@pytest.mark.parametrize(
    "name", ["domino_2009", "inbiomap", "intact_extended", "intact_sample", "irefindex", "mentha"]
)
def test_mitab(real, name):
    rows = [x for x in lines(f"formats/{name}.mitab") if not x[0].startswith("ID ")]
    expected = defaultdict(set)
    for row in rows:
        if all(x.startswith("uniprotkb:") for x in row[:2]):
            pair = sorted(x.split("|")[0].removeprefix("uniprotkb:") for x in row[:2])
            expected[tuple(pair)].update(map(int, re.findall(r"pubmed:(\d+)", row[8])))
    table, found = real("mitab", f"formats/{name}.mitab"), defaultdict(set)
    for a, b, *types, papers in tuples(table, A, B, f"{A}_type", f"{B}_type", "pmids"):
        if types == ["uniprot"] * 2:
            found[a, b].update(papers)
    assert found == expected and table.provenance["counts"]["read"] == len(rows)


def test_mitab_has_causes_and_negative_results(real):
    table = real("mitab", "formats/mitab28.mitab")
    assert tuples(table, A, B, "directed", "sign", "interactor_a_tax_id") == [
        ("P07228", "P21333", True, 1, 9031),
        ("P21333", "P05556", True, -1, 9606),
    ]
    assert table.provenance["counts"]["left_out"] == {"a negative result": 2}


def test_biogrid(load):
    row = (
        "entrez gene/locuslink:{}|>entrez gene/locuslink:2318|>biogrid:1|>biogrid:2|>-|>-|>"
        'psi-mi:"MI:0018"(two hybrid)|>"Marti A (1997)"|>pubmed:{}|>taxid:9606|>taxid:96060|>'
        'psi-mi:"MI:0407"(direct interaction)|>psi-mi:"MI:0463"(biogrid)|>biogrid:103|>score:0.7\n'
    )
    table = load("biogrid", "#ID Interactor A|>ID\n" + row.format(6416, 7) + row.format(6416, 9))
    assert tuples(table, A, f"{A}_type", "interactor_a_tax_id", "pmids", "score") == [
        ("2318", "entrez", 96060, [7, 9], None)
    ]


def test_signalink(lake, tmp_path):
    database = sqlite3.connect(tmp_path / "slk.db")
    database.executescript("""
        CREATE TABLE node (id, name, tax_id);
        CREATE TABLE edge (id, interactor_a_node_id, interactor_b_node_id, publication_ids,
            interaction_detection_method, interaction_types, source_db, confidence_scores);
        INSERT INTO node VALUES (1, 'Uniprot:Q00987', 'taxid:9606'), (2, 'uniprot:P04637', '-');
        INSERT INTO edge VALUES (5, 1, 2, 'pubmed:1|pubmed:2', 'MI:0018(two hybrid)',
            'effect:MI:0623(inhibition)|is_directed:directed', 'slk3', NULL),
            (6, 1, 3, NULL, NULL, NULL, NULL, NULL)""")
    database.close()
    table = lake.load("signalink", tmp_path / "slk.db", version=3, allow_rejects=True)
    assert tuples(table, A, B, "sign", "pmids", "interaction_detection_methods_mi_id") == [
        ("Q00987", "P04637", -1, [1, 2], [18])
    ]
    assert tuples(lake["landing.signalink_rejects"], "line", "reason") == [(6, "b is empty")]


def test_bgee(real):
    rows = records(name := "formats/bgee_human_all_conditions.tsv")
    found = tuples(real("bgee", name), "tissue_id", "score", "present", "tissue_uberon_id")
    assert Counter(x[:3] for x in found) == Counter(
        (x["Anatomical entity ID"], float(x["Expression score"]), x["Expression"] == "present")
        for x in rows
    )
    assert all((x[3] is None) == (not re.fullmatch(r"UBERON:\d+", x[0])) for x in found)


def test_hpa(real, load):
    assert load("hpa", "Gene,Tissue,nTPM\nENSMUSG00000059552,cortex,3\n").taxon == 10090
    columns = "tissue_name", "score", "unit", "present"
    table = load("hpa", "nTPM;Tissue;Gene\n0,5;colon;ENSG00000000003\n12;brain;ENSG00000000003\n")
    assert tuples(table, *columns) == [("brain", 12, "nTPM", True), ("colon", 0.5, "nTPM", False)]
    assert table.properties["tissues"] == [[None, "brain"], [None, "colon"]]
    table = load("hpa", "Gene|>Tissue|>Cell type|>Level\nENSG00000000003|>colon|>glandular|>High\n")
    assert tuples(table, *columns, "cell_type") == [("colon", 3, "level", True, "glandular")]
    with pytest.raises(InputError, match=r"line 2: value is '31\.Mai', which is not a number"):
        real("hpa", "formats/hpa_excel_damaged.tsv")


def test_tissues(real):
    rows = lines(name := "human/tissues_knowledge_filtered.tsv")
    found = tuples(real("tissues", name), "molecule_id", "tissue_id", "tissue_name", "score")
    assert Counter(found) == Counter((x[0], *x[2:4], float(x[6])) for x in rows)


def test_obo(real, load):
    parents = defaultdict(set)
    for words in lines(name := "human/uberon_digestive_minimal.obo", " "):
        if words[0] == "id:":
            term = words[1]
        elif words[0] == "is_a:" or words[:2] == ["relationship:", "part_of"]:
            parents[term].add(words[1 if words[0] == "is_a:" else 2])

    def above(term, seen):
        for parent in parents[term] - seen:
            seen.add(parent)
            above(parent, seen)
        return seen

    table = real("obo", name)
    rows = tuples(table, "id", "name", "all_parents", "all_children")
    assert table.name == "uberon" and all(set(x[2]) == above(x[0], set()) for x in rows)
    [(colon, _, _, parts)] = [x for x in rows if x[1] == "colon"]
    assert parts == [x[0] for x in rows if colon in x[2]] and "UBERON:0001159" in parts
    cycle = "[Term]\nid: X:1\nname: a\\, b ! note\nis_a: X:2\n\n[Term]\nid: X:2\nis_a: X:1 {a=b}\n"
    table = load("obo", cycle + "\n[Typedef]\nid: part_of\nis_a: X:9\n")
    assert tuples(table, "name", "all_parents") == [("a, b", ["X:2"]), (None, ["X:1"])]


def test_gaf(real):
    rows = lines(name := "formats/goa_human_head.gaf", comment="!")
    found = tuples(real("gaf", name), "id", "go_id", "evidence", "negated")
    assert Counter(found) == Counter((x[1], x[4], x[6], x[3].startswith("NOT")) for x in rows)
    assert any(x[3] for x in found)


def test_dbsnp(real):
    rows = lines(name := "formats/dbsnp_head.vcf")
    table = real("dbsnp", name)
    expected = [(x[0], int(x[1]), x[2], alt) for x in rows for alt in x[4].split(",")]
    assert sorted(tuples(table, "chr", "location", "snp_id", "alt")) == sorted(expected)
    assert table.read({"snp_id": rows[500][2]})["location"][0].as_py() == int(rows[500][1])


def test_genome(load):
    sequences = [dna(9000, letters="ACGTnacgt"), "N", dna(4096)]
    rows = tuples(load("genome", fasta(sequences, 60)), "chr", "start", "stop", "sequence")
    assert [x[1:3] for x in rows] == [(1, 4096), (4097, 8192), (8193, 9000), (1, 1), (1, 4096)]
    assert all(sequences[int(x[0][1])][x[1] - 1 : x[2]] == x[3] for x in rows)


def test_bed(real, load):
    assert real("bed", "formats/ucsc_genes.bed").provenance["counts"]["read"] == 3
    table = load("bed", "chr1 10 40 NM_1.1 0 - 10 40 0 2 5,10, 0,20,\nchr2 0 1\n")
    assert sorted(tuples(table, "chr", "start", "end", "entity_type", "number")) == [
        ("chr1", 11, 15, "exon", 2),
        ("chr1", 11, 40, "transcript", None),
        ("chr1", 16, 30, "intron", 1),
        ("chr1", 31, 40, "exon", 1),
        ("chr2", 1, 1, "region", None),
    ]
    with pytest.raises(InputError, match="line 2: it ends before it starts"):
        load("bed", "chr1|>1|>2\nchr1|>5|>2\n")


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("chr1\t1e+05\t1.5e+07\ta b\t0\t*", "a b"),
        ("chr1\t100000.0\t15000000\ta\t.\t.", "a"),
        ('"chr1"\t1e+05\t15000000\t"a b"\t0\t"*"', "a b"),
        ("chr1 1E5 15000000 a 0 *", "a"),
        ("chr1  100000 \t15000000\t\ta", "a"),
        ("chr1 100000 15000000\t7\t0\t.", "7"),
        ("chr1\t100000\t15000000\ta 0 .", "a"),
        ("chr1\t100000\t15000000 a", "a"),
        ("track name=second\nchr1\t100000\t15000000\t\t0", None),
    ],
)
def test_bed_as_scripts_write_it(load, line, name):
    table = load("bed", f"chr2\t0\t5\tfirst one\t0\t+\n{line}\n")
    assert sorted(tuples(table, "chr", "start", "end", "entity_id", "strand")) == [
        ("chr1", 100_001, 15_000_000, name, None),
        ("chr2", 1, 5, "first one", "+"),
    ]


def test_positions_with_exponents_are_exact_or_refused(load):
    table = load("bed", "chr1 0 3e+05 a 0 + 0 0 0 2 1e+05,10, 0,2e+05,\n")
    assert {(1, 100_000), (200_001, 200_010)} < {*tuples(table, "start", "end")}
    assert tuples(load("dbsnp", "1\t1.2e+07\trs1\tA\tC\n"), "location") == [(12_000_000,)]
    for position, cause in ("1.25e+01", "not a whole number"), ("1.23E+08", "not a position"):
        with pytest.raises(InputError, match=cause):
            load("bed", f"chr1\t1\t{position}\n")


def test_obo_escapes_modifiers_and_comments_in_every_tag(load):
    source = r"""default-namespace: parts ! of cells
[Term] ! the only one
id: X:a\ b{by="me"}!note
name: 5\! N-{2-yl} \
wall {by="a } or a !"} ! note
def: "A \"wall\" ! of {a=b}" [X:9 "why"] {by="me"}
synonym: "coat\, outer" EXACT[] ! note
synonym: "shell" RELATED [] ! EXACT
alt_id: X:\(2\)! note
replaced_by: X:3{by="me"}
is_obsolete: true! note
is_a: X:4 ! not gci_relation=
is_a: X:5 {gci_filler="T:1", gci_relation="part_of"}
relationship: part_of   X:6!note
xref: W:Wall_\(cell\) "a ! page" {by="me"}
xref: KEGG COMPOUND:C1 ! note
xref: url:http\://a.example/#!/b{by="me"}
"""
    [term] = load("obo", source).to_arrow().to_pylist()
    expected = {
        "id": "X:a b",
        "name": "5! N-{2-yl} wall",
        "namespace": "parts",
        "definition": 'A "wall" ! of {a=b}',
        "synonyms": ["coat, outer"],
        "alt_ids": ["X:(2)"],
        "replaced_by": ["X:3"],
        "obsolete": True,
        "direct_parents": ["X:4", "X:6"],
        "xrefs": ["KEGG COMPOUND:C1", "W:Wall_(cell)", "url:http://a.example/#!/b"],
    }
    assert {name: term[name] for name in expected} == expected


def test_oma(real):
    table = real("oma", "formats/oma_human_mouse.tsv", taxon=9606, to_taxon=10090)
    found = Counter(tuples(table, "from_tax_id", "from_id", "to_id", "orthology_type"))
    expected = Counter()
    for a, b, relation, _ in lines("formats/oma_human_mouse.tsv"):
        a, b = a.split("_")[0], b.split("_")[0]
        back = relation[::-1] if "1" in relation else relation
        expected.update([(9606, a, b, relation), (10090, b, a, back)])
    assert found == expected


def test_a_table_with_declared_types(load):
    content = "id|>n|>hits\nvarchar|>int|>[]double\n007|>5|>1.5,2\n8|>|>\n"
    assert tuples(load("table", content), "id", "n", "hits") == [
        ("007", 5, [1.5, 2]),
        ("8", None, []),
    ]
    with pytest.raises(InputError, match="line 5: n is 'x'"):
        load("table", content + "9|>x|>\n")


def test_a_table_takes_its_types_from_every_row(lake, load, monkeypatch, caplog):
    monkeypatch.setattr("omicwb.lake.readers.tabular.text.PIECE_BYTES", 1)
    monkeypatch.setattr("omicwb.lake.readers.sequences.blocks.BLOCK_SIZE", 1024)
    rows = "".join(f"{i % 22};{i};2024-01-02;1,234\n" for i in range(300)) + "X;0,5;NA;1\n"
    table = load("table", "chr;level;day;n\n" + rows, "My genes.csv", name=None, sort="Level")
    assert list(map(str, table.schema.types)) == ["string", "double", "date32[day]", "double"]
    assert tuples(table, "chr", "level")[:3] == [("0", 0), ("X", 0.5), ("1", 1)]
    assert "line 302: column chr stays text, as 'X'" in caplog.text
    assert lake["landing.my_genes"].to_arrow().sort_by("level") == table.to_arrow()


def test_doubtful_numbers_stay_text_until_told(load, caplog):
    content = "id|>n\n1|>1,234\n2|>12\n"
    assert (
        tuples(load("table", content), "n") == [("1,234",), ("12",)] and "--decimal" in caplog.text
    )
    assert tuples(load("table", content, decimal=".", text="id"), "id", "n")[0] == ("1", 1234)
    assert tuples(load("table", content, decimal=","), "n")[0] == (1.234,)


def test_a_merged_edge_is_in_the_datasets_of_all_its_rows(load):
    content = "source,target,is_directed,is_stimulation,is_inhibition,omnipath,dorothea,collectri\n"
    content += "A,B,1,1,0,1,0,\nA,C,1,1,0,0,0,0\nA,B,1,1,0,0,1,\n"
    found = tuples(load("omnipath", content), "omnipath", "dorothea", "collectri")
    assert found == [(True, True, None), (False, False, False)]


def test_an_edge_list_keeps_its_direction_and_loses_versions(load):
    table = load("sif", "bait,prey,sign,directed,p\nENSG00000141510.5,B,0,true,1\nC,D,1,false,1\n")
    found = tuples(table, "interactor_a_id", "sign", "directed")
    assert found == [("C", 1, False), ("ENSG00000141510", 0, True)]


@pytest.mark.parametrize(
    ("source", "content", "message"),
    [
        ("sif", "A|>X|>Y\nA|>B|>Z\nB|>C|>W\n", "line 2: its second cell is a node"),
        ("sif", "P04637 Q00987 X\n", "line 1: its second cell is a node"),
        *(
            ("sif", edge.replace(" ", "|>"), "line 1: its target is a weight or a sign")
            for ends in ("TP53 MDM2", "7157 4193")
            for edge in (
                f"{ends} {x}" for x in ("1", "700", "0,5", "1e-5", "-", "inhibits", "high")
            )
        ),
        ("hpa", "Gene|>Tissue|>nTPM\nA|>colon|>1,234\nA|>liver|>12\n", "line 2: .*1,234"),
        ("hpa", "Gene|>Tissue|>Level\nA|>colon|>12.5\n", "line 2: its Level is a number"),
        ("bed", "1 10 20 a 0 + 10 20 0 2 5,50 0,6\n", "line 1: a block ends"),
        ("table", 'a|>b\n1|>5" disk\n2|>"x\n', "line 3: a quote is opened"),
        ("table", '[{"a": 1},\n{"a": 2}]\n', "line 1: it is not one JSON object"),
    ],
)
def test_what_would_be_misread_is_refused(load, source, content, message):
    with pytest.raises(InputError, match=message):
        load(source, content)


def test_files_that_declare_other_columns_are_refused(lake, tmp_path):
    for name in "bc":
        (tmp_path / f"{name}.tsv").write_text(f"a\t{name}\nint\tint\n1\t2\n")
    with pytest.raises(InputError, match="has other columns"):
        lake.load("table", tmp_path / "*.tsv", version=1)


def test_sif_whose_targets_look_like_relations(tmp_path):
    edges = "ALB in-complex-with CP\nAlb Coexpression Gc\nTP53 PPI Gapdh\nhsa-miR-21 targets Pten\n"
    (tmp_path / "a.sif").write_text(edges)
    table = ow.Lake(tmp_path / "lake").load("sif", tmp_path / "a.sif", version="1")
    assert table.rows == 4
