"""Race Coils and PROSITE against the programs that InterProScan calls, on one thread each.

DATA has `prosite_profiles/*.prf` and `prosite_patterns.dat`. PFTOOLS has `pfsearchV3` and
`ps_scan.pl`. With --schema, the XML from a data folder of InterProScan is validated too.
"""

import re
import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np

import timing

Places = set[tuple[str, str, int, int]]
"""The protein, accession, start and end of each match."""
ROUNDS = 3


def our_places(text: str) -> Places:
    rows = (line.split("\t") for line in text.splitlines())
    return {(row[0], row[4], int(row[6]), int(row[7])) for row in rows}


def ncoils_places(text: str) -> Places:
    records = (record.split("\n", 1) for record in text.split(">")[1:])
    return {
        (title.split()[0], "Coil", run.start() + 1, run.end())
        for title, lines in records
        for run in re.finditer("x+", "".join(lines.split()))
    }


def ps_scan_places(text: str) -> Places:
    rows = (line.split("\t") for line in text.splitlines())
    return {(row[0], row[2], int(row[3]), int(row[4])) for row in rows}


def pfsearch_places(text: str) -> Places:
    rows = map(str.split, text.splitlines())
    return {(row[3], row[0].split("|")[0], int(row[4]), int(row[5])) for row in rows}


def race(name: str, ours: str, peer: str, read: Callable[[str], Places], folder: Path) -> None:
    """Run the two commands in turns. Print their median times, and how their matches differ."""
    timing.shell(ours, folder)  # which builds the index
    times, texts = np.zeros((ROUNDS, 2, 2)), ["", ""]
    for turn in range(ROUNDS):
        for side, command in enumerate([ours, peer]):
            start = timing.clocks()
            texts[side] = timing.shell(command, folder)
            times[turn, side] = timing.clocks() - start
    (wall, cpu), (peer_wall, peer_cpu) = np.median(times, axis=0)
    found, expected = our_places(texts[0]), read(texts[1])
    print(
        f"{name}: {wall:.2f} s ({cpu:.2f} of CPU) against {peer_wall:.2f} s ({peer_cpu:.2f}),"
        f" {peer_cpu / cpu:.1f}x in CPU; {len(found & expected):,} matches in common,"
        f" {len(found - expected)} only ours, {len(expected - found)} only theirs"
    )


def validate(schema: Path, path: Path) -> None:
    from lxml import etree

    etree.XMLSchema(file=str(schema)).assertValid(etree.parse(path))
    print(f"{path.name} is valid")


def main() -> None:
    parser = timing.parser(__doc__)
    for name in "proteins", "data", "pftools":
        parser.add_argument(name, type=timing.absolute)
    parser.add_argument("--matrix", default="/usr/share/ncoils/new.mat", type=timing.absolute)
    parser.add_argument("--schema", nargs=2, metavar=("XSD", "DATA"), type=timing.absolute)
    parser.add_argument("--only", choices=["coils", "prosite-patterns", "prosite-profiles"])
    given = parser.parse_args()
    proteins, data, tools, matrix = (
        shlex.quote(str(path)) for path in (given.proteins, given.data, given.pftools, given.matrix)
    )
    ps_scan = f"perl {tools}/ps_scan.pl -s -r -o gff -d {data}/prosite_patterns.dat {proteins}"
    pfsearch = f"{tools}/pfsearchV3 -f -o 7 -t 1 $profile {proteins}"
    each_profile = f"for profile in {data}/prosite_profiles/*.prf; do {pfsearch}; done"
    for name, library, peer, read in [
        ("coils", matrix, f"ncoils -f < {proteins}", ncoils_places),
        ("prosite-patterns", data, ps_scan, ps_scan_places),
        ("prosite-profiles", data, each_profile, pfsearch_places),
    ]:
        ours = f"{timing.OMICWB} annotate {proteins} -l {name}={library} --format tsv"
        if given.only in (None, name):
            race(name, f"{ours} --no-lookup --threads 1", peer, read, given.folder)
    if given.schema:
        schema, libraries = given.schema
        output = given.folder / "matches.xml"
        timing.omicwb("annotate", given.proteins, "--data", libraries, "-o", output, "--force")
        validate(schema, output)


if __name__ == "__main__":
    main()
