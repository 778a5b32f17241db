"""Write FASTA: the proteins that were searched, with or without matches."""

from collections.abc import Iterator

from omicwb.annotate.annotations import Annotations

START = rb">\S+ source=\S+ coords="
"""How a file of ours begins, if it can be told from a user's own proteins."""


def text(annotations: Annotations) -> Iterator[str]:
    """Yield a record for each protein."""
    for result in annotations.proteins():
        if not result.repeat:
            title = f"{result.protein.id} {result.protein.description}".rstrip()
            yield f">{title}\n{result.protein.sequence}\n"
