"""Extend dask-jobqueue's job: its script is quoted, and it can be asked whether it still lives."""

import enum
import math
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self
from unittest import mock

import dask
from distributed.core import Status

from omicwb.clusters import patience
from omicwb.clusters.jobs.workplace import Workplace

# On import it writes a file, and makes Ctrl-C exit with status 0 or fails off the main thread.
with mock.patch("signal.signal"), mock.patch("dask.config.ensure_file"):
    import dask_jobqueue

__all__ = ["CONFIG_NAME", "Job", "State", "dask_jobqueue"]

CONFIG_NAME = "omicwb"
"""A section of dask-jobqueue's settings that holds only its defaults.

The user's own sections reach a job through its profile alone, so they cannot overrule that.
"""
_sections = dask.config.merge(*dask.config.defaults)["jobqueue"].values()
_defaults = {name: value for section in _sections for name, value in section.items()}
dask.config.update_defaults({"jobqueue": {CONFIG_NAME: _defaults}})

LONGEST_GAP = 10.0  # seconds for which listings may leave out a job that they have shown


class State(enum.Enum):
    """What one listing says of a job."""

    LIVING = enum.auto()
    SUSPENDED = enum.auto()
    ENDED = enum.auto()
    UNLISTED = enum.auto()
    UNKNOWN = enum.auto()  # the scheduler did not answer


Hook = Callable[[Any], Awaitable[None]]


async def _ignore(job: Any) -> None:
    """Do nothing, for a job that has no fleet."""


class Job(dask_jobqueue.core.Job):
    """The job of one worker. Its size is that of the `place`'s profile.

    Its fleet decides when commands are run, in `on_start` and `on_close`, and hears of a refusal.
    `output` names the file for what the batch system itself has to say.
    """

    config_name = CONFIG_NAME

    def __init__(
        self,
        scheduler: str = "",
        name: str = "",
        *,
        place: Workplace,
        output: str = "",
        on_start: Hook = _ignore,
        on_close: Hook = _ignore,
        **unused: Any,
    ) -> None:
        self.name, self.place, self.profile = name, place, place.profile
        self.output = output or f"{name}.out"
        self._on_start, self._on_close = on_start, on_close
        self.made_at = time.monotonic()
        self.has_connected = self.is_leaving = self.is_silent = False
        self._was_listed = False
        self._unlisted_at = math.inf
        self.cores = self.profile.cores or 1  # in an allocation, each worker takes its whole node
        self.memory = self.profile.memory or 1
        super().__init__(
            scheduler, name, job_name=name, cores=self.cores, memory=self.memory, processes=1,
            **self.header_options(),
        )  # fmt: skip

    def header_options(self) -> dict[str, Any]:
        """Spell the profile as arguments of the class in dask-jobqueue that writes the header."""
        return {}

    def job_script(self) -> str:
        """Write the script that starts the worker."""
        return self.place.script(self.name, self.job_header or "")

    def submit(self) -> str:
        """Submit the job, and give its id."""
        raise NotImplementedError

    @classmethod
    def states(cls, jobs: Sequence[Self]) -> list[State]:
        """Find the state of each of these jobs, with one command at most."""
        raise NotImplementedError

    @classmethod
    def cancel(cls, jobs: Sequence[Self]) -> None:
        """Cancel these jobs, some of which may have ended already."""
        raise NotImplementedError

    def has_ended(self, state: State) -> bool:
        """Judge by the latest listing, and those before it. One that lags ends no job."""
        now = time.monotonic()
        if state is State.UNLISTED:
            self._unlisted_at = min(self._unlisted_at, now)
            was_seen = self._was_listed or self.has_connected
            return now > self._unlisted_at + (LONGEST_GAP if was_seen else patience.LONGEST_SILENCE)
        if state is not State.UNKNOWN:
            self._was_listed, self._unlisted_at = True, math.inf
        return state is State.ENDED

    async def start(self) -> None:
        """Have the fleet submit this job."""
        await self._on_start(self)
        self.status = Status.running

    async def close(self) -> None:
        """Have the fleet cancel this job."""
        await self._on_close(self)
        self.status = Status.closed
