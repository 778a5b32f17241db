"""Record in a lake which of its names are published, and in which catalogs."""

import json
import re
from dataclasses import dataclass
from typing import Self

from omicwb.errors import StorageError, UsageError, refuse_newer
from omicwb.lake.fs import files
from omicwb.lake.store.names import Name

VERSION = 1
FOLDER = "_published"
TABLES_FOLDER = "_iceberg"
GLUE = "glue"
_SQLITE = "sqlite:///"
_CONFIGURED = re.compile(r"[\w-]+")
_SERVER = re.compile(r"(https?|postgresql(\+\w+)?)://(\w+@)?[^@?;#\s]+")


def catalog_address(catalog: files.PathLike) -> str:
    """Spell a catalog so that it means the same in any folder, and refuse one with a secret."""
    text = str(catalog)
    is_file = text.startswith(_SQLITE) or ("://" not in text and text.endswith((".db", ".sqlite")))
    if is_file and text.isprintable():
        return _SQLITE + files.resolve(text.removeprefix(_SQLITE))
    has_login = text.startswith("http") and "@" in text
    if _CONFIGURED.fullmatch(text) or (_SERVER.fullmatch(text) and not has_login):
        return text
    raise UsageError(
        "--catalog must be a SQLite file such as catalog.db, `glue`, the URL of a REST or"
        " PostgreSQL catalog, or a name in .pyiceberg.yaml. It is stored in the lake, so put any"
        " password or token in that file"
    )


@dataclass(frozen=True)
class Publication:
    """A name that SQL knows in the lake, and the Iceberg table that shows its rows."""

    lake: str
    name: str
    catalog: str
    table: str

    @classmethod
    def read(cls, lake: str, name: str) -> Self:
        """Read the record of a name that is published."""
        path = f"{lake}/{FOLDER}/{name}.json"
        with files.explained(f"read {path}"):
            text = files.read_bytes(path)
        try:
            record = json.loads(text)
            refuse_newer(path, record["version"], VERSION)
            return cls(lake, name, catalog_address(record["catalog"]), str(record["table"]))
        except (ValueError, KeyError, TypeError, RecursionError):
            message = f"{path} is damaged; delete it, and publish {name} again"
            raise StorageError(files.redact(message)) from None

    @property
    def folder(self) -> str:
        """Where Iceberg's metadata are, and any copies of the table's files."""
        return f"{self.lake}/{TABLES_FOLDER}/{self.name}"

    @property
    def _path(self) -> str:
        return f"{self.lake}/{FOLDER}/{self.name}.json"

    def create(self) -> bool:
        """Write the record, and tell whether the name was not yet published."""
        record = {"version": VERSION, "catalog": self.catalog, "table": self.table}
        with files.explained(f"write {self._path}"):
            files.make_folder(f"{self.lake}/{FOLDER}")
            return files.create(self._path, json.dumps(record).encode(), durable=True)

    def delete(self) -> None:
        """Remove the record, and then the folder."""
        with files.explained(f"remove {self._path}"):
            files.remove(self._path)
        files.remove_tree(self.folder)


def names(lake: str, key: Name | None = None) -> list[str]:
    """List the names that are published or, with `key`, those that may mean that table."""
    with files.explained(f"read {lake}/{FOLDER}"):
        records = files.names_in(f"{lake}/{FOLDER}")
    published = {record.removesuffix(".json") for record in records if record.endswith(".json")}
    return sorted(published & {key.id, f"{key.namespace}.{key.name}"} if key else published)
