"""Transform's arguments, its cache, where it runs, and how it fails."""

import logging
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tensorflow_data_validation as tfdv
from tfx.proto import transform_pb2
from tfx.types import standard_artifacts

import headwater
from headwater.components import StatisticsGen
from headwater.components.transform.raw_features import RawFeatures
from headwater.errors import DataError, UsageError

FUNCTIONS = Path(__file__).with_name("preprocessing_fns.py")
pytestmark = pytest.mark.usefixtures("_small_blocks")


@pytest.fixture
def _small_blocks(small_blocks):
    with small_blocks():
        yield


@pytest.fixture
def column(rows_of):
    return lambda artifact, name, split="train": np.array(
        [row[name][1][0] for row in rows_of(artifact)[split]]
    )


def statistics(outputs, side):
    return tfdv.load_stats_binary(f"{outputs[f'{side}_transform_stats'].uri}/FeatureStats.pb").datasets[0]


def warnings(caplog):
    return [
        it.getMessage()
        for it in caplog.records
        if it.name == "headwater.components" and it.levelno == logging.WARNING
    ]


def z_scores(values, reference):
    return (values - reference.mean()) / reference.std()


def test_dependent_analyzers_give_the_same_dataset_on_any_number_of_workers(
    transform, examples, column, monkeypatch
):
    made = []
    for cores in ({0}, set(range(5))):
        monkeypatch.setattr("os.sched_getaffinity", lambda _, cores=cores: cores)
        monkeypatch.setattr("headwater._util.resources._cgroup_values", lambda *_: [])
        made.append(transform("dependent"))
    centered = column(examples, "x") - column(examples, "x").mean()
    np.testing.assert_allclose(
        column(made[0]["transformed_examples"], "scaled"), centered / centered.max(), atol=1e-5
    )
    first, second = (headwater.open(it["transformed_examples"].uri) for it in made)
    assert first.id == second.id and first.manifest.shards == second.manifest.shards
    assert statistics(made[0], "post") == statistics(made[1], "post")
    assert first.rows == {"train": 900, "eval": 300} and headwater.verify(first) == []
    assert first.statistics("eval").datasets[0].num_examples == 300
    assert first.to_arrow("train")["id"].to_pylist() == list(range(900))


def test_a_window_that_gains_a_span_analyzes_only_that(
    transform, make_examples, column, monkeypatch, tmp_path
):
    spans = [make_examples(span, train=200, eval=20) for span in (1, 2, 3)]
    cache = transform("small", examples=spans[:2], materialize=False, disable_statistics=True)[
        "updated_analyzer_cache"
    ]
    spans[1].uri = shutil.move(spans[1].uri, tmp_path)  # As when it is ingested again.
    read, batch = [], RawFeatures.batch
    monkeypatch.setattr(
        RawFeatures, "batch", lambda self, block: read.append((self.names, block.uri)) or batch(self, block)
    )
    made = transform("small", examples=spans[1:], analyzer_cache=cache)

    assert {Path(uri).parent for names, uri in read if "id" not in names} == {
        Path(spans[2].uri, "Split-train")
    }
    window = np.concatenate([column(it, "x") for it in spans[1:]])
    for raw, transformed in zip(spans[1:], made["transformed_examples"], strict=True):
        np.testing.assert_allclose(column(transformed, "z"), z_scores(column(raw, "x"), window), atol=1e-5)
    assert [it.span for it in made["transformed_examples"]] == [2, 3]
    assert len(list(Path(made["updated_analyzer_cache"].uri).iterdir())) == 2
    assert (statistics(made, "pre").num_examples, statistics(made, "post").num_examples) == (400, 440)


