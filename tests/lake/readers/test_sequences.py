"""Files as users have them are read right, and damaged ones are refused."""

import bz2
import gzip
import itertools
import lzma
import os
import re
import subprocess
import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import naive
import omicwb as ow
from omicwb.errors import InputError
from omicwb.lake.readers.sequences import ranges
from omicwb.lake.readers.sequences.blocks import zstd
from omicwb.lake.readers.sequences.parser import FASTQ, Parser
from omicwb.lake.readers.sequences.reader import Reader, ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, find_sources
from support import TINY, count_bytes, counts_of, dna, fasta, fastq, outside, reads, sizes

SEQUENCES = reads(60)
EXPECTED = naive.count(SEQUENCES, 21)
CODECS = {
    "gzip": gzip.compress,
    "bgzf": lambda data: naive.bgzf(data, 500),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zstd": zstd.compress,
}
HABITS = {
    "as written": lambda data: data,
    "CRLF": lambda data: data.replace(b"\n", b"\r\n"),
    "CR": lambda data: data.replace(b"\n", b"\r"),
    "byte-order mark": lambda data: b"\xef\xbb\xbf" + data,
    "a mark before every record": lambda data: re.sub(rb"(?m)^([>@]r)", b"\xef\xbb\xbf\\1", data),
    "blank lines": lambda data: b"\n \n" + data.replace(b"\n", b"\n\n") + b"\n",
    "trailing blanks": lambda data: data.replace(b"\n", b" \t\n"),
    "no final newline": lambda data: data.rstrip(),
    "lower case": lambda data: re.sub(rb"(?m)^[ACGT]+$", lambda line: line[0].lower(), data),
    "odd titles": lambda data: re.sub(rb"(?m)^([>@]r\d+)", rb"\1\t>@+" + "é\x01".encode(), data),
    "merged reads": lambda data: data.replace(b"\n+\n", b"\n+another title\n"),
    **CODECS,
    **{
        f"joined {name}": lambda d, pack=pack: pack(d[:999]) + pack(b"") + pack(d[999:])
        for name, pack in CODECS.items()
    },
    "bgzf, then gzip": lambda data: naive.bgzf(data[:3000], 500) + gzip.compress(data[3000:]),
    "bgzf from bcl2fastq": lambda data: naive.bgzf(data, 500, end_marker=False),
    "padded xz": lambda data: lzma.compress(data[:999]) + bytes(8) + lzma.compress(data[999:]),
}


@pytest.fixture(params=["whole", "in pieces"])
def any_sizes(request):
    with sizes(**TINY if request.param == "in pieces" else {}):
        yield


@pytest.mark.parametrize("habit", HABITS)
@pytest.mark.parametrize(("form", "width"), [(fasta, 0), (fasta, 60), (fastq, 0), (fastq, 35)])
def test_habits_never_change_counts(tmp_path, any_sizes, habit, form, width):
    table = count_bytes(tmp_path, HABITS[habit](form(SEQUENCES, width)), 21, "misnamed.fasta.xz")
    assert counts_of(table) == EXPECTED
    assert [(i["records"], i["letters"]) for i in table.provenance["inputs"]] == [(60, 6000)]


def text_of(piece, **options):
    return b"".join(
        letters[:size].tobytes() for letters, size in Reader(piece, ReadOptions(**options))
    )


