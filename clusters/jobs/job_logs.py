"""Find in a job's logs why it ended."""

import contextlib
import os
from pathlib import Path

from omicwb.errors import redact

LOG_LINES = 15
LOG_TAIL_BYTES = 16384


def _is_telling(line: str) -> bool:
    return bool(line.strip()) and " - INFO - " not in line


def last_words(folder: str, name: str) -> str:
    """Quote the last lines that a job wrote, for a message."""
    lines = []
    for path in sorted(Path(folder).glob(f"{name}.*")):
        with contextlib.suppress(OSError), path.open("rb") as file:
            file.seek(max(os.path.getsize(path) - LOG_TAIL_BYTES, 0))
            text = redact(file.read().decode(errors="replace"))
            lines += [line for line in text.splitlines() if _is_telling(line)]
    if not lines:
        return (
            f" Its log in {folder} is empty, so it was cancelled, or its node cannot see"
            " that folder; set `folder` to one that all nodes share."
        )
    return " The end of its log:" + "".join(f"\n  {line}" for line in lines[-LOG_LINES:])
