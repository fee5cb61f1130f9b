"""The best script, for Parquet. As for CSV, it does less than the others: a CRC split, and no shuffle."""

import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

from benchmarks.contenders.script import _feature_lists

PACKAGES = ("tfx-bsl",)


def _writer(folder: Path) -> tf.io.TFRecordWriter:
    folder.mkdir(parents=True)
    return tf.io.TFRecordWriter(str(folder / "data.gz"), tf.io.TFRecordOptions("GZIP", compression_level=1))


def run(source: Path, output: Path) -> None:
    (file,) = source.iterdir()
    encoder = RecordBatchToExamplesEncoder()
    with _writer(output / "Split-train") as train, _writer(output / "Split-eval") as evaluation:
        buckets = (train.write, train.write, evaluation.write)
        for batch in pq.ParquetFile(file).iter_batches(8192):
            features = pa.record_batch([_feature_lists(column) for column in batch], batch.schema.names)
            for record in encoder.encode(features):
                buckets[zlib.crc32(record) % 3](record)
