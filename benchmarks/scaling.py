"""Predict how commands scale on cores that this machine does not have. Needs py-spy.

    python benchmarks/scaling.py FOLDER [CASE...]

Each command plans for 64 threads, but runs its tasks one at a time, so that each can be timed.
That gives the CPU time of the driver, which is serial, and the critical path of each graph.
py-spy gives the share of the graphs' busy time that holds the GIL. The tasks are then laid out
on 16 and 64 cores, where they queue for the GIL. The speed-ups are predictions: they leave out
memory bandwidth, disks, and the cost of passing the GIL on. A small input makes small tasks,
whose fixed costs hold the GIL, so `--threads 2` shows the share that large tasks have.

`count-30Gbp` extrapolates from two counts of the small input. One has as many tasks, spill files
and reads of them as 30 Gbp would, and gives their cost. The other has few, and gives the cost of
each further base. So large a count runs in processes of 4 threads, as does a long search, and a
second row predicts that. It counts as serial all the CPU time that the driver and one worker take
to start and stop. The filter's driver reads and writes while tasks run, so its figure is too low.
"""

import argparse
import gc
import heapq
import itertools
import json
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path
from unittest import mock

THREADS = 64
MB_PER_THREAD, MB_OF_PROCESS = 400, 160  # the default memory of a machine that has enough
PREDICTED_CORES = 16, 64
READ_LENGTH = 150
LARGE_BASES = 30 * 10**9
SAMPLES = 8
PROTEINS = 5000
CASES = "count", "count-30Gbp", "union", "filter", "compare", "annotate"


def run_in_turn(graph, keys, stages: list[list[dict]]):
    """Compute a graph on this thread, and note each task's CPU time and what it waited for."""
    import dask.local
    from dask.callbacks import Callback

    numbers = {key: number for number, key in enumerate(graph.nodes)}
    tasks, last = [], [time.thread_time()]

    def note(key, *_):
        now = time.thread_time()
        needs = [numbers[need] for need in graph.nodes[key].dependencies]
        tasks.append({"number": numbers[key], "seconds": now - last[0], "needs": needs})
        last[0] = now

    stages.append(tasks)
    return dask.local.get_sync(graph.nodes, keys, callbacks=[Callback(posttask=note)._callback])


def shrunken_plan(scale: float):
    """Plan a count as if its input were `scale` times as large, and shrink each size to fit."""
    from omicwb.kmers.shuffle import plan

    choose_sizes = plan.choose_sizes

    def choose(spec, text_bytes, *rest):
        sizes = choose_sizes(spec, int(text_bytes * scale), *rest)
        names = "piece_bytes", "run_records", "batch_records", "least_task_records"
        return replace(sizes, **{name: int(getattr(sizes, name) / scale) for name in names})

    least_read = plan.LEAST_DISK_READ / scale
    return mock.patch.multiple(plan, choose_sizes=choose, LEAST_DISK_READ=least_read)


def record(output: str, scale: str, *words: str) -> None:
    """Run a command, once the profilers are watching, and save the times of its tasks."""
    sys.stdin.readline()
    from omicwb import cli
    from omicwb.clusters.graphs.runner import Runner

    stages, turn = [], threading.RLock()

    def on_threads(runner, graph, keys, progress):
        with turn:
            return run_in_turn(graph, keys, stages)

    gc.set_threshold(cli.GC_THRESHOLD)
    if float(scale) != 1:
        shrunken_plan(float(scale)).start()
    with (
        mock.patch.object(Runner, "_on_threads", on_threads),
        mock.patch("omicwb.clusters.local_processes.layout", return_value=None),
    ):
        status = cli.main(words)
    Path(output).write_text(json.dumps({"seconds": time.process_time(), "stages": stages}))
    sys.exit(status)


def makespan(tasks: list[dict], cores: int) -> float:
    """Lay out a graph, giving each task that is ready to the first free core."""
    seconds = {task["number"]: task["seconds"] for task in tasks}
    order = TopologicalSorter({task["number"]: task["needs"] for task in tasks})
    order.prepare()
    now, ready, running = 0.0, [], []
    while order.is_active():
        ready += order.get_ready()
        while ready and len(running) < cores:
            number = ready.pop(0)
            heapq.heappush(running, (now + seconds.get(number, 0), number))
        now, number = heapq.heappop(running)
        order.done(number)
    return now


