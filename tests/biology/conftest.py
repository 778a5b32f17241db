import io

import pandas as pd
import pytest

import omicwb as ow
from omicwb.cli import main


@pytest.fixture(scope="session")
def load(tmp_path_factory):
    """Load text whose cells are parted by single spaces; `~` is a space within a cell."""

    def load(lake, loader, text, name=None, version="1", taxon=9606, tabs=True, **options):
        path = tmp_path_factory.mktemp("input") / "input.txt"
        text = "".join(line.lstrip() + "\n" for line in text.strip().split("\n"))
        path.write_text(text.replace(" ", "\t").replace("~", " ") if tabs else text)
        lake.load(loader, path, name=name, version=version, taxon=taxon, **options)
        return lake

    return load


@pytest.fixture
def empty(tmp_path):
    return ow.Lake(tmp_path / "lake")


@pytest.fixture
def run(capfd):
    """A command's table and stderr."""

    def run(lake, *args, status=0):
        capfd.readouterr()
        code = main([*map(str, args), "--lake", lake.url])
        out, err = capfd.readouterr()
        assert code == status, err
        return pd.read_csv(io.StringIO(out), sep="\t", dtype=str) if out else None, err

    return run
