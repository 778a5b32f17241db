"""Work out an assembly's measures from its tallies, and present them."""

import math
from dataclasses import dataclass, field
from itertools import accumulate
from typing import TYPE_CHECKING, Any

from omicwb.display.reprs import facts
from omicwb.errors import UsageError
from omicwb.kmers.assembly.copy_numbers import MATERNAL, CopyNumbers, in_assembly
from omicwb.kmers.assembly.hapmers import PARENTS
from omicwb.kmers.assembly.phase_blocks import Block
from omicwb.kmers.assembly.scaffolds import Scaffold
from omicwb.kmers.assembly.thresholds import kmers_from
from omicwb.lake.fs.files import PathLike

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Row = dict[str, Any]
BLOCK_COLUMNS = "assembly", "scaffold", "start", "end", "parent", "markers", "switches"


def accuracy(kmers: int, unsupported: int, k: int) -> Row:
    """Give the QV and the error rate of bases. With no error, QV is at least that of one."""
    qv = error_rate = None
    if kmers:
        share = max(unsupported, 1) / kmers
        rate = -math.expm1(math.log1p(-share) / k) if share < 1 else 1.0
        qv = abs(10 * math.log10(rate))
        error_rate = rate if unsupported else 0.0
    return {
        "qv": qv,
        "qv_is_lower_bound": bool(kmers) and not unsupported,
        "error_rate": error_rate,
        "kmers": kmers,
        "unsupported_kmers": unsupported,
    }


def _phasing(blocks: list[Block]) -> Row:
    lengths = sorted((block.end - block.start for block in blocks), reverse=True)
    half = sum(lengths) // 2
    totals = zip(lengths, accumulate(lengths), strict=True)
    switches = sum(block.switched for block in blocks)
    markers = switches + sum(block.weight for block in blocks)
    return {
        "switch_error_rate": switches / markers if markers else None,
        "switches": switches,
        "markers": markers,
        "phase_blocks": len(blocks),
        "phase_block_bases": sum(lengths),
        "phase_block_n50": next((length for length, total in totals if total >= half), None),
    }


@dataclass(frozen=True)
class Findings:
    """All that the passes found, from which every measure and plot follows."""

    k: int
    spectrum: dict[int, int]
    solid_threshold: int | None
    copy_numbers: CopyNumbers
    scaffolds: dict[str, list[Scaffold]]
    """By assembly."""
    hapmers: list[int]
    """How many each parent has, if there are parents."""

    def measures(self, number: int | None) -> Row:
        """Give the measures of assembly 0 or 1 or, given None, of all together."""
        assemblies = list(self.scaffolds.values())
        chosen = assemblies if number is None else [assemblies[number]]
        scaffolds = [scaffold for assembly in chosen for scaffold in assembly]
        kmers = sum(scaffold.kmers for scaffold in scaffolds)
        row = accuracy(kmers, sum(scaffold.unsupported for scaffold in scaffolds), self.k)
        row["length"] = sum(scaffold.length for scaffold in scaffolds)
        row |= self._completeness(number)
        if self.hapmers:
            row |= _phasing([block for scaffold in scaffolds for block in scaffold.blocks])
            found = in_assembly(self.copy_numbers.by_mark, number)[MATERNAL:].tolist()
            for parent, own, total in zip(PARENTS, found, self.hapmers, strict=True):
                row[f"{parent}_completeness"] = own / total
                row[f"{parent}_hapmers"] = total
        return row

    def _completeness(self, number: int | None) -> Row:
        solid = found = None
        if self.solid_threshold is not None:
            solid = kmers_from(self.spectrum, self.solid_threshold)
            by_count = in_assembly(self.copy_numbers.by_count, number)
            found = int(by_count[self.solid_threshold :].sum())
        completeness = found / solid if solid and found is not None else None
        return {"completeness": completeness, "solid_kmers": solid, "solid_kmers_found": found}

    def scaffold_rows(self) -> list[Row]:
        """Give the measures of each scaffold, in the order of the files."""
        rows = []
        for assembly, scaffolds in self.scaffolds.items():
            for scaffold in scaffolds:
                row = {"assembly": assembly, "scaffold": scaffold.name, "length": scaffold.length}
                row |= accuracy(scaffold.kmers, scaffold.unsupported, self.k)
                if self.hapmers:
                    row["maternal_kmers"] = scaffold.maternal
                    row["paternal_kmers"] = scaffold.paternal
                    row["switch_error_rate"] = _phasing(scaffold.blocks)["switch_error_rate"]
                rows.append(row)
        return rows


