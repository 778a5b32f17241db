"""List a lake's namespaces and tables. On S3, a few listings show the files of many tables."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from omicwb.lake.fs import files
from omicwb.lake.store import manifest, names
from omicwb.lake.store.names import Name

PAGE_KEYS = 1000
TABLES_PER_PAGE = 24  # whose own listings cost as much as one full page
_AFTER_SLASH = chr(ord("/") + 1)


def _names_in(lake: str, folder: str) -> list[str]:
    with files.explained(f"read the lake {lake}"):
        return files.names_in(f"{lake}/{folder}")


def namespaces(lake: str) -> list[str]:
    """List the zones, and then the namespaces that users have made in the project zone."""
    in_project = set(filter(names.is_namespace, _names_in(lake, "project")))
    return [*names.ZONES, *sorted(in_project - set(names.ZONES))]


def folders(lake: str, namespace: str, prefix: str = "") -> list[Name]:
    """List a namespace's tables, newest first, whether or not their writers have finished."""
    listed = _names_in(lake, names.folder_of(namespace))
    keys = [Name.from_folder(namespace, folder) for folder in listed if folder.startswith(prefix)]
    return sorted(filter(None, keys), key=lambda key: key.age, reverse=True)


class FolderContents(NamedTuple):
    """What a table's folder holds."""

    number: int
    """The number of the newest manifest, or 0."""
    names: set[str]


def _contents(paths: list[str]) -> FolderContents:
    """Sum up the paths of a table's files, which are relative to its folder."""
    steps = [path.partition("/") for path in paths]
    manifests = [rest for first, _, rest in steps if first == manifest.FOLDER]
    newest = max(manifest.numbers_of(manifests), default=0)
    return FolderContents(newest, {first for first, _, _ in steps})


def _scan(url: str, wanted: list[str]) -> Iterator[tuple[str, FolderContents]]:
    """List the folders under an S3 prefix, from the first of `wanted` to the last.

    A folder that runs over the end of a page is skipped, as it may have a million files.
    """
    store = files.store(url)
    bucket, root, _ = store.split_path(url)
    prefixes = sorted(f"{folder}/" for folder in wanted)
    after = prefixes[0].removesuffix("/")
    for _ in range(len(wanted) // TABLES_PER_PAGE):
        where = {"Bucket": bucket, "Prefix": f"{root}/", "StartAfter": f"{root}/{after}"}
        page = store.call_s3("list_objects_v2", MaxKeys=PAGE_KEYS, **where)
        keys = [item["Key"].removeprefix(f"{root}/") for item in page.get("Contents", ())]
        if keys != sorted(keys):  # as in a directory bucket
            return
        paths = defaultdict(list)
        for key in keys:
            folder, slash, path = key.partition("/")
            if slash:
                paths[folder].append(path)
        is_cut_short = bool(page.get("IsTruncated") and paths)
        if is_cut_short:
            unfinished, _ = paths.popitem()
            after = unfinished + _AFTER_SLASH
        for folder in paths:
            yield folder, _contents(paths[folder])
        if not is_cut_short or after > prefixes[-1]:
            return


def survey(lake: str, keys: Sequence[Name]) -> dict[Name, FolderContents]:
    """Find the contents of many tables' folders on S3. Those left out must be listed one by one."""
    contents: dict[Name, FolderContents] = {}
    if not lake.startswith("s3://"):
        return contents
    for namespace in {key.namespace for key in keys}:
        wanted = {key.folder.rpartition("/")[2]: key for key in keys if key.namespace == namespace}
        with files.explained(f"read the lake {lake}"):
            for folder, seen in _scan(f"{lake}/{names.folder_of(namespace)}", list(wanted)):
                if folder in wanted:
                    contents[wanted[folder]] = seen
    return contents
