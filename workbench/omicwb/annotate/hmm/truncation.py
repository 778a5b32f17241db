"""Tell that a library was cut between two models.

Its format has neither a count nor an end mark, so only the files beside it can show that.
"""

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.library import Searchable
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name

_NEARLY = 0.9  # PIRSF's two files are in nearly one order, but not quite


def _check_indexes(source: DataFile, models: int) -> None:
    """Those of hmmpress and of hmmfetch are SSI files, which count their primary keys."""
    stem = unpacked_name(source.url).removesuffix(".h3m")
    for index in f"{stem}.h3i", f"{stem}.ssi":
        with files.explained(f"read {index}", kind=InputError):
            if not files.exists(index):
                continue
            with files.open_read(index) as file:
                head = file.read(22)
        if head[:4] == b"\xd3\xd3\xc9\xb3" and models < (indexed := int.from_bytes(head[14:])):
            raise InputError(
                f"{source} is cut short, with {models:,} of the {indexed:,} models in"
                f" {files.redact(index)}; copy it again or, if it is meant to be smaller, delete"
                " that index"
            )


def is_beginning(names: set[str], listed: list[str]) -> bool:
    """A cut keeps the first models and loses the last. A selection takes them from all over."""
    kept = len(names.intersection(listed))
    return kept > 0 and any(
        order[-1] not in names and len(names.intersection(order[:kept])) >= _NEARLY * kept
        for order in (listed, sorted(listed))
    )


def check_whole(library: Searchable, names: set[str], models: int) -> None:
    """`names` has the name and the accession of each of the library's `models`."""
    _check_indexes(source := library.files["models"], models)
    role, listed = library.listing()
    if is_beginning(names := {library.listed_as(x) for x in names}, listed):
        lacking = [x for x in listed if x not in names]
        raise InputError(
            f"{source} is cut short: it lacks {len(lacking):,} of the {len(listed):,} models in"
            f" {library.files[role]}, from {lacking[0]} on. Copy both again or, if it is meant to"
            " be smaller, remove those entries from the second"
        )
