"""gc deletes an archive only where its name, its series and its order are certain."""

import os
import shutil
import uuid

import pytest

import headwater
from headwater import checkpoint, storage
from headwater.dataset import tags_and_pins
from headwater.errors import StorageError


@pytest.fixture
def root(unused_folder):
    return unused_folder


@pytest.fixture
def save(tmp_path):
    """Writes checkpoints of one size, each a minute after the one before."""
    clock = iter(range(1_700_000_000, 1_800_000_000, 60))

    def write(*names):
        for name in names:
            (path := tmp_path / "run" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(uuid.uuid4().hex)
            os.utime(path, (time := next(clock), time))
        return [tmp_path / "run" / name for name in names]

    return write


def pack_all(sources, root):
    return [checkpoint.pack(it, f"{root}/{it.name}.hwc") for it in sources]


def collect(root, keep=1):
    return sorted(it["uri"].rpartition("/")[2] for it in headwater.gc(root, keep=keep, delete=True)["delete"])


def test_steps_are_in_their_own_order_however_they_were_packed(root, save):
    pack_all(sorted(save("step-8000", "step-9000", "step-10000")), root)
    assert collect(root, keep=2) == ["step-8000.hwc"]
    assert collect(root) == ["step-9000.hwc"]
    assert headwater.verify(f"{root}/step-10000.hwc") == []


@pytest.mark.parametrize(
    "pattern",
    ["fold-{}", "seed_{}.pt", "{}", "resnet{}", "epochs-{}", "step-0.{}", "fold-{}-step-5", "timestep{}"],
)
def test_a_number_that_may_be_anything_makes_no_series(root, save, pattern):
    pack_all(save(*map(pattern.format, (1, 2, 3))), root)
    assert collect(root) == []


@pytest.mark.parametrize(
    ("source", "name"),
    [
        ("step-{}", "{}.hwc"),
        ("checkpoint-{}/model.safetensors", "model-{}.hwc"),
        ("epoch=3-step={}.ckpt", "{}.hwc"),
        ("{}/weights", "global_step{}.hwc"),
        ("latest.pt", "Epoch_{}.hwc"),
    ],
)
def test_either_name_may_count_the_steps(tmp_path, save, source, name):
    for step in (9, 10):
        checkpoint.pack(*save(source.format(step)), tmp_path / "out" / name.format(step))
    assert collect(tmp_path / "out") == [name.format(9)]


def test_each_run_and_fold_is_a_series_and_a_chosen_name_is_none(root, save):
    pack_all(save("fold-1-step-1", "fold-1-step-2", "fold-2-step-1", "a/step-3", "b/step-4"), root)
    checkpoint.pack(*save("a/step-1"), f"{root}/best.hwc")
    pack_all(save("a/step-5"), root)
    assert collect(root) == ["fold-1-step-1.hwc", "step-3.hwc"]


def test_an_epoch_outranks_a_step_that_starts_again(tmp_path, save):
    pack_all(save("step-900-epoch-1", "step-100-epoch-2"), tmp_path / "out")
    assert collect(tmp_path / "out") == ["step-900-epoch-1.hwc"]


def test_a_run_that_was_started_again_keeps_its_first_steps(root, save):
    pack_all(save("step-8000", "step-9000", "step-100", "step-200"), root)
    assert collect(root) == ["step-100.hwc", "step-8000.hwc"]


def test_copies_and_renamed_archives_stay_and_displace_nothing(root, save):
    first, second, third, _ = pack_all(save("step-1", "step-2", "step-3", "step-4"), root)
    for archive, name in [(first, "paper.hwc"), (first, "step-9.hwc"), (second, "step-0.hwc")]:
        storage.write(f"{root}/{name}", storage.read_whole(archive.uri))
    storage.store_for(root).remove(second.uri)
    assert collect(root, keep=2) == ["step-1.hwc"]
    assert headwater.verify(third.uri) == []


@pytest.mark.parametrize("link", ["latest.hwc", "best/model.hwc"])
@pytest.mark.parametrize("by_link", [False, True])
def test_what_a_link_leads_to_stays(tmp_path, save, link, by_link):
    pack_all(save("step-1", "step-2", "step-3"), root := tmp_path / "out")
    (root / link).parent.mkdir(exist_ok=True)
    (root / link).symlink_to(root / "step-2.hwc")
    (tmp_path / "alias").symlink_to(root)
    assert collect(tmp_path / "alias" if by_link else root) == ["step-1.hwc"]
    assert headwater.verify(root / link) == headwater.verify(root / "step-3.hwc") == []


def test_archives_elsewhere_are_not_deleted_through_links(tmp_path, save):
    pack_all(save("step-1", "step-2"), tmp_path / "far")
    (root := tmp_path / "out").mkdir()
    for name in ("step-1.hwc", "step-2.hwc"):
        (root / name).symlink_to(tmp_path / "far" / name)
    assert collect(root) == []


def test_a_tag_and_a_base_given_through_a_link_stay_with_the_file(tmp_path, save):
    pack_all(save("step-1", "step-2", "step-3", "step-4"), root := tmp_path / "out")
    (link := tmp_path / "latest.hwc").symlink_to(root / "step-1.hwc")
    headwater.tag(link, "paper")
    link.unlink()
    link.symlink_to(root / "step-2.hwc")
    difference = checkpoint.pack(*save("tuned"), tmp_path / "far/tuned.hwc", base=link)
    link.unlink()
    assert collect(root) == ["step-3.hwc"]
    assert headwater.tag(root / "step-1.hwc") == ["paper"]
    assert headwater.verify(difference.uri) == []


def test_a_difference_finds_its_base_past_links(tmp_path, save):
    base, later = save("step-1", "step-2")
    (tmp_path / "deep/down").mkdir(parents=True)
    (tmp_path / "short").symlink_to(tmp_path / "deep/down")
    checkpoint.pack(later, tmp_path / "short/2.hwc", checkpoint.pack(base, tmp_path / "bases/1.hwc").uri)
    (tmp_path / "latest.hwc").symlink_to("short/2.hwc")
    for number, path in enumerate(["short/2.hwc", "deep/down/2.hwc", "latest.hwc"]):
        assert headwater.verify(tmp_path / path) == []
        assert headwater.verify(headwater.copy(tmp_path / path, tmp_path / f"backup-{number}")["uri"]) == []


def test_what_the_first_release_packed_goes_only_under_its_sources_name(released):
    root = released / "archives"
    later = root / "step-2.hwc"
    headwater.tag(later, "best", remove=True)
    shutil.copy(root / "step-1.hwc", root / "paper.hwc")
    plan = headwater.gc(root, keep=1)
    assert plan["delete"] == []
    reasons = {it["uri"].rpartition("/")[2]: it["reason"] for it in plan["keep"]}
    assert "0.1.0" in reasons["paper.hwc"] and "newest" in reasons["step-2.hwc"]
    assert "the base of" in reasons["step-1.hwc"]


def test_marks_that_the_first_release_left_on_a_link_still_protect(tmp_path, save):
    pack_all(save("step-1", "step-2", "step-3"), root := tmp_path / "out")
    difference = checkpoint.pack(*save("tuned"), tmp_path / "far/tuned.hwc", base=root / "step-1.hwc")
    (root / "latest.hwc").symlink_to("step-3.hwc")
    os.rename(
        tags_and_pins.folder_of(f"{root}/step-1.hwc", True),
        tags_and_pins.folder_of(f"{root}/latest.hwc", True),
    )
    assert collect(root) == ["step-2.hwc"]
    assert headwater.verify(difference.uri) == []


def test_a_base_that_gc_could_take_must_be_pinned(tmp_path, save):
    step, pretrained = pack_all(save("step-1", "pretrained"), tmp_path / "theirs")
    (tmp_path / "theirs/.marks").write_text("in the way")
    with pytest.raises(StorageError, match="Cannot pin"):
        checkpoint.pack(*save("tuned"), tmp_path / "tuned.hwc", base=step.uri)
    assert checkpoint.pack(*save("tuned"), tmp_path / "tuned.hwc", base=pretrained.uri).base_id
