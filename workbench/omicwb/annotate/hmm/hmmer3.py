"""Search proteins with HMMER3 models, through pyhmmer.

A library is indexed once on each machine. A search reads one group of models at a time from the
index, so its memory does not depend on the size of the library.
"""

import contextlib
import functools
import gc
import io
import json
import logging
import mmap
import re
import struct
import time
from collections.abc import Generator, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyhmmer
from numpy.typing import NDArray
from pyhmmer import easel, plan7

from omicwb.annotate import cache
from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm import prefilter, screen
from omicwb.annotate.hmm.hits import Hit, blocks_of
from omicwb.annotate.hmm.library import PREFILTER_VERSION, Searchable
from omicwb.annotate.hmm.truncation import check_whole
from omicwb.clusters.progress import advance
from omicwb.errors import InputError

log = logging.getLogger("omicwb")

LONGEST = 100_000
_INDEX_FORMAT = 4
_WINDOW = 2048  # models that are packed together, so that a group's lanes end evenly
_LARGE_FILE = 100 << 20
_COLLECT_SECONDS = 3.0
_collected = time.monotonic()
_AMINO = easel.Alphabet.amino()

Place = tuple[int, int]
"""Where a model starts in the index's file of models, and its size."""
Groups = Generator[tuple[Sequence[Place], NDArray[np.float64]], None, None]
"""Some models at a time, with bits for each of them and each protein; below 0 is not searched."""


def _models_in(source: DataFile, path: Path) -> Iterator[Any]:
    number = 0
    try:
        with plan7.HMMFile(path, db=False) as models:
            for number, hmm in enumerate(models, 1):  # noqa: B007
                yield hmm
    except (ValueError, EOFError, pyhmmer.errors.EaselError, pyhmmer.errors.UnexpectedError) as e:
        raise source.damaged(f"model {number + 1} is not a HMMER3 model ({e})") from None


def _check_sizes(source: DataFile, data: mmap.mmap, is_binary: bool) -> None:
    """Check each model's length and alphabet. HMMER crashes if either is absent or absurd."""
    binary, text = re.escape(data[:4]) + rb".{0,12}", rb"HMMER3/.*?(?:\nHMM\s|\Z)"
    for number, head in enumerate(re.findall(binary if is_binary else text, data, re.DOTALL), 1):
        if is_binary:
            length, alphabet = struct.unpack("8xii", head) if len(head) == 16 else (0, 0)
        else:
            stated = re.search(rb"\nLENG +(\d{1,9})\s", head)
            length, alphabet = int(stated[1]) if stated else 0, b"\nALPH " in head
        if not (0 < length <= LONGEST and 1 <= alphabet <= 3):
            raise source.damaged(f"model {number} is not a HMMER3 model (bad length or alphabet)")


def _is_sound(hmm: Any) -> bool:
    emissions = np.asarray(hmm.match_emissions)[1:]
    for table in emissions, hmm.insert_emissions, hmm.transition_probabilities:
        probabilities = np.asarray(table)
        if not ((probabilities >= 0) & (probabilities < 1.01)).all():
            return False
    adds_up = (abs(emissions.sum(axis=1) - 1) < 0.05).all()
    return bool(adds_up and np.isfinite(hmm.evalue_parameters.as_vector()).all())


def _whole_models(source: DataFile, path: Path) -> Iterator[Any]:
    """Read the models, and refuse a file that ends inside one, which HMMER would accept.

    A binary model has no closing mark. So the first is put once more at the end of `path`, which
    is our copy, and can be read back there only if the one before it is whole.
    """
    if not path.stat().st_size:
        return
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as data:
        if data[:6] == b"HMMER2":
            raise InputError(f"{source} holds HMMER2 models; convert them with `hmmconvert`")
        if data[:6] == b"HMMER3" and not data[-4096:].rstrip().endswith(b"//"):
            raise source.damaged("it is cut short, since it does not end in `//`")
        is_binary = not data[:4].isascii()
        _check_sizes(source, data, is_binary)
        if is_binary:
            second = data.find(data[:4], 4)  # each model begins with the format's magic number
            file.seek(0, io.SEEK_END)
            file.write(data[: second if second > 0 else None])
    models = _models_in(source, path)
    if not is_binary:
        yield from models
        return
    first = last = next(models, None)
    for following in models:
        yield last
        last = following
    if last is first or last != first:
        raise source.damaged("it is cut short inside a model")