@pytest.mark.parametrize("pack", [bytes, lambda data: naive.bgzf(data, 2000)])
@pytest.mark.parametrize(
    "data",
    [
        fastq(reads(2000)),
        fastq([dna(70_000, i) for i in range(4)]),
        fasta([dna(900_000)]),
        fasta([dna(400_000)], 80),
    ],
    ids=["reads", "long reads", "one line", "wrapped"],
)
def test_plain_and_bgzf_files_split_by_byte_range(tmp_path, pack, data):
    (tmp_path / "input").write_bytes(pack(data))
    [source] = find_sources(tmp_path / "input")
    tasks = ranges.share_out([source], source.size // 9)
    assert len(tasks) >= 9
    assert b"".join(text_of(piece) for [piece] in tasks) == text_of(Piece(source))


@pytest.mark.parametrize("form", [fasta, fastq])
def test_no_limit_on_sequence_length(tmp_path, form):
    sequences = [dna(1000) * 6000, dna(50, 1)]
    with sizes(piece_bytes=1 << 20):
        stats = count_bytes(tmp_path, form(sequences), 31).stats()
    assert (stats.total, stats.distinct, stats.max_count) == (6_000_000 - 30 + 20, 1020, 6000)


def test_text_that_fools_the_search_for_an_edge(tmp_path):
    decoy = "@x\nAC\n+\nII\n" * 200
    data = f"@real\n{dna(len(decoy.replace(chr(10), '')))}\n+\n{decoy}".encode() * 3
    long_title = b">" + b"ACGT" * 200_000 + b"\n" + fasta(SEQUENCES)[5:]
    with sizes(**TINY):
        assert counts_of(count_bytes(tmp_path, data, 21)) == naive.count(
            naive.sequences_of(data), 21
        )
    with sizes(piece_bytes=100_000):
        assert counts_of(count_bytes(tmp_path, long_title, 21)) == EXPECTED


def verdicts(verdict):
    table = outside("fastx/SOURCES.md").read_text()
    return [outside("fastx") / name for name in re.findall(rf"\| (fast\S+) \| {verdict} \|", table)]


def test_every_valid_conformance_file(tmp_path, any_sizes):
    assert len(verdicts("valid")) == 85
    for path in verdicts("valid"):
        data = path.read_bytes()
        sequences = naive.sequences_of(gzip.decompress(data) if "gz" in path.suffix else data)
        alphabet = "protein" if re.search("[EFILPQ]", "".join(sequences).upper()) else "dna"
        table = count_bytes(tmp_path, data, 7, alphabet=alphabet)
        assert counts_of(table) == naive.count(sequences, 7, alphabet), path
        if alphabet == "protein":
            with pytest.raises(ow.InputError, match="--alphabet protein"):
                count_bytes(tmp_path, data, 7)


def test_every_broken_conformance_file(tmp_path, any_sizes):
    # A `+` line that differs from the title is what fastp writes, and harms no count.
    broken = [path for path in verdicts("invalid") if path.name != "error_diff_ids.fastq"]
    assert len(broken) == 22
    for path in broken:
        with pytest.raises(ow.InputError, match=rf"{path.name}, line \d+"):
            ow.kmers.count(path, 7, tmp_path / "out")
    assert os.listdir(tmp_path) == []


def with_line(number, change):
    lines = fastq(SEQUENCES, scores="I").split(b"\n")
    lines[number - 1 : number] = change(lines[number - 1])
    return b"\n".join(lines)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (
            with_line(124, lambda line: [line + b"I"]),
            "line 124, record 31: .*quality has another length",
        ),
        (with_line(124, lambda line: [line[1:]]), "record 31: .*quality has another length"),
        (with_line(124, lambda line: [line[4:]]), "record 31: .*quality has another length"),
        (with_line(123, lambda line: []), "record 31: '@' inside a sequence"),
        (with_line(121, lambda line: []), "line 121, record 30: the next record starts with"),
        (with_line(122, lambda line: [bytes(100)]), "line 122, record 31: a zero byte"),
        (fastq(SEQUENCES)[:-30], "line 240, record 60: the file ends inside"),
        (fasta(SEQUENCES)[:-1] + fasta(SEQUENCES), "line 120, record 60: '>' inside a sequence"),
        (fasta(SEQUENCES) + b"   61 acgt\n", "line 121, record 60: '6' is not a letter"),
        (b"\ngene\tcount\n" * 200, "line 2: not FASTA or FASTQ"),
        (b"@HD\tVN:1.6\n" * 200, "SAM"),
        (fasta(SEQUENCES).decode().encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_the_file_the_place_and_the_cause(tmp_path, any_sizes, threads, data, message):
    with pytest.raises(ow.InputError, match=f"bad.fq.*{message}"):
        count_bytes(tmp_path, data, 21, "bad.fq", threads=threads)
    assert os.listdir(tmp_path) == ["bad.fq"]


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", ["cut", "corrupt", "second stream corrupt", "junk after"])
def test_damaged_compression(tmp_path, any_sizes, codec, damage):
    good = CODECS[codec](fasta(SEQUENCES))
    middle = len(good) // 2
    data = {
        "cut": good[:middle],
        "corrupt": good[:middle] + bytes(40) + good[middle + 40 :],
        "second stream corrupt": good + b"\x01" + good[1:],
        "junk after": good + b">more\nACGT\n",
    }[damage]
    if (codec, damage) == ("zstd", "corrupt"):
        data = zstd.compress(fasta(SEQUENCES), options={zstd.CompressionParameter.checksum_flag: 1})
        data = data[:middle] + bytes(40) + data[middle + 40 :]
    with pytest.raises(ow.InputError, match=r"bad, (before )?(byte|line) \d"):
        count_bytes(tmp_path, data, 21, "bad")
    assert os.listdir(tmp_path) == ["bad"]


@pytest.mark.parametrize("piece_bytes", [50_000, 10**7])
@pytest.mark.parametrize("end_marker", [True, False])
def test_bgzf_warns_once_if_it_has_no_end_marker(tmp_path, piece_bytes, end_marker, caplog):
    text = fasta([dna(400_000)], 60)[: 4 * 0xFF00]
    with sizes(piece_bytes=piece_bytes):
        table = count_bytes(tmp_path, naive.bgzf(text, end_marker=end_marker), 21)
    assert table.stats().total == len(b"".join(text.splitlines()[1:])) - 20
    assert caplog.text.count("no BGZF end marker") == (not end_marker)


@settings(max_examples=150)
@given(
    form=st.sampled_from([fasta, fastq]),
    edits=st.lists(
        st.tuples(st.integers(0, 2500), st.integers(0, 40), st.text("@+>\n\r ACI\0", max_size=4)),
        max_size=3,
    ),
)
def test_pieces_and_whole_files_agree_on_any_damage(tmp_path, form, edits):
    data = bytearray(form(SEQUENCES[:20]))
    for at, length, text in edits:
        data[at : at + length] = text.encode()
    outcomes = []
    for shrunk in {}, TINY | {"piece_bytes": 300}:
        try:
            with sizes(**shrunk):
                outcomes.append(counts_of(count_bytes(tmp_path, data, 12)))
        except ow.InputError as error:
            outcomes.append(str(error).split(":")[0])
    assert outcomes[0] == outcomes[1]


@pytest.mark.parametrize("workers", [False, True])
def test_a_named_pipe_beside_a_file_that_is_read_twice(tmp_path, workers, request):
    if workers:
        request.getfixturevalue("client")
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(
        target=pipe.write_bytes, args=[gzip.compress(fastq(SEQUENCES))], daemon=True
    ).start()
    (tmp_path / "file").write_bytes(b">" + b"ACGT" * 200_000 + b"\n" + fasta(SEQUENCES)[5:])
    with sizes(piece_bytes=100_000):
        table = ow.kmers.count([pipe, tmp_path / "file"], 21, tmp_path / "out")
    assert counts_of(table) == naive.count(SEQUENCES * 2, 21)


@pytest.mark.parametrize("workers", [False, True])
def test_one_program_feeds_more_pipes_than_there_are_threads(tmp_path, workers, request):
    if workers:
        request.getfixturevalue("client")
    threads = None if workers else 1
    pipes = [tmp_path / name for name in "abc"]
    for pipe in pipes:
        os.mkfifo(pipe)
    (tmp_path / "reads").write_bytes(fastq(SEQUENCES) * 50)
    with subprocess.Popen("tee a b < reads > c", shell=True, cwd=tmp_path):
        table = ow.kmers.count(pipes, 21, tmp_path / "out", threads=threads)
    assert counts_of(table) == {kmer: 150 * count for kmer, count in EXPECTED.items()}


@pytest.mark.parametrize("pack", [bytes, bz2.compress])
def test_silent_pipes_do_not_hold_up_a_failure(tmp_path, pack):
    (silent, _), (bad, inlet) = pipes = os.pipe(), os.pipe()
    os.write(inlet, pack(b">r\n" + b"1" * 2000) * 3)
    with sizes(block_bytes=8), pytest.raises(ow.InputError, match="not a letter"):
        ow.kmers.count([f"/dev/fd/{silent}", f"/dev/fd/{bad}"], 21, tmp_path / "out", threads=2)
    for descriptor in (*pipes[0], *pipes[1]):
        os.close(descriptor)


@pytest.mark.parametrize(
    ("name", "message"),
    [("none.fq", "no such file"), ("*.fq", "no file matches"), (".", "is a folder")],
)
def test_missing_inputs(tmp_path, name, message):
    with pytest.raises(ow.InputError, match=message):
        ow.kmers.count(tmp_path / name, 21, tmp_path / "out")
    assert os.listdir(tmp_path) == []


def test_a_name_that_looks_like_a_glob(tmp_path):
    assert counts_of(count_bytes(tmp_path, fasta(SEQUENCES), 21, "lane [1] *.fa")) == EXPECTED


@pytest.mark.parametrize("length", [32, 33, 64, 100])
@pytest.mark.parametrize(("line", "allowed"), [(1, b"-.*~?"), (3, bytes(range(33, 127)))])
def test_lines_as_long_as_the_last_are_still_checked(length, line, allowed):
    first = fastq([dna(length)])
    for at, byte in itertools.product([0, 1, 31, length // 2, length - 1], range(256)):
        lines = [bytearray(text) for text in first.split(b"\n")]
        lines[line][at] = byte
        parser = Parser("reads", FASTQ)
        is_sound = byte in allowed or bytes([byte]).isalpha()
        if not is_sound:
            with pytest.raises(InputError):
                parser.feed(first + b"\n".join(lines))
                parser.finish()
        else:
            parser.feed(first + b"\n".join(lines))
            assert parser.letters[length + 2 : parser.filled].tobytes() == lines[1]
