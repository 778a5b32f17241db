"""Open the folder of a Kraken 2 database, on a disk or S3."""

import os
from dataclasses import dataclass

from omicwb.errors import InputError, UsageError
from omicwb.kmers.taxa.database import distributions
from omicwb.kmers.taxa.database.minimizers import Scheme
from omicwb.kmers.taxa.database.table import Table
from omicwb.kmers.taxa.database.taxonomy import Taxonomy
from omicwb.lake.fs import files

TABLE, TAXONOMY, OPTIONS = FILES = "hash.k2d", "taxo.k2d", "opts.k2d"


def _read(url: str) -> tuple[bytes, str]:
    """Give a file's bytes, and its name for messages."""
    name = files.redact(url)
    with files.explained(f"read {name}", kind=InputError):
        return files.read_bytes(url), name


def read_lengths(names: list[str]) -> list[int]:
    """List the lengths of read for which Bracken has a file, among the names in a folder."""
    found = map(distributions.FILE_NAME.fullmatch, names)
    return sorted(int(name[1]) for name in found if name)


@dataclass(frozen=True, repr=False)
class Database:
    """A Kraken 2 database. Opening it reads all but the cells of its hash table."""

    url: str
    scheme: Scheme
    taxonomy: Taxonomy
    table: Table
    read_lengths: list[int]
    """Those for which it has what Bracken's method needs."""

    @classmethod
    def open(cls, path: files.PathLike) -> "Database":
        """Open and check the files in a folder."""
        url, name = files.resolve(path), files.redact(os.fspath(path))
        with files.explained(f"read {name}", kind=InputError):
            if not files.is_folder(url):
                problem = "is a file" if files.exists(url) else "does not exist"
                raise InputError(
                    f"{name} {problem}; give the folder that holds {TABLE}, once unpacked"
                )
            names = files.names_in(url)
        if missing := [file for file in FILES if file not in names]:
            raise InputError(
                f"{name} is not a whole Kraken 2 database: it lacks {', '.join(missing)}"
            )
        scheme = Scheme.parse(*_read(f"{url}/{OPTIONS}"))
        taxonomy = Taxonomy.parse(*_read(f"{url}/{TAXONOMY}"))
        table = Table.open(f"{url}/{TABLE}", len(taxonomy), scheme.least_hash)
        return cls(url, scheme, taxonomy, table, read_lengths(names))

    def __repr__(self) -> str:
        return (
            f"<Kraken 2 database {files.redact(self.url)}: {self.table.used:,} minimizers of"
            f" {len(self.taxonomy) - 1:,} taxa, k={self.scheme.k}>"
        )

    @property
    def urls(self) -> list[str]:
        """The files that decide how reads are classified."""
        return [f"{self.url}/{file}" for file in FILES]

    def require_distribution(self, read_length: int | None) -> None:
        """Refuse a length of read that Bracken's method cannot serve. None stands for any."""
        if not self.read_lengths:
            raise InputError(
                f"{files.redact(self.url)} has no {distributions.file_name(read_length or 150)} or"
                " the like, which abundance needs; make one with `omicwb kmers library"
                " --read-length`, or with `bracken-build`"
            )
        if read_length is not None and read_length not in self.read_lengths:
            lengths = ", ".join(map(str, self.read_lengths))
            raise UsageError(f"--read-length must be one that the database has: {lengths}")

    def shares(self, read_length: int) -> distributions.Shares:
        """Read where each genome's reads of this length are classified."""
        data, name = _read(f"{self.url}/{distributions.file_name(read_length)}")
        shares = distributions.parse(data, name)
        if strangers := shares.keys() - set(self.taxonomy.ids.tolist()):
            raise InputError(
                f"{name} is of another database, since it has the taxon {min(strangers)};"
                " download or build it again"
            )
        return shares
