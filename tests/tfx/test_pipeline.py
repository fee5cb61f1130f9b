import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import StandardOptions
from apache_beam.runners.portability.prism_runner import PrismRunner
from click.testing import CliRunner
from tfx.orchestration import metadata

from headwater.errors import DataError, UsageError
from headwater.pipelines import PipelineConfig, run_pipeline
from headwater.pipelines.cli import pipeline
from headwater.pipelines.report import print_report
from headwater.settings import read_yaml

REPOSITORY = Path(__file__).parents[2]
STEPS = ["CsvExampleGen", "StatisticsGen", "SchemaGen", "ExampleValidator", "LineageLogger"]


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
    assert [(step.name, step.cached) for step in report.steps] == [(name, False) for name in STEPS]
    assert (report.dataset.span, sum(report.dataset.rows.values())) == (2, 30)
    with metadata.Metadata(metadata.sqlite_metadata_connection_config(str(config.metadata_path))) as handle:
        (lineage,) = handle.store.get_artifacts_by_type("DatasetLineage")
    assert lineage.properties["dataset_id"].string_value == report.dataset.id
    (source,) = json.loads(lineage.custom_properties["inputs"].string_value)
    assert source["uri"] == str(Path("configs/sample/span-2/rides.csv").absolute())

    again = run_pipeline(config)
    assert [step.cached for step in again.steps] == [True] * len(STEPS)
    assert (again.dataset.uri, again.dataset.reused) == (report.dataset.uri, True)


def test_anomalies_name_the_split_and_feature(write_csv, capsys):
    write_csv("train.csv", ["red", "green"])
    write_csv("eval.csv", ["red", "mauve"])
    ingest = {"input": "data", "input_split": {"train": "train.csv", "eval": "eval.csv"}}
    report = run_pipeline(
        PipelineConfig.parse({"name": "p", "root": "p", "runner": "local", "ingest": ingest})
    )

    (anomaly,) = report.anomalies
    assert (anomaly.split, anomaly.feature) == ("eval", "n")
    print_report(report)
    assert "mauve" in capsys.readouterr().out


def test_command_prints_the_result_and_no_noise():
    result = headwater("pipeline", "run", "configs/pipeline.yaml")
    assert result.returncode == 0, result.stderr
    assert len(result.stderr.splitlines()) == 1
    for expected in ("train", "eval", "Validation", "span-2/rides.csv", *STEPS):
        assert expected in result.stdout


def test_json_and_overrides():
    result = json.loads(invoke("configs/pipeline.yaml", "--json", "--span=1", "--runner=local").stdout)
    assert (result["span"], list(result["rows"])) == (1, ["train", "eval"])
    assert [step["name"] for step in result["steps"]] == STEPS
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
    ],
)
def test_config_mistakes(change, message):
    with pytest.raises(UsageError, match=message):
        PipelineConfig.parse({**read_yaml("configs/pipeline.yaml"), **change})


def test_loading_the_command_imports_nothing_heavy():
    code = "import sys, headwater.pipelines.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"tfx", "tensorflow", "apache_beam", "pyarrow", "pydantic", "rich"} & set(loaded.split())


def test_ingest_config_runs():
    result = headwater("ingest", "--config", "configs/ingest.yaml", "--json")
    assert result.returncode == 0, result.stderr
    assert sum(json.loads(result.stdout)["rows"].values()) == 30


def test_flights_config_runs_on_the_demos_layout():
    config = PipelineConfig.parse(read_yaml("configs/flights.yaml"))
    months = runpy.run_path(str(REPOSITORY / "examples/demo.py"))["lay_out_flights"](
        Path(config.ingest.input)
    )
    assert (list(months), sum(months.values())) == (list(range(1, 13)), 336_776)

    dataset = run_pipeline(config).dataset
    assert (dataset.span, sum(dataset.rows.values())) == (12, months[12])
