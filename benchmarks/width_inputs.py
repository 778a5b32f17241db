"""The simulated inputs of width.py. Their seeds and shapes are those of no other benchmark.

Each recipe takes a scale: 1 for the large input, and a 400th for the small one.
"""

import contextlib
import gzip
import shutil
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import xarray as xr
from pyhmmer import easel, plan7

import lake_inputs
import omicwb as ow
import streams
from genomes import write_genome
from inputs import BASES
from timing import shell

K = 25
SCALES = {"small": 1 / 400, "large": 1}
RESIDUES = np.frombuffer(b"ACDEFGHIKLMNPQRSTVWY", np.uint8)


def _mutated(chance: np.random.Generator, text: np.ndarray, rate: float, letters=BASES):
    text, places = text.copy(), chance.integers(0, text.size, int(text.size * rate))
    text.flat[places] = chance.choice(letters, len(places))
    return text


def _reads(chance: np.random.Generator, genome: np.ndarray, bases: float, skew: float) -> bytes:
    """Trimmed to between 90 and 251 bases. With a skew above 1, the genome's start is deepest."""
    count = int(bases / 170)
    starts = ((len(genome) - 251) * chance.random(count) ** skew).astype(int)
    windows = np.lib.stride_tricks.sliding_window_view(genome, 251)
    reads, sizes = _mutated(chance, windows[starts], 0.004), chance.integers(90, 252, count)
    return b"".join(
        b"@simulated.%d\n%s\n+\n%s\n" % (at, read[:size].tobytes(), b"F" * size)
        for at, (read, size) in enumerate(zip(reads, sizes.tolist(), strict=True))
    )


