"""A picture of one protein's domains."""

from matplotlib import colormaps

from omicwb.annotate.hmm.hits import Hit, mask
from omicwb.annotate.interpro import InterPro
from omicwb.annotate.search.distinct import Result
from omicwb.display.figure import Figure

_HATCHES = "", "///", "...", "\\\\\\", "xxx", "---", "|||"  # once the colours are used up


def _tracks(hits: list[Hit]) -> list[list[Hit]]:
    """As few as keep a library's hits apart. A nested domain shares its host's track."""
    tracks: list[list[Hit]] = []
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
    tracks, length = _tracks(result.hits), len(result.protein.sequence)
    accessions = list(dict.fromkeys(hit.accession for hit in result.hits))
    height = 1.3 + 0.4 * max(len(tracks), 1) + 0.22 * len(accessions)
    figure = Figure(figsize=(9, min(height, 60)), layout="constrained")
    axes, keys = figure.subplots(), {}
    for y, track in enumerate(tracks):
        axes.hlines(y, 0.5, length + 0.5, "0.8", linewidth=3, zorder=0)
        for hit in track:
            turn, shade = divmod(accessions.index(hit.accession), 12)
            colour, hatch = colormaps["Set3"](shade), _HATCHES[turn % len(_HATCHES)]
            axes.plot([hit.start, hit.end], [y - 0.38] * 2, ":k" if hit.spans[1:] else " ", lw=0.8)
            bars = [(first - 0.5, last - first + 1) for first, last in hit.spans]
            drawn = axes.broken_barh(
                bars, (y - 0.3, 0.6), facecolor=colour, edgecolor="0.4", hatch=hatch
            )
            name, description, *_ = interpro.of(hit)
            keys[f"{hit.accession}  {description or name or ''}"[:100]] = drawn
            left, width = max(bars, key=lambda bar: bar[1])
            if len(label := name or hit.accession) < 110 * width / length:
                text = axes.text(left + width / 2, y, label, ha="center", va="center", size=8)
                text.set(parse_math=False, bbox={"color": colour, "pad": 0})
    axes.set_title(f"{result.protein.id}{', no matches' * (not tracks)}", parse_math=False)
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
