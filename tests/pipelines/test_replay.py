"""Runs compiled pipelines as Kubeflow and Vertex would. tests/replay says how, and on what authority."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner
from google.cloud import aiplatform_v1
from replay.kubeflow import Kubeflow
from replay.vertex import Vertex
from servers.minio import ACCESS_KEY, REGION, SECRET_KEY
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner as stock
from tfx.orchestration.pipeline import Pipeline
from tfx.types import standard_artifacts

import headwater
from headwater import storage
from headwater.components import ColumnTypes, CsvExampleGen, ModelArchiver
from headwater.pipelines import PipelineConfig, compile_config, run_pipeline, spec_files
from headwater.pipelines.cli import pipeline as commands
from headwater.pipelines.vertex_training import JobExecutor

INGEST = "CsvExampleGen"
MODULE = """
import tensorflow as tf
import tensorflow_transform as tft
from model_parts import NAME

def preprocessing_fn(inputs):
    return {NAME: tft.scale_to_0_1(inputs["fare"])}

def run_fn(given):
    spec = tft.TFTransformOutput(given.transform_output).transformed_feature_spec()
    records = tf.data.TFRecordDataset(tf.io.gfile.glob(given.train_files), "GZIP")
    values = tf.io.parse_example(next(iter(records.batch(10_000))), spec)[NAME].numpy()
    tf.io.gfile.makedirs(given.serving_model_dir)
    with open(f"{given.serving_model_dir}/model", "w") as file:
        print(len(values), values.min(), values.max(), file=file)