def kmers(scale: float, chance: np.random.Generator) -> None:
    genome = chance.choice(BASES, int(9e6 * scale))
    Path("a.fq").write_bytes(reads := _reads(chance, genome, 130e6 * scale, 3))
    Path("b.fq").write_bytes(_reads(chance, genome[len(genome) // 3 :], 50e6 * scale, 1))
    Path("c.fq.gz").write_bytes(gzip.compress(_reads(chance, genome, 40e6 * scale, 2), 1))
    Path("d.fq").write_bytes(_reads(chance, genome, 15e6 * scale, 1))
    Path("samples").mkdir()
    for at in range(14):  # strains of two species, of unequal sizes
        part = genome[at % 2 * len(genome) // 2 :][: len(genome) // (4 + at)]
        Path(f"samples/s{at}.fa").write_bytes(b">s\n%s\n" % _mutated(chance, part, 0.003).tobytes())
    ow.kmers.count_samples("samples/*", K, "all.set", by="name", progress=False)
    for name in "ab":
        table = ow.kmers.count(f"{name}.fq", K, f"{name}.kmers", progress=False)
        if shutil.which("kmc"):
            shell(f"kmc -k{K} -ci1 -cs65535 -m2 -r {name}.fq {name} .")
    table.where(2).save("solid.kmers", progress=False).dump("solid.txt", progress=False)
    lines = reads.split(b"\n")[1::4]
    picks = chance.integers(0, [len(lines), 90 - K], (int(1.5e6 * scale), 2)).tolist()
    Path("asked.txt").write_bytes(b"".join(lines[i][at : at + K] + b"\n" for i, at in picks))
    if shutil.which("jellyfish"):
        shell(f"sed 's/^/>\\n/' asked.txt > asked.fa; jellyfish count -C -m{K} -s30M -o a.jf a.fq")


def taxa(scale: float, chance: np.random.Generator) -> None:
    """A database of the strains that `kmers` made."""
    tree = {1: (1, "no rank"), 2: (1, "species"), 3: (1, "species")}
    tree |= {10 + at: (2 + at % 2, "strain") for at in range(14)}
    Path("taxonomy").mkdir()
    with open("taxonomy/nodes.dmp", "w") as nodes, open("taxonomy/names.dmp", "w") as names:
        for taxon, (parent, rank) in tree.items():
            nodes.write(f"{taxon}\t|\t{parent}\t|\t{rank}\t|\n")
            names.write(f"{taxon}\t|\tTaxon {taxon}\t|\t\t|\tscientific name\t|\n")
    Path("taxa.map").write_text("".join(f"s{at}.fa\t{10 + at}\n" for at in range(14)))
    ow.kmers.library("samples/*.fa", "taxonomy", "taxa.db", map="taxa.map", progress=False)


def spectrum(scale: float, chance: np.random.Generator) -> None:
    """Even and deep enough for `profile`."""
    genome = chance.choice(BASES, 20_000 + int(2e6 * scale))
    Path("deep.fq").write_bytes(_reads(chance, genome, 45 * len(genome), 1))
    Path("deep.fa").write_bytes(b">s\n%s\n" % _mutated(chance, genome, 0.0002).tobytes())
    ow.kmers.count("deep.fq", K, "deep.kmers", progress=False)
    Path("deep.fq").unlink()


def proteins(scale: float, chance: np.random.Generator) -> None:
    """Families of 30 to 600 residues, a few of which most of the proteins have."""
    amino = easel.Alphabet.amino()
    sizes = np.geomspace(30, 600, 3 + int(37 * scale)).astype(int)
    families = [chance.choice(RESIDUES, size) for size in chance.permutation(sizes)]
    with open("families.hmm", "wb") as file:
        for at, family in enumerate(families):
            seed = easel.TextSequence(name=f"family{at}", sequence=family.tobytes().decode())
            hmm = plan7.Builder(amino).build(seed.digitize(amino), plan7.Background(amino))[0]
            hmm.cutoffs.gathering = 25, 25
            hmm.write(file)
    with open("proteins.faa", "wb") as file:
        for at in range(int(4000 * scale)):
            parts = [chance.choice(RESIDUES, 20 + int(chance.lognormal(5.2, 0.8)))]
            if at % 8 == 0:
                family = families[int(len(families) * chance.random() ** 3)]
                parts.append(_mutated(chance, family, 0.5, RESIDUES))
            file.write(b">p%d\n%s\n" % (at, np.concatenate(parts).tobytes()))


def genome(scale: float, chance: np.random.Generator) -> None:
    """genome.fna and genome.gff, with one of the examples' domains in every fourth gene."""
    write_genome(int(chance.integers(1 << 30)), Path("genome"), 100 + int(4000 * scale))


def tables(scale: float, chance: np.random.Generator) -> None:
    """A wide table of expression, and a long one of reads whose taxa are skewed."""
    samples = ", ".join(f"hash(range, {x}) % 99991 / 100 AS sample_{x}" for x in range(300))
    duckdb.execute(
        f"""COPY (SELECT 'gene' || range AS gene, {samples} FROM range({int(12_000 * scale)}))
        TO 'wide.csv'"""
    )
    Path("long").mkdir()
    duckdb.execute(
        f"""COPY (SELECT range AS id, 'taxon ' || (50000 * pow(hash(range) / 2 ** 64, 6))::INT
        AS taxon, (hash(range, 1) % 37)::INT AS site, hash(range, 2) % 9973 / 7 AS score
        FROM range({int(5e6 * scale)})) TO 'long/0.parquet'"""
    )
    duckdb.execute(
        "COPY (SELECT * REPLACE (round(score, 3) AS score) FROM 'long/0.parquet') TO 'long.csv'"
    )
    lake = ow.Lake("lake")
    lake.save("long/0.parquet", "project.long")
    lake.save("wide.csv", "project.wide")
    for at in range(int(300 * scale)):
        lake.save({"n": [at]}, f"project.t{at}")
    shape = int(1460 * scale), 61, 97
    data = {
        x: (("day", "lat", "lon"), chance.gamma(2, 9, shape).round(1)) for x in ("heat", "rain")
    }
    xr.Dataset(data).astype("f4").to_netcdf("grid.nc")
    ow.polystore.arrays.save(lake, "grid.nc", "project.grid", progress=False)
    streams.sfl(Path(), int(200_000 * scale)).rename("cruise.sfl")
    ow.polystore.streams.Stream(lake, "cruise.flow").load("cruise.sfl")


def texts(scale: float, chance: np.random.Generator) -> None:
    """Reports of very unequal lengths, whose words follow Zipf's law."""
    words = np.array(lake_inputs.symbol(np.arange(60_000)).to_pylist())
    words[[20, 300]] = "bloom", "front"
    Path("reports").mkdir()
    for at in range(2 + int(300 * scale)):
        ranks = len(words) ** chance.random(500 + int(chance.lognormal(8, 1.2)))
        Path(f"reports/{at}.txt").write_text(" ".join(words[ranks.astype(int)]))
    ow.polystore.text.load("lake", "reports", "text.reports", progress=False)


def genes(scale: float, chance: np.random.Generator) -> None:
    lake, count = ow.Lake("lake"), int(60_000 * scale)
    rows = {"uniprot-idmapping": 2_500_000, "string-links": 1_700_000, "hpa": 700_000}
    for (loader, size), name in zip(rows.items(), ("ids", "links", "hpa"), strict=True):
        lake_inputs.get(Path("drafts"), loader, int(size * scale)).rename(f"{name}.gz")
        lake.load(loader, f"{name}.gz", name=name, version="1", taxon=9606, progress=False)
    go = lake_inputs.go_files(Path("drafts"), 100 + int(25_000 * scale), int(450_000 * scale))
    Path("drafts/genome.fa").write_bytes(
        b">chr1\n%s\n" % chance.choice(BASES, int(30e6 * scale)).tobytes()
    )
    for loader, path in zip(("obo", "gaf", "genome"), (*go, "drafts/genome.fa"), strict=True):
        lake.load(loader, path, name=loader, version="1", taxon=9606, progress=False)
    shutil.rmtree("drafts")
    duckdb.execute(
        """COPY (SELECT * FROM read_csv('ids.gz', delim='\t', header=false, quote='',
        all_varchar=true, names=['accession', 'kind', 'id'])) TO 'ids.parquet';
        COPY (SELECT protein1[6:] a, protein2[6:] b, combined_score FROM read_csv('links.gz',
        delim=' ') WHERE protein1 < protein2) TO 'links.parquet';
        COPY (FROM read_csv('hpa.gz')) TO 'hpa.parquet'"""
    )
    lists = {
        "accessions": lake_inputs.accession(chance.permutation(int(80_000 * scale))[:count]),
        "proteins": lake_inputs.ensembl("P", chance.permutation(19_000)[: 20 + count // 100]),
        "symbols": lake_inputs.symbol(chance.permutation(19_000)[: 200 + count // 30]),
    }
    for name, ids in lists.items():
        Path(f"{name}.txt").write_text("\n".join(ids.to_pylist()))
    places = chance.integers(100, int(29e6 * scale), count // 3)
    Path("places.txt").write_text("\n".join(f"1:{x}" for x in places))
    for name in "peaks", "genes":
        starts = chance.integers(0, int(125e6 * scale), int(1e6 * scale))
        ends = starts + chance.integers(1, 2000, len(starts))
        chromosomes = chance.integers(1, 25, len(starts))
        np.savetxt(f"{name}.bed", np.column_stack([chromosomes, starts, ends]), "%d", "\t")
    ranked = lake_inputs.symbol(np.arange(15_000)).to_pylist()
    Path("genes.rnk").write_text("".join(f"{x}\t{chance.normal():.5f}\n" for x in ranked))
    with open("sets.gmt", "w") as sets:
        for number, size in enumerate(chance.integers(15, 300, 10 + int(2000 * scale))):
            members = [ranked[at] for at in chance.choice(len(ranked), size, replace=False)]
            print(f"set{number}", "simulated", *members, sep="\t", file=sets)


RECIPES: list[Callable[[float, np.random.Generator], None]] = [
    kmers,
    proteins,
    tables,
    texts,
    genes,
    spectrum,
    genome,
    taxa,
]


def get(folder: Path, size: str) -> Path:
    if not (folder / size).exists():
        shutil.rmtree(draft := folder / f"unfinished-{size}", ignore_errors=True)
        (draft / "lake").mkdir(parents=True)
        with contextlib.chdir(draft):
            for seed, recipe in enumerate(RECIPES, 8101):
                print(f"Simulating {size} {recipe.__name__}", flush=True)
                recipe(SCALES[size], np.random.default_rng(seed))
        draft.rename(folder / size)
    return folder / size