def test_other_rows_in_the_same_place_miss_the_cache(transform, make_examples, column):
    old, new = make_examples(1, train=100), make_examples(2, train=100)
    cache = transform("small", examples=old, materialize=False, disable_statistics=True)[
        "updated_analyzer_cache"
    ]
    shutil.copytree(new.uri, old.uri, dirs_exist_ok=True)
    made = transform("small", examples=old, analyzer_cache=cache, disable_statistics=True)
    np.testing.assert_allclose(
        column(made["transformed_examples"], "z"), z_scores(*[column(new, "x")] * 2), atol=1e-5
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"beam_args": ["--runner=DirectRunner"], "module_file": str(FUNCTIONS), "preprocessing_fn": None},
        {"force_tf_compat_v1": True},
        {"disable_analyzer_cache": True},
    ],
    ids=lambda it: next(iter(it)),
)
def test_other_ways_to_run_give_the_same_values(transform, examples, column, arguments, caplog):
    made = transform("small", **arguments)
    expected = z_scores(column(examples, "x", "eval"), column(examples, "x"))
    np.testing.assert_allclose(column(made["transformed_examples"], "z", "eval"), expected, atol=1e-5)
    assert (statistics(made, "pre").num_examples, statistics(made, "post").num_examples) == (900, 1200)
    assert sorted(it.name for it in Path(made["transform_graph"].uri).iterdir()) == [
        "metadata",
        "transform_fn",
        "transformed_metadata",
    ]
    assert not warnings(caplog)


def test_splits_config_custom_config_and_an_empty_split(transform, make_examples, column):
    examples = make_examples(a=50, b=30, c=0)
    splits = transform_pb2.SplitsConfig(analyze=["a", "b"], transform=["c", "b"])
    updater = "preprocessing_fns.weighted_statistics"
    made = transform(
        "shifted",
        examples=examples,
        splits_config=splits,
        custom_config={"by": 2},
        stats_options_updater_fn=updater,
    )
    assert headwater.open(made["transformed_examples"].uri).rows == {"c": 0, "b": 30}
    np.testing.assert_allclose(
        column(made["transformed_examples"], "shifted", "b"), column(examples, "x", "b") + 2, rtol=1e-6
    )
    assert statistics(made, "pre").weighted_num_examples == sum(range(80))
    assert statistics(made, "post").weighted_num_examples == sum(range(50, 80))


def test_without_materializing_there_are_still_statistics(transform):
    made = transform("shifted", custom_config={"by": 0}, materialize=False)
    assert "transformed_examples" not in made and statistics(made, "post").num_examples == 1200


def test_tfdv_computes_what_the_engine_cannot(transform, caplog):
    made = transform(
        "shifted", custom_config={"by": 0}, stats_options_updater_fn="preprocessing_fns.more_buckets"
    )
    for side in ("pre", "post"):
        assert {len(it.num_stats.histograms[0].buckets) for it in statistics(made, side).features} == {4}
    assert [it.endswith("option num_histogram_buckets is set.") for it in warnings(caplog)] == [True, True]


def test_an_analyzer_that_needs_more_of_beam_gets_it(transform, column, caplog):
    made = transform("own_analyzer", disable_statistics=True)
    assert set(column(made["transformed_examples"], "rows")) == {900}
    assert warnings(caplog) == [
        "Transform analyzes on Beam's own runner, "
        "because an analyzer uses a DoFn with windows, times or state."
    ]


