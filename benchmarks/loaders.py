"""Times a shuffled epoch of each named loader, and prints the results as JSON.

Usage: python -m benchmarks.loaders DATASET FOLDER NAME...

Each function stores the dataset's rows in FOLDER, in its library's own format, unless that is done. It
returns the batches. A batch holds arrays, with lists of uneven length in the library's cheapest form.
"""

import json
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

import headwater
from benchmarks.worker import _cpu_seconds, _peak_bytes

BATCH_ROWS, SHUFFLE_ROWS, CORES = 256, 10_000, os.cpu_count() or 1
LEAST_SECONDS = 1  # Of timed epochs, since one may take only hundredths.
Epoch = Iterable[Any]


def _rows(dataset: headwater.Dataset) -> Iterator[dict[str, Any]]:
    """For formats that store a row at a time. A missing value is 0 or empty, and a list is an array."""
    table = dataset.to_arrow()
    blanks = {it.name: {"int64": 0, "float": 0.0}.get(it.kind or "", b"") for it in dataset.manifest.features}
    lists = {it.name: "f4" if it.kind == "float" else "i8" for it in dataset.manifest.features if it.depth}
    for row in (row for batch in table.to_batches() for row in batch.to_pylist()):
        filled = {name: blanks[name] if it is None else it for name, it in row.items()}
        yield filled | {name: np.array(row[name], dtype) for name, dtype in lists.items()}


def _collated(rows: Any) -> dict[str, Any]:
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    joiners = {np.ndarray: np.concatenate, bytes: list}
    return {name: joiners.get(type(it[0]), np.array)(it) for name, it in columns.items()}  # type: ignore[operator]


def batches(dataset: headwater.Dataset, folder: Path) -> Epoch:
    return dataset.batches("train", BATCH_ROWS)


def to_tf_dataset(dataset: headwater.Dataset, folder: Path) -> Epoch:
    return dataset.to_tf_dataset("train", BATCH_ROWS, shuffle=True)


def tf_data(dataset: headwater.Dataset, folder: Path, tuned: bool = True) -> Epoch:
    """Untuned, it reads one shard at a time and does not shuffle, as `to_tf_dataset` of release 0.1.0 did."""
    import tensorflow as tf

    files, spec = dataset.files("train"), dataset.feature_spec()
    records = tf.data.TFRecordDataset(files, "GZIP").batch(BATCH_ROWS)
    if tuned:
        # Threads hand over whole batches. With num_parallel_reads they hand over rows, which is slower.
        shards = tf.data.Dataset.from_tensor_slices(files).shuffle(len(files))
        records = shards.interleave(
            lambda it: tf.data.TFRecordDataset(it, "GZIP").shuffle(SHUFFLE_ROWS).batch(BATCH_ROWS),
            num_parallel_calls=CORES,
        )
    parsed = records.map(lambda it: tf.io.parse_example(it, spec), tf.data.AUTOTUNE)
    return parsed.prefetch(tf.data.AUTOTUNE if tuned else 1)


def hugging_face(dataset: headwater.Dataset, folder: Path, format: str) -> Epoch:
    import datasets

    if not folder.exists():
        datasets.Dataset(dataset.to_arrow()).save_to_disk(folder)
    stored = datasets.load_from_disk(folder).with_format(format)

    class Shuffled:
        def __iter__(self) -> Iterator[Any]:
            return stored.shuffle(keep_in_memory=True).iter(BATCH_ROWS)

    return Shuffled()


def grain(dataset: headwater.Dataset, folder: Path) -> Epoch:
    import grain
    from array_record.python.array_record_module import ArrayRecordWriter

    if not folder.exists():
        writer = ArrayRecordWriter(str(folder), "group_size:1,uncompressed")
        for row in _rows(dataset):
            writer.write(pickle.dumps(row))
        writer.close()
    rows = (
        grain.MapDataset.source(grain.sources.ArrayRecordDataSource(str(folder))).shuffle(0).map(pickle.loads)
    )
    # Its guide advises no reading threads for data in memory, as the page cache's is.
    return rows.batch(BATCH_ROWS, batch_fn=_collated).to_iter_dataset(grain.ReadOptions(0, 0))


def litdata(dataset: headwater.Dataset, folder: Path, workers: int) -> Epoch:
    import litdata
    from litdata.streaming.cache import Cache

    if not folder.exists():
        folder.mkdir()
        cache = Cache(str(folder), chunk_bytes="64MB")
        for number, row in enumerate(_rows(dataset)):
            cache[number] = row
        cache.done()
        cache.merge()
    rows = litdata.StreamingDataset(str(folder), shuffle=True)
    return litdata.StreamingDataLoader(rows, batch_size=BATCH_ROWS, num_workers=workers, collate_fn=_collated)


# Each loader's function, and the package that it needs. Those of one package share a process.
LOADERS: dict[str, tuple[Callable[[headwater.Dataset, Path], Epoch], str]] = {
    "Headwater batches": (batches, "headwater"),
    "Headwater to_tf_dataset": (to_tf_dataset, "tensorflow"),
    "tf.data, tuned": (tf_data, "tensorflow"),
    "tf.data, plain and unshuffled": (partial(tf_data, tuned=False), "tensorflow"),
    "Hugging Face datasets, NumPy batches": (partial(hugging_face, format="numpy"), "datasets"),
    "Hugging Face datasets, Arrow batches": (partial(hugging_face, format="arrow"), "datasets"),
    "Grain with ArrayRecord": (grain, "grain"),
    "LitData": (partial(litdata, workers=0), "litdata"),
    "LitData, a worker for each core": (partial(litdata, workers=CORES), "litdata"),
}


def _count(epoch: Any) -> int:
    """A tf.data.Dataset is consumed inside TensorFlow, as in training, since Python would slow it."""
    if hasattr(epoch, "element_spec"):
        return int(epoch.reduce(0, lambda count, _: count + 1))
    return sum(1 for _ in epoch)


def _timed(name: str, uri: str, folder: str) -> dict[str, Any]:
    make, package = LOADERS[name]
    epoch = make(headwater.open(uri), Path(folder, package))
    count, epochs = _count(epoch), 0  # The first epoch loads, compiles and traces what all need.
    cpu_start, start = _cpu_seconds(), time.perf_counter()
    while (seconds := time.perf_counter() - start) < LEAST_SECONDS:
        count, epochs = _count(epoch), epochs + 1
    times = {"seconds": seconds / epochs, "cpu_seconds": (_cpu_seconds() - cpu_start) / epochs}
    return times | {
        "batches": count,
        "peak_bytes": _peak_bytes(),
        "software": f"{package} {version(package)}",
    }


if __name__ == "__main__":
    print(json.dumps({name: _timed(name, *sys.argv[1:3]) for name in sys.argv[3:]}))
