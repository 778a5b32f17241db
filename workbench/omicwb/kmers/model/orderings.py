"""Name the orders of m-mers, which decide a k-mer's minimizer and so its place.

The default is a hash that kernels compute. Every other is a table from `ranks.py`.
"""

from dataclasses import dataclass, field

from omicwb.errors import UsageError

DEFAULT = "random"
NAMES = ("lexicographic", "signature", DEFAULT, "frequency", "universal-frequency")
SAMPLED = ("frequency", "universal-frequency")
MMER_BITS = 20


@dataclass(frozen=True)
class Ordering:
    """An order of m-mers. If sampled, `frequencies` has a byte for each, compressed."""

    name: str = DEFAULT
    frequencies: str = field(default="", repr=False)

    @classmethod
    def checked(cls, name: str, alphabet: str) -> "Ordering":
        """Make an ordering from the name that a user gave."""
        name = str(name).lower().replace("_", "-").replace(" ", "-")
        if name not in NAMES:
            raise UsageError(f"--ordering must be one of {', '.join(NAMES)}, not {name!r}")
        if name == "signature" and alphabet != "dna":
            raise UsageError("the signature ordering is defined only for DNA; choose another")
        return cls(name)
