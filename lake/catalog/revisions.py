"""Commit a change to an object that changes often, such as a stream.

An append keeps every part, and goes on after another append. A revision does neither: it lists
any of its base's parts and its own, so it can merge them, and parts that it drops stay a while for
readers. Both are a `Commit`, and share its manifests and bundles.
"""

import contextlib
import time
from dataclasses import replace

from typing_extensions import override

from omicwb.errors import ConflictError
from omicwb.lake.catalog.tables import Catalog
from omicwb.lake.catalog.writer import Writer
from omicwb.lake.fs import files
from omicwb.lake.store import manifest
from omicwb.lake.store.commit import runs_in
from omicwb.lake.store.manifest import Manifest
from omicwb.lake.stored import LakeTable

GRACE = 600.0
"""The least time, in seconds, for which the files of a commit outlive it."""


class Revision(Writer):
    """The commit after exactly `old`. It raises ConflictError if another came first.

    Its provenance has a `mark`: the number and time of an earlier commit. Once that is `GRACE`
    old, nobody still reads the files that even that commit did not list.
    """

    def __init__(self, lake: Catalog, old: LakeTable) -> None:
        # A Writer's own checks list the object's folder, and `old` has passed them.
        self.lake, self.key, self.url = lake.url, old.key, old.url
        self._name = str(old.key)
        self._base = self._old = old.manifest
        self._local = not files.is_remote(old.url)
        self._existed = True
        self._aim(old.manifest.number, "revise")

    @override
    def _labelled(self, content: Manifest) -> Manifest:
        old = self._old
        self._check_parts([part for part in content.parts if part.run == self._run])
        return replace(content, name=old.name, version=old.version, taxon=old.taxon)

    @override
    def publish(self, content: Manifest) -> Manifest:
        old, now = self._old, time.time()
        marked, marked_at = old.provenance.get("mark", (old.number, now))
        is_due = now - marked_at > GRACE
        mark = [self._number, now] if is_due else [marked, marked_at]
        provenance = old.provenance | content.provenance | {"mark": mark}
        final = super().publish(replace(content, provenance=provenance))
        # The commit stands whatever befalls this, and the next ones take up what is left.
        with contextlib.suppress(Exception):
            if is_due:
                self._remove_dropped_runs(manifest.read(self.url, marked), final)
        return final

    def _remove_dropped_runs(self, marked: Manifest, final: Manifest) -> None:
        used = {part.run for part in marked.parts + final.parts}
        for run in runs_in(self.url):
            if run.number <= marked.number and run.folder not in used:
                files.remove_tree(f"{self.url}/{run.folder}")

    def _lost(self) -> ConflictError:
        return ConflictError(f"another run changed {self._name} first")
