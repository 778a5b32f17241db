"""`omicwb cluster check`, at sites that have something wrong."""

import fcntl
import os

import pytest

from omicwb.cli import main
from omicwb.lake.fs import files


@pytest.fixture
def check(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OMICWB_LAKE", raising=False)

    def run(*args, status):
        assert main(["cluster", "check", *args]) == status
        return capsys.readouterr()

    return run


def test_a_sound_site_passes_and_nothing_is_left(check):
    report, failures = check("processes", ".", "--lake", "new/lake", status=0)
    assert {line.split(":")[0] for line in report.splitlines()} == {"ok"}
    assert "respects the driver's lock" in report and "takes commits safely" in report
    assert (failures, os.listdir()) == ("", [])


def test_every_failure_is_told_with_its_remedy(check, tmp_path, monkeypatch):
    (tmp_path / "sbatch").write_text("#!/bin/sh\necho invalid account; exit 1")
    (tmp_path / "sbatch").chmod(0o755)
    (tmp_path / "sites.toml").write_text('[slurm]\nhost = "127.0.0.1"\nfolder = "keys"')
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("OMICWB_CLUSTERS", "sites.toml")
    places = "absent.fq", "--scratch", "sbatch/x", "--lake", "sbatch/y"
    report, failures = check("slurm", *places, status=1)
    job, path, scratch, lake = failures.split("failed: ")[1:]
    assert "invalid account" in job and "`account`" in job
    assert "absent.fq" in path and "--scratch" in scratch and "--lake" in lake
    assert "4 of the checks failed" in failures and "skipped: there is no worker" in report


def test_locks_that_hold_on_one_node_only_are_a_warning(check, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)  # the worker's node never hears of ours
    report, _ = check("processes", status=0)
    assert "warning: locks in" in report and "OMICWB_CACHE" in report


def test_a_lake_on_s3(check, bucket):
    assert "takes commits safely" in check("threads", "--lake", f"{bucket}/lake", status=0).out
    assert not files.names_in(bucket)
    assert "bucket" in check("threads", "--lake", f"{bucket}-absent/lake", status=1).err


def test_a_store_that_ignores_conditions_fails(check, bucket, monkeypatch):
    from moto.s3.responses import S3Response

    put = S3Response.put_object

    def put_regardless(response):
        response.headers = {
            name: value for name, value in response.headers.items() if name != "If-None-Match"
        }
        return put(response)

    monkeypatch.setattr(S3Response, "put_object", put_regardless)
    assert "If-None-Match" in check("threads", "--lake", f"{bucket}/lake", status=1).err
