import json

import pytest
from click.testing import CliRunner
from oracles import write_files

import headwater
from headwater.cli import headwater as command


def test_from_a_file_to_its_datasets_and_back(tmp_path):
    write_files(tmp_path / "in", {"1.csv": "a,b\n1,2\n", '2"].csv': "a,b\n3,4\n"})
    first, both = headwater.backfill(tmp_path / "in", tmp_path / "out", pattern="{SPAN}*.csv", window="all")
    (file,) = headwater.lineage(tmp_path / "in/1.csv", tmp_path / "out")["nodes"]
    assert [it["name"] for it in file["downstream"]] == [first.uri, both.uri]

    def run(*flags):
        return (
            CliRunner().invoke(command, ["lineage", both.id, "--root", str(tmp_path / "out"), *flags]).stdout
        )

    (dataset,) = json.loads(run("--json"))["nodes"]
    expected = [(it.uri, it.fingerprint) for it in both.manifest.inputs]
    assert [(it["name"], it["detail"]) for it in dataset["upstream"]] == expected
    assert run().splitlines()[1] == "  <- file {} ({})".format(*expected[0])
    assert "2#34;#93;.csv" in run("--mermaid")
    with pytest.raises(headwater.DataError, match="knows absent"):
        headwater.lineage("absent", tmp_path / "out")


def test_a_model_may_lie_on_a_store_that_headwater_cannot_open(tmp_path):
    dataset = headwater.ingest({"n": [1]}, tmp_path)
    headwater.tag(dataset, model="hdfs://cluster/models/1")
    (model,) = headwater.lineage("hdfs://cluster/models/1", tmp_path)["nodes"]
    assert [it["name"] for it in model["upstream"]] == [dataset.uri]
