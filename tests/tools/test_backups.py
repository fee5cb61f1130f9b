"""copy never trades a good backup for a bad one, and takes all of the root and nothing else."""

import json
import os
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from oracles import write_files

import headwater
from headwater import DataError, UsageError, checkpoint, storage


@pytest.fixture
def backup(unused_folder):
    return unused_folder


@pytest.fixture
def root(tmp_path):
    return tmp_path / "root"


@pytest.fixture
def dataset(root, tmp_path):
    write_files(tmp_path / "in", "n\n1\n2\n")
    return headwater.ingest(tmp_path / "in", root, split={"all": 1})


def pack(root, name, seed=0, base=None):
    (source := root.parent / f"weights-{seed}").write_bytes(random.Random(seed).randbytes(5000))
    return Path(checkpoint.pack(source, root / name, base).uri)


def database(path, value):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"CREATE TABLE IF NOT EXISTS t (n); INSERT INTO t VALUES ({value});")


def values(path):
    with closing(sqlite3.connect(path)) as connection:
        return [n for (n,) in connection.execute("SELECT n FROM t")]


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "flipped": lambda data: data[:20] + bytes([data[20] ^ 1]) + data[21:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", ["step-1.hwc", "deep/er/still/model"])
def test_a_damaged_archive_is_not_copied_and_the_rest_is(root, backup, damage, name):
    good = (archive := pack(root, name)).read_bytes()
    headwater.copy(root, backup)
    archive.write_bytes(DAMAGE[damage](good))
    (root / "notes.txt").write_text("new")
    for _ in range(2):
        with pytest.raises(DataError, match=f"{name} was not copied.*damaged"):
            headwater.copy(root, backup)
    assert storage.read_whole(f"{backup}/{name}") == good
    assert storage.read_whole(f"{backup}/notes.txt") == b"new"


def test_a_cut_archive_is_not_called_verified_the_first_time(root, backup):
    os.truncate(pack(root, "a.hwc"), 100)
    with pytest.raises(DataError, match="damaged"):
        headwater.copy(root, backup)
    assert storage.read_whole(f"{backup}/a.hwc") is None


def test_a_difference_is_copied_though_its_base_is_away(root, backup, tmp_path):
    base = pack(tmp_path / "far", "1.hwc")
    difference = pack(root, "2.hwc", 1, base)
    base.unlink()
    assert str(base) in headwater.copy(root, backup)["left_out"][0]
    assert storage.read_whole(f"{backup}/2.hwc") == difference.read_bytes()


def test_an_archive_packed_anew_replaces_its_copy_unless_that_is_needed(root, backup):
    pack(root, "best.hwc")
    headwater.copy(root, backup)
    (root / "best.hwc").unlink()
    pack(root, "2.hwc", 2, base=pack(root, "best.hwc", 1))
    headwater.copy(root, backup)
    (root / "best.hwc").unlink()
    pack(root, "best.hwc", 3)
    with pytest.raises(DataError, match="would lose it"):
        headwater.copy(root, backup)
    assert headwater.verify(f"{backup}/2.hwc") == []


def test_one_sources_copy_does_not_give_way_to_anothers(backup, tmp_path):
    first, second = pack(tmp_path / "a", "step-1.hwc"), pack(tmp_path / "b", "step-1.hwc", 1)
    headwater.copy(first, backup)
    for source in (second, second.parent):
        with pytest.raises(DataError, match="would lose it"):
            headwater.copy(source, backup)
    assert storage.read_whole(f"{backup}/step-1.hwc") == first.read_bytes()


@pytest.mark.parametrize(
    "pattern",
    [
        "export/all/n.npy",
        "export/export.json",
        "teams/a/*/Split-all/*",
        "teams/a/*/manifest.json",
        "metadata.sqlite",
    ],
)
@pytest.mark.parametrize("damage", ["cut", "empty"])
def test_nothing_else_that_can_be_checked_spoils_its_copy(root, backup, dataset, pattern, damage):
    headwater.export(dataset, root / "export", to="npy")
    headwater.copy(dataset, root / "teams/a")
    database(root / "metadata.sqlite", 1)
    headwater.copy(root, backup)
    (file,) = root.glob(pattern)
    good = storage.read_whole(copy := f"{backup}/{file.relative_to(root)}")
    file.write_bytes(DAMAGE[damage](file.read_bytes()))
    with pytest.raises(DataError):
        headwater.copy(root, backup)
    assert storage.read_whole(copy) == good


def test_an_export_made_anew_replaces_its_copy(root, backup, dataset, convert):
    headwater.export(dataset, root / "export", to="npy")
    headwater.copy(root, backup)
    shutil.rmtree(root / "export")
    headwater.export(other := convert("n\n5\n"), root / "export", to="npy")
    headwater.copy(root, backup)
    assert headwater.export(other, f"{backup}/export", to="npy")["reused"]


def test_files_that_only_look_like_bookkeeping_are_copied_and_restored(root, backup, dataset, tmp_path):
    names = [
        "metadata.sqlite.bak",
        "metadata.sqlite-2026",
        "metadata.sqlite3/a",
        ".lease-flat.txt",
        ".staging-notes/a",
    ]
    names += ["flat.txt", "site/manifest.json", f"{Path(dataset.uri).name}/notes.txt"]
    database(root / "metadata.sqlite", 1)
    headwater.copy(root, backup)
    write_files(root, dict.fromkeys(names, "mine"))
    headwater.copy(root, backup)
    headwater.copy(backup, restored := tmp_path / "restored")
    assert [(restored / it).read_text() for it in names] == ["mine"] * len(names)
    assert values(restored / "metadata.sqlite") == [1]
    assert not os.access(restored / "flat.txt", os.X_OK)


def test_a_named_database_does_not_push_out_the_roots_own(root, dataset, tmp_path):
    database(root / "metadata.sqlite", 1)
    database(tmp_path / "other.db", 2)
    headwater.copy(root, backup := tmp_path / "backup", metadata=tmp_path / "other.db")
    assert [values(backup / it) for it in ("metadata.root.sqlite", "metadata.sqlite")] == [[1], [2]]


def test_links_out_of_the_root_are_not_followed(root, backup, dataset, tmp_path, convert):
    write_files(tmp_path / "home", {"key": "secret"})
    links = {
        "home": tmp_path / "home",
        "key": tmp_path / "home/key",
        f"{Path(dataset.uri).name}/key": tmp_path / "home/key",
        "theirs": convert("m\n1\n").uri,
        "broken": "nothing",
    }
    for name, end in links.items():
        (root / name).symlink_to(end)
    assert len(headwater.copy(root, backup)["left_out"]) == len(links)
    assert len(headwater.copy(dataset, backup)["left_out"]) == 1
    assert not [it for it in storage.listing(backup) if "key" in it or "theirs" in it]
    assert [it.id for it in headwater.datasets(backup)] == [dataset.id]


def test_a_shard_that_is_a_link_is_copied(root, backup, dataset, tmp_path):
    os.rename(shard := dataset.files("all")[0], tmp_path / "cached")
    os.symlink(tmp_path / "cached", shard)
    done = headwater.copy(root, backup)
    assert done["left_out"] == headwater.verify(*done["datasets"]) == []


def test_links_inside_the_root_come_back_as_links(root, backup, dataset, tmp_path):
    (root / "production").symlink_to(dataset.uri)
    (root / "latest.hwc").symlink_to(pack(root, "step-1.hwc").name)
    headwater.copy(root, backup)
    (root / "latest.hwc").unlink()
    (root / "latest.hwc").symlink_to(pack(root, "step-2.hwc", 1).name)
    assert headwater.copy(root, backup)["left_out"] == []
    headwater.copy(backup, restored := tmp_path / "restored")
    assert os.readlink(restored / "production") == Path(dataset.uri).name
    assert os.readlink(restored / "latest.hwc") == "step-2.hwc"


def test_a_target_that_leads_into_the_source_is_refused(root, dataset, tmp_path):
    (tmp_path / "alias").symlink_to(root)
    with pytest.raises(UsageError, match="into itself"):
        headwater.copy(root, tmp_path / "alias/backup")


@pytest.mark.parametrize("whole_root", [True, False])
def test_a_renamed_dataset_keeps_its_name(root, backup, dataset, tmp_path, whole_root):
    os.rename(dataset.uri, root / "paper-2027")
    headwater.tag(root / "paper-2027", "kept")
    assert headwater.copy(root if whole_root else root / "paper-2027", backup)["datasets"] == [
        f"{backup}/paper-2027"
    ]
    headwater.copy(backup, tmp_path / "restored")
    (restored,) = headwater.datasets(tmp_path / "restored")
    assert (Path(restored.uri).name, headwater.verify(restored), headwater.tag(restored)) == (
        "paper-2027",
        [],
        ["kept"],
    )


def test_another_dataset_under_a_copied_name_is_refused(root, backup, dataset, convert):
    os.rename(dataset.uri, root / "best")
    headwater.copy(root, backup)
    shutil.rmtree(root / "best")
    os.rename(convert("n\n7\n", shards=2).uri, root / "best")
    with pytest.raises(DataError, match="would lose it"):
        headwater.copy(root, backup)
    assert headwater.verify(f"{backup}/best") == [] and headwater.open(f"{backup}/best").id == dataset.id


def test_one_id_on_two_contents_is_not_taken_for_equal(backup, dataset, convert):
    """As 0.1.0 could give a Reader's datasets."""
    manifest = Path(convert("n\n3\n4\n").uri, "manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"id": dataset.id}))
    headwater.copy(dataset, backup)
    headwater.export(dataset, f"{backup}/export", to="npy")
    with pytest.raises(DataError, match="other shards"):
        headwater.copy(manifest.parent, backup)
    with pytest.raises(UsageError, match="something else"):
        headwater.export(manifest.parent, f"{backup}/export", to="npy")


def test_what_the_first_release_wrote_is_copied_and_its_backup_goes_on(released, backup):
    assert len(headwater.copy(released / "daily", released / "backup")["datasets"]) == 2
    for name in ("daily", "pipeline", "archives", "exports"):
        done = headwater.copy(released / name, f"{backup}/{name}")
        assert all(headwater.verify(it) == [] for it in done["datasets"])
    assert (
        headwater.verify(f"{backup}/archives/step-2.hwc") == headwater.verify(f"{backup}/exports/npy") == []
    )
    (artifact,) = released.glob("pipeline/CsvExampleGen/examples/2")
    assert "/span-1-" in headwater.copy(artifact, f"{backup}/one")["uri"]
