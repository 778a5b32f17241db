"""Trino, the peer of the lake's use cases."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import timing

Ask = Callable[[str], list[list[object]]]


@contextlib.contextmanager
def trino(home: Path, connector: str, options: str) -> Iterator[Ask]:
    """One node on loopback, with one catalog. In its `options`, {etc} is an empty folder."""
    from trino.dbapi import connect
    from trino.exceptions import TrinoConnectionError, TrinoQueryError

    port = timing.servers().free_port()
    with tempfile.TemporaryDirectory() as name:
        etc = Path(name)
        for child in "catalog", "plugins", "metastore":
            (etc / child).mkdir()
        (etc / "plugins" / connector).symlink_to(home / "plugin" / connector)
        settings = {
            "node.properties": f"node.environment=race node.data-dir={etc}/data"
            " node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1",
            "config.properties": f"coordinator=true http-server.http.port={port}"
            f" discovery.uri=http://127.0.0.1:{port} plugin.dir={etc}/plugins",
            "jvm.config": "-Xmx6G -Djdk.attach.allowAttachSelf=true",
            "catalog/lake.properties": f"connector.name={connector} {options.format(etc=etc)}",
        }
        for file, text in settings.items():
            (etc / file).write_text("\n".join(text.split()))
        command = [sys.executable, home / "bin/launcher.py", "run", "--etc-dir", etc]
        with (etc / "log").open("w") as log:
            server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            cursor = connect(
                "127.0.0.1", port, user="race", catalog="lake", max_attempts=1
            ).cursor()

            def wait_for(query: str) -> None:
                for _ in range(240):
                    assert server.poll() is None, (etc / "log").read_text()
                    with contextlib.suppress(TrinoConnectionError, TrinoQueryError, OSError):
                        cursor.execute(query).fetchall()
                        return
                    time.sleep(0.5)
                raise TimeoutError(query)

            wait_for("SELECT count(*) FROM system.runtime.nodes")
            wait_for("SELECT count(*) FROM system.runtime.tasks")  # the node announces itself late
            yield lambda query: cursor.execute(query).fetchall()
        finally:
            server.kill()
            server.wait()


@contextlib.contextmanager
def trino_on_orc(home: Path, tables: dict[str, Path]) -> Iterator[Ask]:
    """A node with a Hive table for each folder of ORC."""
    from pyarrow import orc

    options = "hive.metastore=file hive.metastore.catalog.dir=file://{etc}/metastore"
    types = {"string": "varchar", "int8": "tinyint", "bool": "boolean", "double": "double"}
    with trino(home, "hive", options) as ask:
        ask("CREATE SCHEMA master")
        for table, folder in tables.items():
            schema = orc.ORCFile(next(folder.iterdir())).schema
            columns = ", ".join(f"{x.name} {types[str(x.type)]}" for x in schema)
            ask(
                f"CREATE TABLE master.{table} ({columns})"
                f" WITH (format='ORC', external_location='{folder.as_uri()}')"
            )
        yield ask
