"""Show progress on stderr: a bar on a terminal or in a notebook, timed lines in a batch job."""

import contextlib
import html
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar, copy_context
from typing import Any

BAR_DELAY = 1.0
CELL_INTERVAL = 0.25
LINE_INTERVAL = 30.0

_listener: ContextVar[Callable[[int], None] | None] = ContextVar("listener", default=None)


def advance(amount: int) -> None:
    """Report work done, from inside a task. This is also where a cancelled task stops."""
    if report := _listener.get():
        report(amount)


def current_listener() -> Callable[[int], None] | None:
    """Give what this thread's calls of `advance` go to."""
    return _listener.get()


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _CellBar:
    """A bar in a cell's output. One on stderr would be red, and leave a red stripe behind."""

    def __init__(self) -> None:
        self._handle = sys.modules["IPython.display"].display({}, raw=True, display_id=True)

    def show(self, line: str, done: int, total: int | None) -> None:
        """Draw the bar again."""
        extent = f' value="{done}" max="{total}"' if total else ""
        bar = f"<progress{extent}></progress> <code>{html.escape(line)}</code>"
        self._handle.update({"text/html": bar, "text/plain": line}, raw=True)

    def close(self) -> None:
        """Take the bar away."""
        self._handle.update({"text/html": "", "text/plain": ""}, raw=True)


class Progress:
    """One stage's progress. It stays silent if the stage is short."""

    def __init__(self, label: str, total: int | None, unit: str, shown: bool) -> None:
        self._label, self._total, self._unit, self._shown = label, total, unit, shown
        self._done = 0
        self._bar: Any = None
        self._lock = threading.Lock()
        self._in_cell = _in_notebook()
        # A cluster reports in the context of the cell that started it, where the bar would appear.
        self._context = copy_context()
        self._on_terminal = sys.stderr.isatty() and not self._in_cell
        self._start = time.monotonic()
        watched = self._in_cell or self._on_terminal
        self._due = self._start + (BAR_DELAY if watched else LINE_INTERVAL)

    def add(self, amount: int) -> None:
        """Count more work as done, and show it if that is due."""
        with self._lock:
            # A task that is run again reports again.
            self._done = min(self._done + amount, self._total or sys.maxsize)
            if self._shown and time.monotonic() >= self._due:
                # Losing the terminal or the log must not lose the run.
                with contextlib.suppress(OSError):
                    self._context.run(self._show)

    def _show(self) -> None:
        from tqdm import tqdm

        scaled = not self._total or self._total >= 1000  # or else it is "2.00/6.00 samples"
        style: dict[str, Any] = {"total": self._total, "unit": self._unit, "unit_scale": scaled}
        if self._on_terminal:
            if self._bar is None:
                self._bar = tqdm(desc=self._label, initial=self._done, leave=False, **style)
            self._bar.update(self._done - self._bar.n)
            return
        now = time.monotonic()
        self._due = now + (CELL_INTERVAL if self._in_cell else LINE_INTERVAL)
        line = tqdm.format_meter(
            self._done, elapsed=now - self._start, prefix=self._label, ncols=0, **style
        )
        if self._in_cell:
            self._bar = self._bar or _CellBar()
            self._bar.show(line, self._done, self._total)
        else:
            announce(line)

    def close(self) -> None:
        """Take the bar away, and show no more."""
        with self._lock:
            self._shown = False
            if self._bar is not None:
                self._bar.close()


@contextlib.contextmanager
def listening(report: Callable[[int], None]) -> Iterator[None]:
    """Send this thread's calls of `advance` to `report`."""
    token = _listener.set(report)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def stage(label: str, total: int | None, unit: str, shown: bool) -> Iterator[None]:
    """Show the progress of work that the driver does itself."""
    with contextlib.closing(Progress(label, total, unit, shown)) as bar, listening(bar.add):
        yield


def announce(message: str) -> None:
    """Print one line of progress at once, with the time."""
    stream = sys.stdout if _in_notebook() else sys.stderr  # a cell shows stderr in red
    with contextlib.suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), message, file=stream, flush=True)
