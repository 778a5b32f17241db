"""Read a folder of reports as rows. Every file in it is loaded, or else named with a reason."""

import contextlib
import fnmatch
import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from omicwb.clusters.graphs.runner import Graph, Runner
from omicwb.errors import InputError, UsageError
from omicwb.lake.arrow import frames
from omicwb.lake.fs import files
from omicwb.lake.readers.sequences.sources import Source
from omicwb.lake.readers.tabular.text import content
from omicwb.lake.scratch import temporary
from omicwb.lake.store import trees
from omicwb.polystore.fulltext.reports import documents

log = logging.getLogger("omicwb")

SCHEMA = pa.schema(dict.fromkeys(("path", "name", "format", "text"), pa.string()))
TASK_FILES, TASK_BYTES, ROUND_TASKS = 200, 1 << 20, 128
TEXT_COPIES = 16  # how many times its size a file takes, as Python's text and as Arrow's
MOST_SHOWN = 10


class Report(NamedTuple):
    """A file to read, whose `path` is within its folder."""

    path: str
    url: str
    size: int


def _is_hidden(name: str) -> bool:
    """Tell hidden files, Word's lock files, and what macOS adds to an archive."""
    return name.startswith((".", "~$", "__MACOSX"))


def _local(folder: str, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, int]]:
    """List files, following links. What is no file nor a folder to enter has the size -1."""
    above |= {os.path.realpath(folder)}
    for entry in list(os.scandir(folder)):
        if entry.is_dir() and not _is_hidden(entry.name) and os.path.realpath(entry) not in above:
            inside = _local(entry.path, above)
            yield from ((f"{entry.name}/{path}", size) for path, size in inside)
        else:
            yield entry.name, entry.stat().st_size if entry.is_file() else -1


def _listed(source: files.PathLike) -> list[Report]:
    url = files.resolve(source)
    with files.explained(f"read {os.fspath(source)}", kind=InputError):
        if not files.is_folder(url):
            size, name = files.size(url), os.path.basename(source)
            return [Report(name, url, -1 if size is None else size)]
        if files.is_remote(url):
            found = [(path, file.size) for path, file in trees.files_under(url).items()]
        else:
            found = list(_local(url))
    return sorted(Report(_spelled(path), f"{url}/{path}", size) for path, size in found)


def _spelled(path: str) -> str:
    """Spell a path as valid text in one form: macOS saves an accent apart from its letter."""
    return unicodedata.normalize("NFC", os.fsencode(path).decode(errors="backslashreplace"))


def _document(report: Report, encoding: str) -> documents.Document:
    data = bytearray()
    with contextlib.closing(content(Source(0, report.url, report.path, report.size))) as blocks:
        for block in blocks:
            data += block
            if len(data) > documents.LARGEST:
                raise documents.too_large()
    return documents.read(bytes(data), documents.split_name(report.path)[1], encoding)


def read_reports(reports: list[Report], encoding: str) -> list[documents.Document | str]:
    """Read each report's text, or say what is wrong with it."""
    found: list[documents.Document | str] = []
    for report in reports:
        try:
            found.append(_document(report, encoding))
        except InputError as error:
            found.append(str(error))
    return found


def _listing(causes: dict[str, str]) -> str:
    lines = [f"\n  {path}: {cause}" for path, cause in list(causes.items())[:MOST_SHOWN]]
    if len(causes) > MOST_SHOWN:
        lines.append(f"\n  and {len(causes) - MOST_SHOWN:,} more")
    return "".join(lines)


class Folder:
    """A folder's reports. `skipped` has what is no report, and later what could not be read."""

    def __init__(self, source: files.PathLike, exclude: Sequence[str], encoding: str) -> None:
        try:
            "".encode(encoding)
        except LookupError:
            raise UsageError(f"there is no encoding {encoding}; write it like cp1252") from None
        self._encoding = encoding
        self.reports: list[Report] = []
        self.skipped: dict[str, str] = {}
        for report in _listed(source):
            format = documents.split_name(report.path)[1]
            if any(fnmatch.fnmatch(report.path, pattern) for pattern in exclude):
                self.skipped[report.path] = "excluded"
            elif any(map(_is_hidden, report.path.split("/"))):
                self.skipped[report.path] = "hidden"
            elif report.size < 0:
                self.skipped[report.path] = "a link that is broken or leads in a circle, or no file"
            elif format not in documents.READERS:
                self.skipped[report.path] = f".{format} is not read; save a report as .docx or .txt"
            else:
                self.reports.append(report)
        if not self.reports:
            raise InputError(
                f"{files.redact(os.fspath(source))} has no text, Markdown, HTML, PDF or docx file"
                + _listing(self.skipped)
            )

    def _groups(self) -> list[list[Report]]:
        groups: list[list[Report]] = []
        room = 0
        for report in self.reports:
            if room <= 0 or len(groups[-1]) == TASK_FILES:
                groups.append([])
                room = TASK_BYTES
            groups[-1].append(report)
            room -= report.size
        return groups

    def _rounds(self, most_bytes: int) -> Iterator[list[list[Report]]]:
        groups: list[list[Report]] = []
        size = 0
        for group in self._groups():
            groups.append(group)
            size += sum(report.size for report in group)
            if size >= most_bytes or len(groups) == ROUND_TASKS:
                yield groups
                groups, size = [], 0
        if groups:
            yield groups

    def _read(self, runner: Runner) -> Iterator[list[tuple[Report, documents.Document | str]]]:
        """Read the reports in rounds, so that only some of the text is in memory."""
        runner = temporary.with_access_check(runner, (report.url for report in self.reports))
        for groups in self._rounds(runner.threads * runner.task_memory // TEXT_COPIES):
            graph = Graph()
            tasks = [graph.add(read_reports, group, self._encoding) for group in groups]
            size = sum(report.size for group in groups for report in group)
            results = runner.run(graph, tasks, "Reading", size, "B")
            for group, texts in zip(groups, results, strict=True):
                yield list(zip(group, texts, strict=True))

    def batches(self, runner: Runner, skip_bad: bool) -> Iterator[pa.RecordBatch]:
        """Read a row for each report. One that cannot be read fails them all, unless `skip_bad`."""
        bad = {}
        for group in self._read(runner):
            rows = []
            for report, found in group:
                if isinstance(found, str):
                    bad[report.path] = found
                    continue
                rows.append((report.path, *documents.split_name(report.path), found.text))
                if found.lacks:
                    self.skipped[report.path] = f"loaded, but has {found.lacks}"
            if rows:
                columns = [frames.array(cells, pa.string()) for cells in zip(*rows, strict=True)]
                yield pa.RecordBatch.from_arrays(columns, schema=SCHEMA)
        if bad and (not skip_bad or len(bad) == len(self.reports)):
            raise InputError(
                f"nothing is loaded, as {len(bad):,} of {len(self.reports):,} files cannot be read;"
                f" mend them, or leave them out with --skip-bad{_listing(bad)}"
            )
        self.skipped |= bad
        if self.skipped:
            # The worst come first, as only some are shown.
            paths = sorted(self.skipped, key=lambda path: self.skipped[path] == "hidden")
            worst = bad | {path: self.skipped[path] for path in paths}
            log.warning("Not loaded, or not whole:%s", _listing(worst))
