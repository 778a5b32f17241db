"""Options that several `omicwb kmers` commands have."""

import os

import click

from omicwb.errors import ConflictError

k = click.option("-k", type=int, required=True, help="K-mer length: up to 256, or 32 for proteins.")
alphabet = click.option(
    "--alphabet",
    type=click.Choice(["dna", "protein"], case_sensitive=False),
    default="dna",
    show_default=True,
)
canonical = click.option(
    "--canonical/--no-canonical",
    default=None,
    help="Count both strands as one.  [default: yes for DNA]",
)
plot = click.option("--plot", metavar="FILE", help="Also draw it, as .png, .svg or .pdf.")
json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def refuse_taken(force: bool, *outputs: str | None) -> None:
    """Before long work, whose result would otherwise be lost to the same refusal at its end."""
    for path in filter(None, outputs):
        if os.path.isfile(path) and not force and not path.startswith("/dev/"):
            raise ConflictError(f"{path} exists; choose another name, or use --force")
