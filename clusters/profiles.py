"""Read what a cluster is to be, a kind and its settings, from arguments and the user's files."""

import datetime
import difflib
import os
import re
import tomllib
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from omicwb.clusters import resources
from omicwb.errors import UsageError

BATCH = ("slurm", "pbs", "torque", "sge", "lsf", "htcondor")
MOST_JOBS = 10_000

_SIZE = {"cores", "memory"}
_WORKERS = _SIZE | {"dashboard", "setup", "python", "folder", "logs", "local_directory"}
_NETWORK = {"host", "port", "interface", "worker_interface"}
_JOBS = {"jobs", "min_jobs", "walltime"}
_QUEUE = {"queue", "account", "directives", "skip_directives", "driver_memory", "driver_walltime"}
SETTINGS = {
    "threads": _SIZE,
    "processes": _WORKERS | _JOBS,
    "allocation": _WORKERS | _NETWORK,
    **{kind: _WORKERS | _NETWORK | _JOBS | _QUEUE | {"resources"} for kind in BATCH},
    "slurm": _WORKERS | _NETWORK | _JOBS | _QUEUE,
    "sge": _WORKERS | _NETWORK | _JOBS | _QUEUE | {"resources", "parallel_environment"},
    "htcondor": _WORKERS | _NETWORK | _JOBS | _QUEUE - {"queue"},
    "scheduler": {"address", "tls_ca_file", "tls_cert", "tls_key"},
}
"""What each kind takes. Anything else is refused, so that no setting is silently ignored."""

_WORDS = {"queue", "account", "parallel_environment", "host", "interface", "worker_interface"}
_PATHS = {"python", "folder", "logs", "tls_ca_file", "tls_cert", "tls_key"}
_LEAST = {"jobs": 1, "min_jobs": 0, "cores": 1, "port": 1}

_JOBQUEUE_NAMES = {
    "cores": "cores",
    "memory": "memory",
    "walltime": "walltime",
    "queue": "queue",
    "project": "account",
    "account": "account",
    "resource-spec": "resources",
    "job-extra": "directives",
    "job-extra-directives": "directives",
    "header-skip": "skip_directives",
    "job-directives-skip": "skip_directives",
    "env-extra": "setup",
    "job-script-prologue": "setup",
    "python": "python",
    "interface": "interface",
    "local-directory": "local_directory",
    "log-directory": "logs",
    "shared-temp-directory": "folder",
}
"""Where dask-jobqueue has an old name and a new one, the new comes last, and wins."""


@dataclass(frozen=True)
class Profile:
    """A kind of cluster and its settings, which `omicwb cluster --help` describes.

    Sizes are in bytes, and times in seconds.
    """

    kind: str
    jobs: int | None = None
    min_jobs: int | None = None
    cores: int | None = None
    memory: int | None = None
    walltime: int | None = None
    queue: str | None = None
    account: str | None = None
    resources: str | None = None
    parallel_environment: str = "smp"
    directives: tuple[str, ...] = ()
    skip_directives: tuple[str, ...] = ()
    setup: tuple[str, ...] = ()
    python: str | None = None
    folder: str | None = None
    logs: str | None = None
    local_directory: str | None = None
    host: str | None = None
    port: int | None = None
    interface: str | None = None
    worker_interface: str | None = None
    dashboard: bool = False
    driver_memory: int = 4 << 30
    driver_walltime: int | None = None
    address: str | None = None
    tls_ca_file: str | None = None
    tls_cert: str | None = None
    tls_key: str | None = None

    @property
    def least_jobs(self) -> int:
        """How many jobs the cluster keeps when it is idle."""
        return (self.jobs or 1) if self.min_jobs is None else self.min_jobs


