"""The code blocks of every page run.

A page's `sh` and `python` blocks run here, in order, in an empty folder with `examples`. A
`console` block needs more, such as a server, so a test that has one runs it with `run_console`.
"""

import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

import servers
from omicwb.cli import cli, main
from support import DOCS, ROOT, console_blocks, console_commands, run_console, run_examples

# tests/test_examples.py runs the script that examples/README.md shows.
RUNNABLE = [
    page
    for page in DOCS
    if re.search(r"^```(sh|python)$", (ROOT / page).read_text(encoding="utf-8"), re.MULTILINE)
    and page != "examples/README.md"
]
WITH_A_TEST_OF_THEIR_OWN = {"docs/biology.md", "docs/polystore.md", "docs/postgres.md"}


@pytest.mark.parametrize("page", [x for x in RUNNABLE if x not in WITH_A_TEST_OF_THEIR_OWN])
def test_the_blocks_run(page, tmp_path):
    run_examples(page, tmp_path)


def test_the_biology_page_maps_its_table(tmp_path):
    run_examples("docs/biology.md", tmp_path)
    assert (tmp_path / "mapped.csv").read_text().replace('"', "").splitlines()[1:] == [
        "TP53,2.5,7157,mapped",
        "DDX58,0.4,23586,mapped",
    ]


def test_the_polystore_page_shows_a_real_error(tmp_path, monkeypatch, capsys):
    run_examples("docs/polystore.md", tmp_path)
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path / "lake"))
    run_console("docs/polystore.md", "SELECT salinity", status=2)
    said, shown = capsys.readouterr().err, console_blocks("docs/polystore.md")[0]
    # DuckDB's own wording may change, and the place may not.
    assert said[:26] in shown and said.splitlines()[-2:] == shown.splitlines()[-2:]


def test_the_postgres_page_runs_on_a_server(request, tmp_path):
    pytest.importorskip("adbc_driver_postgresql")
    address = os.environ[request.getfixturevalue("postgres")]
    servers.psql(
        address,
        """CREATE TABLE samples (id int PRIMARY KEY, site text, nitrate numeric(6, 3));
        INSERT INTO samples VALUES (1, 'ALOHA', 0.125), (2, 'BATS', NULL), (3, 'Kahe', 7);""",
    )
    run_examples("docs/postgres.md", tmp_path)


@pytest.mark.parametrize("page", [x for x in DOCS if x != "CHANGELOG.md"])
def test_some_test_runs_each_console_command(page):
    tests = "".join(path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
    patterns = re.findall(rf'run_console\("{re.escape(page)}", "([^"]*)"', tests)
    if page == "docs/loaders.md":
        # The loaders' tests give the block that fills a mirror to a shell.
        patterns.append("human --(list|mirror)")
    for line in console_commands(page):
        assert any(re.search(pattern, line) for pattern in patterns), f"nothing runs `{line}`"


def test_the_examples_in_help_texts_run(tmp_path, monkeypatch):
    def run_example_of(command):
        lines = re.findall(r"(?m)^ +omicwb (.*)", f"{command.help}\n{command.epilog}")
        assert lines
        for line in lines:
            assert main(shlex.split(line)) == 0, line

    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/reads.fastq.gz", ".")
    run_example_of(cli)

    shutil.move("reads.kmers", "host.kmers")
    for name in "R1.fq", "R2.fq":
        Path(name).write_text(f"@a\n{'AC' * 20}\n+\n{'I' * 40}\n")
    run_example_of(cli.commands["kmers"].commands["filter"])
    assert Path("2.fq").read_text() == Path("R2.fq").read_text()
