"""FASTA, FASTQ, BAM, compressed streams, KFF and dumps, each beside a plain reader."""

import bz2
import gzip
import io
import lzma
import re
import struct

import pysam

import naive
from fuzzing import outcome, source_of, target
from omicwb.kernels import rules
from omicwb.kmers.formats import kmer_lists as queries
from omicwb.kmers.formats.dumps import Dump
from omicwb.kmers.formats.kff import Decoder
from omicwb.kmers.model.spec import Spec
from omicwb.lake.readers.sequences import blocks, ranges
from omicwb.lake.readers.sequences.reader import Reader, ReadOptions
from omicwb.lake.readers.sequences.records import read_records
from omicwb.lake.readers.sequences.sources import Piece, byte_ranges
from support import fasta, fastq, reads

KMER = "ACGTTGCAAGGCTTAACCGGA"
FASTA = f">a b\n{KMER * 2}\nacgn-*\r\n\n>empty\n>c\n{KMER}".encode()
FASTQ = f"@a b\n{KMER * 2}\n+\n{'@+I' * 14}\n@c\nAC\nGT\n+c\n@I\n+5\r\n@d\n\n+\n\n".encode()
CODECS = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": blocks.zstd}


def plain_records(data):
    """Titles, sequences and qualities. Raises ValueError for what is neither format."""
    lines, records = iter(re.split(rb"[\r\n]", data)), []
    gap = b" \t\v\f\xef\xbb\xbf"
    is_fastq = data.lstrip(gap + b"\r\n")[:1] == b"@"
    for line in lines:
        if line.lstrip(gap)[:1] == (b"@" if is_fastq else b">"):
            records.append([line.lstrip(gap)[1:], b"", b""])
            while is_fastq and not (line := next(lines, b"+!").lstrip()).startswith(b"+"):
                records[-1][1] += b"".join(line.split())
            while len(records[-1][2]) < len(records[-1][1]) * is_fastq:
                records[-1][2] += next(lines, b"\0").rstrip()
        elif line.strip(gap):
            if is_fastq or not records:
                raise ValueError(line)
            records[-1][1] += b"".join(line.split())
    for _, letters, scores in records:
        if not re.fullmatch(rb"[A-Za-z*.~?-]*", letters) or not re.fullmatch(rb"[!-~]*", scores):
            raise ValueError(letters)
        if len(scores) != len(letters) * is_fastq:
            raise ValueError(scores)
    return records


def _letters(pieces, options):
    return b"".join(bytes(x[:size]) for piece in pieces for x, size in Reader(piece, options))


# A line of 32 bytes or more that is as long as the one before has a quick way.
EVEN = [
    *(fasta(reads(2, 4 * width), width) for width in (32, 60)),
    *(fastq(reads(4, length)) for length in (33, 100)),
    fastq(reads(2, 120), 40).replace(b"\n", b"\r\n"),
]