def seconds_in(name: str, value: Any) -> int:
    """Read a walltime. Schedulers disagree on what `2:00` and `120` mean, so neither is taken."""
    if isinstance(value, datetime.timedelta):
        value = f"{int(value.total_seconds())}s"
    text, seconds = str(value).strip(), 0.0
    if clock := re.fullmatch(r"(?:(\d{1,9})-)?(\d{1,9}):([0-5]?\d):([0-5]?\d)", text):
        units = zip(clock.groups("0"), (86400, 3600, 60, 1), strict=True)
        seconds = sum(int(number) * unit for number, unit in units)
    elif re.fullmatch(r"\d{1,9}(\.\d+)? ?([smhd]|(second|minute|hour|day)s?)", text, re.I | re.A):
        from dask.utils import parse_timedelta

        seconds = parse_timedelta(text)
    if seconds < 1:
        raise UsageError(f"{name} must be like 2:00:00, 1-12:00:00, 90m or 2h, not {text!r}")
    return int(seconds)


def _lines(name: str, value: Any) -> tuple[str, ...]:
    items = [value] if isinstance(value, str) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, str) for item in items):
        raise UsageError(f"{name} must be text or a list of texts, not {value!r}")
    return tuple(line for item in items for line in item.splitlines() if line.strip())


def whole_number(name: str, value: Any, least: int, most: int = MOST_JOBS) -> int:
    """Check a setting that counts something."""
    if type(value) is not int or not least <= value <= most:
        raise UsageError(f"{name} must be a whole number from {least} to {most}, not {value!r}")
    return value


def _checked(name: str, value: Any) -> Any:
    """Check one setting, and give it in the form that a `Profile` holds."""
    if name in _LEAST:
        return whole_number(name, value, _LEAST[name], 65535 if name == "port" else MOST_JOBS)
    if name.endswith("memory"):
        size = resources.size_in_bytes(value, name)
        if size < resources.PROCESS_MEMORY:
            raise UsageError(f"{name} {value} is too little; write it like 2GB")
        return size
    if name.endswith("walltime"):
        return seconds_in(name, value)
    if name in ("directives", "skip_directives", "setup"):
        return _lines(name, value)
    if name == "dashboard":
        if not isinstance(value, bool):
            raise UsageError(f"dashboard must be true or false, not {value!r}")
        return value
    # Directives have no quoting that every scheduler agrees on.
    shape = r"[\w@/][\w.,@:+/=*-]*" if name in _WORDS else r"[^\r\n\0]+"
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    text = str(text) if type(text) is int else text
    if not isinstance(text, str) or not re.fullmatch(shape, text):
        raise UsageError(
            f"{name} must be one {'word' if name in _WORDS else 'line'}, not {value!r}"
        )
    return _absolute(name, text) if name in _PATHS else text


def _absolute(name: str, path: str) -> str:
    """Expand a setting's path. A bare `python` is left for the worker's PATH to find."""
    path = os.path.expandvars(path)
    if unset := re.search(r"\$\{?\w+", path):
        raise UsageError(f"{name} has the variable {unset[0]}, which is not set here")
    if name == "python" and os.sep not in path:
        return path
    return os.path.abspath(os.path.expanduser(path))


def profiles_path() -> Path:
    """Find the file of saved profiles. It is never the working folder's, as `setup` is code."""
    home = os.environ.get("XDG_CONFIG_HOME") or "~/.config"
    return Path(os.environ.get("OMICWB_CLUSTERS") or f"{home}/omicwb/clusters.toml").expanduser()


def _saved_profiles() -> dict[str, dict[str, Any]]:
    path = profiles_path()
    if not path.exists() and not os.environ.get("OMICWB_CLUSTERS"):
        return {}
    try:
        saved = tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    for name, table in saved.items():
        if not isinstance(table, dict):
            raise UsageError(f"{path}: `{name}` must come under a heading, such as [slurm]")
    return saved


def _nearest(word: str, choices: Any) -> str:
    near = difflib.get_close_matches(word, choices, 1)
    return f"did you mean {near[0]}?" if near else f"choose from {', '.join(sorted(choices))}"


