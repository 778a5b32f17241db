"""KFF out and in, and text dumps in."""

import gzip
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
import tables
from omicwb.cli import main
from omicwb.kmers.formats import dumps
from support import TINY, cli, dna, sizes
from tables import check

FORMS = {
    "kmc": "{}\t{}\n",
    "jellyfish": ">{1}\n{0}\n",
    "columns": "{} {}\n",
    "windows": ">{1}\r\n{0}\r\n",
    "spreadsheet": '"{}";{};;\r\n\r\n',
    "old mac": "{},{}\r",
}


@settings(max_examples=30)
@given(tables.kinds, tables.chances, st.sampled_from(sorted(FORMS)))
def test_dumps_come_back_as_the_same_table(tmp_path_factory, kind, chance, form):
    folder, rows = tmp_path_factory.mktemp("dumps"), []
    sequences = tables.related(chance, kind)
    for sequence in sequences:
        rows += naive.count([sequence], kind["k"], kind["alphabet"], False).items()
    text = "".join(FORMS[form].format(chance.choice([x, x.lower()]), n) for x, n in rows).encode()
    (folder / "dump").write_bytes(chance.choice([bytes, bytes.rstrip, gzip.compress])(text))
    counts = naive.count(sequences, **kind)
    with tables.shrunk(chance), pytest.MonkeyPatch.context() as patch:
        patch.setattr(dumps, "EDGE_BYTES", 200)
        table = ow.kmers.load(folder / "dump", folder / "table", **kind)
        check(table, counts)
        if kind["alphabet"] == "dna":
            table.dump(folder / "table.kff")
            again = ow.kmers.load(folder / "table.kff", folder / "again")
            check(again, counts)
            assert again.stats() == table.stats()