def slowdown(gil_share: float, cores: int) -> float:
    """Find how much longer threads take for queueing at one lock, by mean value analysis."""
    queue, cycle = 0.0, 1.0
    for threads in range(1, cores + 1):
        at_lock = gil_share * (1 + queue)
        cycle = 1 - gil_share + at_lock
        queue = threads * at_lock / cycle
    return cycle


@dataclass(frozen=True)
class Profile:
    """The CPU seconds of one command."""

    serial: float
    stages: list[list[dict]]
    gil: float
    holders: Counter[str]
    """The share of the graphs' time for which each line of code holds the GIL."""
    start_up: float = 0
    """Of worker processes, if there are any."""

    @property
    def work(self) -> float:
        return self.seconds_on(1)

    def seconds_on(self, cores: int) -> float:
        """The time of the graphs, if there were no GIL."""
        return sum(makespan(tasks, cores) for tasks in self.stages)

    def speed_up(self, cores: int) -> float:
        from omicwb.clusters.local_processes import LEAST_THREADS, THREADS_PER_PROCESS

        serial, rivals = self.serial, round(self.work / self.seconds_on(cores))
        if self.start_up and cores >= LEAST_THREADS:
            serial, rivals = serial + self.start_up, min(rivals, THREADS_PER_PROCESS)
        graphs = self.seconds_on(cores) * slowdown(self.gil / self.work, rivals)
        return (self.serial + self.work) / (serial + graphs)

    def row(self) -> str:
        critical_path = self.seconds_on(sys.maxsize)
        cells = [
            f"{seconds:.2f} s"
            for seconds in (self.work, self.serial + self.start_up, critical_path)
        ]
        cells.append(f"{self.gil:.2f} s, {self.gil / self.work:.1%}")
        return " | ".join(cells + [f"{self.speed_up(cores):.1f}x" for cores in PREDICTED_CORES])


def samples_in_graphs(path: Path) -> Counter[str]:
    """Read py-spy's stacks. Each sample goes to the innermost line of omicwb, if there is one."""
    samples = Counter()
    for line in path.read_text(errors="replace").splitlines():
        stack, _, count = line.rpartition(" ")
        if "run_in_turn" in stack and "<module>" not in stack.partition("run_in_turn")[2]:
            frames = stack.split(";")
            ours = [frame for frame in frames if "omicwb/" in frame]
            samples[(ours or frames)[-1]] += int(count)
    return samples


def measure(folder: Path, words: list[object], rate: int, scale: float = 1) -> Profile:
    """Run a command under two profilers, of which one sees only the thread that has the GIL."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    command = [sys.executable, __file__, "--record", "times", scale, *words]
    with subprocess.Popen(
        list(map(str, command)), cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL
    ) as child:
        time.sleep(0.2)  # py-spy cannot attach until Python has started
        watch = f"py-spy record --nonblocking -f raw -r {rate} -p {child.pid} -o".split()
        profilers = [
            subprocess.Popen([*watch, *more], cwd=folder, stdout=subprocess.PIPE)
            for more in (["busy"], ["gil", "--gil"])
        ]
        for profiler in profilers:
            profiler.stdout.readline()
        child.communicate(b"\n")
    for profiler in profilers:
        profiler.communicate()
    if child.returncode:
        raise SystemExit(f"this failed: omicwb {' '.join(map(str, words))}")
    times = json.loads((folder / "times").read_text())
    work = sum(task["seconds"] for task in itertools.chain(*times["stages"]))
    busy = samples_in_graphs(folder / "busy").total()
    holders = Counter({at: n / busy for at, n in samples_in_graphs(folder / "gil").items()})
    shutil.rmtree(folder)
    return Profile(times["seconds"] - work, times["stages"], holders.total() * work, holders)


def extrapolated(shaped: Profile, plain: Profile, scale: float) -> Profile:
    """Add the cost of further bases, from `plain`, to a run with all the large one's tasks."""
    stages = []
    for tasks, few in zip(shaped.stages, plain.stages, strict=True):
        further = (scale - 1) * makespan(few, 1)
        # The tasks that come first share the work evenly. The rest only combine their results.
        workers = [task for task in tasks if task["needs"] == tasks[0]["needs"]]
        grown = [task | {"seconds": task["seconds"] + further / len(workers)} for task in workers]
        stages.append(grown + [task for task in tasks if task["needs"] != tasks[0]["needs"]])
    return Profile(shaped.serial, stages, shaped.gil + (scale - 1) * plain.gil, shaped.holders)


