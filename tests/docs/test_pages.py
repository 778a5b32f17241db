"""Every page is listed, current and run, and what it names exists."""

import re
import runpy
from pathlib import Path

import click
import pytest

import omicwb as ow
from omicwb.cli import cli
from support import DOCS, ROOT, prose_of, spans_in

BLOCK = re.compile(r"^```(\w*)\n.*?^```$", re.DOTALL | re.MULTILINE)
REFERENCE = runpy.run_path(str(ROOT / "docs/reference.py"))
COMMANDS = {x.command_path: x.command for x in REFERENCE["commands"](click.Context(cli, None, ""))}
OTHERS_OPTIONS = {"CHANGELOG.md", "docs/benchmarks.md", "docs/equivalents.md", "examples/README.md"}
"""These also name the options of scripts, peers or old releases."""


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def options_of(command):
    return {"-h", "--help"} | {y for x in command.params for y in (*x.opts, *x.secondary_opts)}


def command_in(words):
    command, words = cli, list(words)
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        command = command.commands[words.pop(0)]
    return command, words


@pytest.mark.parametrize("page", DOCS)
def test_no_page_is_left_out(page):
    assert not page.startswith("docs") or f"]({page})" in text_of("README.md")
    languages = set(BLOCK.findall(text_of(page)))
    assert languages <= {"sh", "python", "console", "text"}


@pytest.mark.parametrize("page", DOCS)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = Path(page).parent / name if name else page
        assert (ROOT / target).exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose_of(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings], name


@pytest.mark.parametrize("page", DOCS)
def test_scripts_exist(page):
    for script in re.findall(r"\bpython3? ([\w/]+\.py)", text_of(page)):
        assert (ROOT / script).exists(), script


@pytest.mark.parametrize("page", DOCS)
def test_commands_and_options_in_the_text_exist(page):
    spans = [x.split() for x in spans_in(prose_of(page))]
    known = {"--mem"}.union(*map(options_of, COMMANDS.values()))  # and one of SLURM's
    for first, *words in filter(None, spans):
        if first == "omicwb":
            command, rest = command_in(words)
            assert {x for x in rest if re.fullmatch(r"--?[a-z-]+", x)} <= options_of(command), words
        elif re.fullmatch(r"--[a-z-]+", first) and page not in OTHERS_OPTIONS:
            assert first in known


def test_the_references_are_current():
    for name, text in REFERENCE["pages"]().items():
        assert text_of(f"docs/{name}") == text, "run `python docs/reference.py`"


def test_everything_in_the_references_is_explained():
    assert not [x for x, y in cli.commands.items() if y.get_short_help_str(64).endswith("...")]
    for path, command in COMMANDS.items():
        assert command.help, path
        for option in (x for x in command.params if isinstance(x, click.Option)):
            assert (option.help or "[")[0] != "[", (path, option.opts)
    for _, _, things in REFERENCE["packages"]("ow", ow):
        assert [name for name, thing in things.items() if not thing.__doc__] == []


def test_ci_runs_the_readmes_test_command():
    [line] = re.findall(r"^python3 .*pytest.*", text_of("README.md"), re.MULTILINE)
    assert f"\n{line} " in text_of(".ci/run")


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", text_of("CHANGELOG.md"), re.MULTILINE)[1] == ow.__version__
