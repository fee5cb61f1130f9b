import pytest
from oracles import rows, write_files
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline

import headwater
from headwater.components import CsvExampleGen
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
