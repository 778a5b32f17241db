"""Turn DuckDB's errors into ours."""

import contextlib
import json
import re
from collections.abc import Iterator

from omicwb.errors import InputError, OmicwbError, StorageError, UsageError
from omicwb.lake.fs import files

_JSON_DETAILS = re.compile(r'\{"exception_type".*\}$', re.S)  # under `SET errors_as_json`
_KIND = re.compile(r"([A-Za-z ]+) Error: ")
_TEXT_IN_DOUBLE_QUOTES = re.compile(r'column "([^"]+)" not found.*(=|<>|LIKE|IN \() ?"\1"', re.S)


def _message_and_position(error: Exception) -> tuple[str, int | None]:
    message = str(error).strip()
    if not (details := _JSON_DETAILS.search(message)):
        return message, None
    fields = json.loads(details[0])
    position = int(fields["position"]) if "position" in fields else None
    return f"{fields['exception_type']} Error: {fields['exception_message']}", position


def _our_error(kind: str | None, message: str) -> OmicwbError:
    match kind:
        case "Parser" | "Binder" | "Catalog" | "Syntax" | "Not implemented":
            if _TEXT_IN_DOUBLE_QUOTES.search(message):
                message += "\nDouble quotes name a column; put a text in 'single quotes'."
            return UsageError(message)
        case "IO" | "HTTP" | "Permission":
            return StorageError(message)
        case "Out of Memory":
            return StorageError(f"{message.splitlines()[0]}; give more with --memory")
    return InputError(message)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn what DuckDB raises into one of our errors, with its `position` in bytes if known."""
    import duckdb

    try:
        yield
    except (duckdb.Error, OSError) as error:  # Arrow passes DuckDB's errors on as OSError
        message, position = _message_and_position(error)
        prefix = _KIND.match(message)
        kind = prefix[1] if prefix else None
        if kind is None and isinstance(error, OSError):
            raise
        if kind == "INTERRUPT":
            raise KeyboardInterrupt from None
        failure = _our_error(kind, files.redact(message))
        vars(failure)["position"] = position
        raise failure from None
    except RuntimeError as error:
        if isinstance(error.__cause__, KeyboardInterrupt) or "interrupted" in str(error):
            raise KeyboardInterrupt from None
        raise
