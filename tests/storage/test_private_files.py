"""Nothing that is made from a user's files is open to more people than they are, or takes another's place."""

import os
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from PIL import Image

import headwater
from headwater import checkpoint
from headwater.cli import headwater as command
from headwater.storage.local import LocalStore
from headwater.tools.reporting import render


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture
def dataset(convert):
    return convert("name,ssn\nalice,123456789\nalice,987654321\n")


@pytest.fixture
def weights(tmp_path):
    (tmp_path / "model/deep").mkdir(parents=True)
    (tmp_path / "model/deep/weights").write_bytes(b"1" * 100)
    return tmp_path / "model"


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


def modes(folder):
    return {mode(it) for it in [Path(folder), *Path(folder).rglob("*")]}


def close(folder):
    for path in [Path(folder), *Path(folder).rglob("*")]:
        path.chmod(mode(path) & 0o700)


def report(dataset, output):
    return CliRunner().invoke(command, ["report", dataset.uri, "-o", str(output)])


def test_a_copy_has_the_modes_of_its_source(dataset, tmp_path):
    root = Path(dataset.uri).parent
    (root / "keys").mkdir(0o700)
    for name, bits in {"secret": 0o600, "team": 0o640, "run.sh": 0o755, "keys/a": 0o644}.items():
        (root / name).write_text(name)
        (root / name).chmod(bits)
    headwater.tag(dataset, "kept")
    close(dataset.uri)
    headwater.copy(root, backup := tmp_path / "backup")
    for path in root.rglob("*"):
        assert mode(backup / path.relative_to(root)) == mode(path), path
    assert modes(headwater.copy(dataset, tmp_path / "one")["uri"]) == {0o600, 0o700}


def test_a_copy_is_closed_once_its_source_is(dataset, tmp_path):
    (notes := Path(dataset.uri).parent / "notes").write_text("one")
    headwater.copy(notes.parent, backup := tmp_path / "backup")
    close(notes.parent)
    assert headwater.copy(notes.parent, backup)["files"] == 0
    assert {mode(it) for it in backup.iterdir()} == {0o600, 0o700}
    notes.write_text("two")
    assert headwater.copy(notes.parent, backup)["files"] == 1


@pytest.mark.parametrize("exists", [False, True])
def test_a_closed_root_stays_closed(dataset, tmp_path, exists):
    (root := Path(dataset.uri).parent).chmod(0o700)
    (root / "notes").write_text("one")
    if exists:
        (tmp_path / "backup").mkdir()
    headwater.copy(root, backup := tmp_path / "backup")
    assert not any(mode(it) & 0o077 for it in (backup.iterdir() if exists else [backup]))


def test_a_groups_rights_do_not_pass_to_another_group(weights, tmp_path, monkeypatch):
    (weights / "deep/weights").chmod(0o640)
    assert mode(checkpoint.pack(weights, tmp_path / "same.hwc").uri) == 0o640
    monkeypatch.setattr(os, "getegid", lambda: weights.stat().st_gid + 1)
    assert mode(checkpoint.pack(weights, tmp_path / "other.hwc").uri) == 0o600


@pytest.mark.parametrize("closed", ["", "deep", "deep/weights"])
def test_an_archive_and_its_files_are_as_private_as_the_checkpoint(weights, tmp_path, closed):
    (weights / closed).chmod(mode(weights / closed) & 0o700)
    archive = checkpoint.pack(weights, tmp_path / "a.hwc").uri
    assert mode(archive) == 0o600
    os.chmod(archive, 0o644)  # As after a stay in a bucket.
    checkpoint.unpack(archive, tmp_path / "out")
    assert modes(tmp_path / "out") == {0o600, 0o700}


def test_an_open_checkpoint_stays_open_until_its_archive_is_closed(weights, tmp_path):
    archive = checkpoint.pack(weights, tmp_path / "a.hwc").uri
    assert mode(archive) == 0o644
    checkpoint.unpack(archive, tmp_path / "open")
    os.chmod(archive, 0o600)
    checkpoint.unpack(archive, tmp_path / "closed")
    assert (modes(tmp_path / "open"), modes(tmp_path / "closed")) == ({0o644, 0o755}, {0o600, 0o700})


