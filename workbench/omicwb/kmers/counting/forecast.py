"""Estimate what a count will need, by the planner's own rules, before any of it runs."""

import math
from dataclasses import dataclass

from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan


@dataclass(frozen=True)
class Forecast:
    """The needs of a count of evenly spread k-mers. Repeats collapse, and then need less."""

    tasks: int
    shuffled_bytes: int
    """Written to scratch and read back, over all passes."""
    scratch_bytes: int
    """The most that scratch holds at once."""
    scratch_requests: int


def forecast(
    spec: Spec, sizes: plan.Sizes, text_bytes: int, letters: int, threads: int, remote: bool
) -> Forecast:
    """Estimate the tasks and scratch of a count. `remote` says that scratch is on S3."""
    splits = max(math.ceil(text_bytes / sizes.piece_bytes), 1)
    records = max(int(letters / plan.letters_per_record(spec, sizes.tally_bytes)), 1)
    spilled = splits * math.ceil(records / splits / sizes.run_records)
    spill = records * spec.record_bytes + spilled * (16 << sizes.index_bits)
    per_task = plan.task_records(records, threads, sizes)
    batch = min(sizes.batch_records, per_task)
    tasks = splits
    requests = spilled + 2 * splits
    passes = 1
    extra = 0  # bytes that are held twice while files are merged
    while (step := plan.files_per_merge(spilled, batch * spec.record_bytes, remote)) > 1:
        merges = math.ceil(spilled / step)
        batches = math.ceil(records / (batch * 2 // 3))
        # Each batch reads an index and records from each input, which is then removed.
        requests += 2 * step * batches + 2 * spilled + 3 * merges
        extra = max(extra, spill * min(threads, merges) // merges)
        tasks += merges
        passes += 1
        spilled = merges
    counts = math.ceil(records / per_task)
    requests += counts * (spilled * (1 + math.ceil(per_task / sizes.batch_records)) + 2)
    if remote:
        from omicwb.lake.fs.transfers import BLOCK  # which loads the S3 libraries

        requests += passes * (spill // BLOCK)
    return Forecast(tasks + counts, spill * passes, spill + extra, requests)
