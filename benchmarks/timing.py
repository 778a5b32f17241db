"""What the benchmarks share: their first argument, clocks, commands, and the tests' servers."""

import argparse
import contextlib
import importlib
import os
import shlex
import shutil
import signal
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

import numpy as np

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE_READS = ROOT / "examples/reads.fastq.gz"
CORES = len(os.sched_getaffinity(0))
PYTHON = shlex.quote(sys.executable)
OMICWB_WORDS = sys.executable, "-m", "omicwb"
OMICWB = shlex.join(OMICWB_WORDS)
# Containers often set this, and it doubles the time of a peer in Python that writes line by line.
os.environ.pop("PYTHONUNBUFFERED", None)


def absolute(text: str | Path) -> Path:
    return Path(text).resolve()


def folder(text: str | Path) -> Path:
    (path := absolute(text)).mkdir(parents=True, exist_ok=True)
    return path


def parser(description: str) -> argparse.ArgumentParser:
    """With the argument FOLDER."""
    as_written = argparse.RawDescriptionHelpFormatter
    made = argparse.ArgumentParser(description=description, formatter_class=as_written)
    made.add_argument("folder", type=folder)
    return made


def servers() -> ModuleType:
    sys.path.append(str(ROOT / "tests"))
    return importlib.import_module("servers")


@contextlib.contextmanager
def s3(server: str, size: int = 0) -> Iterator[str]:
    """A new bucket, on a new `moto` or on a `ceph` that holds `size` bytes."""
    with contextlib.ExitStack() as stack:
        if server == "ceph":
            endpoint = stack.enter_context(servers().ceph(size))
        else:
            port = servers().free_port()
            moto = sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port
            stack.enter_context(servers().running(*moto))
            servers().until(lambda: servers().answers(port))
            endpoint = f"http://127.0.0.1:{port}"
        stack.enter_context(servers().aimed_at(endpoint))
        yield servers().new_bucket()


def clocks() -> np.ndarray:
    """Wall seconds, and the CPU seconds of this process and of its children that have ended."""
    return np.array([time.perf_counter(), time.process_time() + sum(os.times()[2:4])])


def timed(call: Callable[..., object], *args: object, **options: object) -> tuple[float, object]:
    start = time.perf_counter()
    result = call(*args, **options)
    return time.perf_counter() - start, result


def seconds(call: Callable[..., object], *args: object, **options: object) -> float:
    return timed(call, *args, **options)[0]


def median(call: Callable[[], object], rounds: int = 5) -> float:
    return statistics.median(seconds(call) for _ in range(rounds))


def run(*words: object) -> str:
    """What a program prints. No shell starts, so a time has none of one's."""
    return subprocess.run([*map(str, words)], check=True, capture_output=True).stdout.decode()


def process(*words: object, rounds: int = 3) -> float:
    """The median time of a whole program."""
    return median(lambda: run(*words), rounds)


def _signal(group: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):  # it has just ended
        os.killpg(group, number)


def shell(command: str, folder: Path | None = None, limit: float = 3600) -> str:
    """What it prints. Raises `TimeoutError` past the limit, and `ChildProcessError` if it fails."""
    words, pipe = ["bash", "-eo", "pipefail", "-c", command], subprocess.PIPE
    with subprocess.Popen(words, cwd=folder, stdout=pipe, stderr=pipe, process_group=0) as child:
        # The timeout of `communicate` would poll, and add up to 50 ms to the time.
        timer = threading.Timer(limit, _signal, [child.pid, signal.SIGKILL])
        timer.start()
        try:
            out, error = child.communicate()
        except BaseException:
            _signal(child.pid, signal.SIGINT)
            raise
        finally:
            is_late = timer.finished.is_set()
            timer.cancel()
    if is_late:
        raise TimeoutError(command)
    if child.returncode:
        raise ChildProcessError(f"{command}\n{error.decode()}")
    return out.decode()


def omicwb(*words: object) -> str:
    return shell(f"{OMICWB} {shlex.join(map(str, words))}")


@dataclass
class Racer:
    """A shell command that is run in an empty folder, and how to count its results."""

    name: str
    command: str
    distinct: Callable[[Path], int]
    rounds: int = 99
    seconds: list[float] = field(default_factory=list)
    peak_mb: float = 0
    note: str = ""

    def run(self, folder: Path, limit: float) -> int | None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.sync()
        # GNU time, because a child of this process would inherit its peak memory.
        words = ["command", "time", "-f%M", "-opeak", "bash", "-eo", "pipefail", "-c", self.command]
        try:
            elapsed = seconds(shell, f"{shlex.join(words)} &> /dev/null", folder, limit)
        except (TimeoutError, ChildProcessError) as error:
            self.note = f"over {limit:.0f} s" if isinstance(error, TimeoutError) else "failed"
            return None
        self.seconds.append(elapsed)
        self.peak_mb = max(self.peak_mb, int((folder / "peak").read_text()) * 1024 / 1e6)
        return self.distinct(folder)

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)
