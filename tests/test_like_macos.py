"""The switch that makes Linux resemble macOS reaches this process and new ones."""

import os
import subprocess
import sys

import pytest

from support import like_macos

PROBE = """
import fcntl, multiprocessing, os, resource, socket
from omicwb.clusters import identity, resources
resources.given_memory()
found = [
    hasattr(os, "sched_getaffinity"),
    hasattr(fcntl, "F_SETLEASE"),
    identity.machine() == socket.gethostname(),
    resource.getrlimit(resource.RLIMIT_NOFILE)[0],
    multiprocessing.get_start_method(),
]
"""
ON_A_MAC = [False, False, True, 256, "spawn"]


@pytest.mark.linux
def test_linux_calls_are_taken_away_and_given_back():
    with like_macos():
        exec(PROBE, here := {})
        there = subprocess.check_output([sys.executable, "-c", f"{PROBE}print(found)"], text=True)
    assert here["found"] == ON_A_MAC
    assert there.strip() == str(ON_A_MAC)
    assert os.sched_getaffinity(0)
