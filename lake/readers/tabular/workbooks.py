"""Read a workbook's sheet as rows of text."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from omicwb.errors import InputError
from omicwb.lake.readers.tabular.text import ZIP, Record

LARGEST_BYTES = 4 << 30  # unpacked
Span = tuple[tuple[int, int], tuple[int, int]]
"""The row and column, from 0, of a merged cell's first and last places."""

_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


class Fraction(str):
    """The text of a workbook's number that is not whole."""


class Covered(str):
    """A place that a merged cell covers, right of its first column.

    It is empty, so that a merged title stays one cell. Among the data it has that cell's `value`.
    """

    value = ""


def _text(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else Fraction(value)
    return str(getattr(value, "value", value)).strip()  # an error, as in CSV, is its text


def _unpacked(name: str, data: bytes) -> io.BytesIO:
    """Copy a zip archive with only its names and contents, as calamine refuses odd time stamps."""
    plain = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as source, zipfile.ZipFile(plain, "w") as target:
        if sum(x.file_size for x in source.infolist()) > LARGEST_BYTES:
            raise InputError(f"{name} unpacks to over {LARGEST_BYTES >> 30} GB; save it as CSV")
        for member in dict.fromkeys(source.namelist()):
            content = source.read(member)
            if member == "META-INF/manifest.xml" and b":encryption-data" in content:
                raise _locked(name)
            target.writestr(member, content)
    plain.seek(0)
    return plain


def _locked(name: str) -> InputError:
    return InputError(f"{name} is protected by a password; save a copy without one")


def _uncalculated(name: str, place: str) -> InputError:
    return InputError(
        f"{name}, {place}: a formula has no stored result; open the file in a spreadsheet,"
        " recalculate it, and save it"
    )


def _check_formulas(name: str, archive: zipfile.ZipFile, sheet: str) -> None:
    """Refuse the formulas of an xlsx sheet that a script wrote and nothing has calculated.

    Such a formula has no result, or has 0 in a workbook that asks to be calculated when opened.
    """
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    [entry, *_] = (x for x in book.iterfind(".//{*}sheet") if x.get("name") == sheet)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    ids = {value for key, value in entry.items() if key.endswith("}id")}
    [target, *_] = (x.attrib["Target"] for x in links if x.get("Id") in ids)
    content = archive.read(f"xl/{target.removeprefix('/').removeprefix('xl/')}")
    if not re.search(rb"[<:]f[ >/]", content):
        return
    results: dict[str | None, str] = {}
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag.rpartition("}")[2] == "row":
            for cell in element.iterfind("{*}c[{*}f]"):
                result, place = cell.findtext("{*}v"), f"cell {cell.get('r', '')}"
                if not result and (result is None or cell.get("t") != "str"):
                    raise _uncalculated(name, place)
                results.setdefault(result, place)
            element.clear()
    is_stale = any(x.get("fullCalcOnLoad") in ("1", "true") for x in book.iterfind("{*}calcPr"))
    if is_stale and list(results) == ["0"]:
        raise _uncalculated(name, results["0"])


def _ods_spans(name: str, content: bytes, sheet: str) -> Iterator[Span]:
    """Find an ODS sheet's merged cells, which calamine does not give, and check its formulas."""
    if b"-spanned=" not in content and b":formula=" not in content:
        return

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_ODS_TABLE}number-{what}", 1))

    tables = ElementTree.fromstring(content).iter(f"{_ODS_TABLE}table")
    [table, *_] = (x for x in tables if x.get(f"{_ODS_TABLE}name") == sheet)
    top = 0
    for row in table.iter(f"{_ODS_TABLE}table-row"):
        left = 0
        for cell in row:
            has_result = len(cell) or any(key.endswith("value") for key in cell.attrib)
            if cell.get(f"{_ODS_TABLE}formula") and not has_result:
                raise _uncalculated(name, f"row {top + 1}")
            height, width = count(cell, "rows-spanned"), count(cell, "columns-spanned")
            if height * width > 1:
                yield (top, left), (top + height - 1, left + width - 1)
            left += count(cell, "columns-repeated")
        top += count(row, "rows-repeated")


def _spread(rows: list[list[str]], span: Span) -> None:
    """Fill the places of a merged cell with its value."""
    (top, left), (bottom, right) = span
    if top >= len(rows) or left >= len(rows[top]):
        return
    value, covered = rows[top][left], Covered()
    covered.value = value
    for row in rows[top : bottom + 1]:
        row[left : right + 1] = [value] + [covered] * (len(row[left : right + 1]) - 1)


def _chosen_sheet(name: str, file: io.BytesIO, sheet: str | None, is_ods: bool) -> Any:
    """Load the sheet that is named, or the only visible one with data."""
    import python_calamine as calamine

    book = calamine.CalamineWorkbook.from_filelike(file)
    shown = calamine.SheetVisibleEnum.Visible
    names = [
        x.name
        for x in book.sheets_metadata
        if (x.name == sheet if sheet else x.visible == shown)
        and x.typ == calamine.SheetTypeEnum.WorkSheet
    ]
    sheets = (book.get_sheet_by_name(x, load_merged_cells=not is_ods) for x in names)
    filled = [x for x in sheets if x.height]
    if len(filled) > 1 or (sheet and not names):
        raise InputError(
            f"{name} has the sheets {', '.join(book.sheet_names)}; choose one as"
            f" '{name}#{book.sheet_names[0]}'"
        )
    return filled[0] if filled else None


def _records(name: str, data: bytes, sheet: str | None) -> list[Record]:
    is_zip = data.startswith(ZIP)
    if not is_zip and _ENCRYPTED in data:
        raise _locked(name)
    file = _unpacked(name, data) if is_zip else io.BytesIO(data)
    members = zipfile.ZipFile(file).namelist() if is_zip else []
    file.seek(0)
    if not (chosen := _chosen_sheet(name, file, sheet, "content.xml" in members)):
        return []
    if "xl/workbook.xml" in members:
        _check_formulas(name, zipfile.ZipFile(file), chosen.name)
    if "content.xml" in members:
        spans = list(_ods_spans(name, zipfile.ZipFile(file).read("content.xml"), chosen.name))
    else:
        spans = chosen.merged_cell_ranges
    values = chosen.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [list(map(_text, row)) for row in values]
    for span in spans:
        _spread(rows, span)
    left = chosen.start[1] if chosen.start else 0
    return [(line, row[left:]) for line, row in enumerate(rows, 1)]


def records(name: str, data: bytes, sheet: str | None) -> list[Record]:
    """Read the rows of a workbook's only visible sheet with data, or of the one named."""
    import python_calamine as calamine

    damage = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ElementTree.ParseError
    try:
        return _records(name, data, sheet)
    except calamine.PasswordError:
        raise _locked(name) from None
    except (calamine.CalamineError, OverflowError, KeyError, ValueError, *damage) as error:
        raise InputError(
            f"{name} is not a readable workbook ({error}); save it again, with no password"
        ) from None
