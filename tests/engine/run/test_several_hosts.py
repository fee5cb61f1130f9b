"""A Dask scheduler and three workers, each in namespaces of its own, which share only MinIO."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from project import PROJECT

pytestmark = [pytest.mark.tfx, pytest.mark.namespaces, pytest.mark.store_server]


def test_the_bytes_are_those_of_threads_although_a_worker_is_killed(tmp_path):
    script = Path(__file__).with_name("several_hosts.py")
    done = subprocess.run(
        [sys.executable, PROJECT / "scripts/loopback.py", sys.executable, script, tmp_path],
        env=os.environ | {"PYTHONPATH": str(PROJECT / "tests")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen["cluster"] == seen["threads"] and seen["rows"] == 190_000
    assert (seen["hosts that wrote"], seen["hosts that died"]) == (3, 1) and seen["files after the kill"] > 0
