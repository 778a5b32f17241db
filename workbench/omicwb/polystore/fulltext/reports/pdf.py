"""Read the text of a PDF's pages, keeping superscripts apart from the words beside them."""

import io
import logging
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from omicwb.polystore.fulltext import spelling

if TYPE_CHECKING:
    from pypdf import PageObject

LEAST_RISE, MOST_RISE = 0.15, 0.8  # of a superscript, over the size of the text beside it
LARGEST_SUPERSCRIPT = 0.9  # likewise
_SHOWS_TEXT = (b"Tj", b"TJ", b"'", b'"')


@dataclass
class _Run:
    """Text of one size on one baseline."""

    text: str
    size: float
    baseline: float
    is_lifted: bool
    """Whether the page says outright that it is above the line."""

    def is_above(self, other: "_Run") -> bool:
        is_script = self.is_lifted or self.size < LARGEST_SUPERSCRIPT * other.size
        rise = self.baseline - other.baseline
        return is_script and LEAST_RISE * other.size < rise < MOST_RISE * other.size


class _Runs:
    """Gathers a page's runs from pypdf, which does not follow the text's rise."""

    def __init__(self) -> None:
        self.found: list[_Run] = []
        self._rises = [0.0]  # one for each saved graphics state
        self._shown_rise = 0.0

    def note_operator(self, operator: bytes, operands: list[Any], *matrices: Any) -> None:
        if operator in _SHOWS_TEXT:
            self._shown_rise = self._rises[-1]
        elif operator == b"Ts" and operands:
            self._rises[-1] = float(operands[0])
        elif operator == b"q":
            self._rises.append(self._rises[-1])
        elif operator == b"Q" and len(self._rises) > 1:
            self._rises.pop()

    def note_text(self, text: str, page: Any, line: Any, font: Any, font_size: float) -> None:
        from pypdf import mult

        if not text:
            return
        _, _, up_x, up_y, x, y = mult(line, page)
        scale = math.hypot(up_x, up_y) or 1
        baseline = (x * up_x + y * up_y) / scale + self._shown_rise * scale
        run = _Run(text, round(font_size * scale, 1), round(baseline, 1), self._shown_rise > 0)
        last = self.found[-1] if self.found else None
        if last and (text.isspace() or (last.size, last.baseline) == (run.size, run.baseline)):
            last.text += text
        else:
            self.found.append(run)


def _end_runs_at_moves(page: "PageObject") -> None:
    """Put a transformation that changes nothing before each move, as pypdf ends a run there."""
    from pypdf.generic import ContentStream, NameObject, NullObject, NumberObject

    if "/Contents" not in page or isinstance(page["/Contents"], NullObject):
        return
    content = ContentStream(page["/Contents"], page.pdf, "bytes")
    unchanged = [NumberObject(x) for x in (1, 0, 0, 1, 0, 0)], b"cm"
    operations = []
    for operands, operator in content.operations:
        if operator in (b"Ts", b"Tm", b"Q"):
            operations.append(unchanged)
        operations.append((operands, operator))
    content.operations = operations
    page[NameObject("/Contents")] = content


def _is_superscript(runs: list[_Run], at: int) -> bool:
    run = runs[at]
    neighbours = []
    if at > 0 and "\n" not in (runs[at - 1].text[-1], run.text[0]):
        neighbours.append(runs[at - 1])
    if at + 1 < len(runs) and not run.text[-1].isspace():
        neighbours.append(runs[at + 1])
    return "\n" not in run.text.strip() and any(map(run.is_above, neighbours))


def _page_text(page: "PageObject") -> str:
    _end_runs_at_moves(page)
    runs = _Runs()
    text = page.extract_text(visitor_operand_after=runs.note_operator, visitor_text=runs.note_text)
    pieces, done, place = [], 0, 0
    for at, run in enumerate(runs.found):
        if (start := text.find(run.text, place)) < 0:
            continue
        place = start + len(run.text)
        if _is_superscript(runs.found, at):
            raised = run.text.strip()
            pieces += [text[done:start], run.text.replace(raised, spelling.superscript(raised), 1)]
            done = place
    return "".join([*pieces, text[done:]])


def pages(data: bytes) -> list[str]:
    """Read the text of each page."""
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.ERROR)  # it reports each flaw that it gets past
    return [_page_text(page) for page in pypdf.PdfReader(io.BytesIO(data)).pages]
