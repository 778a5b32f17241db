"""The kernel cache, tried on a copy of the package in fresh processes."""

import ast
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from omicwb.kernels.loader import sources_of
from omicwb.kmers.model.spec import Spec
from support import ROOT

PROBE = """
import sys, numpy as np
from omicwb.kernels.loader import load
print(load("probe").answer(np.zeros(4, np.int64), int(sys.argv[1])), "numba" in sys.modules)
"""


@pytest.fixture
def run(tmp_path):
    kernels = shutil.copytree(ROOT / "workbench" / "omicwb", tmp_path / "omicwb") / "kernels"
    (kernels / "constant.py").write_text("VALUE = 20\n")
    (kernels / "probe.py").write_text(
        "from omicwb.kernels.constant import VALUE\n"
        "from omicwb.kernels.jit import kernel\n"
        "from omicwb.kernels.spans import Ints\n"
        "@kernel\n"
        "def answer(values: Ints, at: int) -> int:\n"
        "    return VALUE + values[at]\n"
    )

    def run(at=0, **settings):
        settings = {
            "OMICWB_CACHE": str(tmp_path / "cache"),
            "PYTHONDONTWRITEBYTECODE": "1",
        } | settings
        done = subprocess.run(
            [sys.executable, "-c", PROBE, str(at)],
            cwd=tmp_path,
            env=os.environ | settings,
            capture_output=True,
            text=True,
        )
        return done.stdout.strip(), "Compiling" in done.stderr

    return run


def test_the_cache_is_used_never_stale_and_mended(run, tmp_path):
    installed = sorted((tmp_path / "omicwb").rglob("*"))
    assert run() == ("20 False", True)
    assert run() == ("20 False", False)
    (tmp_path / "omicwb/kernels/constant.py").write_text("VALUE = 60\n")
    assert run() == ("60 False", True)
    for entry in (tmp_path / "cache/kernels").iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert run() == ("60 False", True)
    assert sorted((tmp_path / "omicwb").rglob("*")) == installed, "the install must stay untouched"


def test_an_unusable_or_shared_cache_gives_way_to_a_private_one(run, tmp_path):
    (tmp_path / "open/kernels").mkdir(parents=True)
    (tmp_path / "open/kernels").chmod(0o777)
    assert run(OMICWB_CACHE="/dev/null/cache", TMPDIR=str(tmp_path)) == ("20 False", True)
    assert run(OMICWB_CACHE=str(tmp_path / "open"), TMPDIR=str(tmp_path)) == ("20 False", False)
    assert os.listdir(tmp_path / "open/kernels") == []


def test_a_checked_build_stops_at_a_stray_index(run):
    assert run(3, OMICWB_BOUNDSCHECK="1")[0] == "20 False"
    assert run(4, OMICWB_BOUNDSCHECK="1")[0] == ""


def test_a_wrong_array_is_refused_before_it_reaches_machine_code():
    with pytest.raises(TypeError, match="16-byte"):
        Spec(31, "dna", True).kernels("supermers").fill_masks(np.empty(4, np.uint8), 31)


@pytest.mark.parametrize("path", sorted((ROOT / "kernels").glob("[a-z]*.py")), ids=lambda x: x.stem)
def test_a_build_is_named_by_every_module_that_it_imports(path):
    imported = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            imported |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            imported |= {f"{node.module}.{alias.name}" for alias in node.names}
    siblings = {name.split(".")[2] for name in imported if name.startswith("omicwb.kernels.")}
    assert siblings <= sources_of(path.stem).keys()
