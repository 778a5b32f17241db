"""Search proteins with HMMER2 models, through HMMER2 itself.

HMMER3 can read these models, but aligns them locally, and so gives other domains and scores.
"""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.hits import Hit
from omicwb.annotate.hmm.library import Searchable
from omicwb.annotate.hmm.truncation import check_whole
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake.scratch import checksummed
from omicwb.lake.scratch.temporary import scratch_folder

_PER_RUN = 20  # proteins, so that a run reports progress and can be stopped
_WHOLE = re.compile(r"(\S+) .*?(-?[\d.]+) +(\S+) +\d+\s*")
_DOMAIN = re.compile(r"(\S+) +\d+/\d+ +(\d+) +(\d+) \S\S +(\d+) +(\d+) \S\S +(\S+) +(\S+)\s*")
_SCORE = r"(?:[ \t]+(?:-?[0-9]{1,9}+|\*))"
_HEAD = re.compile(
    r"\s*HMMER2.*(?:\n(?:"
    r"(?:NAME|ACC|DESC|LENG|RF|CS|MAP|COM|NSEQ|DATE|CKSUM|GA|TC|NC)(?: [^\0\n]*)?|ALPH +(?i:amino)"
    rf"|XT{_SCORE}{{8}}|NULT{_SCORE}{{2}}|NULE{_SCORE}{{20}}"
    r"|EVD(?: +-?[0-9]{1,9}(?:\.[0-9]+)?){2}) *)++"
)
_NODES = re.compile(
    rf".*\n.*\n{_SCORE}{{3}} *\n"
    rf"((?: *[0-9]+{_SCORE}{{20,21}} *\n *\S{_SCORE}{{20}} *\n *\S{_SCORE}{{9}} *\n)++)"
)


def _program(verb: str) -> str:
    """Find a program of HMMER2's. Debian and Bioconda each rename them, to sit beside HMMER3's."""
    names = [f"hmm2{verb}", f"hmm{verb}2"]
    if verb == "pfam":  # HMMER3 has no program of this name
        names.append("hmmpfam")
    if path := next(filter(None, map(shutil.which, names)), None):
        return path
    raise InputError(
        f"SMART needs HMMER2's {names[0]} on the PATH of every machine that searches; install it,"
        " as with `apt install hmmer2`, or leave SMART out"
    )


def _run(*command: Any) -> str:
    done = subprocess.run(
        list(map(str, command)),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        env=os.environ | {"HMMER_NCPU": "1"},  # `--cpu` is an error in builds without threads
    )
    if done.returncode:
        cause = " ".join(done.stderr.split())[-300:]
        raise RuntimeError(f"{Path(command[0]).name} ended with status {done.returncode}: {cause}")
    return done.stdout


def version() -> str:
    """Ask HMMER2 for its version."""
    banner = re.search(r"HMMER 2\S*", _run(_program("pfam"), "-h"))
    return banner[0] if banner else "HMMER 2"


def _is_whole(head: str, body: str, length: int) -> bool:
    """Check a model's lines, since HMMER2 misreads a damaged number and skips a damaged tag."""
    nodes = _NODES.fullmatch(body)
    return bool(_HEAD.fullmatch(head) and nodes and nodes[1].count("\n") == 3 * length)


