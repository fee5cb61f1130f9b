import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.runners.portability.prism_runner import PrismRunner
from click.testing import CliRunner
from tfx.orchestration import metadata
from tfx.types import standard_artifacts

from headwater import Dataset, lineage, storage
from headwater import open as open_dataset
from headwater.components import CsvExampleGen
from headwater.engine.resolve import inputs as resolving
from headwater.errors import DataError, UsageError
from headwater.pipelines import PipelineConfig, build_pipeline, run_pipeline, run_spans
from headwater.pipelines.cli import pipeline
from headwater.pipelines.report import print_report
from headwater.settings import read_yaml

REPOSITORY = Path(__file__).parents[2]
STEPS = ["CsvExampleGen", "SpanValidator", "LineageLogger", "SpanGate"]


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    shutil.copytree(REPOSITORY / "configs", tmp_path / "configs")
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def prism_attempts(monkeypatch):
    """Beam swallows a failure to start Prism and falls back, so attempts are recorded."""
    attempts = []

    def refuse(*arguments):
        attempts.append(arguments)
        raise RuntimeError("Prism would be downloaded")

    monkeypatch.setattr(PrismRunner, "run_pipeline", refuse)
    return attempts


def headwater(*arguments):
    command = [sys.executable, "-c", "from headwater.cli import main; main()", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def invoke(*arguments):
    return CliRunner().invoke(pipeline, ["run", *arguments], catch_exceptions=False)


def test_default_run_logs_lineage_and_never_tries_prism(prism_attempts):
    default_runner = StandardOptions.DEFAULT_RUNNER
    config = PipelineConfig.parse(read_yaml("configs/pipeline.yaml"))
    report = run_pipeline(config)

    assert prism_attempts == []
    assert default_runner == StandardOptions.DEFAULT_RUNNER
    assert {step.name: step.cached for step in report.steps} == dict.fromkeys(STEPS, False)
    assert (report.dataset.span, sum(report.dataset.rows.values())) == (2, 30)
    with metadata.Metadata(metadata.sqlite_metadata_connection_config(str(config.metadata_path))) as handle:
        (lineage,) = handle.store.get_artifacts_by_type("headwater.DatasetLineage")
    assert lineage.custom_properties["dataset_id"].string_value == report.dataset.id
    (source,) = json.loads(lineage.custom_properties["inputs"].string_value)
    assert source["uri"] == str(Path("configs/sample/span-2/rides.csv").absolute())

    again = run_pipeline(config)
    assert [step.cached for step in again.steps] == [True] * len(STEPS)
    assert (again.dataset.uri, again.dataset.reused) == (report.dataset.uri, True)


def test_a_backfill_inherits_from_the_nearest_lower_span(write_csv):
    def run(*flags, **options):
        ingest = {"input": "data", "pattern": "s{SPAN}/*", "split": {"train": 1}, **options}
        settings = {"name": "p", "root": "p", "runner": "local", "validation": {"on_anomalies": "warn"}}
        Path("p.yaml").write_text(json.dumps({**settings, "ingest": ingest}))
        results = map(json.loads, invoke("p.yaml", "--json", *flags).stdout.splitlines())
        return [(it["span"], it["features"][0]["kind"], it["reused"]) for it in results]

    for span, values in {1: ["NA"], 2: [1], 3: [1.5], 4: [2], 5: [3], 6: ["word"]}.items():
        write_csv(f"s{span}/a.csv", values)
    assert run("--span=3") == [(3, "float", False)]
    assert run("--backfill=1..4", workers=1) == [
        (1, "bytes", False),
        (2, "int64", False),  # Neither the blank span below nor the float span above has a say.
        (3, "float", True),  # It keeps its types, though there is now a span of ints below.
        (4, "float", False),
    ]
    assert run(backfill="4..4") == [(4, "float", True)]
    assert run(span=5, inherit=False) == [(5, "int64", False)]
    with pytest.raises(DataError, match="'n'"):
        run()


@pytest.mark.parametrize("server", ["minio", "gcs"])
def test_input_and_root_in_an_object_store(server, request):
    bucket = request.getfixturevalue(server) + "/tfx-pipeline"
    for span, text in enumerate([b"n\n1.5\n", b"n\n2\n"]):
        storage.store_for(bucket).write(f"{bucket}/data/s{span}/a.csv", text)
    ingest = {"input": f"{bucket}/data", "pattern": "s{SPAN}/*", "split": {"train": 1}}
    settings = {"name": "p", "root": f"{bucket}/root", "metadata": "p/metadata.sqlite", "ingest": ingest}
    _, second = run_spans(PipelineConfig.parse({**settings, "ingest": {**ingest, "backfill": "all"}}))

    assert (second.dataset.manifest.features[0].kind, second.anomalies) == ("float", [])
    assert all(it["uri"].startswith(bucket) for step in second.steps for it in step.outputs.values())
    assert all(step.cached for step in run_pipeline(PipelineConfig.parse(settings)).steps)
    assert os.environ["AWS_SECRET_ACCESS_KEY"].encode() not in Path("p/metadata.sqlite").read_bytes()


def test_an_inferred_schemas_all_blank_column_passes_on_no_type(execute, tmp_path):
    Path("a.csv").write_text("fare,tip\n1.5,\n")
    ingest = {"input": "a.csv", "split": {"train": 1}}
    report = run_pipeline(
        PipelineConfig.parse({"name": "p", "root": "p", "runner": "local", "ingest": ingest})
    )
    schema = standard_artifacts.Schema()
    (schema.uri,) = (step.outputs["schema"]["uri"] for step in report.steps if step.name == "SpanGate")

    Path("a.csv").write_text("fare,tip\n2,3\n")
    examples = execute(CsvExampleGen("a.csv"), tmp_path / "out", {"schema": [schema]})
    assert [it.kind for it in Dataset.find(examples.uri).manifest.features] == ["float", "int64"]


def test_a_damaged_history_does_not_pass_for_a_first_run():
    invoke("configs/pipeline.yaml", "--runner=local", "--span=1")
    (record,) = Path("build").rglob("series/*/span-1.json")
    record.write_text('{"format_version": 1}')
    with pytest.raises(DataError, match="span-1.json is damaged"):
        invoke("configs/pipeline.yaml", "--runner=local")


@pytest.mark.parametrize(("runner", "flags", "runs"), [("beam", [], 1), ("local", ["--backfill=all"], 2)])
def test_inputs_are_listed_and_hashed_once(runner, flags, runs, monkeypatch):
    calls = []
    for owner, name in ((resolving, "list_input"), (resolving, "_pin")):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *it, real=real, name=name: calls.append(name) or real(*it))
    invoke("configs/pipeline.yaml", "--runner", runner, *flags)
    assert calls == ["list_input"] + ["_pin"] * runs