"""


def rides(span, mean=10, digits=2):
    chance = random.Random(span)
    colours = chance.choices(["red", "green"], k=900)
    lines = [f"{row},{chance.gauss(mean, 4):.{digits}f},{it}\n" for row, it in enumerate(colours)]
    return "".join(["id,fare,colour\n", *lines]).encode()


def write_module(tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code/model.py").write_text(MODULE)
    (tmp_path / "code/model_parts.py").write_text("NAME = 'scaled'")
    return tmp_path / "code/model.py"


def in_store(artifact):
    return artifact["uri"].replace("minio://", "s3://")


@pytest.fixture(params=[pytest.param("kubeflow", marks=pytest.mark.store_server), "vertex"])
def cluster(request, start_pod, tmp_path):
    """The target's name, its replay, and a pipeline's settings."""
    if request.param == "vertex":
        service, data, settings = Vertex(start_pod, tmp_path), str(tmp_path), {"root": f"{tmp_path}/root"}
    else:
        bucket = request.getfixturevalue("minio_server")
        service = Kubeflow(start_pod, tmp_path, bucket, {"store": {"id": ACCESS_KEY, "key": SECRET_KEY}})
        data = f"{bucket.uri}/{tmp_path.name}"
        settings = {
            "root": f"minio://{bucket.name}/{tmp_path.name}/root",
            "env": {"AWS_ENDPOINT_URL": bucket.url, "AWS_DEFAULT_REGION": REGION},
            "secrets": {
                "AWS_ACCESS_KEY_ID": {"name": "store", "key": "id"},
                "AWS_SECRET_ACCESS_KEY": {"name": "store", "key": "key"},
            },
        }
    ingest = {"input": f"{data}/data", "format": "csv", "pattern": "span-{SPAN}/*"}
    return request.param, service, {"name": "rides", "image": "ours:1", "ingest": ingest, **settings}


def command(*arguments):
    CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)


def outcome(dataset, accepted_by, against, lineage_uri):
    record = json.loads(storage.read_whole(f"{lineage_uri}/lineage.json"))
    assert record.pop("dataset_uri") == dataset.uri
    return dataset.span, {it.name: it.kind for it in dataset.manifest.features}, accepted_by, against, record


def test_three_spans_fare_as_they_do_locally(cluster, tmp_path):
    target, service, settings = cluster
    local = settings | {"root": str(tmp_path / "local"), "runner": "local"}
    files = {name: tmp_path / f"{name}.yaml" for name in ("remote", "local", "spec")}
    files["remote"].write_text(yaml.safe_dump(settings))
    files["local"].write_text(yaml.safe_dump(local))
    command("compile", files["remote"], "--target", target, "--output", files["spec"])
    assert SECRET_KEY not in files["spec"].read_text()

    def run(span="latest"):
        remote = service.run(spec_files.read(files["spec"]), span=span)
        verdict = remote.artifact("SpanValidator", "verdict")["metadata"]
        dataset = headwater.open(in_store(remote.artifact(INGEST, "examples")))
        lineage = in_store(remote.artifact("LineageLogger", "lineage"))
        theirs = outcome(dataset, verdict["accepted_by"] or None, verdict["against"], lineage)

        ingest = local["ingest"] | {"span": None if span == "latest" else span}
        report = run_pipeline(PipelineConfig.parse(local | {"ingest": ingest}))
        (lineage,) = (it.outputs["lineage"]["uri"] for it in report.steps if it.name == "LineageLogger")
        assert theirs == outcome(report.dataset, report.accepted_by, report.checked_against, lineage)
        assert list(remote.failures) == ["SpanGate"] * report.stopped
        if report.stopped:
            assert "train, fare: Drift" in remote.failures["SpanGate"]
        return theirs[:3]

    kinds = {"id": "int64", "fare": "float", "colour": "bytes"}
    storage.write(f"{settings['ingest']['input']}/span-1/a.csv", rides(1))
    assert run() == (1, kinds, "checks")
    storage.write(f"{settings['ingest']['input']}/span-2/a.csv", rides(2, digits=0))
    assert run() == (2, kinds, "checks")
    storage.write(f"{settings['ingest']['input']}/span-3/a.csv", rides(3, mean=20))
    assert run() == (3, kinds, None)
    command("accept", files["remote"])
    command("accept", files["local"])
    assert run() == (3, kinds, "user")
    assert run("2") == (2, kinds, "checks")  # Not judged by the newest accepted span.
    latest = headwater.open(PipelineConfig.parse(settings).store_root)
    assert (latest.span, headwater.verify(latest)) == (3, [])
    assert not [key for _, key in getattr(service, "downloads", ()) if "/examples/" in key]


def test_a_query_gets_its_span_from_the_run(start_pod, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as connection:
        connection.execute("CREATE TABLE rides (fare)")
    ingest = {"input": f"sqlite:///{tmp_path}/a.db", "query": "SELECT @span_yyyymmdd_utc AS day"}
    settings = {"name": "rides", "image": "ours:1", "root": f"{tmp_path}/root"}
    spec = compile_config(PipelineConfig.parse(settings | {"ingest": ingest | {"split": {"all": 1}}}))
    service = Vertex(start_pod, tmp_path)
    assert "give a span" in service.run(spec).failures["SqlExampleGen"]
    dataset = headwater.open(
        service.run(spec, span="2024-01-31").artifact("SqlExampleGen", "examples")["uri"]
    )
    assert dataset.to_arrow("all")["day"].to_pylist() == [b"20240131"]


def test_a_packaged_module_trains(cluster, tmp_path):
    target, service, settings = cluster
    storage.write(f"{settings['ingest']['input']}/span-1/a.csv", rides(1))
    config = PipelineConfig.parse(settings | {"training": {"module_file": write_module(tmp_path)}})
    spec = compile_config(
        config,
        target=target,
        extend=lambda it: [ModelArchiver(it.model, it.examples), ColumnTypes(it.examples)],
    )
    (tmp_path / "code").rename(tmp_path / "gone")

    run = service.run(spec)
    assert not run.failures, "\n".join(run.failures.values())
    dataset = headwater.open(in_store(run.artifact(INGEST, "examples")))
    model = in_store(run.artifact("Trainer", "model"))
    written = storage.read_whole(f"{model}/Format-Serving/model")
    assert written == f"{dataset.rows['train']} 0.0 1.0\n".encode()
    (node,) = headwater.lineage(model, config.store_root)["nodes"]
    assert [it["name"] for it in node["upstream"]] == [dataset.uri]
    assert headwater.open(in_store(run.artifact("Transform", "transformed_examples"))).rows == dataset.rows
    assert storage.read_whole(
        f"{in_store(run.artifact('Transform', 'post_transform_stats'))}/FeatureStats.pb"
    )
    assert headwater.verify(f"{in_store(run.artifact('ModelArchiver', 'archive'))}/model.hwc") == []
    if target == "kubeflow":
        assert not [task for task, key in service.downloads if "/examples/" in key]


def test_vertex_takes_spec_2_0_other_places_and_very_many_files(start_pod, tmp_path, write_csv):
    for number in range(1000):
        write_csv(f"span-1/{'long-' * 20}{number}.csv", [number])
    write_csv("span-2/a.csv", [1])
    ingest = {"input": "unused", "format": "csv", "pattern": "span-{SPAN}/*"}
    config = PipelineConfig.parse({"name": "p", "root": tmp_path / "root", "image": "i", "ingest": ingest})
    values = {"input": str(tmp_path / "data"), "span": "1", "output": str(tmp_path / "elsewhere")}
    run = Vertex(start_pod, tmp_path).run(compile_config(config, version="2.0"), **values)
    assert run.failures == {}
    assert Path(run.artifact(INGEST, "examples")["uri"]).parent.name == "elsewhere"
    facts = run.artifact("LineageLogger", "lineage")["metadata"]
    assert facts["input_count"] == 1000 > len(json.loads(facts["inputs"])) > 100


def test_tfxs_own_runner_sees_new_data_with_the_cache_on(start_pod, tmp_path, write_csv):
    steps = [CsvExampleGen(str(tmp_path / "data"), pattern="span-{SPAN}/*")]
    pipeline = Pipeline("rides", str(tmp_path), components=steps, enable_cache=True)
    runner = stock.KubeflowV2DagRunner(stock.KubeflowV2DagRunnerConfig())
    spec, vertex = runner.run(pipeline, write_out=False)["pipelineSpec"], Vertex(start_pod, tmp_path)
    for span in (3, 4):
        write_csv(f"span-{span}/a.csv", range(9))
        assert vertex.run(spec, str(tmp_path)).artifact(INGEST, "examples")["metadata"]["span"] == span


def test_only_the_chief_of_a_vertex_job_writes_the_model(start_pod, tmp_path, monkeypatch):
    (module := tmp_path / "model.py").write_text(
        "import os\n"
        "def run_fn(given):\n"
        "    if 'ps' not in os.environ['TF_CONFIG']:\n"
        "        os.makedirs(given.serving_model_dir, exist_ok=True)\n"
        "        with open(given.serving_model_dir + '/m', 'a') as file:\n"
        "            print(os.environ['TF_CONFIG'], os.environ['MINE'], file=file)\n"
    )
    compute = {"scale_tier": "CUSTOM", "master_type": "n1-standard-4"}
    for role in ("worker", "parameter_server"):
        compute |= {f"{role}_type": "n1-standard-4", f"{role}_count": 1}
    settings = {"name": "p", "root": tmp_path, "image": "ours:1", "project": "p", "region": "r"}
    settings |= {"ingest": {"input": "data"}, "compute": compute, "env": {"MINE": "arrived"}}
    spec = compile_config(
        PipelineConfig.parse(settings | {"training": {"module_file": module, "transform": False}})
    )
    (arguments,) = (
        v["container"]["args"] for k, v in spec["deploymentSpec"]["executors"].items() if "Trainer" in k
    )
    assert arguments[1] == f"{JobExecutor.__module__}.JobExecutor"

    class Jobs:
        """Vertex's JobService, which runs each replica in turn."""

        def __init__(self, client_options):
            assert client_options["api_endpoint"].startswith("r-")

        def create_custom_job(self, parent, custom_job):
            pools = aiplatform_v1.CustomJob(custom_job).job_spec.worker_pool_specs
            for role, pool in zip(("chief", "worker", "ps"), pools, strict=True):
                assert pool.machine_spec.machine_type and pool.container_spec.image_uri == "ours:1"
                environment = {it.name: it.value for it in pool.container_spec.env}
                environment["TF_CONFIG"] = json.dumps({"task": {"type": role, "index": 0}})
                status, log = start_pod(list(pool.container_spec.command), environment, tmp_path / role)
                assert status == 0, log
            return self.get_custom_job("job")

        def get_custom_job(self, name, retry=None):
            return aiplatform_v1.CustomJob(name=name, state="JOB_STATE_SUCCEEDED")

    monkeypatch.setattr("google.cloud.aiplatform.gapic.JobServiceClient", Jobs)
    examples, model, model_run = (
        getattr(standard_artifacts, it)() for it in ("Examples", "Model", "ModelRun")
    )
    examples.uri, model.uri, model_run.uri = (str(tmp_path / it) for it in ("examples", "model", "model_run"))
    examples.split_names = '["train", "eval"]'
    given = spec["root"]["dag"]["tasks"]["Trainer"]["inputs"]["parameters"]
    properties = {name: it["runtimeValue"]["constant"] for name, it in given.items()}
    JobExecutor().Do({"examples": [examples]}, {"model": [model], "model_run": [model_run]}, properties)
    (line,) = (tmp_path / "model/Format-Serving/m").read_text().splitlines()
    assert "chief" in line and line.endswith("arrived")