def first_reads(folder: Path, count: int, skip: int = 0) -> Path:
    import inputs

    if not (path := folder / f"scaling-{skip}-{count}.fq").exists():
        with inputs.get(folder, "mixture.fq").open("rb") as source, path.open("wb") as out:
            out.writelines(itertools.islice(source, 4 * skip, 4 * (skip + count)))
    return path


def tables(folder: Path, reads: int, count: int) -> list[Path]:
    """Count equal shares of the first reads, each into a table."""
    import timing

    share = reads // count
    paths = [folder / f"scaling-{i * share}-{share}.kmers" for i in range(count)]
    for i, path in enumerate(paths):
        if not path.exists():
            timing.omicwb(
                "kmers", "count", first_reads(folder, share, i * share), "-k31", "-o", path
            )
    return paths


def command_of(case: str, given: argparse.Namespace) -> list[object]:
    import inputs

    folder, reads = given.folder, given.reads
    if case == "annotate":
        proteins = list(dict.fromkeys(inputs.example_proteins()))[:PROTEINS]
        path = folder / "scaling.faa"
        path.write_bytes(b"".join(b">p%d\n%s\n" % pair for pair in enumerate(proteins)))
        return ["annotate", path, "-l", f"pfam={given.pfam}", "--lake", "lake", "-o", "out.tsv"]
    if case == "union":
        return ["kmers", "union", *tables(folder, reads, 2), "-o", "out"]
    if case == "compare":
        return ["kmers", "compare", *tables(folder, reads, SAMPLES)]
    if case == "filter":
        table = tables(folder, reads, 2)[0]
        return ["kmers", "filter", table, first_reads(folder, reads), "-o", "out.fq"]
    return ["kmers", "count", first_reads(folder, reads), "-k31", "-o", "out"]


def profile_of(case: str, given: argparse.Namespace) -> Profile:
    words, folder = command_of(case, given), given.folder / "scaling-run"
    memory = f"{given.threads * MB_PER_THREAD + MB_OF_PROCESS}MB"
    planned = [*words, "-q", "--threads", given.threads, "--memory", memory]
    if case != "count-30Gbp":
        return measure(folder, planned, given.rate)
    scale = LARGE_BASES / (given.reads * READ_LENGTH)
    plain = measure(folder, [*words, "-q", "--threads", 1], given.rate)
    return extrapolated(measure(folder, planned, given.rate, scale), plain, scale)


def start_up_of_processes(folder: Path) -> float:
    """Find how much more CPU time a tiny count takes on one worker process than on a thread."""
    import timing

    def seconds(*more: object) -> float:
        start = timing.clocks()
        timing.omicwb("kmers", "count", timing.EXAMPLE_READS, "-k31", "-t1", "-o", output, *more)
        shutil.rmtree(output)
        return (timing.clocks() - start)[1]

    output = folder / "scaling-tiny"
    return seconds("--cluster", "processes", "--jobs", 1) - seconds()


def main() -> None:
    import timing

    parser = timing.parser(__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=" ".join(CASES))
    parser.add_argument("--reads", type=int, default=2_000_000, help="of the simulated mixture")
    parser.add_argument("--threads", type=int, default=THREADS, help="to plan for")
    parser.add_argument("--pfam", type=timing.absolute, help="the library's folder, for annotate")
    parser.add_argument("--rate", type=int, default=500, help="of py-spy's samples, per second")
    parser.add_argument("--lines", type=int, default=0, help="list so many that hold the GIL most")
    given = parser.parse_intermixed_args()
    if unknown := set(given.cases) - set(CASES):
        parser.error(f"there is no case {unknown.pop()}")
    if "annotate" in given.cases and not given.pfam:
        parser.error("annotate needs --pfam")
    predictions = " | ".join(f"Predicted, {cores} cores" for cores in PREDICTED_CORES)
    print(f"| Case | Tasks | Driver | Critical path | GIL | {predictions} |\n" + "|---" * 7 + "|")
    for case in given.cases or [case for case in CASES if given.pfam or case != "annotate"]:
        profile = profile_of(case, given)
        print(f"| {case} | {profile.row()} |", flush=True)
        if case in ("count-30Gbp", "annotate"):
            in_processes = replace(profile, start_up=start_up_of_processes(given.folder))
            print(f"| {case}, processes | {in_processes.row()} |", flush=True)
        for line, share in profile.holders.most_common(given.lines):
            print(f"    {share:6.2%} {line}")


if __name__ == "__main__":
    # A recorded command's start-up is part of its time, so it must not load the helpers' NumPy.
    record(*sys.argv[2:]) if sys.argv[1:2] == ["--record"] else main()
