"""Read the words of one report, whichever program saved it."""

import io
import os
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Callable
from typing import NamedTuple
from xml.etree import ElementTree

from omicwb.errors import InputError
from omicwb.lake.readers.sequences.sources import unpacked_name
from omicwb.polystore.fulltext import spelling
from omicwb.polystore.fulltext.reports import pdf

LARGEST = 256 << 20
"""Bytes of one file, or of one part of it when unpacked."""

_BLOCKS = "address article blockquote br caption dd div dt figcaption footer h1 h2 h3 h4 h5 h6"
_BLOCKS += " header hr li main nav option p pre section td th title tr"
_WORD_PARTS = r"word/(document\d*|footnotes|endnotes|comments|header\d*|footer\d*)\.xml"
_WORD_GAPS = {"p": "\n", "br": "\n", "cr": "\n", "tab": "\t", "noBreakHyphen": "-"}


class Document(NamedTuple):
    """The words of a report."""

    text: str
    lacks: str = ""
    """What of the file is not in `text`."""


def too_large() -> InputError:
    """Make the error for a file that is over the limit."""
    return InputError(f"it is over {LARGEST >> 20} MB; split it")


def _plain(data: bytes, encoding: str) -> Document:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), encoding).read().removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(f"it is not {encoding}; save it so, or give --encoding") from None
    if "\0" in text:
        raise InputError(f"it is not {encoding} text; save it so, or give --encoding")
    return Document(text)


def _html(data: bytes, encoding: str) -> Document:
    from bs4 import BeautifulSoup

    warnings.filterwarnings("ignore", module=__name__)  # its advice is for programmers
    page = BeautifulSoup(data, "html.parser")
    for raised in page.find_all("sup"):
        raised.string = spelling.superscript(raised.get_text())
    for block in page.find_all(_BLOCKS.split()):  # NO<sub>3</sub> is one word; two cells are two
        block.insert(0, "\n")
        block.append("\n")
    return Document(re.sub(r"\s*\n\s*", "\n", page.get_text()).strip())


def _pdf(data: bytes, encoding: str) -> Document:
    pages = pdf.pages(data)
    blank = [str(number) for number, page in enumerate(pages, 1) if not page.strip()]
    if len(blank) == len(pages):
        raise InputError("it has no text, and may be a scan; run OCR on it")
    lacks = blank and f"no text on page {', '.join(blank)}; if that is a scan, run OCR on it"
    return Document("\f".join(pages).encode(errors="replace").decode(), lacks or "")


def _docx(data: bytes, encoding: str) -> Document:
    """Read the XML itself, which also has the text boxes, notes and tracked insertions."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = [part for part in archive.infolist() if re.fullmatch(_WORD_PARTS, part.filename)]
    parts.sort(key=lambda part: ("document" not in part.filename, part.filename))
    if not parts:
        raise InputError("it is no Word document; save it as .docx or PDF")
    pieces = []
    for part in parts:
        if part.file_size > LARGEST:
            raise too_large()
        root = ElementTree.fromstring(archive.read(part))
        for twin in root.findall(".//{*}Fallback") + root.findall(".//{*}moveFrom"):
            twin.clear()
        for run in root.iterfind(".//{*}rPr/{*}vertAlign/../.."):
            if "superscript" in run.findall("{*}rPr/{*}vertAlign")[0].attrib.values():
                for element in run.iterfind("{*}t"):
                    element.text = spelling.superscript(element.text or "")
        for element in root.iter():
            tag = element.tag.rpartition("}")[2]
            pieces.append(element.text or "" if tag == "t" else _WORD_GAPS.get(tag, ""))
    return Document("".join(pieces).strip())


READERS: dict[str, Callable[[bytes, str], Document]] = {
    **dict.fromkeys(("", "txt", "text", "log", "md", "markdown", "rst", "tex"), _plain),
    **dict.fromkeys(("csv", "tsv"), _plain),
    **dict.fromkeys(("html", "htm", "xhtml"), _html),
    "pdf": _pdf,
    "docx": _docx,
}


def split_name(path: str) -> tuple[str, str]:
    """Give a file's name and its format, as `GA02` and `txt` for `2011/GA02.TXT.gz`."""
    stem, ending = os.path.splitext(unpacked_name(path.rpartition("/")[2]))
    return stem, ending[1:].lower()


def read(data: bytes, format: str, encoding: str) -> Document:
    """Read the words of a file in one of the formats of `READERS`."""
    try:
        text, lacks = READERS[format](data, encoding)
    except (InputError, MemoryError, ImportError):
        raise
    except Exception as error:  # parsers raise nearly anything at a damaged file
        raise InputError(
            f"it cannot be read as {format} ({str(error)[:100]}); save it again, with no password"
        ) from None
    return Document(unicodedata.normalize("NFC", text), lacks)
