import runpy

import oracles
import pyarrow as pa
import pytest
import tensorflow as tf
from project import PROJECT

import headwater

COLUMNS = {
    "id": [1, 2**62 + 1, 3],
    "pair": [[0.5, 1.5], [2.5, 3.5], [4.5, 5.5]],
    "text": ["a", None, ""],
    "list": [[1], None, [2, 3]],
    "nothing": [None, None, None],
    "deep": [[[[1], []], [[2, 3]]], [], [[], [[4]]]],
    "s": [[[{"a": 1, "b": [7, 8]}], []], None, [[{"a": 2, "b": []}]]],
    "holes": [[[1, None]], [None, [2]], []],
}


def values(batches):
    found = {}
    for batch in batches:
        for name, tensor in batch.items():
            ragged = isinstance(tensor, tf.RaggedTensor)
            found.setdefault(name, []).extend(tensor.to_list() if ragged else tensor.numpy().tolist())
    return found


@pytest.mark.parametrize("options", [{"missing": "empty"}, {"missing": "no-kind"}, {"statistics": False}])
def test_no_value_is_lost_or_invented(convert, options):
    dataset = convert(pa.table(COLUMNS), **options)
    batches = dataset.to_tf_dataset("all", 2)
    dense = {name for name, it in dataset.feature_spec().items() if isinstance(it, tf.io.FixedLenFeature)}
    assert dense == ({"id", "pair"} if dataset.manifest.statistics else set())
    assert len(batches) == 2
    assert values(batches) == {
        "id": COLUMNS["id"] if dense else [[it] for it in COLUMNS["id"]],
        "pair": COLUMNS["pair"],
        "text": [[b"a"], [], [b""]],
        "list": [[1], [], [2, 3]],
        "nothing": [[], [], []],
        "deep": COLUMNS["deep"],
        "s.a": [[[1], []], [], [[2]]],
        "s.b": [[[[7, 8]], []], [], [[[]]]],
        "holes": [[[1, 0]], [[], [2]], []],
        "holes.valid": [[[1, 0]], [[], [1]], []],
        "holes.valid_1": [[1], [0, 1], []],
    }


def test_every_split_with_rows_decides_what_is_dense(convert):
    first = pa.table({"n": [1], "v": [[1]], "only": [1]})
    files = {"a.parquet": first, "b.parquet": pa.table({"n": [2], "v": [[1, 2]]}), "c.parquet": first[:0]}
    dataset = convert(files, input_split={name[0]: name for name in files})
    assert values(dataset.to_tf_dataset("a")) == {"n": [1], "v": [[1]], "only": [[1]]}
    assert values(dataset.to_tf_dataset("b")) == {"n": [2], "v": [[1, 2]], "only": [[]]}
    assert not list(dataset.to_tf_dataset("c"))


def test_order_is_kept_locally_and_in_a_store(convert, minio):
    local = convert(pa.table({"n": range(500)}), shuffle=True, shards=4)
    options = {"shuffle": True, "shards": 4}
    stored = headwater.ingest(local.manifest.inputs[0].uri, f"{minio}/tensors", **options)
    expected = [n for (n,) in oracles.column(local, "n", "train")]
    assert values(local.to_tf_dataset(batch_size=7)) == values(stored.to_tf_dataset()) == {"n": expected}


def test_mistakes(convert):
    with pytest.raises(headwater.UsageError, match="1 or more"):
        convert("n\n1\n").to_tf_dataset("all", 0)
    with pytest.raises(headwater.UsageError, match="not Examples"):
        convert("n\n1\n", payload="sequence_example").to_tf_dataset("all")