def _read(source: DataFile, path: Path) -> Iterator[Any]:
    number = 0
    for number, hmm in enumerate(_whole_models(source, path), 1):
        try:
            hmm.name, hmm.accession  # noqa: B018
        except UnicodeDecodeError:
            raise source.damaged(f"the name or accession of model {number} is not UTF-8") from None
        if hmm.alphabet != _AMINO:
            raise InputError(f"{source}: {hmm.name} is a model of DNA or RNA, not protein")
        if hmm.evalue_parameters.as_vector()[1] <= 0:
            raise source.damaged(f"{hmm.name} has no STATS lines")
        if not _is_sound(hmm):
            raise source.damaged(f"model {number} has numbers that are not probabilities")
        advance(0)
        yield hmm
    if not number:
        raise source.damaged("it holds no models")


def _accession(hmm: Any) -> str:
    """Give a model's accession without a version: PF00004.36 has one, but 3.40.50.300 has none."""
    return str(re.sub(r"^([^.]+)\.\d+$", r"\1", hmm.accession) if hmm.accession else hmm.name)


def _build(source: DataFile, folder: Path) -> None:
    """Write an index: the models in binary, their tiles for the screen, and a list of groups."""
    original = folder / "original"
    source.copy_to(original)
    if original.stat().st_size > _LARGE_FILE:
        log.warning("Indexing %s. It is done once on each machine.", source)
    groups: list[Any] = []
    window: list[Any] = []
    names: list[str] = []
    with (folder / "models").open("wb") as models, (folder / "tiles").open("wb") as tiles:

        def flush() -> None:
            for group in screen.packed([len(model[0]) for model in window]):
                scores, bars, places = zip(*(window[number] for number in group), strict=True)
                slots = list(group.values())
                size = tiles.write(screen.tiles_of(scores, slots).data)
                groups.append((size, slots, bars, places))
            window.clear()

        for hmm in _read(source, original):
            binary = io.BytesIO()
            hmm.write(binary, binary=True)
            place = models.tell(), models.write(binary.getbuffer())
            window.append((screen.scores_of(hmm), screen.bars_of(hmm), place))
            names += hmm.name, _accession(hmm)
            if len(window) == _WINDOW:
                flush()
        flush()
    original.unlink()
    (folder / "groups").write_text(json.dumps(groups))
    (folder / "names").write_text(json.dumps(names))


def index(source: DataFile) -> Path:
    """Give the folder of a library's index, and build that if this machine has none."""
    name = f"{source.sha256[:32]}-{_INDEX_FORMAT}-{screen.LANES}-{version('pyhmmer')}"
    return cache.derived(name, lambda folder: _build(source, folder))


def _model_at(models: BinaryIO, place: Place) -> Any:
    start, size = place
    models.seek(start)
    with plan7.HMMFile(io.BytesIO(models.read(size))) as file:
        return next(file)


def seed_index(folder: Path) -> Path:
    """Give the prefilter's file for the index in `folder`. Only a fast search builds it."""

    def build(draft: Path) -> None:
        groups = json.loads((folder / "groups").read_text())
        places = [place for *_, of_group in groups for place in of_group]
        with (folder / "models").open("rb") as models, (draft / "shelves").open("wb") as shelves:
            prefilter.write_shelves((_model_at(models, place) for place in places), shelves)

    return cache.derived(f"{folder.name}-seeds-{PREFILTER_VERSION}", build) / "shelves"


def _screened(folder: Path, groups: list[Any], sieve: screen.Screen) -> Groups:
    with (folder / "tiles").open("rb") as file:
        for size, slots, bars, places in groups:
            tiles = np.frombuffer(file.read(size), np.int8)
            yield places, sieve.passing(tiles, np.array(slots), np.array(bars))