@target(FASTA, FASTQ, *EVEN)
def sequences(data, path):
    if blocks.codec_of(data) or data.startswith((b"BAM", b"CRAM")):
        return
    source, size = source_of(path), (3 + len(data) // 20, 150, 4096, 4096)[sum(data) % 4]
    options = ReadOptions(block_size=size)
    letters = outcome(_letters, [Piece(source)], options)
    if data[:1] in (b">", b"@"):
        try:
            cut = _letters(byte_ranges(Piece(source, marker=data[0]), 3), options)
        except ranges.Unsplittable:
            cut = letters
        assert letters is None or cut == letters
    found = []
    for batch in read_records(source, options, size):
        scores = batch.qualities.to_pylist() if batch.qualities else [b""] * len(batch)
        columns = batch.titles.to_pylist(), batch.sequences.to_pylist(), scores
        found += map(list, zip(*columns, strict=True))
        assert len(batch.ids()) == len(batch.descriptions())
    assert found == plain_records(data)
    assert letters == b"".join(b"\n" + x[1] for x in found)
    if data[:1] == b"@":
        kept = (bytes(x if q >= 53 else 42 for x, q in zip(*r[1:], strict=True)) for r in found)
        options = ReadOptions(min_quality=20, block_size=size, encoding="33")
        masked = _letters([Piece(source)], options)
        assert masked == b"".join(b"\n" + x for x in kept)


@target(*(x.compress(FASTA) + x.compress(b"AC\n") for x in CODECS.values()), naive.bgzf(FASTQ, 50))
def compressed(data, path):
    with blocks.open_blocks(source_of(path)) as stream:
        text = blocks.take(stream, 1 << 20)
    is_padded = re.search(rb"\0(\Z|BZh|\xfd7z|\x28\xb5)", data)  # which only gzip's module takes
    if (codec := blocks.codec_of(data)) and len(text) < 1 << 20:
        assert (is_padded and codec != "gzip") or text == CODECS[codec].decompress(data)
    outcome(_letters, [Piece(source_of(path))], ReadOptions())


def _pairs(batches):
    lines = b"".join(bytes(rows.to_text()) for rows in batches if len(rows)).decode().split()
    return list(zip(lines[::2], map(int, lines[1::2]), strict=True))


def _plain_kff(data):
    file, pairs = io.BytesIO(data[12 + int.from_bytes(data[8:12]) :]), []
    bases = {data[5] >> shift & 3: x for x, shift in zip("ACGT", (6, 4, 2, 0), strict=True)}

    def number(bits):
        return int.from_bytes(file.read(-(-bits // 8)))

    def letters(count):
        packed = number(2 * count)
        return "".join(bases[packed >> 2 * at & 3] for at in reversed(range(count)))

    while (kind := file.read(1)) != b"K":
        if kind == b"v":
            names = (b"".join(iter(lambda: file.read(1), b"\0")) for _ in range(number(64)))
            scope = {name: number(64) for name in names}
        elif kind == b"i":
            file.read(9 * number(64) + 8)
        else:
            k, most = scope[b"k"], scope[b"max"]
            minimizer = letters(scope[b"m"] if kind == b"m" else 0)
            for _ in range(number(64)):
                count = number((most - 1).bit_length()) if most > 1 else 1
                at = number(min((k + most - 2).bit_length(), 64)) if kind == b"m" else 0
                text = letters(count + k - 1 - len(minimizer))
                text = text[:at] + minimizer + text[at:]
                for start in range(count):
                    size = scope[b"data_size"]
                    pairs.append((text[start : start + k], number(8 * size) if size else 1))
    return [(min(x, naive.reverse_complement(x)) if data[7] else x, n) for x, n in pairs if n]


def _kff(section, **values):
    names = b"".join(x.encode() + struct.pack(">xQ", y) for x, y in values.items())
    return b"KFF\1\0\x1e\1\1\0\0\0\0v" + len(values).to_bytes(8) + names + section + b"KFF"


@target(
    _kff(b"r" + (2).to_bytes(8) + b"\1kmers\7\2other\1", k=21, max=1, data_size=1),
    _kff(b"m\x9c" + (1).to_bytes(8) + b"\3\5basesa1b2c3", k=21, m=4, max=9, data_size=2),
)
def kff(data, path):
    size = (1, 7, 4096)[len(data) % 3]
    decoder = Decoder("input", (data[at : at + size] for at in range(0, len(data), size)))
    if decoder.k == 21:  # other widths would each be compiled
        found = _pairs(decoder.rows(Spec.checked(21, "dna", decoder.canonical)))
        assert [x for x in found if x[1]] == _plain_kff(data)


@target(
    f"{KMER} 3\n{KMER[::-1]}\t12\r\n\n{KMER.lower()} 1",
    f'kmer,count\n"{KMER}",3\n# note\n{KMER[::-1]},9\n',
    f">3\n{KMER}\n>41\n{KMER[::-1]}\n",
)
def dumps(data, path):
    if blocks.codec_of(data) or not (dump := Dump.of(source_of(path), data, "dna")) or dump.k != 21:
        return
    spec, size = Spec.checked(21, "dna", False), (5, 41, 4096)[len(data) % 3]
    found = _pairs(dump.rows(spec, rules.AS_WRITTEN, size, 0, None))
    text = re.sub(rb"(?m)^[\t ,;\"]*#.*", b"", data[dump.start :].replace(b"\r", b"\n"))
    words = re.findall(r'[^\s,;">]+', text.decode().upper().replace("U", "T"))
    kmers, counts = words[dump.fasta :: 2], map(int, words[not dump.fasta :: 2])
    assert [x for x in found if x[1]] == [x for x in zip(kmers, counts, strict=True) if x[1]]


def _as_sequenced(flag, name, letters, scores):
    if flag & 16:
        letters = letters.translate(str.maketrans("ACMGRSVTWYHKDB", "TGKCYSBAWRDMHV"))[::-1]
        scores = scores and scores[::-1]
    title = name + [b"", b"/1", b"/2", b""][flag >> 6 & 3]
    return [(title, letters.encode(), scores)] if letters and not flag & 0x900 else []


def _same_reads(path, expected):
    found = []
    for batch in read_records(source_of(path)):
        scores = batch.qualities.to_pylist() if batch.qualities else [None] * len(batch)
        found += zip(batch.titles.to_pylist(), batch.sequences.to_pylist(), scores, strict=True)
    expected = [x for read in expected() for x in _as_sequenced(*read)]
    is_scored = expected and expected[0][2]
    assert found == [(*x[:2], x[2] if is_scored else None) for x in expected]


def bam_record(flag, name, bases, scores):
    head = struct.pack("<iiBBHHHiiii", -1, -1, len(name) + 1, 0, 0, 0, flag, len(scores), -1, -1, 0)
    return len(body := head + name + b"\0" + bases + scores).to_bytes(4, "little") + body


def _plain_bam(data):
    while data:
        size, name, cigar, flag, count = struct.unpack_from("<i8xB3xHHi", data)
        start = 36 + name + 4 * cigar
        end = start + (count + 1) // 2
        letters = "".join("=ACMGRSVTWYHKDBN"[int(x, 16)] for x in data[start:end].hex()[:count])
        scores = data[end : end + count]
        scores = None if scores[:1] == b"\xff" else bytes((x + 33) % 256 for x in scores)
        yield flag, data[36 : 36 + name].split(b"\0")[0], letters, scores
        data = data[4 + size :]


@target(
    bam_record(0x55, b"a", b"\x12\x48\xf0", b"\0\1\2\x28\x5d") + bam_record(4, b"b", b"A", b"()"),
    bam_record(0x104, b"a", b"\x12", b"\1\2") + bam_record(0x84, b"c d", b"\x35", b"\xff\xff"),
)
def bam(data, path):
    path.write_bytes(naive.bgzf(b"BAM\1" + bytes(8) + data))
    _same_reads(path, lambda: _plain_bam(data))


@target("85 a ACGTN !#+I~\n4 b GA ()\n260 c AC II\n", "132 a ACMR *\n4 b T *\n")
def cram(data, path):
    """Reads that need no reference, so that htslib looks for none."""
    rows = re.findall(r"(\d{1,4}) ([!-~]{1,99}) ([ACGTNMRK]+) ([!-~]+)", data.decode("latin-1"))
    reads = [(int(x[0]) | 4, *x[1:]) for x in rows if x[3] == "*" or len(x[2]) == len(x[3])]
    with pysam.AlignmentFile(path, "wc", text="@HD\tVN:1.6\n", add_sq_text=False) as file:
        for flag, name, letters, scores in reads:
            read = pysam.AlignedSegment()
            read.flag, read.query_name, read.query_sequence = flag % 4096, name, letters
            read.query_qualities = None if scores == "*" else pysam.qualitystring_to_array(scores)
            file.write(read)
    _same_reads(
        path, lambda: [(a, b.encode(), c, None if d == "*" else d.encode()) for a, b, c, d in reads]
    )


@target(f"{KMER}\n{KMER.lower()}\n", f'Hits\nkmer,count\n"{KMER}",3\n# a\n>b\n{KMER[::-1]},9\n')
def kmer_lists(data, path):
    """No k-mer that has a line of its own is passed over, and none is made up."""
    if not blocks.codec_of(data):
        batches = queries._read_list(Spec.checked(21, "dna", False), source_of(path))
        found = [bytes(x[:21]) for lines in batches for x in lines]
        assert all(x in data for x in found)
        assert set(re.findall(rb"(?m)^[ACGT]{21}$", data)) <= set(found)
