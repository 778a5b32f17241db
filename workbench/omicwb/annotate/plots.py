"""Draw one protein's domains."""

from matplotlib import colormaps

from omicwb.annotate.analysis import Match
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.search.distinct import Result
from omicwb.annotate.spans import mask
from omicwb.display.figure import Figure

_COLOURS = colormaps["Set3"]
_LINE_LETTERS = 110  # that fit the figure's width
_LONGEST_KEY = 100  # letters in the legend
_HATCHES = "", "///", "...", "\\\\\\", "xxx", "---", "|||"  # once the colours are used up


def _tracks(hits: list[Match]) -> list[list[Match]]:
    """Lay each library's matches out on the fewest tracks. A nested one shares its host's."""
    tracks: list[list[Match]] = []
    for hit in hits:
        for track in tracks:
            taken = mask(span for other in track for span in other.spans)
            if track[0].library == hit.library and not taken & mask(hit.spans):
                track.append(hit)
                break
        else:
            tracks.append([hit])
    return tracks


def domains_figure(result: Result, interpro: InterPro) -> Figure:
    """Draw a protein's matches as bars, with a legend of their signatures."""
    tracks, length = _tracks(result.hits), len(result.protein.sequence)
    accessions = list(dict.fromkeys(hit.accession for hit in result.hits))
    height = 1.3 + 0.4 * max(len(tracks), 1) + 0.22 * len(accessions)
    figure = Figure(figsize=(9, min(height, 60)), layout="constrained")
    axes, keys = figure.subplots(), {}
    for y, track in enumerate(tracks):
        axes.hlines(y, 0.5, length + 0.5, "0.8", linewidth=3, zorder=0)
        for hit in track:
            turn, shade = divmod(accessions.index(hit.accession), _COLOURS.N)
            colour, hatch = _COLOURS(shade), _HATCHES[turn % len(_HATCHES)]
            axes.plot([hit.start, hit.end], [y - 0.38] * 2, ":k" if hit.spans[1:] else " ", lw=0.8)
            bars = [(first - 0.5, last - first + 1) for first, last in hit.spans]
            drawn = axes.broken_barh(
                bars, (y - 0.3, 0.6), facecolor=colour, edgecolor="0.4", hatch=hatch
            )
            name, description, *_ = interpro.of(hit)
            about = description or name or hit.accession
            key = about if about == hit.accession else f"{hit.accession}  {about}"
            keys[key[:_LONGEST_KEY]] = drawn
            left, width = max(bars, key=lambda bar: bar[1])
            label = name or hit.accession
            if len(label) < _LINE_LETTERS * width / length:
                text = axes.text(left + width / 2, y, label, ha="center", va="center", size=8)
                text.set(parse_math=False, bbox={"color": colour, "pad": 0})
    title = result.protein.id if tracks else f"{result.protein.id}, no matches"
    axes.set_title(title, parse_math=False)
    axes.set_yticks(range(len(tracks)), [track[0].library for track in tracks])
    axes.set(xlim=(0.5, length + 0.5), ylim=(max(len(tracks), 1) - 0.5, -0.5), xlabel="Residue")
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    if keys:
        legend = figure.legend(
            keys.values(), keys, loc="outside lower left", frameon=False, fontsize=9
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    return figure