def test_an_undone_edit_is_a_cache_hit_that_counts_as_the_last_run(write_csv):
    def run(span):
        ingest = {"input": "data", "pattern": "s{SPAN}/*", "split": {"train": 1}, "span": span}
        settings = {"name": "p", "root": "p", "runner": "local", "validation": {"on_anomalies": "warn"}}
        return run_pipeline(PipelineConfig.parse({**settings, "ingest": ingest})).dataset

    write_csv("s1/a.csv", [1])
    good = run(1)
    write_csv("s1/a.csv", [1, 2])
    assert run(1).id != good.id
    write_csv("s1/a.csv", [1])
    assert (run(1).uri, open_dataset("p").uri) == (good.uri, good.uri)
    write_csv("s2/a.csv", [2])
    assert run(2).manifest.inherited.source == good.id

    shutil.rmtree("p/.history")  # No step may then be a hit that the history knows nothing of.
    assert not run(1).reused
    assert run(2).manifest.inherited.source == good.id


def test_a_custom_reader_is_never_a_cache_hit(write_csv, monkeypatch):
    Path("reader.py").write_text(
        "import os, pyarrow, headwater\n"
        "class Constant(headwater.Reader):\n"
        "    def read(self, *_):\n"
        "        yield pyarrow.table({'n': [int(os.environ['CONSTANT'])]})\n"
    )
    monkeypatch.syspath_prepend(".")
    write_csv("a.csv", [0])
    ingest = {"input": "data", "format": import_module("reader").Constant, "split": {"train": 1}}
    settings = {"name": "p", "root": "p", "runner": "local", "validation": {"on_anomalies": "warn"}}
    for value in (1, 2):
        monkeypatch.setenv("CONSTANT", str(value))
        dataset = run_pipeline(PipelineConfig.parse({**settings, "ingest": ingest})).dataset
        assert dataset.to_arrow()["n"].to_pylist() == [value]


@pytest.mark.parametrize("samples", [False, True])
def test_the_report_holds_values_only_if_asked(samples, write_csv):
    write_csv("train.csv", ["alice", "bob"] * 100)
    write_csv("eval.csv", ["alice", "mallory"] * 100)
    ingest = {"input": "data", "input_split": {"train": "train.csv", "eval": "eval.csv"}}
    Path("schema.pbtxt").write_text('feature { name: "n" type: BYTES string_domain { value: "alice" } }')
    settings = {"name": "p", "root": "p", "runner": "local", "validation": {"schema": "schema.pbtxt"}}
    asked = {"report_samples": True} if samples else {}
    assert run_pipeline(PipelineConfig.parse({**settings, **asked, "ingest": ingest})).stopped
    (page,) = (it.read_text() for it in Path("p").glob("LineageLogger/lineage/*/report.html"))
    assert "Skew from the train split" in page
    assert [name in page for name in ("alice", "bob", "mallory")] == [samples] * 3


def test_anomalies_name_the_split_and_feature(write_csv, capsys):
    write_csv("train.csv", ["red", "green"] * 100)
    write_csv("eval.csv", ["red", "mauve"] * 100)
    ingest = {"input": "data", "input_split": {"train": "train.csv", "eval": "eval.csv"}}
    report = run_pipeline(
        PipelineConfig.parse({"name": "p", "root": "p", "runner": "local", "ingest": ingest})
    )

    (anomaly,) = report.anomalies
    assert (anomaly.split, anomaly.feature) == ("eval", "n")
    print_report(report)
    assert "Skew from the train split" in capsys.readouterr().out


