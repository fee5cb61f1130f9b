"""A pipeline that validates each span, and trains on the window."""

import random
from pathlib import Path

import pytest
from replay.vertex import Vertex

import headwater
from headwater.components import SpanHistory
from headwater.errors import DataError, UsageError
from headwater.pipelines import PipelineConfig, compile_config, run_pipeline

MODULE = """
import tensorflow as tf

def run_fn(given):
    rows = sum(1 for _ in tf.data.TFRecordDataset(tf.io.gfile.glob(given.train_files), "GZIP"))
    tf.io.gfile.makedirs(given.serving_model_dir)
    with open(f"{given.serving_model_dir}/rows", "w") as file:
        print(rows, file=file)
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/counting.py").write_text(MODULE)
    return {
        "name": "rides",
        "root": str(tmp_path / "root"),
        "runner": "local",
        "image": "ours:1",
        "ingest": {"input": str(tmp_path / "in"), "pattern": "{SPAN}.csv", "incremental": True},
        "training": {"module_file": tmp_path / "code/counting.py", "transform": False, "window": 2},
    }


def write(settings, span, mean=10):
    chance = random.Random(span)
    (folder := Path(settings["ingest"]["input"])).mkdir(exist_ok=True)
    (folder / f"{span}.csv").write_text(
        "fare\n" + "".join(f"{chance.gauss(mean, 4):.2f}\n" for _ in range(900))
    )


def assert_trained_on(spans, examples, model):
    window = headwater.open(examples)
    assert window.manifest.spans == spans and not any(it.converted for it in window.manifest.segments)
    assert int(next(Path(model).rglob("rows")).read_text()) == window.rows["train"]


def test_each_span_is_validated_and_a_stopped_one_reaches_no_model(settings):
    config = PipelineConfig.parse(settings)
    write(settings, 1)
    run_pipeline(config)
    write(settings, 2, mean=20)
    assert run_pipeline(config).stopped
    write(settings, 3)
    with pytest.raises(DataError, match="holds span 2, which validation stopped"):
        run_pipeline(config)
    SpanHistory(config.store_root, config.name).accept(2)
    report = run_pipeline(config)
    outputs = {it.name: it.outputs for it in report.steps}
    assert report.dataset.manifest.spans == [3]
    assert_trained_on([2, 3], outputs["SpanWindow"]["examples"]["uri"], outputs["Trainer"]["model"]["uri"])


def test_a_span_that_has_changed_is_checked_again(settings):
    config = PipelineConfig.parse(settings)
    write(settings, 1)
    run_pipeline(config)
    write(settings, 2)
    write(settings, 1, mean=1000)
    with pytest.raises(
        DataError, match="span 1, which has changed since it was validated, and now has anomalies"
    ):
        run_pipeline(config)
    write(settings, 1, mean=10.01)
    outputs = {it.name: it.outputs for it in run_pipeline(config).steps}
    assert headwater.open(outputs["SpanWindow"]["examples"]["uri"]).manifest.spans == [1, 2]
    assert "model" in outputs["Trainer"]


def test_the_window_reuses_its_spans_on_vertex(settings, start_pod, tmp_path):
    service, spec = (
        Vertex(start_pod, tmp_path),
        compile_config(PipelineConfig.parse(settings), target="vertex"),
    )
    for span in (1, 2):
        write(settings, span)
        run = service.run(spec)
        assert not run.failures
    assert_trained_on(
        [1, 2], run.artifact("SpanWindow", "examples")["uri"], run.artifact("Trainer", "model")["uri"]
    )


@pytest.mark.parametrize(
    ("ingest", "message"),
    [
        ({"incremental": False}, "set incremental"),
        ({"pattern": "*.csv"}, "needs spans"),
        ({"split": {"train": 8, "test": 2}}, "named train and eval, and ingest makes train, test"),
        ({"input": "sqlite:///a.db", "query": "SELECT 1", "pattern": None}, "have the query select the days"),
        ({"payload": "sequence_example"}, "tensor representations"),
    ],
)
def test_what_cannot_train_is_refused_at_once(settings, ingest, message):
    settings["training"]["transform"] = True
    with pytest.raises(UsageError, match=message):
        PipelineConfig.parse(settings | {"ingest": settings["ingest"] | ingest})
