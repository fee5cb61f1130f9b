"""What an expert would write with TFX's libraries: parsing, encoding and compression all happen in C++.

It does less than the others, which favours it: a CRC split instead of SHA-256, and no shuffle.
"""

import zlib
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import tensorflow as tf
from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

PACKAGES = ("tfx-bsl",)


def _feature_lists(column: pa.Array) -> pa.Array:
    """A list per row, empty where the cell is, in one of the three types of tf.Example."""
    offsets = np.zeros(len(column) + 1, np.int64)
    np.cumsum(column.is_valid().to_numpy(zero_copy_only=False), out=offsets[1:])
    values = column.drop_null()
    if pa.types.is_floating(column.type):
        values = values.cast(pa.float32())
    elif pa.types.is_string(column.type):
        values = values.cast(pa.large_binary())
    else:
        values = values.cast(pa.int64())
    return pa.LargeListArray.from_arrays(offsets, values)


def run(source: Path, output: Path) -> None:
    (file,) = source.iterdir()
    # A format that matches nothing keeps timestamps as text, as the other contenders do.
    convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True, timestamp_parsers=["never"])
    write_examples(pyarrow.csv.read_csv(file, convert_options=convert), output)


def write_examples(table: pa.Table, output: Path) -> None:
    encoder = RecordBatchToExamplesEncoder()
    gzip = tf.io.TFRecordOptions(compression_type="GZIP", compression_level=1)
    with ExitStack() as stack:
        writes = []
        for folder in (output / "Split-train", output / "Split-eval"):
            folder.mkdir(parents=True)
            writes.append(stack.enter_context(tf.io.TFRecordWriter(str(folder / "data.gz"), gzip)).write)
        buckets = (writes[0], writes[0], writes[1])
        for batch in table.to_batches():
            features = pa.record_batch([_feature_lists(column) for column in batch], table.column_names)
            for record in encoder.encode(features):
                buckets[zlib.crc32(record) % 3](record)