def _build(source: DataFile, folder: Path) -> None:
    """Check a library and make it binary, since hmmpfam reads it again for each protein."""
    text = source.text().replace("\r\n", "\n")
    models: dict[str, Any] = {}
    if not text.startswith("HMMER2"):
        raise source.damaged("it is not a text file of HMMER2 models")
    if not text.rstrip().endswith("//"):
        raise source.damaged("it is cut short, since it does not end in `//`")
    for number, model in enumerate(re.split(r"(?m)^//.*", text)[:-1], 1):
        head, _, body = model.partition("\nHMM ")
        pairs = re.findall(r"(?m)^(NAME|ACC|DESC|LENG) +(\S.*?) *$", head)
        tags = dict(pairs)
        accession = tags.get("ACC", tags.get("NAME", ""))
        if "NAME" not in tags or not re.fullmatch(r"[0-9]{1,9}", tags.get("LENG", "")):
            raise source.damaged(f"model {number} has no NAME or LENG")
        if accession in models or not re.fullmatch(r"[!-~]{1,60}", accession):
            raise source.damaged(f"model {number} has no accession of its own, in one word")
        if len(tags) < len(pairs) or not _is_whole(head, body, int(tags["LENG"])):
            raise source.damaged(f"model {number} ({accession}) has a damaged line")
        models[accession] = tags["NAME"], tags.get("DESC"), int(tags["LENG"])
    (folder / "names").write_text(json.dumps(models))
    (folder / "text").write_text(text, "utf-8")
    try:
        _run(_program("convert"), "-b", folder / "text", folder / "models")
        # It may write what hmmpfam cannot read, which would look like a fault of each protein.
        (folder / "text").write_text(">p\nM\n")
        _run(_program("pfam"), "--informat", "fasta", folder / "models", folder / "text")
    except RuntimeError as error:
        raise source.damaged(error) from None
    (folder / "text").unlink()


def parse(lines: Iterable[str], library: str, models: Any) -> Iterator[tuple[str, list[Hit]]]:
    """Read each query's name and hits. `models` gives each one's name, description and length."""
    query, in_domains = "", False
    hits: list[Hit] = []
    wholes: dict[str, tuple[float, float]] = {}  # each model's E-value and score for the protein
    for line in lines:
        if line.startswith("Query sequence:"):
            query, in_domains = line.split()[2], False
            hits, wholes = [], {}
        elif line.startswith("Parsed for domains:"):
            in_domains = True
        elif line.startswith("//"):
            yield query, hits
        elif in_domains and (row := _DOMAIN.fullmatch(line)):
            model, start, end, hmm_start, hmm_end, score, evalue = row.groups()
            name, description, length = models[model]
            names = library, model, model, name, description
            scores = float(evalue), float(score), *wholes[model]
            columns = int(hmm_start), int(hmm_end), length
            hits.append(Hit(*names, int(start), int(end), *scores, *columns))
        elif query and not in_domains and (row := _WHOLE.fullmatch(line)):
            model, score, evalue = row.groups()
            if model in models:
                wholes[model] = float(evalue), float(score)


def _hmmpfam(proteins: Sequence[str], *arguments: Any) -> str:
    # HMMER2 has no letters for pyrrolysine, or for "leucine or isoleucine".
    records = "".join(f">p\n{re.sub('[JO]', 'X', protein)}\n" for protein in proteins)
    with scratch_folder(None) as scratch:
        fasta = Path(scratch, "proteins.faa")
        fasta.write_text(records)
        report = _run(_program("pfam"), *arguments, fasta)
        # HMMER2 reads the file itself, so only afterwards can we know that it was sound.
        checksummed.check(str(fasta), fasta.read_text() == records)
    return report


def search(library: Searchable, proteins: Sequence[str], evalue: float) -> list[list[Hit]]:
    """Find the raw hits of each protein, with E-values for the whole protein up to `evalue`."""
    source = library.files["models"]
    folder = cache.derived(f"{source.sha256[:32]}-hmmer2-2", lambda draft: _build(source, draft))
    models = json.loads((folder / "names").read_text())
    check_whole(library, {*models}, len(models))
    options = "--acc", "-A", 0, "-E", evalue, "-Z", library.SEARCH["Z"], "--informat", "fasta"
    hits: list[list[Hit]] = []
    for at in range(0, len(proteins), _PER_RUN):
        group = proteins[at : at + _PER_RUN]
        report = _hmmpfam(group, *options, folder / "models")
        hits += [own for _, own in parse(report.splitlines(), library.name, models)]
        if len(hits) != at + len(group):
            raise RuntimeError("hmmpfam did not report on every protein")
        advance(sum(map(len, group)))
    return hits
