"""Write sections as one HTML page, which holds its pictures and has no script."""

from html import escape

from omicwb.display.figure import as_html
from omicwb.kmers.reporting.verdicts import Section

HEAD = '<!DOCTYPE html>\n<html lang="en"><meta name="generator" content="omicwb">\n'
STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; max-width: 64rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ccc; margin-top: 2.5rem }
th, td { padding: .15rem 1.5rem .15rem 0; text-align: left }
figure { margin: 1rem 0 }
figcaption, .about { color: #555; font-size: .9rem }
.verdicts { background: #eef4f9; padding: 1rem 1rem 1rem 2rem }
.warning { background: #fff4dd; border-left: 4px solid #e69f00; padding: .5rem 1rem }
"""


def _table(columns: list[dict[str, str]]) -> str:
    rows = []
    for label in columns[0]:
        cells = "".join(f"<td>{escape(column[label])}</td>" for column in columns)
        rows.append(f"<tr><th>{escape(label)}</th>{cells}</tr>")
    return f"<table>{''.join(rows)}</table>"


def _section(section: Section) -> str:
    parts = [f"<h2>{escape(section.title)}</h2>"]
    parts += [f'<p class="warning">{escape(warning)}</p>' for warning in section.warnings]
    if section.table:
        parts.append(_table(section.table))
    if section.figure:
        picture = as_html(section.figure, f"Plot: {section.title}")
        parts.append(
            f"<figure>{picture}<figcaption>{escape(section.caption)}</figcaption></figure>"
        )
    return "\n".join(parts)


def body(title: str, about: str, sections: list[Section]) -> str:
    """Write the verdicts, and then each section. A notebook shows this much."""
    verdicts = [verdict for section in sections for verdict in section.verdicts]
    if doubted := [section.title for section in sections if section.warnings]:
        verdicts.append(f"See the warnings below, under {' and '.join(doubted)}.")
    items = "".join(f"<li>{escape(verdict)}</li>" for verdict in verdicts)
    parts = [
        f"<h1>{escape(title)}</h1>",
        f'<p class="about">{escape(about)}</p>',
        f'<ul class="verdicts">{items}</ul>',
        *map(_section, sections),
    ]
    return "\n".join(parts)


def whole(title: str, content: str) -> str:
    """Make a page of what `body` gives."""
    return (
        f'{HEAD}<meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        f"<title>{escape(title)}</title><style>{STYLE}</style>\n<body>{content}</body></html>\n"
    )
