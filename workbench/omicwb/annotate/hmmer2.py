"""Search proteins with HMMER2 models, through HMMER2 itself.

HMMER3 can read these models, but aligns them locally, and so gives other domains and scores.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hits import Hit
from omicwb.annotate.wholeness import check_whole
from omicwb.clusters.progress import advance
from omicwb.errors import InputError
from omicwb.lake import sealed

if TYPE_CHECKING:
    from omicwb.annotate.libraries.base import Library

_PER_RUN = 20  # proteins, so that a run reports progress and can be stopped
_WHOLE = re.compile(r"(\S+) .*?(-?[\d.]+) +(\S+) +\d+\s*")
_DOMAIN = re.compile(r"(\S+) +\d+/\d+ +(\d+) +(\d+) \S\S +(\d+) +(\d+) \S\S +(\S+) +(\S+)\s*")


def _program(verb: str) -> str:
    """Debian and Bioconda each rename HMMER2's programs, so that they can sit beside HMMER3's."""
    names = [f"hmm2{verb}", f"hmm{verb}2"] + ["hmmpfam"] * (verb == "pfam")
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
    found = re.search(r"HMMER 2\S*", _run(_program("pfam"), "-h"))
    return found[0] if found else "HMMER 2"


def _build(source: DataFile, folder: Path) -> None:
    """hmmpfam reads the library again for each protein, which is quicker in binary."""
    text, models = source.text().replace("\r\n", "\n"), dict[str, Any]()
    if not text.startswith("HMMER2"):
        raise source.damaged("it is not a text file of HMMER2 models")
    if not text.rstrip().endswith("//"):
        raise source.damaged("it is cut short, since it does not end in `//`")
    for head in re.findall(r"(?ms)^HMMER2.*?^HMM ", text):
        tags = dict(re.findall(r"(?m)^(NAME|ACC|DESC|LENG) +(\S.*?) *$", head))
        if "NAME" not in tags or not re.fullmatch(r"\d{1,9}", tags.get("LENG", "")):
            raise source.damaged(f"model {len(models) + 1} has no NAME or LENG")
        models[tags.get("ACC", tags["NAME"])] = tags["NAME"], tags.get("DESC"), int(tags["LENG"])
    (folder / "names").write_text(json.dumps(models))
    (folder / "text").write_text(text, "utf-8")
    try:
        _run(_program("convert"), "-b", folder / "text", folder / "models")
    except RuntimeError as error:
        raise source.damaged(error) from None
    (folder / "text").unlink()


def parse(lines: Iterable[str], library: str, models: Any) -> Iterator[tuple[str, list[Hit]]]:
    """Each query's name and hits. `models` gives the name, description and length of each."""
    query, wholes, hits, in_domains = "", dict[str, tuple[float, float]](), list[Hit](), False
    for line in lines:
        if line.startswith("Query sequence:"):
            query, wholes, hits, in_domains = line.split()[2], {}, [], False
        elif line.startswith("Parsed for domains:"):
            in_domains = True
        elif line.startswith("//"):
            yield query, hits
        elif in_domains and (row := _DOMAIN.fullmatch(line)):
            name, description, length = models[row[1]]
            start, end, hmm_start, hmm_end = map(int, row.group(2, 3, 4, 5))
            place = start, end, float(row[7]), float(row[6]), *wholes[row[1]], hmm_start, hmm_end
            hits.append(Hit(library, row[1], row[1], name, description, *place, length))
        elif query and not in_domains and (row := _WHOLE.fullmatch(line)) and row[1] in models:
            wholes[row[1]] = float(row[3]), float(row[2])


def search(library: "Library", proteins: Sequence[str], evalue: float) -> list[list[Hit]]:
    source = library.files["models"]
    folder = cache.derived(f"{source.sha256[:32]}-hmmer2-1", lambda draft: _build(source, draft))
    models = json.loads((folder / "names").read_text())
    check_whole(library, {*models}, len(models))
    options = "--acc", "-A", 0, "-E", evalue, "-Z", library.SEARCH["Z"], "--informat", "fasta"
    hits: list[list[Hit]] = []
    for at in range(0, len(proteins), _PER_RUN):
        some = proteins[at : at + _PER_RUN]
        with tempfile.NamedTemporaryFile("w+", suffix=".faa") as fasta:
            # HMMER2 has no letters for pyrrolysine, or for "leucine or isoleucine".
            fasta.write(records := "".join(f">p\n{re.sub('[JO]', 'X', x)}\n" for x in some))
            fasta.flush()
            text = _run(_program("pfam"), *options, folder / "models", fasta.name)
            # HMMER2 reads the file itself, so only afterwards can we know that it was sound.
            fasta.seek(0)
            sealed.check(fasta.name, fasta.read() == records)
        hits += [found for _, found in parse(text.splitlines(), library.name, models)]
        if len(hits) != at + len(some):
            raise RuntimeError("hmmpfam did not report on every protein")
        advance(sum(map(len, some)))
    return hits
