"""Inline code and `console` blocks run, as tests/snippets.py says, and none is passed over."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import tomllib
from pathlib import Path
from unittest import mock

import pandas as pd
import pyarrow as pa
import pytest

import omicwb as ow
import snippets
from omicwb.cli import cli, main
from servers import psql
from support import DOCS, ROOT, console_blocks, console_commands, prose_of, run_console, spans_in

PAGES = [x for x in DOCS if x not in ("CHANGELOG.md", "docs/benchmarks.md")]
"""One is about old releases, and the other's commands take minutes and gigabytes."""
TESTS = "".join(x.read_text() for x in ROOT.glob("tests/**/*.py"))
CALLS = re.findall(r'run_console\("([^"]+)", "([^"]*)"', TESTS)
NEEDS_A_SERVER = r"fetch[ (-]|://|slurm|pbs|torque|sge|lsf|allocation|--submit"
NOT_SNIPPETS = {
    "docs/api.md": r"(?m)^\| `\w+\(.*?\)`|^    .*",  # signatures, taken from the code
    "docs/commands.md": r"(?m)^\| `-.*?`|^    .*",
    "docs/equivalents.md": r"(?m)^\| .* \| `omicwb [^`]*`",  # test_equivalents.py runs these rows
}
OTHER_LINES = {
    "README.md": r"python3 -m venv .*",  # .ci/run has the second, which also installs
    "docs/commands.md": r"[A-Z].*:",
    "docs/equivalents.md": r"interproscan.sh .*",
    "docs/loaders.md": r">   curl .*",  # in test_pipeline.py
    "docs/polystore.md": r"(omicwb:|Candidate|  ).*",  # output
    "docs/postgres.md": r"\$ export LAB_DB=.*",  # the fixture `postgres` does this
}


def is_a_name(span):
    """One word, an option with its placeholders, or a command with no arguments."""
    if re.fullmatch(r"(?!ow\.)[^ (\[=]+|--?[a-z-]+( [A-Z][A-Z=]*(\.\w*)*)+", span):
        return True
    command = cli
    for word in span.removeprefix("omicwb ").split():
        command = hasattr(command, "get_command") and command.get_command(None, word)
    return bool(command)


def is_run_elsewhere(page, line):
    return any(page == x and re.search(pattern, line) for x, pattern in CALLS)


def snippets_of(page):
    """Each span, and the code that runs it."""
    prose = re.sub(NOT_SNIPPETS.get(page, "^$"), "", prose_of(page))
    rules = snippets.PAGES.get(page, snippets.Page()).rules | snippets.EVERYWHERE
    for span in spans_in(prose) + re.findall(r"\n\n    (.*)", prose):
        if is_a_name(span) or (span.startswith("omicwb ") and is_run_elsewhere(page, span)):
            continue
        rule = next((y for x, y in rules.items() if re.fullmatch(x, span)), "{}")
        if rule.startswith(snippets.TESTED):
            test = rule.removeprefix(snippets.TESTED)
            assert f"def {test}(" in TESTS or (ROOT / test).exists(), test
        elif rule not in (snippets.NOTATION, snippets.FOREIGN):
            assert not re.search(NEEDS_A_SERVER, span), f"give `{span}` a test with run_console"
            yield span, rule.replace("{}", span)


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)
    return path


def filled(text, words):
    pattern = "|".join(map(re.escape, words))
    return re.sub(rf"(?<!\w)({pattern})(?!\w)", lambda x: str(words[x[0]]), text)


class Names(dict):
    """The names of a page, with a new table or file for each span that writes one."""

    fresh = itertools.count()

    def __missing__(self, name):
        forms = {"name": "project.t{}", "output": "out{}", "path": "out{}.tsv"}
        if name.lower() in forms:
            return forms[name.lower()].format(next(self.fresh))
        for subject in self.get("subjects", ()):
            with contextlib.suppress(AttributeError):
                return getattr(subject, name)
        raise KeyError(name)

    def run(self, code, span):
        if not code.startswith("omicwb "):
            return exec(re.sub(r"^\.", "result.", code), dict(self), Names(self, span=span))
        words = (
            re.sub(r"^\[?([A-Z]+)\.*\]?$", lambda x: str(self[x[1]]), x) for x in shlex.split(code)
        )
        assert main(list(words)[1:]) == 0


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    shutil.copytree(ROOT / "examples", folder / "examples")
    with contextlib.chdir(folder):
        exec(snippets.SCENE, {"ow": ow})
    return folder


@pytest.mark.parametrize("page", PAGES)
def test_inline_code_runs(page, scene, tmp_path, monkeypatch, request, capfd):
    if page == "docs/postgres.md":
        pytest.importorskip("adbc_driver_postgresql")
        request.getfixturevalue("postgres")
    monkeypatch.chdir(shutil.copytree(scene, tmp_path / "page"))
    lake, faults = ow.Lake("lake"), []
    names = Names(ow=ow, os=os, pa=pa, pd=pd, shutil=shutil, lake=lake, psql=psql)
    names.update(write=write, filled=filled, run_console=run_console, raises=pytest.raises)
    names["query"] = lambda text: ow.polystore.query(lake, text).arrow()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    names["extras"] = project["optional-dependencies"]
    with mock.patch.dict(os.environ, OMICWB_LAKE="lake"):
        exec(snippets.PAGES.get(page, snippets.Page()).setup, names)
        for span, code in snippets_of(page):
            capfd.readouterr()
            try:
                names.run(code, span)
            except Exception as error:
                faults.append(f"`{span}`: {error!r} {capfd.readouterr().err}")
    assert not faults, "\n".join(["mend these, or their rules in tests/snippets.py:", *faults])


@pytest.mark.parametrize("page", snippets.PAGES)
def test_every_rule_is_used(page):
    spans = spans_in(prose := prose_of(page)) + re.findall(r"\n\n    (.*)", prose)
    rules = snippets.PAGES[page].rules
    assert [x for x in rules if not any(re.fullmatch(x, span) for span in spans)] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_console_line_is_run(page):
    for line in console_commands(page):
        # test_pipeline.py gives the block with the mirror to a shell.
        in_shell = page == "docs/loaders.md" and re.search("human --(list|mirror)", line)
        assert in_shell or is_run_elsewhere(page, line), f"give `{line}` a test with run_console"
    for line in "".join(console_blocks(page)).replace("\\\n", "").splitlines():
        assert re.fullmatch(rf"[$ ]*omicwb .*|{OTHER_LINES.get(page, '')}", line), line
