"""Slow, plain versions of what the package does. They follow the docs, and share no code."""

import re
import struct
import zlib
from collections import Counter

LETTERS = {"dna": "ACGT", "protein": "ABCDEFGHIJKLMNOPQRSTUVWXYZ"}
BITS = {"dna": 2, "protein": 5}


def reverse_complement(text):
    return text.translate(str.maketrans("ACGT", "TGCA"))[::-1]


def count(sequences, k, alphabet="dna", canonical=None):
    canonical = alphabet == "dna" if canonical is None else canonical
    counts = Counter()
    for sequence in sequences:
        text = "".join(sequence.split()).upper()
        if alphabet == "dna":
            runs = re.findall("[ACGT]+", text.replace("U", "T"))
        else:
            runs = re.findall("[A-WYZ]+", text)
        for run in runs:
            kmers = (run[at : at + k] for at in range(len(run) - k + 1))
            counts.update(min(x, reverse_complement(x)) if canonical else x for x in kmers)
    return dict(counts)


def sequences_of(data):
    """The sequences of valid FASTA or FASTQ bytes."""
    lines = iter(data.decode("utf-8-sig", "replace").splitlines())
    sequences = []
    for line in lines:
        if line.startswith(">"):
            sequences.append("")
        elif line.startswith("@"):
            sequence = "".join(iter(lambda: re.sub(r"^\+.*", "+", next(lines)), "+"))
            quality = ""
            while len(quality) < len(sequence):
                quality += next(lines)
            sequences.append(sequence)
        elif line.strip():
            sequences[-1] += line
    return sequences


def pack(kmer, alphabet="dna"):
    value = 0
    for letter in kmer:
        value = value << BITS[alphabet] | LETTERS[alphabet].index(letter)
    return value


def minimizer_length(k, alphabet):
    return min(k, 15, 6 + k // 4) if alphabet == "dna" else min(k, 6, 3 + k // 4)


def place(kmer, alphabet="dna", canonical=True):
    m = minimizer_length(len(kmer), alphabet)
    mmers = [kmer[at : at + m] for at in range(len(kmer) - m + 1)]
    if canonical:
        mmers = [min(mmer, reverse_complement(mmer)) for mmer in mmers]
    least = min((pack(mmer, alphabet) ^ 0xA5C3965A) * 0x9E3779B1 % 2**32 for mmer in mmers)
    high = (least ^ least >> 15) * 0x85EBCA6B % 2**32
    value, mixed = pack(kmer, alphabet), 0
    for word in range(-(-BITS[alphabet] * len(kmer) // 64)):
        mixed = (mixed ^ value >> 64 * word) * 0xBF58476D1CE4E5B9 % 2**64
        mixed ^= mixed >> 31
    return high << 32 | mixed * 0x94D049BB133111EB % 2**64 >> 32


def bgzf(data, block=0xFF00, end_marker=True):
    chunks = [data[at : at + block] for at in range(0, len(data), block)] + [b""] * end_marker
    members = []
    for chunk in chunks:
        body = zlib.compress(chunk, 1, -15)
        header = b"\x1f\x8b\x08\x04\0\0\0\0\0\xff\x06\0BC\x02\0" + struct.pack("<H", len(body) + 25)
        members.append(header + body + struct.pack("<II", zlib.crc32(chunk), len(chunk)))
    return b"".join(members)


def sketch(counts, scaled, alphabet="dna"):
    """The counts that a sketch keeps."""
    hashes = {kmer: place(kmer, alphabet, False) % 2**32 for kmer in counts}
    return {x: n for x, n in counts.items() if scaled == 1 or 0 < hashes[x] < 2**32 // scaled}
