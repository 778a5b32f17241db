"""Time a count on worker processes, on S3 and at scale, and time the planning of a huge one.

    python benchmarks/clusters.py FOLDER [CASE...]

FOLDER keeps the simulated inputs, as for kmers.py. The S3 case starts Ceph's gateway on loopback.
"""

import math
import pickle
import resource
import shlex
import shutil
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from dask.order import order

import inputs
import kmers as races
import omicwb as ow
import timing
from omicwb.clusters import resources
from omicwb.clusters.graphs.runner import Runner
from omicwb.kmers.counting import stages
from omicwb.kmers.counting.bins import Counted
from omicwb.kmers.counting.forecast import forecast
from omicwb.kmers.model.spec import Spec
from omicwb.kmers.shuffle import plan
from omicwb.kmers.shuffle.spill import Level, Shuffle
from omicwb.kmers.shuffle.split import Split
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.reader import ReadOptions
from omicwb.lake.readers.sequences.sources import find_sources
from omicwb.lake.store.parts import Destination

ROUNDS = 3
MIXTURE_BASES = 1.125e9


def _timed(source: object, output: object, **options: object) -> float:
    elapsed, table = timing.timed(ow.kmers.count, source, 31, output, progress=False, **options)
    files.remove_tree(table.path)
    return elapsed


def _report(times: dict[str, list[float]]) -> None:
    base = statistics.median(times["2 threads"])
    for name, seconds in times.items():
        median = statistics.median(seconds)
        print(f"| {name} | {median:.2f} s | {median / base:.2f}x |")


def processes(data: Path, work: Path) -> None:
    source, times = inputs.get(data, "mixture.fq"), {"2 threads": [], "2 worker processes": []}
    start = time.perf_counter()
    with ow.cluster("processes", jobs=2, cores=1):
        print(f"| Starting 2 worker processes | {time.perf_counter() - start:.2f} s | |")
        _timed(source, work / "out")
        for _ in range(ROUNDS):
            times["2 worker processes"].append(_timed(source, work / "out"))
            with ow.cluster("threads", cores=2):
                times["2 threads"].append(_timed(source, work / "out"))
    _report(times)


def s3(data: Path, work: Path) -> None:
    def server_time() -> float:
        daemons = [p for p in psutil.Process().children() if p.name() in ("radosgw", "ceph-osd")]
        return sum(sum(daemon.cpu_times()[:2]) for daemon in daemons)

    source, times, serving = inputs.get(data, "mixture.fq"), defaultdict(list), []
    for _ in range(ROUNDS):  # each on a new server, since Ceph is slow to free what is deleted
        with timing.s3("ceph", 10 * 10**9) as bucket:
            with source.open("rb") as local, files.open_write(f"{bucket}/reads.fq") as remote:
                shutil.copyfileobj(local, remote, 1 << 24)
            files.write_bytes(f"{bucket}/tiny.fa", b">warm\n" + b"A" * 40)
            _timed(f"{bucket}/tiny.fa", work / "out")
            times["2 threads"].append(_timed(source, work / "out", threads=2))
            before = server_time()
            elapsed = _timed(f"{bucket}/reads.fq", f"{bucket}/out", threads=2, scratch=bucket)
            times["Input, scratch and output on S3"].append(elapsed)
            serving.append(server_time() - before)
            elapsed = _timed(f"{bucket}/reads.fq", f"{bucket}/out", threads=2)
            times["Input and output on S3"].append(elapsed)
            elapsed = _timed(source, work / "out", threads=2, scratch=bucket)
            times["Scratch alone on S3"].append(elapsed)
    _report(times)
    print(f"| The server's CPU time, with all on S3 | {statistics.median(serving):.1f} s | |")


def scale(data: Path, work: Path) -> None:
    source = inputs.get(data, "mixture.fq")
    for copies, rounds in (1, ROUNDS), (9, 1):
        # A file that is named again would be read only once.
        timing.shell(f"cat {shlex.join([str(source)] * copies)} > reads.fq", work)
        racer = races.ours(work / "reads.fq", 31, 2, "--memory 1GB")
        for _ in range(rounds):
            racer.run(work / "run", 3600)
        gbp = copies * MIXTURE_BASES / 1e9
        print(f"| {gbp:.1f} Gbp | {racer.median / gbp:.2f} s a Gbp | {racer.peak_mb:.0f} MB |")


def balance(data: Path, work: Path) -> None:
    count_range = stages.count_range

    def timed(*args: object) -> Counted:
        start = time.thread_time()
        counted = count_range(*args)
        seconds.append(time.thread_time() - start)
        return counted

    for names in ["mixture.fq"], ["mixture.fq", "repeats.fa"]:
        rounds = []
        for _ in range(ROUNDS):
            seconds: list[float] = []
            with mock.patch.object(stages, "count_range", timed):
                _timed([inputs.get(data, name) for name in names], work / "out", threads=2)
            rounds.append(max(seconds) / statistics.mean(seconds))
        print(
            f"| {' and '.join(names)} | {len(seconds)} tasks | {statistics.median(rounds):.2f}x |"
        )


def planning(data: Path, work: Path) -> None:
    """Builds, orders and pickles the real graphs for 10 TB, and answers them with an even spill."""
    text, threads, spec = 10**13, 1000, Spec(31, "dna", True)
    with inputs.get(data, "mixture.fq").open("rb") as reads:
        head = reads.read(1 << 16)
    for number in range(1000):
        with open(work / f"{number}.fq", "wb") as hollow:
            hollow.write(head)
            hollow.truncate(text // 1000)
    letters, tasks = text * 9 // 20, {}

    def answer(runner: Runner, graph: object, results: list, label: str, *_: object) -> list:
        pickle.dumps(graph.nodes), order(graph.nodes)
        tasks[label] = tasks.get(label, 0) + len(graph.nodes)
        if label != "Reading":
            return [f"{scratch}/{ref.key}" for ref in results] if label == "Merging" else [done]
        records = int(letters / plan.letters_per_record(spec))
        splits = math.ceil(text / sizes.piece_bytes)
        count = splits * math.ceil(records / splits / sizes.run_records)
        even = np.full(1 << sizes.index_bits, records >> sizes.index_bits)
        names = [f"{scratch}/split_{number:048x}" for number in range(count)]
        return [Split(Shuffle(Level.top(sizes.index_bits), names, even), 0, [])]

    for scratch in str(work), "s3://bucket/scratch":
        start, done = time.perf_counter(), Counted([], Counter(), 0)
        runner = Runner(threads, resources.worker_task_memory(32 * 10**9, 16))
        remote = files.is_remote(scratch)
        sizes = plan.choose_sizes(spec, text, threads, runner.task_memory, remote)
        job = stages.Job(spec, ReadOptions(30), sizes, runner, scratch, threads)
        with mock.patch.object(Runner, "run", answer):
            job.run(find_sources(work / "*.fq"), (1, 2), Destination(scratch, "", False), bool)
        elapsed = time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        need = forecast(spec, sizes, text, letters, threads, remote)
        print(f"| {scratch} | {elapsed:.1f} s | {peak:.0f} MB | {tasks} | {need} |")
        tasks.clear()


CASES = {case.__name__: case for case in (planning, processes, s3, scale, balance)}

if __name__ == "__main__":
    parser = timing.parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    args = parser.parse_args()
    for name in args.cases or CASES:
        with tempfile.TemporaryDirectory(dir=args.folder) as work:
            CASES[name](args.folder, Path(work))
