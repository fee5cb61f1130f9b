"""Races whose windows are too narrow for chance, each staged at its exact step."""

import os
import threading
import uuid

import pytest
from oracles import write_files

import headwater
from headwater import checkpoint, storage
from headwater.dataset import commit, runs, tags_and_pins
from headwater.errors import DataError, StorageError
from headwater.storage import documents, leases
from headwater.tools.inspection import lineage_records

everywhere = pytest.mark.parametrize("root", ["disk", "minio"], indirect=True)


@pytest.fixture
def root(request, tmp_path):
    on_disk = getattr(request, "param", "minio") == "disk"
    return f"{tmp_path if on_disk else request.getfixturevalue('minio')}/{uuid.uuid4().hex}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("made")
    write_files(folder / "in", {"1.csv": "n\n1\n2\n", "2.csv": "n\n3\n"})
    options = {"pattern": "{SPAN}.csv", "split": {"all": 1}, "shards": 2, "statistics": False}
    return headwater.backfill(folder / "in", folder / "out", **options)


@pytest.fixture
def before(monkeypatch):
    def stage(owner, name, action, when=lambda *_: True):
        """Does `action` once, just before a call."""
        original, actions = getattr(owner, name), [action]

        def call(*arguments, **options):
            if actions and when(*arguments):
                actions.pop()()
            return original(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    return stage


def publish(dataset, root, name=None, between=lambda folder: None):
    def write(folder):
        for shard in dataset.manifest.shards:
            between(folder)
            storage.write(f"{folder}/{shard.path}", storage.read_whole(f"{dataset.uri}/{shard.path}"))
        return dataset.manifest

    return commit.commit(
        root, commit.attempt_folder(root, name or f"span-{dataset.span}-{dataset.id}"), write
    )


def sweep(root, **policy):
    return headwater.gc(root, delete=True, lease_expiry=0, **policy)


@everywhere
@pytest.mark.parametrize("revive", [leases.adopt, leases.grant])
def test_a_cleared_run_publishes_nothing_even_if_its_lease_comes_back(root, made, revive):
    with pytest.raises(StorageError, match="lease expired"):
        publish(made[0], root, between=lambda folder: (sweep(root), revive(folder)))
    sweep(root)
    assert headwater.datasets(root) == [] and not [it for it in storage.listing(root) if "/Split-" in it]


def test_a_dataset_named_by_its_rows_survives_a_stale_lease_and_can_be_retired(root, made):
    old = publish(made[0], root, name="span-1-abc")
    leases.grant(old.uri)
    sweep(root)
    assert headwater.verify(old) == []
    publish(made[1], root)
    assert [it["uri"] for it in sweep(root, keep=1)["delete"]] == [old.uri]


def test_a_writer_leaves_the_dataset_that_another_run_was_handed(root, made, before):
    handed = []

    def hand_out_and_end():
        handed.extend(headwater.datasets(root))
        leases.end(handed[0].uri)

    before(commit, "_completed", hand_out_and_end)
    publish(made[0], root)
    sweep(root)
    assert headwater.verify(handed[0]) == []


def test_no_manifest_is_left_in_a_dataset_that_gc_retired_as_it_was_committed(root, made, before):
    publish(made[1], root)
    before(storage.store_for(root), "write", lambda: sweep(root, keep=1), lambda uri, _: "/manifest" in uri)
    with pytest.raises(StorageError, match="gc cleared it"):
        publish(made[0], root)
    assert not [it for it in storage.listing(root) if it.startswith("span-1")]


@everywhere
def test_a_late_pin_is_refused_and_does_not_block_the_next_run(root, made, before):
    old, _ = (publish(it, root) for it in made)
    before(documents, "write", lambda: sweep(root, keep=1))
    with pytest.raises(DataError, match="is gone"):
        tags_and_pins.add_if_writable(old.uri, tags_and_pins.Mark("model", "/models/1"))
    assert not storage.listing(old.uri) and headwater.verify(publish(made[0], root)) == []


@everywhere
def test_a_pin_holds_although_a_second_gc_released_the_lease(root, made, before):
    old, _ = (publish(it, root) for it in made)
    before(
        lineage_records,
        "remember",
        lambda: (sweep(root), tags_and_pins.add(old.uri, tags_and_pins.Mark("model", "/models/1"))),
    )
    assert old.uri not in [it["uri"] for it in sweep(root, keep=1)["delete"]]
    assert [headwater.verify(it) for it in headwater.datasets(root)] == [[], []]


def test_gc_clears_its_own_partial_files_and_no_others(made, tmp_path):
    (tmp_path / "model.bin").write_bytes(b"weights")
    checkpoint.pack(tmp_path / "model.bin", (root := tmp_path / "root") / "a.hwc")
    name = os.path.basename(publish(made[0], str(root)).uri)
    ours = [".a.hwc.0123abcd", ".lineage/events/.e.json.0123abcd", f"{name}/.marks/.tag-1.json.0123abcd"]
    paths = [*ours, ".notes.txt.0123abcd"]
    write_files(root, dict.fromkeys(paths, "half"))
    headwater.gc(root, delete=True)
    assert all((root / it).exists() for it in paths)
    sweep(root)
    assert [it for it in paths if (root / it).exists()] == paths[-1:]


def test_gc_aborts_the_upload_that_a_lost_answer_left(root, made, minio_server):
    key = f"{publish(made[0], root).uri}/Split-all/x.gz".removeprefix(f"{minio_server.uri}/")
    minio_server.client.create_multipart_upload(Bucket=minio_server.name, Key=key)
    sweep(root)
    assert key not in minio_server.open_uploads()


@pytest.fixture
def edited(root, tmp_path):
    """A span's first dataset, which an edit has superseded, and a function that ingests it again."""

    def ingest(value=1):
        write_files(tmp_path / "in", f"n\n{value}\n")
        return headwater.ingest(tmp_path / "in", root, split={"all": 1}, statistics=False)

    first, _ = ingest(), ingest(2)
    return first, ingest


@everywhere
@pytest.mark.parametrize(
    "step", [(leases, "end"), (lineage_records, "remember"), (leases, "condemning"), (commit, "discard")]
)
def test_a_run_that_reuses_what_gc_is_deleting_keeps_it_or_writes_it_anew(root, edited, before, step):
    ingest, again = edited[1], []
    before(*step, lambda: again.append(ingest()))
    headwater.gc(root, superseded=True, delete=True)
    assert again[0].reused == (step[1] != "discard")
    assert headwater.open(root).uri == again[0].uri and headwater.verify(again[0]) == []


@everywhere
def test_gc_between_a_runs_look_and_its_record(root, edited, before):
    _, ingest = edited
    before(runs, "add", lambda: headwater.gc(root, superseded=True, delete=True))
    again = ingest()
    assert not again.reused and headwater.open(root).uri == again.uri and headwater.verify(again) == []


@everywhere
def test_gc_between_a_runs_commit_and_its_record(root, edited, before):
    before(runs, "add", lambda: sweep(root, keep=1))
    assert [edited[1](3).uri] == [it.uri for it in headwater.datasets(root)]


def test_a_run_does_not_reuse_what_a_killed_gc_condemned(root, edited):
    first, ingest = edited
    with leases.condemning(first.uri, leases.end(first.uri)) as may_go:
        assert may_go
    again = ingest()
    sweep(root)
    assert not again.reused and headwater.verify(again) == [] and not storage.listing(first.uri)


@pytest.mark.parametrize("step", [(commit, "remove"), (commit, "discard")])
def test_two_gc_runs_with_no_lease_expiry_never_remove_a_dataset_that_a_run_returned(
    root, made, before, step
):
    """The first finds no pointer and stalls. Then the run commits, and the second finds its pointer."""
    stalled, resumed = threading.Event(), threading.Event()
    first = threading.Thread(target=sweep, args=[root])

    def start_first():
        before(*step, lambda: (stalled.set(), resumed.wait(30)))
        first.start()
        assert stalled.wait(30)

    before(storage.store_for(root), "swap", start_first, lambda uri, *_: "/.commits/" in uri)
    before(commit, "_completed", lambda: sweep(root))
    try:
        returned = [publish(made[0], root)]
    except StorageError:
        returned = []
    resumed.set(), first.join()
    assert [headwater.verify(it) for it in returned] == [[]] * (step[1] == "remove")


def test_a_renewal_cannot_undo_the_end_of_a_lease(root, before):
    leases.grant(folder := f"{root}/span-1-ab-0123456789ab")
    before(storage.store_for(root), "swap", lambda: leases.end(folder))
    leases.renew(folder)
    assert leases.is_ended(folder)
