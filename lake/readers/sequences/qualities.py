"""Tell how a FASTQ file writes its qualities, from the lowest and highest byte among them.

Today's files add 33 to a Phred score. Illumina's pipelines 1.3 to 1.7 added 64, and earlier ones
added 64 to a Solexa score, which can be as low as -5.
"""

import math
from dataclasses import dataclass

from omicwb.errors import UsageError

PHRED_33, PHRED_64, SOLEXA = ENCODINGS = "33", "64", "solexa"

ENOUGH_SCORES = 1 << 16  # to show the range of a run, and not that of a few reads

_LOWEST_SOLEXA = ord(";")
_LOWEST_PHRED_64 = ord("@")
_BAD_BASE_64 = ord("B")  # Illumina 1.5 marks unreliable bases with this
_BEST_SHORT_READ_33 = ord("S")  # Q50. As Phred+64, not one base would reach Q20
_BEST_SCORES_64 = range(ord("^"), ord("j") + 1)  # Q30 to Q42
_BEST_HIFI = ord("~")  # Q93


def checked_encoding(phred: int | str | None) -> str | None:
    """Check the encoding that the user named. None means to tell it from each file."""
    if phred is None:
        return None
    if (encoding := str(phred).lower()) not in ENCODINGS:
        raise UsageError(f"--phred must be 33, 64 or solexa, not {phred!r}")
    return encoding


def lowest_good_byte(min_quality: int, encoding: str) -> int:
    """Find the byte that stands for the Phred score `min_quality`."""
    if encoding == SOLEXA:
        # Solexa scores are log odds. This is the lowest that rounds to such a Phred score.
        odds = 10 ** ((min_quality - 0.5) / 10) - 1
        return 64 + math.ceil(10 * math.log10(odds))
    return int(encoding) + min_quality


@dataclass(frozen=True)
class ScoreRange:
    """The lowest and highest byte of some qualities. Both are 0 if there were none."""

    lowest: int
    highest: int

    def __str__(self) -> str:
        return f"{chr(self.lowest)!r} to {chr(self.highest)!r}"

    @property
    def evident_encoding(self) -> str | None:
        """The encoding, if no sequencer writes this range in another."""
        if 0 < self.lowest < _LOWEST_SOLEXA or self.highest == _BEST_HIFI:
            return PHRED_33
        if self.highest in _BEST_SCORES_64:
            return SOLEXA if self.lowest < _LOWEST_PHRED_64 else PHRED_64
        return None

    @property
    def likely_encoding(self) -> str | None:
        """As `evident_encoding`, but also for good reads that would be all noise as Phred+64."""
        if self.highest <= _BEST_SHORT_READ_33 and self.lowest != _BAD_BASE_64:
            return PHRED_33
        return self.evident_encoding

    def contradicts(self, encoding: str, scores: int) -> bool:
        """Tell whether this range, of so many `scores`, shows another offset than `encoding`'s."""
        if encoding == PHRED_33:
            return scores >= ENOUGH_SCORES and self.evident_encoding in (PHRED_64, SOLEXA)
        return self.evident_encoding == PHRED_33
