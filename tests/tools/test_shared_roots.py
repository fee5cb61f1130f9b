"""A root in which some datasets are closed to the user who runs the command."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import headwater
from headwater import checkpoint
from headwater.storage import leases

# Without these two capabilities, root is bound by a file's mode as any owner is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)


def run(*arguments):
    command = [*UNPRIVILEGED, sys.executable, "-m", "headwater", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def facts(*arguments):
    done = run(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def reasons(plan):
    return {it["uri"]: it["reason"] for it in plan["keep"]}


@pytest.fixture
def close():
    modes = {}

    def change(path, mode=0):
        modes.setdefault(path, os.stat(path).st_mode)
        os.chmod(path, mode)

    yield change
    for path, mode in modes.items():
        os.chmod(path, mode)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def ingest(tmp_path, root):
    def one_span(span, value=0):
        (folder := tmp_path / "days" / str(span)).mkdir(parents=True, exist_ok=True)
        (folder / "a.csv").write_text(f"day,value\n{span},{value}\n")
        return headwater.ingest(folder.parent, root, pattern="{SPAN}/*.csv", span=span).uri

    return one_span


def test_a_closed_dataset_is_passed_over_and_named(root, ingest, close, tmp_path):
    first, second = ingest(1), ingest(2)
    close(first)
    for arguments in (["list", root], ["lineage", tmp_path / "days/2/a.csv", "--root", root]):
        done = run(*arguments)
        assert (done.returncode, second in done.stdout, first in done.stdout) == (0, True, False)
        assert f"Passed over {first}, which you may not read." in done.stderr
    assert facts("show", root)["uri"] == second
    assert f"Passed over {first}" in run("show", root, "--span", 1).stderr
    assert [it["uri"] for it in facts("find", root, "--where", "day = 1")["unsearched"]] == [first]
    assert "not checked, since you may not read it" in run("verify", root).stdout
    assert run("copy", root, tmp_path / "backup").returncode == 1
    close(second)
    assert "holds no datasets that you may read" in run("list", root).stdout


def test_an_older_dataset_never_stands_in_for_a_closed_one(root, ingest, close, tmp_path):
    first, second = ingest(1), ingest(2)
    close(second)
    done = run("show", root)
    assert (done.returncode, f"You may not read {second}" in done.stderr) == (1, True)
    assert facts("show", root, "--span", 1)["uri"] == first
    close(second, 0o755)
    third = ingest(3)
    close(second)
    facts("report", third, "-o", tmp_path / "report.html")
    assert "No earlier span is compared" in (tmp_path / "report.html").read_text()


def test_a_closed_correction_supersedes_and_is_superseded(root, ingest, close):
    first, corrected = ingest(1), ingest(1, value=1)
    close(corrected)
    assert "has no current dataset" in run("show", root).stderr
    close(corrected, 0o755)
    assert ingest(1) == first
    close(corrected)
    assert facts("show", root)["uri"] == first


def test_a_closed_artifact_leaves_the_others_in_sight(root, ingest, close):
    folders = [root / "CsvExampleGen/examples" / it for it in "12"]
    for folder, uri in zip(folders, [ingest(1), ingest(2)], strict=True):
        os.renames(uri, folder)
    close(folders[1])
    assert [it["uri"] for it in facts("list", root)] == [str(folders[0])]
    assert f"You may not read {folders[1]}" in run("show", root).stderr


def test_gc_leaves_what_is_not_the_users_and_deletes_the_rest(root, ingest, close):
    old, closed, read_only, new = ingest(1), ingest(2), ingest(3), ingest(4)
    (staging := root / ".staging-0123456789ab").mkdir()
    records = {*os.listdir(root / ".runs")}
    close(closed), close(staging), close(read_only, 0o555)
    plan = facts("gc", root, "--keep", 1, "--lease-expiry", 0, "--delete")
    assert [it["uri"] for it in plan["delete"]] == [old]
    assert reasons(plan) == {
        closed: "you may not read it",
        str(staging): "you may not read it",
        read_only: "you may not write in it",
        new: "the newest of its series",
    }
    assert [Path(it).exists() for it in (old, closed, staging, read_only)] == [False, True, True, True]
    assert records <= {*os.listdir(root / ".runs")}


def test_gc_keeps_what_a_closed_folder_may_link_to(root, ingest, close):
    old, _ = ingest(1), ingest(2)
    (folder := root / "mine").mkdir()
    (folder / "production").symlink_to(old)
    close(folder)
    plan = facts("gc", root, "--keep", 1, "--delete")
    assert reasons(plan)[old] == f"may be linked from {folder}, which you may not read"
    assert run("delete", old).returncode == 1
    assert Path(old).exists()


def test_gc_keeps_what_a_closed_archive_may_need(root, close, tmp_path):
    for step in (1, 2, 3):
        (source := tmp_path / f"step-{step}").write_bytes(bytes([step]) * 100)
        checkpoint.pack(source, root / f"step-{step}.hwc")
    close(root / "step-2.hwc")
    plan = facts("gc", root, "--keep", 1, "--delete")
    assert plan["delete"] == []
    assert reasons(plan)[str(root / "step-1.hwc")].startswith(f"may be the base of {root / 'step-2.hwc'}")


def test_an_incremental_run_passes_over_a_closed_attempt(root, ingest, close, tmp_path):
    ingest(1)
    (attempt := root / ".staging-0123456789ab").mkdir()
    leases.grant(str(attempt))
    close(attempt)
    assert sum(facts("ingest", tmp_path / "days" / "1", root, "--incremental")["rows"].values()) == 1