def windowed(settings, tmp_path):
    training = {"module_file": write_module(tmp_path), "window": 2}
    return PipelineConfig.parse(
        settings | {"ingest": settings["ingest"] | {"incremental": True}, "training": training}
    )


def assert_transformed_both_spans(window, model):
    window = headwater.open(window)
    assert window.manifest.spans == [1, 2] and not any(it.converted for it in window.manifest.segments)
    assert storage.read_whole(f"{model}/Format-Serving/model") == f"{window.rows['train']} 0.0 1.0\n".encode()


@pytest.mark.store_server
@pytest.mark.parametrize("cluster", ["kubeflow"], indirect=True)
def test_transform_follows_an_incremental_window_on_kubeflow(cluster, tmp_path):
    target, service, settings = cluster
    spec = compile_config(windowed(settings, tmp_path), target=target)
    for span in (1, 2):
        storage.write(f"{settings['ingest']['input']}/span-{span}/rides.csv", rides(span))
        run = service.run(spec)
        assert not run.failures
    assert_transformed_both_spans(
        in_store(run.artifact("SpanWindow", "examples")), in_store(run.artifact("Trainer", "model"))
    )


def test_transform_follows_an_incremental_window_under_beam_dag_runner(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "code")
    ingest = {"input": f"{tmp_path}/data", "pattern": "span-{SPAN}/*"}
    config = windowed(
        {"name": "rides", "root": f"{tmp_path}/root", "runner": "beam", "ingest": ingest}, tmp_path
    )
    for span in (1, 2):
        storage.write(f"{ingest['input']}/span-{span}/rides.csv", rides(span))
        outputs = {it.name: it.outputs for it in run_pipeline(config).steps}
    assert_transformed_both_spans(
        outputs["SpanWindow"]["examples"]["uri"], outputs["Trainer"]["model"]["uri"]
    )
