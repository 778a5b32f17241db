"""Move a long search on a large machine from threads to worker processes.

Loading each model and reading its hits hold the GIL for a tenth of a search, or more.
"""

import contextlib
from collections.abc import Sequence

from omicwb.annotate.analysis import Analysis
from omicwb.annotate.search.job import Batch
from omicwb.clusters import local_processes
from omicwb.clusters.graphs.runner import Runner
from omicwb.lake.fs import files

# Residues times the bytes of their libraries, which is some ten seconds of one core's time.
LEAST_WORK = 5 * 10**13


def _urls(analysis: Analysis) -> list[str]:
    return [part.url for file in analysis.files.values() for part in file.parts or [file]]


def _is_movable(analysis: Analysis) -> bool:
    """Tell whether it is ours, and on disk. A user's own class may hold what cannot be pickled."""
    is_ours = type(analysis).__module__.startswith("omicwb.")
    return is_ours and not any(map(files.is_remote, _urls(analysis)))


def _work(batches: Sequence[Batch], analysis: Analysis) -> int:
    residues = sum(batch.residues for batch in batches if batch.analysis.name == analysis.name)
    with files.explained(f"read the library {analysis.name}"):
        return residues * sum(files.size(url) or 0 for url in _urls(analysis))


def runner_for(
    batches: Sequence[Batch], analyses: Sequence[Analysis], runner: Runner, folder: str
) -> contextlib.AbstractContextManager[Runner]:
    """Choose processes if they would search these batches faster. `folder` is their scratch."""
    may_move = not files.is_remote(folder) and all(map(_is_movable, analyses))
    if not may_move or not local_processes.layout(runner):
        return contextlib.nullcontext(runner)
    is_long = sum(_work(batches, analysis) for analysis in analyses) >= LEAST_WORK
    return local_processes.in_place_of(runner) if is_long else contextlib.nullcontext(runner)
