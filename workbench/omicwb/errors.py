"""The failures that a user can mend. Each holds one message: place, cause and remedy."""

import numbers
import re
import sys
from collections.abc import Sequence
from types import FrameType, TracebackType
from typing import Any

_RENAMED = {
    "--append": 'mode="append"',
    "--from": "from_type",
    "--library": "libraries",
    "--no-canonical": "canonical=False",
    "--no-propagate": "propagate=False",
    "--table": "tables",
    "--type": "sequence_type",
    "--variable": "variables",
    "-o": "output",
}
"""Any other option has its own name in Python."""


_WEB = "http", "https", "ftp"
# A quote before another URL ends one, as in ['https://a','https://b'].
_URL = re.compile(r"(https?|ftp|)://((?:(?!['\"]\w+://)\S)*)", re.IGNORECASE)
_USER = r"[^/:?#]*:(?!\d+(?:[/?#]|$))"  # and not a host with its port
# People do not escape a password, which may hold an @, or else a slash.
_LOGIN = re.compile(rf"{_USER}[^/=]*@|[^/?#]*@|{_USER}[^@]*@")


def _without_secrets(url: re.Match[str]) -> str:
    scheme, rest = url[1], url[2]
    if login := _LOGIN.match(rest):
        rest = rest[login.end() :]
    # In a store, these signs may be part of a name or a glob, so only settings are dropped.
    if mark := re.search(r"[?;#]", rest):
        tail = re.match(r"[^'\"]*(?:['\"]\w[^'\"]*)*", rest[mark.start() :])
        if tail and (scheme.lower() in _WEB or "=" in tail[0]):
            rest = rest[: mark.start()] + rest[mark.start() + tail.end() :]
    return f"{scheme}://{rest}"


def redact(text: str) -> str:
    """Drop the passwords, tokens and signatures that URLs and addresses in `text` may carry."""
    text = re.sub(r"\bpassword=('+[^']*'+|[^\s'\"]+)", "password=...", text)
    return _URL.sub(_without_secrets, text)


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith("omicwb.")


def _arguments(trace: TracebackType | None) -> dict[str, Any]:
    """Those of the first call into omicwb, and of any that it passes its `**options` to."""
    import inspect
    import traceback

    found: dict[str, Any] = {}
    for frame in filter(_is_ours, (x for x, _ in traceback.walk_tb(trace))):
        names, _, others, values = inspect.getargvalues(frame)
        found = {x: values.get(x) for x in names} | found
        if not others:
            break
    return found


def _in_python(message: str, arguments: dict[str, Any]) -> str:
    """A line that gives the argument for each option in `message`, outside quoted commands."""
    said = []
    prose = re.sub(r"`[^`]*`", "", message)
    for option in dict.fromkeys(re.findall(r"(?<!\S)(--[a-z][a-z-]*|-[ko]\b)", prose)):
        name = _RENAMED.get(option) or option.lstrip("-").replace("-", "_")
        if name.partition("=")[0] in arguments:
            value = "=True" if isinstance(arguments.get(name), bool) else "=..."
            said.append(f"{name}{value * ('=' not in name)} for {option}")
    return f"\nIn Python, write {', and '.join(said)}." if said else ""


class OmicwbError(Exception):
    """The base of every expected failure."""

    lasting = False
    """Whether the same work would surely fail again, so that its task is tried only once."""

    def __str__(self) -> str:
        """Messages name options. A caller in Python is also told the arguments for them.

        omicwb's own code gets the bare message, which it prints in a command or puts in another.
        """
        message, frame = super().__str__(), sys._getframe().f_back
        while frame and (not _is_ours(frame) or frame.f_globals is globals()):
            frame = frame.f_back
        return message if frame else message + _in_python(message, _arguments(self.__traceback__))

    def _render_traceback_(self) -> list[str]:
        """What a notebook shows: the user's own lines, and the message. `%debug` has the rest."""
        import traceback

        frames = list(traceback.walk_tb(self.__traceback__))
        own = [x for x in frames if x[0].f_globals.get("__name__") == "__main__"]
        lines = [f"Line {x.lineno}: {x.line}" for x in traceback.StackSummary.extract(iter(own))]
        return [*lines, f"{type(self).__name__}: {self}"]


class UsageError(OmicwbError, ValueError):
    """An option has a value that cannot work."""

    lasting = True


class InputError(OmicwbError):
    """An input is missing, damaged or not what it should be."""

    lasting = True


class StorageError(OmicwbError):
    """A table, an output or scratch space cannot be read or written."""


class DiskFullError(StorageError):
    """A disk or a quota has no more room."""


class ConflictError(StorageError):
    """An output exists, or another run committed it first."""

    lasting = True


class ClusterError(OmicwbError):
    """A cluster cannot start, or its workers cannot do the work."""


class WorkerDiedError(ClusterError):
    """A task's worker died each time that it was tried. `task` is its key in the graph."""

    task: object = None


def some_of(items: Sequence[object], most: int = 5) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more


def as_list(given: Any) -> list[Any]:
    """An argument that may be one name, several, or None."""
    return [given] if isinstance(given, str) else [] if given is None else list(given)


def refuse_newer(what: str, found: int, known: int) -> None:
    """For whatever is stored with a version."""
    if found > known:
        raise StorageError(
            f"{redact(what)} has format version {found}, and this omicwb reads up to {known};"
            " upgrade omicwb"
        )


def refuse_loss(sent: int, held: int) -> None:
    """For whatever copies rows: the count of their reader, and that of their writer."""
    if sent != held:
        raise StorageError(f"{sent:,} rows went out, but {held:,} came in; nothing is kept")


def whole_number(option: str, value: Any, least: int, most: int = 1 << 62, scope: str = "") -> int:
    if (
        isinstance(value, bool)
        or not isinstance(value, numbers.Integral)
        or not least <= int(value) <= most
    ):
        bounds = f"from {least} to {most}" if most < 1 << 62 else f"of {least} or more"
        raise UsageError(f"{option} must be a whole number {bounds}{scope}, not {value!r}")
    return int(value)