def test_command_prints_the_result_and_no_noise():
    result = headwater("pipeline", "run", "configs/pipeline.yaml")
    assert result.returncode == 0, result.stderr
    assert len(result.stderr.splitlines()) == 1
    for expected in ("train", "eval", "Validation", "span-2/rides.csv", *STEPS):
        assert expected in result.stdout


def test_json_and_overrides():
    result = json.loads(invoke("configs/pipeline.yaml", "--json", "--span=1", "--runner=local").stdout)
    assert (result["span"], list(result["rows"])) == (1, ["train", "eval"])
    assert {step["name"] for step in result["steps"]} == set(STEPS)
    assert Path(result["uri"], "manifest.json").is_file()


@pytest.mark.parametrize("runner", ["beam", "local"])
def test_bad_data_surfaces_as_the_engines_own_error(runner):
    with Path("configs/sample/span-2/rides.csv").open("a") as file:
        file.write("1,2\n")
    with pytest.raises(DataError, match=r"rides\.csv.*32") as raised:
        invoke("configs/pipeline.yaml", "--runner", runner)
    assert "while running" not in str(raised.value)
    assert not list(Path("build").rglob("*.gz"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"runer": "local"}, "runner"),
        ({"root": "gs://bucket/root"}, "local path"),
        ({"ingest": {"input": "data", "patern": "*"}}, "pattern"),
        ({"ingest": {"input": "data", "output": "out"}}, "leave output out"),
        ({"ingest": {"input": "data", "context_columns": ["id"]}}, "Validation cannot read"),
    ],
)
def test_config_mistakes(change, message):
    with pytest.raises(UsageError, match=message):
        build_pipeline(PipelineConfig.parse({**read_yaml("configs/pipeline.yaml"), **change}))


def test_the_query_example_builds():
    built = build_pipeline(PipelineConfig.parse(read_yaml("configs/query.yaml")))
    assert built.components[0].id == "PrestoExampleGen"


def test_a_database_can_be_the_input():
    with sqlite3.connect("shop.db") as shop:
        shop.execute("CREATE TABLE orders AS SELECT 9.5 AS total UNION SELECT 20.0")
    ingest = {"input": "sqlite:///shop.db", "query": "SELECT * FROM orders", "split": {"train": 1}}
    report = run_pipeline(PipelineConfig.parse({"name": "shop", "root": "shop", "ingest": ingest}))
    assert (report.steps[0].name, report.dataset.rows, report.stopped) == (
        "SqlExampleGen",
        {"train": 2},
        False,
    )


def test_loading_the_command_imports_nothing_heavy():
    code = "import sys, headwater.pipelines.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"tfx", "tensorflow", "apache_beam", "pyarrow", "pydantic", "rich"} & set(loaded.split())


def test_ingest_config_runs():
    result = headwater("ingest", "--config", "configs/ingest.yaml", "--json")
    assert result.returncode == 0, result.stderr
    assert sum(json.loads(result.stdout)["rows"].values()) == 30


def test_flights_config_runs_on_the_demos_layout():
    shutil.copytree(REPOSITORY / "examples", "examples")
    config = PipelineConfig.parse(read_yaml("configs/flights.yaml"))
    months = runpy.run_path(str(REPOSITORY / "examples/demo.py"))["lay_out_flights"](
        Path(config.ingest.input)
    )
    assert (list(months), sum(months.values())) == (list(range(1, 13)), 336_776)

    report = run_pipeline(config)
    dataset, outputs = report.dataset, {it.name: it.outputs for it in report.steps}
    with metadata.Metadata(metadata.sqlite_metadata_connection_config(str(config.metadata_path))) as handle:
        (link,) = handle.store.get_artifacts_by_id([outputs["ModelLineage"]["lineage"]["id"]])
    assert link.custom_properties["dataset_id"].string_value == dataset.id
    assert link.custom_properties["model_uri"].string_value == outputs["Trainer"]["model"]["uri"]
    (model,) = lineage(outputs["Trainer"]["model"]["uri"], config.root)["nodes"]
    (source,) = model["upstream"][0]["upstream"]
    assert source["name"].endswith("month-12/flights.csv")
    (file,) = lineage(source["name"], config.root)["nodes"]
    transformed = outputs["Transform"]["transformed_examples"]["uri"]
    assert [it["name"] for it in file["downstream"][0]["downstream"]] == [model["name"], transformed]
    assert (dataset.span, sum(dataset.rows.values())) == (12, months[12])


def test_beam_args_under_ingest_reach_its_step():
    settings = read_yaml("configs/pipeline.yaml")
    settings["ingest"]["beam_args"] = ["--runner=DirectRunner"]
    (step,) = (it for it in build_pipeline(PipelineConfig.parse(settings)).components if it.id == STEPS[0])
    assert step.executor_spec.beam_pipeline_args == ["--runner=DirectRunner"]
