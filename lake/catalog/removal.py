"""Remove a table in steps, of which the first hides it from every reader.

That step puts a marker among its manifests, and the marker is the last file to go. So whoever
next meets a killed removal can finish it. A removal marks and then looks for writers, and a writer
takes its lease and then looks for the marker; so one of the two always sees the other.
"""

import os
import uuid

from omicwb.errors import ConflictError, StorageError
from omicwb.lake.fs import files
from omicwb.lake.store import commit, leases, manifest
from omicwb.lake.store.names import Name


def _marker(lake: str, key: Name) -> str:
    return f"{lake}/{key.folder}/{manifest.FOLDER}/{manifest.REMOVED}"


def has_begun(lake: str, key: Name) -> bool:
    """Tell whether a table is being removed, or was when its remover was killed."""
    return files.exists(_marker(lake, key))


def was_killed(lake: str, key: Name) -> bool:
    """Tell whether a removal has begun, and the run that the marker names is dead."""
    try:
        run = files.read_bytes(_marker(lake, key)).decode(errors="replace")
    except (FileNotFoundError, NotADirectoryError):
        return False
    return run not in leases.runs(lake) or not leases.is_alive(lake, run)


def _empty(folder: str, kept: str) -> None:
    """Delete all that is in a folder, but for the name `kept`."""

    def delete(name: str) -> None:
        path = f"{folder}/{name}"
        if files.is_folder(path) and not os.path.islink(path):
            files.remove_tree(path)
        else:
            files.remove(path)

    files.map_requests(folder, delete, sorted(set(files.names_in(folder)) - {kept}))
    if set(files.names_in(folder)) - {kept}:
        raise StorageError(files.redact(f"cannot remove all of {folder}; check its permissions"))


def _refuse_writers(lake: str, key: Name) -> None:
    if leases.is_written(lake, key.folder):
        raise ConflictError(f"another run is writing {key}; remove it afterwards")


def remove(lake: str, key: Name) -> None:
    """Remove a table, or what a killed removal has left of it."""
    url, marker = f"{lake}/{key.folder}", _marker(lake, key)
    run = f"remove-{uuid.uuid4().hex[:12]}"
    is_whole = not has_begun(lake, key)
    if is_whole:
        _refuse_writers(lake, key)
    with leases.held(lake, run):
        files.make_folder(f"{url}/{manifest.FOLDER}")
        files.write_bytes(marker, run.encode())
        try:
            _refuse_writers(lake, key)
        except ConflictError:
            if is_whole:
                files.remove(marker)
            raise
        _empty(url, kept=manifest.FOLDER)
        _empty(f"{url}/{manifest.FOLDER}", kept=manifest.REMOVED)
        files.remove(marker)
        commit.remove_if_empty(url)


def finish_killed(lake: str, key: Name) -> None:
    """Free a name whose removal was killed."""
    with files.explained(f"remove {key}"):
        if was_killed(lake, key):
            remove(lake, key)
