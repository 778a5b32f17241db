"""What is in the folders of many tables on S3, from a few listings in place of one for each."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from omicwb.lake.catalog import names
from omicwb.lake.catalog.names import Name
from omicwb.lake.fs import files
from omicwb.lake.store import manifest

if TYPE_CHECKING:
    from omicwb.lake.facade import Lake

PAGE_KEYS = 1000
TABLES_PER_PAGE = 24  # whose own listings cost as much as one full page


class Seen(NamedTuple):
    number: int
    """Of the newest manifest, or 0."""
    names: set[str]


def _seen(paths: list[list[str]]) -> Seen:
    numbers = manifest.numbers_of([x[1] for x in paths if x[0] == manifest.FOLDER and x[1:]])
    return Seen(max(numbers, default=0), {x[0] for x in paths})


def _scan(url: str, wanted: list[str]) -> Iterator[tuple[str, Seen]]:
    """A folder that runs over the end of a page is skipped, as it may have a million files."""
    store = files.store(url)
    bucket, root, _ = store.split_path(url)
    after, last = min(f"{x}/" for x in wanted)[:-1], max(f"{x}/" for x in wanted)
    for _ in range(len(wanted) // TABLES_PER_PAGE):
        where = {"Bucket": bucket, "Prefix": f"{root}/", "StartAfter": f"{root}/{after}"}
        page: Any = store.call_s3("list_objects_v2", MaxKeys=PAGE_KEYS, **where)
        keys = [x["Key"][len(root) + 1 :] for x in page.get("Contents", ())]
        if keys != sorted(keys):  # as in a directory bucket
            return
        paths = (key.split("/") for key in keys if "/" in key)
        folders = [(name, [x[1:] for x in some]) for name, some in groupby(paths, lambda x: x[0])]
        if cut := bool(page.get("IsTruncated") and folders):
            after = f"{folders.pop()[0]}0"  # the letter after the slash
        yield from ((name, _seen(some)) for name, some in folders)
        if not cut or after > last:
            return


def survey(lake: "Lake", keys: Sequence[Name]) -> dict[Name, Seen]:
    """Those of the tables that were seen whole. The rest must be listed one by one."""
    found: dict[Name, Seen] = {}
    for space in {x.namespace for x in keys} if lake.url.startswith("s3://") else ():
        wanted = {x.folder.rpartition("/")[2]: x for x in keys if x.namespace == space}
        with files.explained(f"read the lake {lake.url}"):
            scan = _scan(f"{lake.url}/{names.folder_of(space)}", list(wanted))
            found |= {wanted[name]: seen for name, seen in scan if name in wanted}
    return found
