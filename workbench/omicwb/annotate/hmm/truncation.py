"""Tell that a library was cut between two models.

Its format has neither a count nor an end mark, so only the files beside it can show that.

A cut also shows if the file ends inside a model or is compressed. Here it shows if an index or a
list beside the file has more models.
"""

from omicwb.annotate.cache import DataFile
from omicwb.annotate.hmm.library import Searchable
from omicwb.errors import InputError
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import unpacked_name

_SSI_MAGIC = b"\xd3\xd3\xc9\xb3"
_SSI_KEY_COUNT = slice(14, 22)  # the bytes that count its primary keys
_NEARLY = 0.9  # PIRSF's two files are in nearly one order, but not quite


def _check_indexes(source: DataFile, models: int) -> None:
    """Count the models against the indexes of hmmpress and hmmfetch, which are SSI files."""
    stem = unpacked_name(source.url).removesuffix(".h3m")
    for index in f"{stem}.h3i", f"{stem}.ssi":
        with files.explained(f"read {index}", kind=InputError):
            if not files.exists(index):
                continue
            with files.open_read(index) as file:
                head = file.read(_SSI_KEY_COUNT.stop)
        indexed = int.from_bytes(head[_SSI_KEY_COUNT])
        if head.startswith(_SSI_MAGIC) and models < indexed:
            raise InputError(
                f"{source} is cut short, with {models:,} of the {indexed:,} models in"
                f" {files.redact(index)}; copy it again or, if it is meant to be smaller, delete"
                " that index"
            )


def is_beginning(names: set[str], listed: list[str]) -> bool:
    """Tell whether `names` are the first of a listing, as after a cut, and not a selection."""
    kept = len(names.intersection(listed))
    return kept > 0 and any(
        order[-1] not in names and len(names.intersection(order[:kept])) >= _NEARLY * kept
        for order in (listed, sorted(listed))
    )


def check_whole(library: Searchable, names: set[str], models: int) -> None:
    """Refuse a library that was cut. `names` has the name and accession of each of its `models`."""
    source = library.files["models"]
    _check_indexes(source, models)
    role, listed = library.listing()
    present = {library.listed_as(name) for name in names}
    if is_beginning(present, listed):
        lacking = [name for name in listed if name not in present]
        raise InputError(
            f"{source} is cut short: it lacks {len(lacking):,} of the {len(listed):,} models in"
            f" {library.files[role]}, from {lacking[0]} on. Copy both again or, if it is meant to"
            " be smaller, remove those entries from the second"
        )
