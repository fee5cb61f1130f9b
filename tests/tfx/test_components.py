import builtins
import json
import os
from pathlib import Path

import pytest
from tfx.orchestration import metadata
from tfx.orchestration.data_types import RuntimeParameter
from tfx.orchestration.pipeline import Pipeline
from tfx.proto.example_gen_pb2 import Input, Output, SplitConfig
from tfx.proto.range_config_pb2 import RangeConfig, RollingRange, StaticRange

import headwater
from headwater.components import CsvExampleGen, LineageLogger, lineage
from headwater.components.driver import Driver
from headwater.errors import DataError, UsageError
from headwater.pipelines.launch import launch

HALVES = Output(split_config=SplitConfig(splits=[{"name": name, "hash_buckets": 1} for name in "ba"]))


def inputs(**patterns):
    return Input(splits=[Input.Split(name=name, pattern=pattern) for name, pattern in patterns.items()])


def static(start, end):
    return RangeConfig(static_range=StaticRange(start_span_number=start, end_span_number=end))


def numbers(examples):
    return sorted(example.features.feature["n"].int64_list.value[0] for example in examples)


@pytest.fixture
def data(tmp_path):
    return str(tmp_path / "data")


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs components under a runner, with caching, and returns all Examples artifacts so far."""
    connection = metadata.sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    root = str(tmp_path / "root")

    def run_under(runner, *components):
        if runner == "interactive":
            # It imports notebook libraries that TFX 1.21 does not install.
            notebook = pytest.importorskip("tfx.orchestration.experimental.interactive.interactive_context")
            with monkeypatch.context() as patch:
                patch.setattr(builtins, "__IPYTHON__", True, raising=False)  # It does nothing elsewhere.
                context = notebook.InteractiveContext("test", root, connection)
                for component in components:
                    context.run(component)
        else:
            launch(Pipeline("test", root, connection, list(components), enable_cache=True), runner)
        with metadata.Metadata(connection) as handle:
            return sorted(handle.store.get_artifacts_by_type("Examples"), key=lambda artifact: artifact.id)

    return run_under


@pytest.mark.parametrize("runner", ["local", "beam", "interactive"])
def test_cache_follows_the_content_of_the_latest_span(runner, run, data, write_csv):
    def ingest():
        example_gen = CsvExampleGen(data, inputs(all="s{SPAN}/v{VERSION}/*"))
        return run(runner, example_gen, LineageLogger(example_gen.outputs["examples"]))

    write_csv("s9/v7/a.csv", [1])
    write_csv("s10/v1/a.csv", [2])
    path = write_csv("s10/v2/a.csv", range(10))
    (first,) = ingest()
    for properties in (first.properties, first.custom_properties):
        assert (properties["span"].int_value, properties["version"].int_value) == (10, 2)
    assert first.custom_properties["dataset_id"].string_value == headwater.open(first.uri).id

    os.utime(path, (1, 1))
    assert len(ingest()) == 1

    write_csv("s10/v2/a.csv", [5] * 10)  # Same size and time, which is all that stock looks at.
    os.utime(path, (1, 1))
    _, second = ingest()
    assert headwater.open(second.uri).id != headwater.open(first.uri).id


def test_runtime_parameters(run, data, write_csv):
    write_csv("s1/a.csv", range(20))
    write_csv("s2/a.csv", range(5))
    arguments = {
        "input_base": data,
        "input_config": '{"splits": [{"name": "all", "pattern": "s{SPAN}/*"}]}',
        "output_config": '{"split_config": {"splits": [{"name": "only", "hash_buckets": 1}]}}',
        "range_config": '{"static_range": {"start_span_number": 1, "end_span_number": 1}}',
    }
    parameters = {name: RuntimeParameter(name, ptype=str, default=text) for name, text in arguments.items()}
    (examples,) = run("local", CsvExampleGen(**parameters))
    assert headwater.open(examples.uri).rows == {"only": 20}


@pytest.mark.parametrize(
    ("spans", "span"),
    [(None, 2), (static(1, 1), 1), (RangeConfig(rolling_range=RollingRange(num_spans=1)), 2)],
)
def test_executor_alone_resolves_and_sets_properties(spans, span, execute, data, write_csv, tmp_path):
    write_csv("s1/a.csv", range(10))
    write_csv("s2/a.csv", range(20))
    examples = execute(CsvExampleGen(data, inputs(all="s{SPAN}/*"), range_config=spans), tmp_path / "out")

    dataset = headwater.open(examples.uri)
    assert sum(dataset.rows.values()) == 10 * span
    assert examples.span == examples.get_int_custom_property("span") == span
    assert not examples.has_custom_property("version")
    assert examples.split_names == '["train", "eval"]'
    assert examples.get_string_custom_property("input_fingerprint") == dataset.id


def test_inputs_that_change_after_the_driver_fail_the_step(execute, data, write_csv, tmp_path):
    write_csv("a.csv", [1])
    component = CsvExampleGen(data)
    resolved = Driver(None).resolve_exec_properties(component.exec_properties, None, None)
    write_csv("a.csv", [2])
    with pytest.raises(DataError, match="changed"):
        execute(component, tmp_path / "out", **resolved)
    assert not (tmp_path / "out").exists()


def test_a_retry_clears_the_artifact(execute, data, write_csv, tmp_path):
    write_csv("a.csv", range(10))
    stale = tmp_path / "out/Split-train/stale.gz"
    stale.parent.mkdir(parents=True)
    stale.touch()
    execute(CsvExampleGen(data), tmp_path / "out")
    assert not stale.exists()


def test_input_splits_pass_through(execute, read_splits, data, write_csv, tmp_path):
    write_csv("x/a.csv", [1, 2])
    write_csv("y/a.csv", [3])
    splits = read_splits(execute(CsvExampleGen(data, inputs(train="x/*", test="y/*")), tmp_path / "out"))
    assert [(name, numbers(examples)) for name, examples in splits.items()] == [
        ("train", [1, 2]),
        ("test", [3]),
    ]


def test_keywords_reach_the_engine(execute, read_splits, data, write_csv, tmp_path):
    write_csv("a.csv", range(10))
    component = CsvExampleGen(data, split={"z": 2, "a": 1}, split_by=["n"], shards=2)
    splits = read_splits(execute(component, tmp_path / "out"))
    assert list(splits) == ["z", "a"]
    assert numbers(splits["a"]) == [0, 1, 5, 6, 7, 9]  # Where stock sends these keys at 2:1.
    assert len(list((tmp_path / "out/Split-a").iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input_base": None}, "needs input_base"),
        ({"shufle": False}, "shuffle"),
        ({"shufle": False, "input_base": RuntimeParameter("base", ptype=str)}, "shuffle"),
        ({"output": "elsewhere"}, "pipeline's root"),
        ({"format": "parquet"}, "reads csv"),
        ({"output_config": HALVES, "split": {"x": 1}}, "split: set both"),
        ({"output_config": HALVES, "input_config": inputs(x="x/*", y="y/*")}, "already split"),
        ({"input_config": Input()}, "no splits"),
        ({"input_config": inputs(x="")}, "name and pattern"),
        ({"input_config": Input(splits=[{"name": "x", "pattern": "*"}] * 2)}, "twice"),
        ({"range_config": static(1, 2)}, "one span"),
        ({"range_config": RangeConfig(rolling_range=RollingRange(num_spans=2))}, "one span"),
        ({"range_config": RangeConfig()}, "one span"),
    ],
)
def test_mistakes_fail_at_construction(arguments, message):
    with pytest.raises(UsageError, match=message):
        CsvExampleGen(**{"input_base": "data", **arguments})


def test_lineage_file_lists_the_inputs_that_the_property_cannot(
    execute, data, write_csv, tmp_path, monkeypatch
):
    monkeypatch.setattr(lineage, "MAX_LISTED_INPUTS", 2)
    paths = [write_csv(f"{n}.csv", [n]) for n in range(3)]
    example_gen = CsvExampleGen(data)
    examples = execute(example_gen, tmp_path / "examples")
    logger = LineageLogger(example_gen.outputs["examples"])
    record = execute(logger, tmp_path / "lineage", {"examples": [examples]})

    listed = json.loads(Path(record.uri, "lineage.json").read_text())["inputs"]
    assert [item["uri"] for item in listed] == list(map(str, paths))
    assert json.loads(record.get_string_custom_property("inputs")) == listed[:2]
    assert (record.input_count, record.input_bytes) == (3, sum(path.stat().st_size for path in paths))
