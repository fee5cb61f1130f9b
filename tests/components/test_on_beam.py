import pytest
from oracles import rows, write_files
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.types import standard_artifacts

import headwater
from headwater.components import CsvExampleGen
from headwater.components.executor import Executor
from headwater.engine.resolve import hashing_job
from headwater.engine.run.beam import chain
from headwater.pipelines.launch import launch


@pytest.mark.parametrize(("arguments", "jobs"), [(["--runner=DirectRunner"], 1), (["--project=p"], 0)])
def test_a_pipelines_arguments_choose_the_driver(tmp_path, monkeypatch, arguments, jobs):
    started, run = [], chain.run
    monkeypatch.setattr(chain, "run", lambda job, *more: started.append(job) or run(job, *more))
    write_files(tmp_path / "in", "a,b\n1,2\n")
    metadata = sqlite_metadata_connection_config(str(tmp_path / "metadata.sqlite"))
    steps = [CsvExampleGen(str(tmp_path / "in"))]
    launch(Pipeline("p", str(tmp_path), metadata, steps, beam_pipeline_args=arguments), "local")
    (manifest,) = tmp_path.glob("CsvExampleGen/examples/*/manifest.json")
    assert (len(started), rows(headwater.open(manifest.parent))) == (jobs, [{"a": [1], "b": [2]}])


def test_without_a_driver_the_workers_hash_a_large_input(tmp_path, monkeypatch):
    """As on Kubeflow and Vertex."""
    hashed, run = [], hashing_job._run
    monkeypatch.setattr(hashing_job, "_LEAST_BYTES", 1)
    monkeypatch.setattr(hashing_job, "_run", lambda files, *more: hashed.extend(files) or run(files, *more))
    write_files(tmp_path / "in", "a,b\n1,2\n")
    examples = standard_artifacts.Examples()
    examples.uri = str(tmp_path / "step" / "examples")
    executor = Executor(Executor.Context(beam_pipeline_args=["--runner=DirectRunner"]))
    executor.Do({}, {"examples": [examples]}, CsvExampleGen(str(tmp_path / "in")).exec_properties)
    dataset, plain = headwater.open(examples.uri), headwater.ingest(tmp_path / "in", tmp_path / "plain")
    assert len(hashed) == 1 and dataset.manifest.inputs == plain.manifest.inputs
    assert "output" not in dataset.manifest.config and not list(tmp_path.glob("step/*staging*"))