@pytest.mark.parametrize("layout", ["npy", "hdf5", "zarr", "parquet"])
@pytest.mark.parametrize("closed", ["folder", "shard"])
def test_an_export_and_a_report_are_as_private_as_the_dataset(dataset, tmp_path, layout, closed):
    headwater.export(dataset, tmp_path / "open", to=layout)
    os.chmod(*((dataset.uri, 0o700) if closed == "folder" else (dataset.files("all")[0], 0o600)))
    headwater.export(dataset, tmp_path / "closed", to=layout)
    assert (modes(tmp_path / "open"), modes(tmp_path / "closed")) == ({0o644, 0o755}, {0o600, 0o700})
    report(dataset, tmp_path / "report.html")
    assert mode(tmp_path / "report.html") == 0o600


def test_a_closed_target_stays_closed(dataset, tmp_path):
    (tmp_path / "out").mkdir(0o700)
    headwater.export(dataset, tmp_path / "out", to="npy")
    assert mode(tmp_path / "out") == 0o700


def test_a_report_replaces_only_a_report(dataset, tmp_path, released):
    (tmp_path / "index.html").write_text("<!doctype html><title>Mine</title>")
    os.mkfifo(tmp_path / "pipe")
    for taken in (Path(dataset.uri, "manifest.json"), tmp_path / "index.html"):
        before = taken.read_bytes()
        assert report(dataset, taken).exit_code and taken.read_bytes() == before
    for taken in (tmp_path / "pipe", tmp_path / "release", f"{dataset.uri}/Split-all/report.html"):
        assert report(dataset, taken).exit_code
    assert (tmp_path / "pipe").is_fifo() and headwater.verify(dataset) == []

    (earlier := released / "daily/logged/report.html").chmod(0o600)
    (tmp_path / "link.html").symlink_to(earlier)
    assert report(dataset, tmp_path / "link.html").exit_code == 0
    assert dataset.id in earlier.read_text() and mode(earlier) == 0o600


def test_a_report_without_samples_holds_no_cell(dataset):
    cells = ["alice", "123456789", "123,456,789", "987,654,321"]
    assert all(it in render(dataset) for it in cells)
    page = render(dataset, samples=False)
    assert not any(it in page for it in cells) and "value 1" in page


def people(folder, count=1):
    (folder / "in").mkdir()
    for number in range(count):
        (folder / f"in/{number}.csv").write_text("name\n" + "".join(f"{number}-{it}\n" for it in range(9)))
    return folder / "in"


@pytest.mark.parametrize(
    ("name", "bits", "expected"),
    [("0.csv", 0o644, 0o755), ("0.csv", 0o600, 0o700), ("0.csv", 0o640, 0o750), (".", 0o700, 0o700)],
)
@pytest.mark.parametrize("count", [2, 1000])
def test_a_dataset_is_as_private_as_its_input(tmp_path, name, bits, expected, count):
    ((source := people(tmp_path, count)) / name).chmod(bits)
    assert mode(headwater.ingest(source, tmp_path / "out").uri) == expected


@pytest.mark.parametrize(
    "options",
    [{}, {"incremental": True}, pytest.param({"beam_args": ["--runner=FnApiRunner"]}, marks=pytest.mark.tfx)],
)
def test_rows_are_private_from_the_first_byte(tmp_path, monkeypatch, options):
    ((source := people(tmp_path)) / "0.csv").chmod(0o600)
    root, seen, create = tmp_path / "out", {}, LocalStore.create

    def watched(store, uri, *arguments, **keywords):
        top, *below = Path(uri).relative_to(root).parts
        if below and top.startswith((".staging", "span")):
            seen[uri] = mode(root / top)
        return create(store, uri, *arguments, **keywords)

    monkeypatch.setattr(LocalStore, "create", watched)
    headwater.ingest(source, root, **options)
    assert len(seen) > 3 and set(seen.values()) == {0o700}


def test_a_table_of_images_and_a_database_count_as_input(tmp_path):
    Image.new("L", (1, 1)).save((source := people(tmp_path)) / "a.png")
    (source / "0.csv").write_text("file,diagnosis\na.png,flu\n")
    with closing(sqlite3.connect(source / "a.db")) as connection, connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS n")
    for name, uri, options in [
        ("0.csv", source / "0.csv", {"image_column": "file"}),
        ("a.db", f"sqlite:///{source}/a.db", {"query": "SELECT n FROM t"}),
    ]:
        (source / name).chmod(0o600)
        assert mode(headwater.ingest(uri, tmp_path / "out", split={"all": 1}, **options).uri) == 0o700
