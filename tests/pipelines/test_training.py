import json
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from tfx.components import SchemaGen
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline

from headwater.components import CsvExampleGen
from headwater.errors import UsageError
from headwater.pipelines.imports import ImportedCode
from headwater.pipelines.launch import launch
from headwater.pipelines.training import TrainingConfig, training_steps

EXAMPLES = Path(__file__).parents[2] / "examples"
KNOWN_AFTER_ARRIVAL = ["arr_delay", "arr_time", "air_time"]


def train(data, root, **options):
    example_gen = CsvExampleGen(str(data))
    schema_gen = SchemaGen(statistics=example_gen.outputs["statistics"])
    config = TrainingConfig.parse(options)
    steps = training_steps(config, example_gen.outputs["examples"], schema_gen.outputs["schema"])
    pipeline = Pipeline(
        pipeline_name="training",
        pipeline_root=str(root),
        components=[example_gen, schema_gen, *steps],
        enable_cache=True,
        metadata_connection_config=sqlite_metadata_connection_config(str(root / "metadata.sqlite")),
    )
    launch(pipeline, "local")
    return [step.id for step in steps]


def test_the_example_beats_the_majority_class(tmp_path, read_splits):
    runpy.run_path(str(EXAMPLES / "demo.py"))["lay_out_flights"](tmp_path)
    root = tmp_path / "root"
    steps = train(tmp_path / "month-01", root, module_file=EXAMPLES / "flights_trainer.py")
    assert steps == ["Transform", "Trainer"]

    (ingested,) = root.glob("CsvExampleGen/examples/*/Split-eval")
    held_out = read_splits(SimpleNamespace(uri=ingested.parent, split_names='["eval"]'))["eval"]
    late, requests = [], []
    for example in held_out:
        features = example.features.feature
        if delay := features["arr_delay"].int64_list.value:
            late.append(delay[0] > 15)
            for name in KNOWN_AFTER_ARRIVAL:
                del features[name]
            requests.append(example.SerializeToString())
    assert 5000 < len(late) < len(held_out)
    baseline = max(np.mean(late), 1 - np.mean(late))

    (exported,) = root.glob("Trainer/model/*/Format-Serving")
    model = tf.saved_model.load(str(exported))
    predicted = model.signatures["serving_default"](examples=tf.constant(requests))["late"].numpy() > 0.5
    accuracy = np.mean(predicted == late)
    assert accuracy > baseline + 0.05

    (metrics,) = root.glob("Trainer/model_run/*/metrics.json")
    expected = {"accuracy": accuracy, "majority_baseline": baseline, "flights": len(late)}
    assert json.loads(metrics.read_text()) == pytest.approx(expected, abs=1e-3)


def test_trainer_alone_gets_its_settings_and_reruns_only_after_an_edit(tmp_path, write_csv):
    data = write_csv("a.csv", range(50)).parent
    module, calls = tmp_path / "model.py", tmp_path / "calls"
    for version in ["first", "first", "edited"]:
        module.write_text(
            "def run_fn(given):\n"
            "    open(given.serving_model_dir, 'w').close()\n"
            "    with open(given.custom_config['folder'] + '/' + 'CALLS'.lower(), 'a') as file:\n"
            f"        print({version!r}, given.train_steps, given.eval_steps, file=file)\n"
        )
        options = {"train_steps": 7, "transform": False, "custom_config": {"folder": str(tmp_path)}}
        assert train(data, tmp_path / "root", module_file=module, **options) == ["Trainer"]
    assert calls.read_text().splitlines() == ["first 7 None", "edited 7 None"]


def test_an_edit_to_what_the_module_imports_trains_again(tmp_path, write_csv, monkeypatch):
    data = write_csv("a.csv", range(50)).parent
    (package := tmp_path / "library/feature_code").mkdir(parents=True)
    (package / "__init__.py").write_text("from .deep import VERSION\n")
    (module := tmp_path / "model.py").write_text(
        "def run_fn(given):\n"
        "    import feature_code\n"
        "    with open(given.serving_model_dir, 'w') as file:\n"
        "        file.write(feature_code.VERSION)\n"
    )
    monkeypatch.syspath_prepend(package.parent)
    for version in ["first", "first", "edited"]:
        (package / "deep.py").write_text(f"VERSION = {version!r}\n")
        train(data, tmp_path / "root", module_file=module, transform=False)
    assert [it.read_text() for it in sorted(tmp_path.glob("root/Trainer/model/*/*"))] == ["first", "edited"]


def test_a_module_imports_the_file_beside_it_and_not_an_earlier_runs(tmp_path, write_csv):
    data = write_csv("a.csv", range(50)).parent
    for name in ["one", "other"]:
        (folder := tmp_path / name).mkdir()
        (folder / "helping.py").write_text(f"NAME = {name!r}\n")
        (folder / "model.py").write_text(
            "import helping\n"
            "def run_fn(given):\n"
            "    with open(given.serving_model_dir, 'w') as file:\n"
            "        file.write(helping.NAME)\n"
        )
        train(data, folder / "root", module_file=folder / "model.py", transform=False)
        assert [it.read_text() for it in folder.glob("root/Trainer/model/*/*")] == [name]


@pytest.mark.parametrize("named_in", ["code", "settings"])
def test_an_edit_to_a_named_file_trains_again(named_in, tmp_path):
    (module := tmp_path / "model.py").write_text("open(HERE / 'words.txt')" * (named_in == "code"))
    settings = {"files": [str(tmp_path / "words.txt")] * (named_in == "settings")}
    (tmp_path / "words.txt").write_text("a")
    before = ImportedCode(module, settings).identity
    assert ImportedCode(module, settings).identity == before
    (tmp_path / "words.txt").write_text("a b")
    assert ImportedCode(module, settings).identity != before


@pytest.mark.parametrize(
    ("source", "is_certain"),
    [
        ("import os, numpy, headwater, absent\nfrom tensorflow import keras\nmodel.eval()", True),
        ("import importlib", False),
        ("from importlib import import_module", False),
        ("__import__('x')", False),
        ("import sys\nsys.path.append('x')", False),
        ("import neighbour", False),
    ],
)
def test_code_that_hides_its_imports_is_never_a_cache_hit(source, is_certain, tmp_path):
    (tmp_path / "neighbour.py").write_text("exec(open('x').read())")
    (module := tmp_path / "model.py").write_text(source)
    assert (ImportedCode(module).identity == ImportedCode(module).identity) == is_certain


def test_a_reinstalled_library_trains_again(tmp_path, monkeypatch):
    (installed := tmp_path / "site-packages/mine-1.dist-info").mkdir(parents=True)
    (installed.parent / "mine.py").touch()
    monkeypatch.syspath_prepend(installed.parent)
    (module := tmp_path / "model.py").write_text("import mine")
    identities = []
    for content in "aab":
        (installed / "RECORD").write_text(f"mine.py,sha256={content},1\n")
        identities.append(ImportedCode(module).identity)
    assert identities[0] == identities[1] != identities[2]


def test_a_missing_module_file_is_named(tmp_path):
    with pytest.raises(UsageError, match="no Python file at .*absent.py"):
        train(tmp_path, tmp_path / "root", module_file=tmp_path / "absent.py")
