"""Installs, tried from outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

from support import ROOT, absent, program

COUNT = (
    "import omicwb as ow, sys; print(ow.kmers.count(sys.argv[1], 21).stats().total, ow.__file__)"
)


def counts_from(requirement, folder):
    target = folder / "site"
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--no-deps",
            "--target",
            target,
            requirement,
        ],
        check=True,
    )
    for path in [target, *target.rglob("*")]:
        path.chmod(path.stat().st_mode & ~0o222)
    command = [sys.executable, "-c", COUNT, ROOT / "examples" / "reads.fastq.gz"]
    environment = os.environ | {"PYTHONPATH": str(target)}
    total, origin = subprocess.check_output(command, cwd=folder, env=environment, text=True).split()
    assert Path(origin).is_relative_to(target)
    return int(total)


def test_a_wheel_from_a_tree_without_links_is_whole(tmp_path):
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    tree = shutil.copytree(ROOT, tmp_path / "tree", symlinks=True, ignore=unwanted)
    modules = {
        os.path.relpath(os.path.join(folder, name), tree / "workbench")
        for folder, _, names in os.walk(tree / "workbench", followlinks=True)
        for name in names
    }
    for link in filter(Path.is_symlink, list((tree / "workbench" / "omicwb").iterdir())):
        text = os.readlink(link)
        link.unlink()
        link.write_text(text)
    subprocess.run(
        [sys.executable, "-m", "build", "-o", tmp_path, tree], check=True, capture_output=True
    )
    [wheel] = tmp_path.glob("*.whl")
    assert {
        name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name
    } == modules
    assert counts_from(wheel, tmp_path) == 160_000


def test_conda_is_asked_for_the_same_versions_as_pip():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *project["optional-dependencies"]["networks"]]
    floors = dict(re.match(r"([\w.-]+).*?>=([\d.]+)", x).groups() for x in listed)
    floors |= {"python": project["requires-python"][2:], "distributed": floors["dask"]}
    left_to_pip = {"backports.zstd", "duckdb", "pyhmmer", "python-calamine", "rapidgzip", "xopen"}
    conda = re.findall(r"(?m)^  - ([\w.-]+)>=(.+)", (ROOT / "environment.yml").read_text())
    assert {re.sub("^python-|-core$|-base$", "", name): floor for name, floor in conda} == {
        name: floor for name, floor in floors.items() if name not in left_to_pip
    }


def test_a_git_install(tmp_path):
    program("git")
    if not (ROOT / ".git").exists():
        absent("needs a git clone")
    assert counts_from(f"git+{ROOT.as_uri()}", tmp_path) == 160_000


def test_sqlite_loads_before_arrow():
    """In the other order it fails in a venv of conda's Python, on a system such as Debian 12."""
    code = "import sys, omicwb, pyarrow, sqlite3; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert loaded.index("_sqlite3") < loaded.index("pyarrow")