def test_the_batches_are_those_that_tensorflow_parses(convert, small_windows):
    dataset = convert(pa.concat_tables([pa.table(COLUMNS)] * 20), shards=2)
    records = tf.data.TFRecordDataset(dataset.files("all"), "GZIP").batch(7)
    parsed = records.map(lambda it: tf.io.parse_example(it, dataset.feature_spec()))
    batches = dataset.to_tf_dataset("all", 7)
    assert batches.element_spec == parsed.element_spec
    assert [values([it]) for it in batches] == [values([it]) for it in parsed]
    assert values(convert(pa.table(COLUMNS), payload="parquet").to_tf_dataset("all")) == values(
        convert(pa.table(COLUMNS)).to_tf_dataset("all")
    )


def test_each_pass_has_another_order_that_the_seed_fixes(numbered, small_windows):
    dataset = numbered(300)
    twice = values(dataset.to_tf_dataset(batch_size=32, shuffle=True, seed=4).repeat(2))["n"]
    loader = dataset.batches(seed=4)
    assert twice == [n for _ in range(2) for it in loader for n in it["n"]]
    assert twice[:300] != twice[300:]


def test_columns_and_labels(convert):
    dataset = convert(pa.table(COLUMNS))
    ((features, label),) = dataset.to_tf_dataset("all", columns=["deep"], label="id")
    assert (values([features]), label.numpy().tolist()) == ({"deep": COLUMNS["deep"]}, COLUMNS["id"])
    ((features, labels),) = dataset.to_tf_dataset("all", label=["id", "pair"])
    assert set(labels) == set(dataset.feature_spec()) - set(features) == {"id", "pair"}
    with pytest.raises(headwater.UsageError, match="label: there is no column 'di'"):
        dataset.to_tf_dataset("all", label="di")


def test_the_keras_example_learns(flights):
    tf.keras.utils.set_random_seed(0)
    train = runpy.run_path(str(PROJECT / "examples" / "flights_keras.py"))["train"]
    delays = [it for it in flights.to_arrow("eval")["arr_delay"].to_pylist() if it is not None]
    assert train(flights) > sum(it <= 15 for it in delays) / len(delays) + 0.05


def test_an_incremental_dataset_mixes_its_days_by_default(tmp_path):
    days = {f"span-{day}/a.csv": "day,n\n" + "".join(f"{day},{n}\n" for n in range(200)) for day in (1, 2)}
    oracles.write_files(tmp_path / "in", days)
    options = {"pattern": "span-{SPAN}/*", "window": 2, "incremental": True}
    dataset = headwater.ingest(tmp_path / "in", tmp_path / "out", **options)
    assert set(values(dataset.to_tf_dataset(batch_size=32).take(1))["day"]) == {1, 2}
    assert len(set(values(dataset.to_tf_dataset(batch_size=32, shuffle=False).take(1))["day"])) == 1


@pytest.mark.parametrize("compression", ["GZIP", ""])
def test_files_that_tensorflow_wrote(tmp_path, small_windows, compression):
    for part in range(2):
        with tf.io.TFRecordWriter(str(tmp_path / f"examples-{part}"), compression) as writer:
            for n in range(part * 300, part * 300 + 300):
                example = tf.train.Example()
                example.features.feature["n"].int64_list.value.append(n)
                example.features.feature["pair"].float_list.value.extend([n, -n])
                writer.write(example.SerializeToString())
    loaders = [headwater.batches([f"{tmp_path}/examples-*"], rank=rank, world_size=3) for rank in range(3)]
    found = [batch for loader in loaders for batch in loader]
    assert sorted(n for it in found for n in it["n"]) == list(range(600))
    assert all(it["pair"].tolist() == [[n, -n] for n in it["n"]] for it in found)


def test_dense_features_with_a_label_and_bytes_of_any_value(convert):
    table = {"blob": [b"\0", b"a\0\0", b"\xff" * 300, b""], "n": [1, 2, 3, 4]}
    for payload in ("example", "parquet"):
        pairs = list(convert(pa.table(table), payload=payload).to_tf_dataset("all", 3, label="n"))
        assert values(features | {"n": label} for features, label in pairs) == table