def kff(k, sections, encoding="ACGT", canonical=0, most=255, data_size=1):
    """A file made from the specification. A section is a minimizer or None, and its blocks."""

    def bases(text):
        value = sum(encoding.index(x) << 2 * i for i, x in enumerate(reversed(text)))
        size = -(-len(text) // 4)
        return (value | -1 << 2 * len(text) & 256**size - 1).to_bytes(size)

    def field(value, limit):
        return value.to_bytes(-(-(limit - 1).bit_length() // 8))

    codes = sum(encoding.index(x) << 6 - 2 * i for i, x in enumerate("ACGT"))
    data = b"KFF\1\0" + bytes([codes, 0, canonical]) + struct.pack(">I", 5) + b"hello"
    data += b"i" + struct.pack(">Qcqq", 1, b"v", 0, 0)
    for minimizer, blocks in sections:
        values = {"k": k, "max": most, "data_size": data_size, "m": len(minimizer or "")}
        data += b"v" + len(values).to_bytes(8)
        data += b"".join(name.encode() + b"\0" + x.to_bytes(8) for name, x in values.items())
        data += (b"m" + bases(minimizer) if minimizer else b"r") + len(blocks).to_bytes(8)
        for text, counts in blocks:
            data += field(len(counts), most) if most > 1 else b""
            if minimizer:
                data += field(text.index(minimizer), k + most - 1)
            data += bases(text.replace(minimizer, "", 1) if minimizer else text)
            data += b"".join(n.to_bytes(data_size) for n in counts if data_size)
    return data + b"KFF"


@settings(max_examples=20)
@given(
    st.sampled_from([10, 32, 33, 47]),
    st.permutations("ACGT"),
    st.sampled_from([1, 255, 1000]),
    st.sampled_from([0, 1, 3]),
    tables.chances,
)
def test_any_kff_layout_is_read(tmp_path_factory, k, encoding, most, data_size, chance):
    folder, sections, counts = tmp_path_factory.mktemp("kff"), [], {}
    canonical = chance.random() < 0.5
    for minimizer in None, dna(7, chance.random()), None:
        sections.append((minimizer, []))
        for _ in range(chance.choice([0, 9])):
            values = [chance.randint(1, 255) for _ in range(chance.randint(1, min(most, 300)))]
            text, at = dna(k + len(values) - 8, chance.random()), chance.randrange(k - 6)
            text = text[:at] + (minimizer or "GATTACA") + text[at:]
            sections[-1][1].append((text, values))
            for i, n in enumerate(values):
                [kmer] = naive.count([text[i : i + k]], k, canonical=canonical)
                counts[kmer] = counts.get(kmer, 0) + (n if data_size else 1)
    (folder / "in").write_bytes(kff(k, sections, encoding, canonical, most, data_size))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("omicwb.kmers.formats.kff.BATCH_ROWS", 50)
        patch.setattr("omicwb.lake.readers.sequences.blocks.BLOCK_SIZE", 37)
        patch.setattr("omicwb.kmers.importer.HEAD_BYTES", 37)
        table = ow.kmers.load(folder / "in", folder / "table")
    assert (table.k, table.canonical) == (k, canonical)
    check(table, counts)


def test_one_kmer_may_fill_a_file(tmp_path):
    (tmp_path / "dump").write_text("AACCA\t1\n" * 1500 + "AAGGA\t0\nACCCA\t3\n")
    (tmp_path / "dump2").write_bytes((tmp_path / "dump").read_bytes())
    with sizes(**TINY):
        check(ow.kmers.load(tmp_path / "dump*", tmp_path / "t"), {"AACCA": 3000, "ACCCA": 6})


def test_a_pipe_with_a_title_and_a_header(tmp_path):
    text = "\ufeffMy counts\n\nkmer,count\nAACCA,4\n# more\nACCCA,3"
    cli("kmers", "import", "-", "-o", tmp_path / "t", input=text.encode())
    check(ow.kmers.open(tmp_path / "t"), {"AACCA": 4, "ACCCA": 3})


GOOD = kff(5, [(None, [("AACCAT", [1, 2])])])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"AACCA\t1\n" * 500 + b"AACC\t1\n", "line 501: 'AACC\\t1' is not a 5-mer"),
        (b"AACCA\t1\nAANCA\t1\n", "line 2: 'AANCA\\t1' is not a 5-mer"),
        (b"kmer\tcount\nAACCA\t1\nAACCC\t1,234\n", "line 3: 'AACCC\\t1,234' has no count"),
        (b"AACCA\t1\nAACCC\t-1\n", "line 2"),
        (b"AACCA\t1\nAACCC\t9223372036854775808\n", "below 2^63"),
        (b"AACCA\t1\nAACCC", "line 2: 'AACCC' has no count"),
        (b">1\nAACCA\n>2\n", "is not a 5-mer"),
        (b">1\nAACCA 3\n", "line 2"),
        (b"AACCA\t1\nTTTTT\t1\n", "line 2: 'TTTTT\\t1' is not canonical. Give --no-canonical"),
        (b"AAC?A\t1\nAACCA\t1\n", "line 1"),
        (b"AAC?A 1\nAACCA 1\n", "line 1"),
        ("AACCA\t1\n".encode("utf-16"), "is UTF-16"),
        (b"AAC -1\nACC 1\n", "line 1"),
        (b"kmer,count\nsome words,12\nAACCA,1\n", "line 2"),
        (b"AACCA\nAACCC\t1\n", "line 1"),
        (b">read\nAACCA\n", "neither KFF nor a dump"),
        (b"MKVLE\t3\n", "--alphabet protein"),
        (b"", "holds no k-mers; for an empty table, give -k"),
        (gzip.compress(b"AACCA\t1\n" * 99)[:-9], "cut short"),
        (GOOD[:-4], "cut short"),
        (GOOD[:-3], "cut short"),
        (GOOD * 2, "neither a section nor the end"),
        (GOOD[:3] + b"\2" + GOOD[4:], "KFF version 2"),
        (kff(5, [(None, [("AACCATG", [1, 2, 3])])], most=2), "out of range"),
        (kff(5, [(None, [])], data_size=9), "data_size=9"),
        (kff(300, [(None, [])]), "k=300"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_and_make_no_table(tmp_path, capsys, monkeypatch, data, message):
    (tmp_path / "bad").write_bytes(data)
    monkeypatch.setattr(dumps, "EDGE_BYTES", 200)
    with sizes(**TINY):
        assert main(["kmers", "import", f"{tmp_path}/bad", "-o", f"{tmp_path}/table"]) == 1
    error = capsys.readouterr().err
    assert message in error
    assert f"{tmp_path}/bad" in error
    assert [path.name for path in tmp_path.iterdir()] == ["bad"]


def test_unlike_files_and_proteins_are_refused(tmp_path):
    (tmp_path / "five").write_bytes(GOOD)
    (tmp_path / "four").write_text("AACC\t1\n")
    with pytest.raises(ow.InputError, match=r"five has k=5, but .*four has 4"):
        ow.kmers.load([tmp_path / "five", tmp_path / "four"], tmp_path / "table")
    table = tables.from_counts(tmp_path, "protein", {"KFFLEMKVLEMKV": 1}, alphabet="protein")
    with pytest.raises(ow.UsageError, match="KFF holds only DNA"):
        table.dump(tmp_path / "out.kff")