def _seeded(
    folder: Path, groups: list[Any], sieve: screen.Screen, proteins: Sequence[str]
) -> Groups:
    with seed_index(folder).open("rb") as file:
        rows = prefilter.best_scores(file, proteins)
        for _, _, bars, places in groups:
            scores = np.array([next(rows) for _ in places])
            yield places, prefilter.spare_bits(scores, sieve.bits(scores, np.array(bars)[:, 0]))


def _hits(library: Searchable, hmm: Any, target: Any) -> Iterator[Hit]:
    accession = _accession(hmm)
    try:
        description = hmm.description
    except UnicodeDecodeError as error:
        description = error.object.decode(errors="replace")
    names = library.name, accession, accession, hmm.name, description
    for domain in target.domains.reported:
        row, blocks = domain.alignment, []
        if library.NEEDS_ALIGNMENT:
            blocks = blocks_of(row.hmm_sequence, row.target_sequence, row.hmm_from, row.target_from)
        yield Hit(
            *names,
            start=row.target_from,
            end=row.target_to,
            evalue=float(f"{domain.i_evalue:.2g}"),
            score=round(domain.score, 1),
            sequence_evalue=float(f"{target.evalue:.2g}"),
            sequence_score=round(target.score, 1),
            hmm_start=row.hmm_from,
            hmm_end=row.hmm_to,
            hmm_length=hmm.M,
            envelope_start=domain.env_from,
            envelope_end=domain.env_to,
            included=domain.included,
            blocks=blocks,
        )


def _collect() -> None:
    """Free pyhmmer's hits, whose cycles hold matrices that the garbage collector cannot weigh.

    Left to itself, it lets hundreds of megabytes pile up. Cycles that outlive a young collection
    need a full one, which stops all threads, and so comes only now and then.
    """
    global _collected
    if is_due := time.monotonic() - _collected > _COLLECT_SECONDS:
        _collected = time.monotonic()
    gc.collect(2 if is_due else 0)


def search(library: Searchable, proteins: Sequence[str], counted: bool = True) -> list[list[Hit]]:
    """Find the raw hits of each protein. Their residues are `counted` as progress, or not."""
    if (longest := max(map(len, proteins))) > LONGEST:
        raise ValueError(f"it has {longest:,} residues, and HMMER takes at most {LONGEST:,}")
    folder = index(library.files["models"])
    groups = json.loads((folder / "groups").read_text())
    count = sum(len(slots) for _, slots, _, _ in groups)
    residues = sum(map(len, proteins)) if counted else 0
    check_whole(library, {*json.loads((folder / "names").read_text())}, count)

    @functools.cache
    def target(number: int) -> Any:
        return easel.TextSequence(name=str(number), sequence=proteins[number]).digitize(_AMINO)

    sieve = screen.Screen(proteins)
    pipelines = {}
    hits: list[list[Hit]] = [[] for _ in proteins]
    if library.fast:
        candidates = _seeded(folder, groups, sieve, proteins)
    else:
        candidates = _screened(folder, groups, sieve)
    with (folder / "models").open("rb") as models, contextlib.closing(candidates):
        for done, (places, spare) in enumerate(candidates):
            for at in np.flatnonzero(spare.max(axis=1) >= 0).tolist():
                hmm = _model_at(models, places[at])
                options = library.search_options(hmm, count)
                if (key := tuple(options.items())) not in pipelines:
                    pipelines[key] = plan7.Pipeline(_AMINO, **options)
                pipeline, least = pipelines[key], screen.least_score(hmm, options)
                if library.fast:
                    spare[at] = prefilter.tolerated_bias(spare[at], least)
                    if spare[at].max() < 0:
                        continue
                profile = hmm.to_profile(pipeline.background).to_optimized()
                for chosen, forward_limit in sieve.groups(hmm, spare[at], least):
                    pipeline.F3 = forward_limit
                    block = easel.DigitalSequenceBlock(_AMINO, map(target, chosen.tolist()))
                    for reported in pipeline.search_hmm(profile, block).reported:
                        hits[int(reported.name)] += _hits(library, hmm, reported)
                    pipeline.clear()
            _collect()
            advance(residues * (done + 1) // len(groups) - residues * done // len(groups))
    return hits