def _from_jobqueue(kind: str, chosen: dict[str, Any]) -> dict[str, Any]:
    """Read the user's `jobqueue.yaml`, but no setting that would clash with those `chosen`."""
    import dask.config

    # Not `dask.config.get`, which would add dask-jobqueue's own defaults once that is loaded.
    section = (dask.config.collect().get("jobqueue") or {}).get(
        "pbs" if kind == "torque" else kind
    ) or {}
    section = {name.replace("_", "-"): value for name, value in section.items()}
    found = {
        ours: section[theirs] for theirs, ours in _JOBQUEUE_NAMES.items() if section.get(theirs)
    }
    if isinstance(found.get("directives"), dict):  # as HTCondor's are
        found["directives"] = [f"{name} = {value}" for name, value in found["directives"].items()]
    if kind == "lsf" and re.fullmatch(r"\d+:\d\d", str(found.get("walltime"))):
        found["walltime"] += ":00"
    if "interface" in found and "interface" not in chosen:
        found["worker_interface"] = found.pop("interface")
        scheduler = section.get("scheduler-options") or {}
        if "host" not in chosen:
            found["interface"] = scheduler.get("interface", found["worker_interface"])
    if kind != "sge" and chosen.keys() & {"cores", "memory"}:
        found.pop("resources", None)  # it would book a job of another size
    return {name: value for name, value in found.items() if name not in chosen}


def _site_defaults(kind: str, chosen: dict[str, Any]) -> dict[str, Any]:
    """Check the settings that `jobqueue.yaml` adds to those `chosen`."""
    found = _from_jobqueue(kind, chosen) if kind in BATCH else {}
    try:
        return {name: _checked(name, found[name]) for name in found.keys() & SETTINGS[kind]}
    except UsageError as error:
        raise UsageError(f"in dask-jobqueue's settings (jobqueue.yaml), {error}") from None


def _made(settings: dict[str, Any]) -> Profile:
    """Check the settings of one kind of cluster, and make its profile."""
    kind = str(settings.pop("kind")).lower()
    if kind not in SETTINGS:
        raise UsageError(f"there is no kind of cluster {kind!r}; {_nearest(kind, SETTINGS)}")
    for name in settings.keys() - SETTINGS[kind]:
        if name in {field.name for field in fields(Profile)}:
            raise UsageError(f"`{name}` does not apply to a cluster of kind {kind}")
        raise UsageError(f"there is no setting `{name}`; {_nearest(name, SETTINGS[kind])}")
    given = {name: _checked(name, value) for name, value in settings.items()}
    profile = Profile(kind, **_site_defaults(kind, settings), **given)
    if profile.min_jobs is not None and (profile.jobs is None or profile.min_jobs > profile.jobs):
        raise UsageError("min_jobs needs `jobs`, the most to run, which must be no fewer")
    if profile.host and profile.interface:
        raise UsageError("give `host` or `interface`, not both")
    if kind == "scheduler" and not profile.address:
        raise UsageError("a cluster of kind scheduler needs an `address`")
    return profile


def find(name: str, **changes: Any) -> Profile:
    """Get a profile by its name, its kind or a scheduler's address, with any changes not None."""
    changes = {key: value for key, value in changes.items() if value is not None}
    if "://" in name or re.fullmatch(r"[\w.-]+:\d+", name):
        return _made({"kind": "scheduler", "address": name} | changes)
    saved = _saved_profiles()
    alike = (heading for heading in saved if heading.lower() == name.lower())
    found = name if name in saved else next(alike, None)
    if found is None:
        if name.lower() not in SETTINGS:
            raise UsageError(
                f"{name!r} is no kind of cluster, and no profile in {profiles_path()};"
                f" {_nearest(name, [*SETTINGS, *saved])}"
            )
        return _made({"kind": name} | changes)
    settings = {key.lower().replace("-", "_"): value for key, value in saved[found].items()}
    try:
        if "kind" not in settings and "address" not in settings and found.lower() not in SETTINGS:
            raise UsageError('it needs a kind, as in kind = "slurm"')
        kind = "scheduler" if "address" in settings else found
        return _made({"kind": kind} | settings | changes)
    except UsageError as error:
        raise UsageError(f"profile [{found}] of {profiles_path()}: {error}") from None
