"""The manual builds as a site, and its references leave nothing out."""

import inspect
import subprocess
import sys

import pytest

import omicwb as ow
from support import ROOT


def public_names(path, module):
    """Yield all that a package exports, with what its public subpackages export."""
    for name in module.__all__:
        member = getattr(module, name)
        yield f"{path}.{name}", member
        if inspect.ismodule(member):
            yield from public_names(f"{path}.{name}", member)


def test_every_public_name_has_a_docstring():
    assert [path for path, member in public_names("omicwb", ow) if not member.__doc__] == []


def test_the_site_builds_with_every_public_name(tmp_path):
    pytest.importorskip("mkdocs", reason="needs the extra `docs`")
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)

    # mkdocstrings reads the source, so it misses names in an `__all__` that is computed.
    page = (tmp_path / "api.html").read_text(encoding="utf-8")
    assert [path for path, _ in public_names("omicwb", ow) if f'id="{path}"' not in page] == []
    assert 'id="omicwb-kmers-count"' in (tmp_path / "commands.html").read_text(encoding="utf-8")
