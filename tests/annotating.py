"""What the tests of annotation share: simulated families, and readers of saved results."""

import gzip
import random
import re

from pyhmmer import easel, plan7

from omicwb.annotate.hmm.hits import Hit, blocks_of
from support import outside

AMINO = easel.Alphabet.amino()


def protein(size, seed):
    return "".join(random.Random(f"protein {seed}").choices("ACDEFGHIKLMNPQRSTVWY", k=size))


DOMAINS = {"alpha": protein(60, "a"), "beta": protein(90, "b"), "gamma": protein(45, "c")}


def write_models(path, domains=DOMAINS, description="A simulated family", cutoff=25):
    with open(path, "wb") as file:
        for number, (name, sequence) in enumerate(domains.items(), 1):
            seed = easel.TextSequence(name=name, sequence=sequence).digitize(AMINO)
            hmm = plan7.Builder(AMINO).build(seed, plan7.Background(AMINO))[0]
            hmm.accession, hmm.description = f"SIM{number}.1", description
            hmm.cutoffs.gathering = cutoff and (cutoff, cutoff)
            hmm.write(file)
    return path


def proteins(count):
    """Protein i holds the domains whose bits are set in i."""
    return {
        f"p{i}": protein(30, i)
        + "".join(x + protein(12, (i, x)) for b, x in enumerate(DOMAINS.values()) if i >> b & 1)
        for i in range(count)
    }


def write_fasta(path, records):
    pairs = records.items() if isinstance(records, dict) else records
    path.write_text("".join(f">{title}\n{sequence}\n" for title, sequence in pairs))
    return path


def saved(name):
    return gzip.decompress(outside(f"annotate/{name}.gz").read_bytes()).decode()


def saved_rows(name):
    return [line.split("\t") for line in saved(name).splitlines()]


def saved_fasta(name):
    records = (record.split("\n", 1) for record in f"\n{saved(name)}".split("\n>")[1:])
    return {title.split()[0]: "".join(sequence.split()) for title, sequence in records}


def hit(accession, start, end, evalue=1e-20, score=80.0, **fields):
    size = end - start + 1
    names = "x", accession, accession, accession, None
    numbers = start, end, evalue, score, evalue, score, 1, size, size, start, end
    return Hit(*names, *numbers, blocks=((1, start, size),))._replace(**fields)


def saved_hits(name):
    """The raw hits of each protein in hmmsearch's text, as a filter gets them."""
    found = {}
    for report in re.split(r"(?m)^Query:", saved(f"raw_hits/{name}.hmmsearch.out"))[1:]:
        model, size = re.match(r"\s*(\S+)\s+\[M=(\d+)", report).groups()
        accession = (re.findall(r"\nAccession: +([^.\s]+)", report) or [model])[0]
        head, *targets = report.split("\n>> ")
        for text in targets:
            target = text.split()[0]
            whole = re.search(rf"(?m)^ +(\S+) +(\S+)(?: +\S+){{6}} +{re.escape(target)}\s", head)
            table, *alignments = text.split("  == domain ")
            rows = [line.split() for line in re.findall(r"(?m)^ +\d+ [!?] .*", table)]
            for row, alignment in zip(rows, alignments, strict=True):
                lines = re.findall(r"(?m)^ *\S+ +[\d-]+ (\S+) +[\d-]+ *$", alignment)
                hmm_from, hmm_to, start, end, *envelope = (
                    int(row[i]) for i in (6, 7, 9, 10, 12, 13)
                )
                scores = map(float, (row[5], row[2], *whole.groups()))
                blocks = blocks_of("".join(lines[::2]), "".join(lines[1::2]), hmm_from, start)
                found.setdefault(target, []).append(
                    Hit(
                        "x",
                        accession,
                        accession,
                        model,
                        None,
                        start,
                        end,
                        *scores,
                        hmm_from,
                        hmm_to,
                        int(size),
                        *envelope,
                        "",
                        row[1] == "!",
                        blocks,
                    )
                )
    return {key: sorted(hits, key=lambda x: (x.model, x.start)) for key, hits in found.items()}
