"""Commits that follow each other quickly, each at a cost that the earlier ones do not raise.

A revision lists any of its base's parts and its own. Parts that it drops stay a while for readers.
"""

import contextlib
import time
from dataclasses import replace

from omicwb.errors import ConflictError
from omicwb.lake.catalog.tables import Catalog
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.store.commit import RUN, Commit
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.stored import LakeTable

GRACE = 600.0
"""The least time, in seconds, for which the files of a commit outlive it."""


class Revision(Writer):
    """The commit after exactly `old`. It raises ConflictError if another came first."""

    def __init__(self, lake: Catalog, old: LakeTable) -> None:
        # A Writer's own checks list the object's folder, and `old` has passed them.
        self.lake, self.key, self.url, self._base = lake.url, old.key, old.url, old.manifest
        self._name, self._local, self._existed = str(old.key), not files.is_remote(old.url), True
        self._lease, self._old = contextlib.ExitStack(), old.manifest
        self._aim(old.manifest.number, "revise")

    def publish(self, content: Manifest) -> Manifest:
        old, now = self._old, time.time()
        self._check_parts([x for x in content.parts if x.path.startswith(f"{self._run}/")])
        # The mark is an earlier commit. Once it is old, nobody reads what even it did not list.
        number, since = old.provenance.get("mark", (old.number, now))
        due = now - since > GRACE
        mark = [self._number, now] if due else [number, since]
        labels = {x: getattr(old, x) for x in ("name", "version", "taxon")}
        provenance = old.provenance | content.provenance | {"mark": mark}
        final = Commit.publish(self, replace(content, provenance=provenance, **labels))
        # The commit stands whatever befalls this, and the next ones take up what is left.
        with contextlib.suppress(Exception):
            if due:
                self._sweep(manifest.read(self.url, number), final)
        return final

    def _sweep(self, marked: Manifest, final: Manifest) -> None:
        used = {part.path.partition("/")[0] for part in marked.parts + final.parts}
        for name in files.names_in(self.url):
            if (run := RUN.fullmatch(name)) and int(run[1]) <= marked.number and name not in used:
                files.remove_tree(f"{self.url}/{name}")

    def _lost(self) -> ConflictError:
        return ConflictError(f"another run changed {self._name} first")
