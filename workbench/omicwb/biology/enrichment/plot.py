"""Draw the results of an enrichment. Importing this loads Matplotlib."""

import re
import textwrap
from typing import Any

import numpy as np
import pyarrow as pa

from omicwb.biology.arrays import numbers
from omicwb.biology.enrichment.ranked import Curve
from omicwb.display.figure import Figure
from omicwb.errors import InputError

_MOST_DOTS = 20
_LABEL_WIDTH = 50  # letters
_LARGEST_DOT = 200  # square points
_COLOUR = "#0072b2"
_ACCESSION = re.compile(r"[A-Za-z][A-Za-z0-9:-]*\d[\d.]*")  # as GO:0006974, PF00069 or hsa04110
_NO_DESCRIPTION = re.compile(r"(na)?|https?://.*", re.IGNORECASE)  # as GMT files have


def _label(row: dict[str, Any]) -> str:
    name = row.get("name") or row.get("term") or row["go_id"]
    description = row.get("description") or ""
    if _ACCESSION.fullmatch(name) and not _NO_DESCRIPTION.fullmatch(description):
        name = name if description == name else f"{name} {description}"
    return textwrap.fill(name.replace("_", " "), _LABEL_WIDTH, max_lines=2, placeholder="…")


def dot_plot(results: pa.Table) -> Figure:
    """Draw the first terms of a result, by their effect, size and false discovery rate."""
    is_ranked = "nes" in results.column_names
    effect, size = ("nes", "size") if is_ranked else ("fold_enrichment", "hits")
    rows = results.filter(results[effect].is_valid())[:_MOST_DOTS].sort_by(effect)
    if not len(rows):
        raise InputError("no term is left to plot; raise --max-fdr, or leave out --plot")
    figure = Figure(figsize=(9, max(4, 1.2 + 0.32 * len(rows))), layout="constrained")
    axes = figure.subplots()
    scale = _LARGEST_DOT / numbers(rows[size]).max()
    strength = -np.log10(np.maximum(numbers(rows["fdr"]), np.finfo(float).tiny))
    places = np.arange(len(rows))
    areas = scale * numbers(rows[size])
    dots = axes.scatter(numbers(rows[effect]), places, areas, strength, vmin=0, zorder=2)
    axes.set_yticks(places, map(_label, rows.to_pylist()), size=8, parse_math=False)
    axes.axvline(0 if is_ranked else 1, color="grey", linewidth=0.8)
    axes.grid(axis="y", color="#eeeeee")
    axes.margins(x=0.08)
    axes.set_xlabel("Normalised enrichment score" if is_ranked else "Fold enrichment")
    figure.colorbar(dots, label="-log10 FDR", shrink=0.4, anchor=(0, 0))
    shown = np.unique(np.quantile(numbers(rows[size]), [0, 0.5, 1], method="nearest"))
    keys = [axes.scatter([], [], scale * count, "grey", label=str(count)) for count in shown]
    title = "Genes" if is_ranked else "Hits"
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1, 1)}
    axes.legend(handles=keys, title=title, frameon=False, labelspacing=1, **place)
    return figure


def running_score(curve: Curve, result: dict[str, Any]) -> Figure:
    """Draw one term's running score, above its members and the ranking."""
    figure = Figure(figsize=(7, 5), layout="constrained")
    top, middle, bottom = figure.subplots(3, sharex=True, height_ratios=(6, 1, 2.5))
    top.plot(curve.running_sum, color=_COLOUR)
    top.axhline(0, color="grey", linewidth=0.8)
    top.axhline(result["es"], color="grey", linewidth=0.8, linestyle="--")
    top.set_ylabel("Running enrichment score")
    nes = "" if result["nes"] is None else f"NES {result['nes']:.2f}, "
    figures = f"{nes}p {result['p_value']:.2g}, FDR {result['fdr']:.2g}"
    top.set_title(f"{_label(result)}\n{figures}", size=10, parse_math=False)
    middle.vlines(curve.ranks + 1, 0, 1, color="black", linewidth=0.5)
    middle.set_yticks([])
    bottom.fill_between(np.arange(len(curve.scores)) + 1, curve.scores, color="grey")
    bottom.set(xlabel="Rank", ylabel="Score", xlim=(0, len(curve.scores)))
    return figure
