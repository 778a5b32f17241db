import pytest

from annotating import write_models


@pytest.fixture(autouse=True)
def lake(tmp_path, monkeypatch):
    """Each test has an empty look-up, and none writes to the user's."""
    monkeypatch.setenv("OMICWB_LAKE", str(tmp_path / "lake"))
    return tmp_path / "lake"


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return {"sim": write_models(tmp_path_factory.mktemp("models") / "sim.hmm")}
