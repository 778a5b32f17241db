"""Define the failures that a user can mend. Each holds one message: place, cause and remedy."""

import numbers
import re
import traceback
from collections.abc import Sequence
from typing import Any

NO_UPPER_BOUND = 1 << 62

_OPTION = re.compile(r"(?<!\S)(--[a-z][a-z-]*|-[ko]\b)")
_COMMAND_LINE_ONLY = {
    *("--cluster", "--submit", "--lake", "--json", "--list", "--nodes", "--ids", "--kmers"),
    *("--samples", "--per-sample", "--per-record", "--sequences"),
}
_FLAGS = {
    *("--allow-rejects", "--both", "--canonical", "--catalog-only", "--descendants", "--force"),
    *("--header", "--interactors", "--present", "--skip-bad", "--writable"),
}
_RENAMED = {
    "--append": 'mode="append"',
    "--from": "from_type=...",
    "--library": "libraries=...",
    "--table": "tables=...",
    "--type": "sequence_type=...",
    "--variable": "variables=...",
    "-o": "output=...",
}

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


def _as_argument(option: str) -> str:
    """Spell a command's option as the argument of a Python call."""
    name = option.lstrip("-").replace("-", "_")
    if option in _RENAMED:
        return _RENAMED[option]
    if name.startswith("no_"):
        return f"{name.removeprefix('no_')}=False"
    return f"{name}=True" if option in _FLAGS else f"{name}=..."


def _options_in(message: str) -> list[str]:
    """List the options that a message advises, and that Python has an argument for."""
    advice = message.partition("\n\n")[0]  # what follows an empty line quotes the user's own text
    advice = re.sub(r"`[^`]*`", "", advice)  # a quoted command is meant for a shell
    options = dict.fromkeys(_OPTION.findall(advice))
    return [option for option in options if option not in _COMMAND_LINE_ONLY]


class OmicwbError(Exception):
    """The base of every expected failure.

    A message names the options of commands. A note, which Python prints below it in a traceback,
    gives the arguments that stand for them.
    """

    lasting = False
    """Whether the same work would surely fail again, so that its task is tried only once."""
    names_options = True
    """Whether options in the message are ours, and not those of another program."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        options = _options_in(str(args[0])) if args and self.names_options else []
        if options:
            arguments = [f"{_as_argument(option)} for {option}" for option in options]
            self.add_note(f"In Python, write {', and '.join(arguments)}.")

    def _render_traceback_(self) -> list[str]:
        """Show only a notebook's own lines, and the message. `%debug` has the rest."""
        calls = traceback.walk_tb(self.__traceback__)
        own = (call for call in calls if call[0].f_globals.get("__name__") == "__main__")
        lines = [f"Line {call.lineno}: {call.line}" for call in traceback.StackSummary.extract(own)]
        return [*lines, f"{type(self).__name__}: {self}", *getattr(self, "__notes__", ())]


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

    names_options = False


class WorkerDiedError(ClusterError):
    """A task's worker died each time that it was tried. `task` is its key in the graph."""

    task: object = None


def some_of(items: Sequence[object], most: int = 5) -> str:
    """List the first few items for a message, and count the rest."""
    listed = ", ".join(map(str, items[:most]))
    return f"{listed} and {len(items) - most:,} more" if len(items) > most else listed


def as_list(given: Any) -> list[Any]:
    """Make a list of an argument that may be one name, several, or None."""
    if given is None:
        return []
    return [given] if isinstance(given, str) else list(given)


def refuse_newer(what: str, found: int, known: int) -> None:
    """Refuse an object whose stored format is newer than this release knows."""
    if found > known:
        raise StorageError(
            f"{redact(what)} has format version {found}, and this omicwb reads up to {known};"
            " upgrade omicwb"
        )


def refuse_loss(sent: int, held: int) -> None:
    """Refuse a copy whose reader and writer counted different numbers of rows."""
    if sent != held:
        raise StorageError(f"{sent:,} rows went out, but {held:,} came in; nothing is kept")


def whole_number(
    option: str, value: Any, least: int, most: int = NO_UPPER_BOUND, scope: str = ""
) -> int:
    """Check that an option's value is a whole number within bounds, and give it as an `int`."""
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or not least <= int(value) <= most:
        bounds = f"from {least} to {most}" if most < NO_UPPER_BOUND else f"of {least} or more"
        raise UsageError(f"{option} must be a whole number {bounds}{scope}, not {value!r}")
    return int(value)
