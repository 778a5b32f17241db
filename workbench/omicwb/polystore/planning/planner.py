"""Choose how a query runs: narrow its casts, and pick among each scope's candidates."""

import contextlib
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from omicwb.errors import StorageError
from omicwb.polystore.execution.executor import Step
from omicwb.polystore.islands import Context
from omicwb.polystore.planning import candidates, monitor, signatures, training
from omicwb.polystore.planning.candidates import Candidates
from omicwb.polystore.planning.monitor import Run, Timing
from omicwb.polystore.planning.signatures import Signature
from omicwb.polystore.tree import Cast, Scope

log = logging.getLogger("omicwb")


@dataclass(frozen=True)
class Choice:
    """The plan `name` for one scope. `run` is the training that decided it, if any."""

    signature: Signature
    name: str
    reason: str
    run: Run | None = None


class Plan:
    """How a query is to run. `scope` is the tree, and `choices` explain it, innermost first."""

    def __init__(self, written: Scope, context: Context, train: bool = False) -> None:
        self._written, self._context, self._train = written, context, train
        self.choices: list[Choice] = []
        self._trouble = ""
        self.scope = self._planned(written, None)

    @property
    def name(self) -> str:
        """The names of the plans that were chosen among others."""
        names = [choice.name for choice in self.choices if len(choice.signature.plans) > 1]
        return ", ".join(names) or self.choices[-1].name

    @property
    def signature(self) -> Signature:
        """The signature of the outermost scope."""
        return self.choices[-1].signature

    def _planned(self, written: Scope, outer: Cast | None) -> Scope:
        tree = candidates.tree_of(written)
        scope = candidates.narrowed(written, tree, self._context)
        casts = list(scope.casts)
        for at, cast in enumerate(casts):
            if isinstance(cast.source, Scope):
                casts[at] = replace(cast, source=self._planned(cast.source, cast))
        found = candidates.of(replace(scope, casts=tuple(casts)), tree, outer, self._context)
        if outer and len(found.plans) == 1:
            return found.plans[found.default]
        shape = signatures.shape(written)
        signature = Signature(shape, signatures.objects(shape), list(found.plans), found.sizes)
        choice = self._chosen(found, signature)
        self.choices.append(choice)
        return found.plans[choice.name]

    @functools.cached_property
    def trained(self) -> list[Run]:
        """The trainings that the lake has. A query must run even if they cannot be read."""
        try:
            return monitor.runs(self._context.lake, "training")
        except StorageError as error:
            self._trouble = str(error)
            log.warning("Planning without measured times: %s", error)
            return []

    def _chosen(self, found: Candidates, signature: Signature) -> Choice:
        if self._train:
            run = Run(signature, training.train(found.plans, self._context))
            try:
                monitor.record(self._context.lake, "training", run)
            except StorageError as error:
                monitor.remember(self._context.lake, run)
                log.warning("The times last only as long as this process: %s", error)
            reason = "the fastest in this training" if len(found.plans) > 1 else found.rule
            return Choice(signature, run.fastest.plan, reason, run)
        if len(found.plans) == 1:
            return Choice(signature, found.default, found.rule)
        if near := monitor.nearest(self.trained, signature):
            run, distance = near
            reason = (
                f"the fastest for the nearest trained signature, {run.signature.key},"
                f" at distance {distance:.2f}"
            )
            return Choice(signature, run.fastest.plan, reason, run)
        cause = self._trouble or "no trained signature is near"
        return Choice(signature, found.default, f"{found.rule}, as {cause}")

    def finished(self, steps: Sequence[Step], seconds: float) -> None:
        """Log a run that cast something, unless the lake is read-only."""
        if casts := training.migrations(steps):
            with contextlib.suppress(StorageError):
                run = Run(self.signature, [Timing(self.name, seconds, True, casts)])
                monitor.record(self._context.lake, "production", run)
