"""list, show, head, verify and diff, on every store."""

import json
import uuid

import pytest
from click.testing import CliRunner
from oracles import write_files

import headwater
from headwater import checkpoint, storage
from headwater.cli import headwater as command


def run(*arguments):
    result = CliRunner().invoke(command, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False).output.strip()
    return result.exit_code, json.loads(result.stdout)


@pytest.fixture(params=["disk", "minio", "gcs"])
def root(request, tmp_path):
    return (
        str(tmp_path / "out")
        if request.param == "disk"
        else f"{request.getfixturevalue(request.param)}/{uuid.uuid4().hex}"
    )


@pytest.fixture
def days(tmp_path):
    def day(shift, extra):
        return "n,steady,city,v\n" + "".join(
            f"{n + shift},{n % 5},{'ab'[n % 2]},{extra}\n" for n in range(100)
        )

    write_files(tmp_path / "in", {"1.csv": day(0, ""), "2.csv": day(50, "x")})
    return lambda root: headwater.backfill(
        tmp_path / "in", root, pattern="{SPAN}.csv", split={"all": 1}, shuffle=False, shards=2
    )


def test_verify_checks_all_that_a_root_holds(days, tmp_path):
    first, _ = days(root := tmp_path / "out")
    (tmp_path / "in/2.csv").write_text("n,steady,city,v\n1,2,a,x\n")
    days(root)
    archive = checkpoint.pack(tmp_path / "in", root / "model.hwc")
    assert headwater.verify(root, sources=True) == []
    storage.write(first.files("all")[0], b"cut")
    data = storage.read_whole(archive.uri)
    storage.write(archive.uri, data[:12] + bytes([data[12] ^ 1]) + data[13:])
    status, report = run("verify", root)
    assert (status, [it.partition(":")[0] for it in report["faults"]]) == (
        1,
        [f"span-1-{first.id}", "model.hwc"],
    )
    assert run("verify", root, "--span", 2)[0] == 0


def test_list_show_head_and_diff(days, root, tmp_path):
    first, second = days(root)
    assert [it["uri"] for it in run("list", root)[1]] == [first.uri, second.uri]
    assert run("show", second.uri)[1]["inputs"][0]["uri"] == str(tmp_path / "in/2.csv")
    assert run("head", first.uri, "-n", 51)[1][49:] == [
        {"n": 49, "steady": 4, "city": "b", "v": None},
        {"n": 50, "steady": 0, "city": "a", "v": None},
    ]
    found = run("diff", first.uri, second.uri)[1]
    assert found["inputs"] == {
        "added": [str(tmp_path / "in/2.csv")],
        "changed": [],
        "gone": [str(tmp_path / "in/1.csv")],
    }
    assert found["types"] == {"v": ["no values", "bytes"]}
    assert {it["feature"]: it["distance"] for it in found["moved"]} == {
        "v": 1,
        "n": pytest.approx(0.5, abs=0.02),
    }


def test_verify_catches_each_kind_of_damage(days, root):
    dataset, store = days(root)[0], storage.store_for(root)
    assert run("verify", dataset.uri, "--sources") == (0, {"ok": True, "faults": []})
    first, second = dataset.files("all")
    shards = [storage.read_whole(first), storage.read_whole(second)]
    store.write(first, shards[0][:40] + bytes([shards[0][40] ^ 1]) + shards[0][41:])
    store.write(second, shards[1][:-8])
    status, report = run("verify", dataset.uri)
    assert status == 1 and "another checksum" in report["faults"][0] and "should have" in report["faults"][1]
    store.remove_folder(f"{dataset.uri}/Split-all")
    store.write(first, shards[0])
    store.write(f"{dataset.uri}/Split-all/stray.gz", shards[1])
    missing, extra = headwater.verify(dataset)
    assert missing.endswith("00001-of-00002.gz is missing") and "stray.gz is not in the manifest" in extra


def test_verify_tells_of_changed_sources(days, tmp_path):
    first, second = days(tmp_path / "out")
    write_files(tmp_path / "in", {"1.csv": "n\n1\n"})
    (tmp_path / "in/2.csv").unlink()
    assert headwater.verify(first) == []
    assert [headwater.verify(it, sources=True)[0].split(".csv ")[1] for it in (first, second)] == [
        "has changed",
        "is gone",
    ]


def test_a_pipeline_root_is_listed(days, tmp_path):
    first, _ = days(tmp_path / "out")
    (artifacts := tmp_path / "pipeline/CsvExampleGen/examples").mkdir(parents=True)
    (tmp_path / "out" / first.uri).rename(artifacts / "7")
    assert [it.id for it in headwater.datasets(tmp_path / "pipeline")] == [first.id]


@pytest.mark.parametrize("payload", ["example", "parquet"])
def test_to_arrow_gives_back_what_went_in(tmp_path, payload):
    data = {"i": [0, None, 2], "f": [0.5, 1.5, None], "b": [b"", None, b"\xff"], "l": [[1, 2], [], None]}
    dataset = headwater.ingest(data, tmp_path, split={"all": 1}, shuffle=False, payload=payload, shards=2)
    assert headwater.to_arrow(dataset).to_pydict() == data
