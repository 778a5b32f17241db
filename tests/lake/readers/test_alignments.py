import gzip

import pysam
import pytest

import naive
import omicwb as ow
from support import cli, counts_of, dna, fasta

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
    with pysam.AlignmentFile(path, mode, header=header, reference_filename=str(reference)) as file:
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
