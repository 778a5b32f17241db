"""Send the rows of a command to the screen, a file or a lake."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import click

import omicwb as ow
from omicwb.cli import options, show
from omicwb.cli.kmers import kmer_options


def results(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options that `Results` takes."""
    save = click.option(
        "--save", metavar="TABLE", help="Store the rows in a lake, as project.NAME."
    )
    return show.output(save(options.lake(command)))


@dataclass(frozen=True)
class Results:
    """Where a command's rows go."""

    output: str | None
    save: str | None
    lake: str | None
    force: bool

    @classmethod
    def taken_from(cls, settings: dict[str, Any]) -> "Results":
        """Take these options out of `settings`, and refuse now what could not be written later."""
        taken = cls(*map(settings.pop, ("output", "save", "lake", "force")))
        kmer_options.check_outputs(taken.force, None, taken.output)
        if taken.save is not None:
            ow.Lake(taken.lake).writer(taken.save, mode="replace" if taken.force else "create")
        return taken

    def write(self, rows: Any) -> None:
        """Store or write the rows, or else print them."""
        if self.save is not None:
            ow.Lake(self.lake).save(rows, self.save, force=self.force)
        if self.save is None or self.output is not None:
            show.show(rows, self.output, self.force)
