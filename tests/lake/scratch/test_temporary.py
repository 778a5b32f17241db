"""A run clears what killed runs left, and nothing that a live one needs."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from omicwb.lake.fs import files
from omicwb.lake.scratch import temporary

HOLDER = """
import sys
from omicwb.lake.scratch import temporary
with temporary.scratch_folder(sys.argv[1]) as folder:
    print(folder, flush=True)
    sys.stdin.read()
"""


def run_once(parent):
    with temporary.scratch_folder(parent):
        pass


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM])
def test_a_folder_stays_while_its_run_lives_and_goes_with_the_next_run(tmp_path, ending):
    command = [sys.executable, "-c", HOLDER, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        folder = Path(run.stdout.readline().strip())
        assert folder.parent == tmp_path
        (folder / "spill").write_text("rows")
        run_once(tmp_path)
        assert (folder / "spill").exists()
        run.send_signal(ending)
        run.wait()
    run_once(tmp_path)
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("place", ["tmp_path", "bucket"])
def test_another_machines_folder_goes_only_after_a_long_silence(request, monkeypatch, place):
    parent, start = str(request.getfixturevalue(place)), time.time()
    with monkeypatch.context() as elsewhere:
        elsewhere.setattr(temporary, "_this_machine", lambda: "0" * 12)
        folder = temporary.new_name(parent)
    files.make_folder(folder)
    files.write_bytes(f"{folder}/spill", b"rows")
    for silences, beats, stays in (0.9, True, True), (1.5, False, True), (2, False, False):
        now = start + silences * temporary.LONGEST_SILENCE
        with monkeypatch.context() as later:
            later.setattr(time, "time", lambda now=now: now)
            run_once(parent)
            if beats:
                temporary._beat(folder)
        assert files.exists(f"{folder}/spill") == stays


def test_work_that_can_resume_outlives_other_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(temporary.receipts, "any_in", lambda folder: True)
    with pytest.raises(KeyboardInterrupt), temporary.scratch_folder(tmp_path, "out", 31) as folder:
        raise KeyboardInterrupt
    run_once(tmp_path)
    assert os.listdir(tmp_path) == [os.path.basename(folder)]
