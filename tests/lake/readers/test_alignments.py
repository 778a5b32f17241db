import gzip
import random

import pysam
import pytest

import naive
import omicwb as ow
from omicwb.lake.readers.sequences import ranges
from omicwb.lake.readers.sequences.reader import Reader, ReadOptions
from omicwb.lake.readers.sequences.sources import Piece, find_sources
from support import cli, counts_of, dna, fasta, sizes

GENOME = dna(4000)
READS = [GENOME[at : at + 80] for at in range(0, 3900, 13)]
QUALITY = "I" * 60 + "#" * 20


@pytest.fixture(params=["bam", "cram"])
def aligned(request, tmp_path):
    """Every other read maps to the reverse strand; all have extra alignments; one is unmapped."""
    (reference := tmp_path / "genome.fa").write_bytes(fasta([GENOME]))
    lines = []
    for i, read in enumerate(READS):
        step = -1 if i % 2 else 1
        for extra in 0, 0x100, 0x800:
            flag = extra | 16 * (step < 0)
            lines.append(
                f"r{i}\t{flag}\tr0\t{13 * i + 1}\t60\t80M\t*\t0\t0\t{read}\t{QUALITY[::step]}"
            )
    lines.append(f"u\t4\t*\t0\t0\t*\t*\t0\t0\t{dna(80, 9)}\t{QUALITY}")
    path, mode = tmp_path / "reads", "w" + request.param[0]
    header = {"SQ": [{"SN": "r0", "LN": len(GENOME)}]}
    options = {"format_options": [b"seqs_per_slice=100"]} if request.param == "cram" else {}
    with pysam.AlignmentFile(
        path, mode, header=header, reference_filename=str(reference), **options
    ) as file:
        for line in lines:
            file.write(pysam.AlignedSegment.fromstring(line, file.header))
    return path, reference.rename(tmp_path / "moved.fa")


def as_sequenced(length=80):
    originals = [naive.reverse_complement(read) if i % 2 else read for i, read in enumerate(READS)]
    return naive.count([read[:length] for read in [*originals, dna(80, 9)]], 21, canonical=False)


@pytest.mark.parametrize(("min_quality", "length"), [(0, 80), (20, 60)])
def test_each_read_once_in_its_original_orientation(aligned, min_quality, length):
    path, reference = aligned
    table = ow.kmers.count(path, 21, canonical=False, reference=reference, min_quality=min_quality)
    assert counts_of(table) == as_sequenced(length)


def test_from_stdin(aligned, tmp_path):
    path, reference = aligned
    out = tmp_path / "out"
    cli(
        "kmers",
        "count",
        "-",
        "-k21",
        "--no-canonical",
        "--reference",
        reference,
        "-o",
        out,
        input=path.read_bytes(),
    )
    assert counts_of(ow.kmers.open(out)) == as_sequenced()


@pytest.mark.parametrize(
    ("aligned", "where"),
    [("bam", "middle"), ("cram", "middle"), ("cram", "end marker")],
    indirect=["aligned"],
)
def test_a_cut_file(aligned, tmp_path, where):
    path, reference = aligned
    data = path.read_bytes()
    marker = 38 if data.startswith(b"CRAM") else 28
    path.write_bytes(data[: len(data) * 2 // 3] if where == "middle" else data[:-marker])
    with pytest.raises(ow.InputError, match=r"reads.*cut short"):
        ow.kmers.count(path, 21, tmp_path / "out", reference=reference)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("aligned", ["cram"], indirect=True)
def test_cram_without_its_reference(aligned, monkeypatch, tmp_path):
    monkeypatch.setenv("REF_PATH", str(tmp_path / "nowhere"))  # so that htslib asks no server
    with pytest.raises(ow.InputError, match="--reference"):
        ow.kmers.count(aligned[0], 21)


@pytest.mark.parametrize("aligned", ["bam"], indirect=True)
def test_bam_with_no_end_marker_is_counted_with_a_warning(aligned, caplog):
    path, _ = aligned
    whole = ow.kmers.count(path, 21).stats()
    assert not caplog.text
    data = gzip.decompress(path.read_bytes())
    path.write_bytes(
        naive.bgzf(data[:-65000], end_marker=False) + naive.bgzf(data[-65000:], end_marker=False)
    )
    assert ow.kmers.count(path, 21).stats() == whole
    assert "no BGZF end marker" in caplog.text


def letters_of(piece, **options):
    chunks = Reader(piece, ReadOptions(**options))
    return b"".join(letters[:size].tobytes() for letters, size in chunks)


@pytest.mark.parametrize("min_quality", [0, 20])
def test_pieces_hold_each_read_once(aligned, min_quality):
    path, reference = aligned
    if not path.read_bytes().startswith(b"CRAM"):  # with blocks that end inside records
        path.write_bytes(naive.bgzf(gzip.decompress(path.read_bytes()), 1000))
    [source] = find_sources(path)
    options = {"reference": str(reference), "min_quality": min_quality}
    texts = [
        letters_of(piece, **options) for [piece] in ranges.share_out([source], source.size // 3)
    ]
    assert sum(map(bool, texts)) >= 3
    assert b"".join(texts) == letters_of(Piece(source), **options)


def test_damage_in_one_piece_fails_the_count(aligned):
    path, reference = aligned
    data = bytearray(path.read_bytes())
    at = len(data) * 2 // 3
    data[at : at + 200] = bytes(200)
    path.write_bytes(data)
    with sizes(piece_bytes=len(data) // 2), pytest.raises(ow.InputError, match=r"damaged|corrupt"):
        ow.kmers.count(path, 21, reference=reference)


def by_htslib(path):
    try:
        with pysam.AlignmentFile(path, check_sq=False) as file:
            reads = [x for x in file.fetch(until_eof=True) if not x.flag & 0x900]
    except (OSError, ValueError):
        return None
    complement = str.maketrans("ACMGRSVTWYHKDB", "TGKCYSBAWRDMHV")
    text = "".join(
        "\n" + (x.query_sequence.translate(complement)[::-1] if x.is_reverse else x.query_sequence)
        for x in reads
        if x.query_sequence
    )
    return None if "=" in text else text.encode()


@pytest.mark.parametrize("aligned", ["bam"], indirect=True)
def test_bam_is_refused_just_when_htslib_refuses_it(aligned):
    path, _ = aligned
    sound, chance = gzip.decompress(path.read_bytes()), random.Random(1)
    first = sound.index(b"r0\0", sound.index(b"r0\0") + 1) - 36
    record_bytes = 4 + int.from_bytes(sound[first : first + 4], "little")
    refused = 0
    for _ in range(400):
        data = bytearray(sound[: first + 4 * record_bytes])
        at = first + chance.randrange(4) * record_bytes + chance.randrange(48)
        data[at] = chance.choice([0, 1, 255, data[at] ^ 1, data[at] ^ 16])
        path.write_bytes(naive.bgzf(bytes(data)))
        try:
            found = letters_of(Piece(find_sources(path)[0]))
        except ow.InputError:
            found, refused = None, refused + 1
        assert found == by_htslib(path)
    assert 50 < refused < 350