def test_the_parquet_payload_stays_parquet(transform, make_schema, tmp_path, caplog):
    table = pa.table({"id": range(30), "x": [1.5] * 30, "key": ["a", "a", "b"] * 10})
    dataset, examples = headwater.ingest(table, tmp_path, payload="parquet"), standard_artifacts.Examples()
    examples.uri, examples.split_names = dataset.uri, '["train", "eval"]'
    examples.set_string_custom_property("payload_format", "FORMAT_PARQUET")
    schema = make_schema(str(tfdv.infer_schema(dataset.statistics("train"))))
    made = transform("small", examples=examples, schema=schema)["transformed_examples"]
    rows = pq.read_table(f"{made.uri}/Split-eval").to_pylist()
    assert len(rows) == dataset.rows["eval"] and all(it["key"] == [it["id"][0] % 3 // 2] for it in rows)
    assert made.get_string_custom_property("file_format") == "FILE_FORMAT_PARQUET" and not warnings(caplog)


def test_other_payloads_go_to_stocks_executor(transform, make_examples, make_schema, read_splits, caplog):
    examples = make_examples(train=5)
    examples.set_string_custom_property("payload_format", "FORMAT_TF_SEQUENCE_EXAMPLE")
    layout = 'tensor_representation { key: "id" value { dense_tensor { column_name: "id" } } }'
    schema = make_schema(
        f'feature {{ name: "id" type: INT }} tensor_representation_group {{ key: "" value {{ {layout} }} }}'
    )
    made = transform("unchanged", examples=examples, schema=schema, disable_statistics=True)
    assert [list(it.features.feature) for it in read_splits(made["transformed_examples"])["train"]] == [
        ["id"]
    ] * 5
    assert warnings(caplog) == [
        "Transform runs on TFX's own executor, because the examples' payload is FORMAT_TF_SEQUENCE_EXAMPLE."
    ]


def test_outputs_and_the_cache_can_be_on_s3(transform, minio, caplog):
    caplog.set_level(logging.INFO, "headwater.components")
    first = transform("small", root=f"{minio}/transform/1", materialize=False, disable_statistics=True)
    made = transform("small", root=f"{minio}/transform/2", analyzer_cache=first["updated_analyzer_cache"])
    assert "Transform analyzes 0 of 1 splits." in caplog.messages
    assert headwater.open(made["transformed_examples"].uri).rows == {"train": 900, "eval": 300}
    assert "transform_fn/assets/keys" in headwater.storage.listing(f"{minio}/transform/2/transform_graph")
    assert made["transform_graph"].uri == f"{minio}/transform/2/transform_graph"


@pytest.mark.parametrize(
    ("function", "line", "problem"),
    [
        ("misspelled", 'return {"x": inputs["X"]}', "KeyError: 'X'"),
        ("unparsable_for_analysis", 'numbers = tf.strings.to_number(inputs["key"])', "convert string: k"),
        (
            "unparsable",
            'return {"x": tft.scale_to_0_1(inputs["x"]), "key": tf.strings.to_number(inputs["key"])}',
            "convert string: k",
        ),
    ],
)
def test_a_failure_shows_the_users_line(transform, function, line, problem):
    with pytest.raises(UsageError) as caught:
        transform(function)
    source = FUNCTIONS.read_text().splitlines()
    place, shown, told = str(caught.value).splitlines()
    assert place == f"preprocessing_fns.py, line {source.index(shown) + 1}, in {function}:"
    assert shown.strip() == line and problem in told


def test_outputs_of_different_lengths_are_named(transform):
    with pytest.raises(UsageError, match=r"rows of 'some' and 170 of 'id'"):
        transform("uneven", disable_statistics=True)


@pytest.mark.parametrize(
    ("feature", "problem"),
    [
        ('name: "x" type: INT', "row 1, column 'x': the feature is float, but the schema says int64"),
        (
            'name: "x" type: FLOAT presence { min_fraction: 1 } shape { dim { size: 2 } }',
            "row 1, column 'x': it has 1 values",
        ),
    ],
)
def test_records_that_break_the_schema_are_located(transform, make_schema, feature, problem):
    schema = make_schema(f'feature {{ name: "id" type: INT }} feature {{ {feature} }}')
    with pytest.raises(DataError, match=f"Split-train/data-0.gz, {problem}"):
        transform("unchanged", schema=schema, disable_statistics=True)


def test_outputs_are_written_as_they_are(transform, rows_of):
    rows = rows_of(transform("awkward")["transformed_examples"])
    assert {split: len(it) for split, it in rows.items()} == {"train": 700, "eval": 100}
    assert repr(sorted(rows["train"][0].items())) == repr(
        [
            ("ID", ("int64_list", [2**62 + 201])),
            ("blank", ("bytes_list", [b""])),
            ("id", ("int64_list", [200])),
            ("list", ("float_list", [np.nan, np.inf])),
            ("list.valid", ("bytes_list", [b"\xff\0"])),
            ("marker", ("bytes_list", [b"NA"])),
            ("nothing", ("float_list", [np.nan])),
        ]
    )


def test_the_outputs_are_as_private_as_the_examples(transform, step, make_examples):
    Path((examples := make_examples(train=20, eval=20)).uri).chmod(0o700)
    outputs = transform("small", examples=examples) | step(StatisticsGen, examples=examples)
    assert {Path(it.uri).stat().st_mode & 0o777 for it in outputs.values()} == {0o700}
