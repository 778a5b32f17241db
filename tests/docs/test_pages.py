"""The manual is short, lists every page, and names only what exists."""

import functools
import re
import tomllib
from pathlib import Path

import click
import pytest

import omicwb as ow
from omicwb.cli import cli
from support import DOCS, ROOT, prose_of, spans_in

MOST_WORDS = 25_000
"""More than this is too much to learn from. The generated references are not counted."""
MANUAL = [page for page in DOCS if page.startswith("docs/")]
BLOCK = re.compile(r"^```(\w*)\n.*?^```$", re.DOTALL | re.MULTILINE)
OTHERS_OPTIONS = {"CHANGELOG.md", "docs/benchmarks.md", "docs/equivalents.md", "examples/README.md"}
"""These also name the options of scripts, peers or old releases."""


def commands_under(path, command):
    """Yield a command and all its subcommands, each with the words that call it."""
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands_under(f"{path} {name}", subcommand)


COMMANDS = dict(commands_under("omicwb", cli))


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def options_of(command):
    return {"-h", "--help"} | {y for x in command.params for y in (*x.opts, *x.secondary_opts)}


def command_in(words):
    """Split a command line into the command that it calls and the words after that."""
    command, words = cli, list(words)
    while isinstance(command, click.Group) and words and re.fullmatch(r"[a-z][\w-]*", words[0]):
        command = command.commands[words.pop(0)]
    return command, words


def anchors_of(page):
    if Path(page).name == "commands.md":
        return [path.replace(" ", "-") for path in COMMANDS]
    headings = re.findall(r"^#+ (.*)", prose_of(page).lower(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_manual_is_short():
    words = sum(len(text_of(page).split()) for page in ["README.md", *MANUAL])
    assert words <= MOST_WORDS, "leave something out, or to the help texts; do not compress it"


@pytest.mark.parametrize("page", MANUAL)
def test_the_readme_and_the_site_list_the_page(page):
    assert f" {page.removeprefix('docs/')}\n" in text_of("mkdocs.yml")
    assert page == "docs/index.md" or f"]({page})" in text_of("README.md")


@pytest.mark.parametrize("page", DOCS)
def test_every_block_says_how_it_is_run(page):
    assert set(BLOCK.findall(text_of(page))) <= {"sh", "python", "console", "text"}


@pytest.mark.parametrize("page", DOCS)
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`]*`", "", prose_of(page))
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = Path(page).parent / name if name else page
        assert (ROOT / target).exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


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


@pytest.mark.parametrize("page", ["README.md", *MANUAL])
def test_python_names_and_extras_in_the_text_exist(page):
    prose = prose_of(page)
    for path in re.findall(r"`ow\.([\w.]*\w)", prose):
        assert functools.reduce(getattr, path.split("."), ow)
    for method in re.findall(r"`lake\.(\w+)\(", prose):
        assert hasattr(ow.Lake, method), method
    extras = tomllib.loads(text_of("pyproject.toml"))["project"]["optional-dependencies"]
    assert set(re.findall(r"pip install '\.\[(\w+)\]'", prose)) <= set(extras)


def test_every_command_and_option_is_explained():
    assert not [x for x, y in cli.commands.items() if y.get_short_help_str(64).endswith("...")]
    for path, command in COMMANDS.items():
        assert command.help, path
        for option in (x for x in command.params if isinstance(x, click.Option)):
            assert (option.help or "[")[0] != "[", (path, option.opts)


def test_ci_runs_the_readmes_test_command():
    [line] = re.findall(r"^python3 .*pytest.*", text_of("README.md"), re.MULTILINE)
    assert f"\n{line} " in text_of(".ci/run")


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", text_of("CHANGELOG.md"), re.MULTILINE)[1] == ow.__version__
