"""Orders of m-mers, which decide a k-mer's minimizer and so its place.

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
    """`frequencies` has a byte for each m-mer, compressed, if the ordering needs a sample."""

    name: str = DEFAULT
    frequencies: str = field(default="", repr=False)

    @classmethod
    def checked(cls, name: str, alphabet: str) -> "Ordering":
        name = str(name).lower().replace("_", "-").replace(" ", "-")
        if name not in NAMES:
            raise UsageError(f"--ordering must be one of {', '.join(NAMES)}, not {name!r}")
        if name == "signature" and alphabet != "dna":
            raise UsageError("the signature ordering is defined only for DNA; choose another")
        return cls(name)