def in_words(measures: Row) -> dict[str, str]:
    """Spell out the main measures of an assembly, by their labels."""
    at_least = "at least " if measures["qv_is_lower_bound"] else ""
    shown = {
        "Bases": f"{measures['length']:,}",
        "QV": f"{at_least}{measures['qv']:.1f}",
        "Error rate": f"{measures['error_rate']:.4%}",
    }
    forms = {
        "completeness": ("Completeness", ".2%"),
        "switch_error_rate": ("Switch errors", ".3%"),
        "phase_block_n50": ("Phase block N50", ","),
        "maternal_completeness": ("Maternal hap-mers", ".2%"),
        "paternal_completeness": ("Paternal hap-mers", ".2%"),
    }
    for key, (label, form) in forms.items():
        if key in measures:
            shown[label] = "unknown" if measures[key] is None else format(measures[key], form)
    return shown


@dataclass(frozen=True)
class Assessment:
    """What the reads say of an assembly, or of two haplotypes together. Rates are fractions.

    `error_rate` is per base, and `qv` is its Phred score. If the reads have all the assembly's
    k-mers, `qv` is what one stray k-mer would give, and `qv_is_lower_bound`. `completeness` is the
    share of the reads' solid k-mers, those with a count of `solid_threshold` or more, that the
    assembly has. `switch_error_rate` needs parents. `assemblies` has the measures of each file.
    """

    qv: float
    qv_is_lower_bound: bool
    error_rate: float
    completeness: float | None
    switch_error_rate: float | None
    k: int
    solid_threshold: int | None
    warnings: list[str]
    assemblies: list[Row] = field(repr=False)
    whole: Row = field(repr=False)
    findings: Findings = field(repr=False, compare=False)

    @classmethod
    def of(cls, findings: Findings, warnings: list[str]) -> "Assessment":
        """Work out the measures."""
        whole = findings.measures(None)
        return cls(
            qv=whole["qv"],
            qv_is_lower_bound=whole["qv_is_lower_bound"],
            error_rate=whole["error_rate"],
            completeness=whole["completeness"],
            switch_error_rate=whole.get("switch_error_rate"),
            k=findings.k,
            solid_threshold=findings.solid_threshold,
            warnings=warnings,
            assemblies=[
                {"assembly": name} | findings.measures(number)
                for number, name in enumerate(findings.scaffolds)
            ],
            whole=whole,
            findings=findings,
        )

    def to_dict(self) -> Row:
        """Give all the figures, as `--json` prints them."""
        return self.whole | {
            "k": self.k,
            "solid_threshold": self.solid_threshold,
            "warnings": self.warnings,
            "assemblies": self.assemblies,
            "scaffolds": self.findings.scaffold_rows(),
        }

    @property
    def summary(self) -> list[Row]:
        """The measures of each assembly and, if there are two, of `both`."""
        both = [{"assembly": "both"} | self.whole] if len(self.assemblies) > 1 else []
        return self.assemblies + both

    @property
    def scaffolds(self) -> "pd.DataFrame":
        """The QV and error rate of each scaffold and, with parents, its hap-mers."""
        import pandas as pd

        return pd.DataFrame(self.findings.scaffold_rows())

    @property
    def phase_blocks(self) -> "pd.DataFrame":
        """The blocks, counted from 0 as in BED.

        `markers` are the bases that hap-mers cover, and `switches` are those of the other parent.
        """
        import pandas as pd

        if not self.findings.hapmers:
            raise UsageError("phase blocks need --maternal and --paternal")
        rows = []
        for assembly, scaffolds in self.findings.scaffolds.items():
            for scaffold in scaffolds:
                for block in scaffold.blocks:
                    place = assembly, scaffold.name, block.start, block.end
                    parent = PARENTS[block.parent - MATERNAL]
                    rows.append((*place, parent, block.weight + block.switched, block.switched))
        return pd.DataFrame(rows, columns=BLOCK_COLUMNS)

    def plot(self, output: PathLike | None = None, *, force: bool = False) -> "Figure":
        """Draw the spectra and, with parents, the blob plot. Saves them as `output` if given."""
        from omicwb.kmers import plots
        from omicwb.kmers.assembly.figures import assessment_figure

        findings = self.findings
        figure = assessment_figure(
            self.k, findings.copy_numbers, self.solid_threshold, findings.scaffolds
        )
        return plots.saved(figure, output, force)

    def _repr_html_(self) -> str:
        from omicwb.display.figure import as_html  # which loads Matplotlib

        caption = " ".join([f"Assessment at k={self.k}.", *self.warnings])
        return facts(caption, in_words(self.whole).items()) + as_html(self.plot(), "K-mer spectra")
