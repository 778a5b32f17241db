"""Move a long count on a large machine from threads to worker processes."""

import contextlib

from omicwb.clusters import local_processes
from omicwb.clusters.graphs.runner import Runner
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.ranges import share_out, uncut_size
from omicwb.lake.readers.sequences.sources import Source

LEAST_TEXT_BYTES = 20 * 10**9  # with less, starting the processes takes longer than they save


def runner_for(
    sources: list[Source], runner: Runner, *places: files.PathLike | None
) -> contextlib.AbstractContextManager[Runner]:
    """Choose processes if they would be faster. `places` are the output and scratch.

    They are not for a long stream, which can use only the threads of the process that reads it,
    or for an object store, which is slower than the GIL.
    """
    text_bytes = sum(source.likely_text_size for source in sources)
    urls = [source.url for source in sources] + [files.resolve(x) for x in places if x is not None]
    is_on_disk = all(source.size is not None for source in sources) and not any(
        map(files.is_remote, urls)
    )
    if is_on_disk and text_bytes >= LEAST_TEXT_BYTES and local_processes.layout(runner):
        share = text_bytes * local_processes.THREADS_PER_PROCESS // runner.threads
        if all(uncut_size(pieces[0]) <= share for pieces in share_out(sources, share)):
            return local_processes.in_place_of(runner)
    return contextlib.nullcontext(runner)
