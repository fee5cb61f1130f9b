"""One large gzipped TFRecord file to split, gzipped TFRecords."""

import os

from benchmarks.datasets import Data, data_folder, taxi
from benchmarks.harness import Comparison, Entry


def taxi_records(rows: int) -> Data:
    """Written by TFX's libraries, whose features are unsorted, so every record has to be written anew."""
    path = data_folder() / f"taxi-{rows}.tfrecord.gz"
    if not path.exists():
        import pyarrow as pa
        import pyarrow.csv
        import tensorflow as tf
        from tfx_bsl.coders.example_coder import RecordBatchToExamplesEncoder

        table, encoder = pyarrow.csv.read_csv(taxi(rows).path), RecordBatchToExamplesEncoder()
        narrow = {pa.float64(): pa.float32(), pa.string(): pa.large_binary(), pa.null(): pa.int64()}
        partial = path.with_suffix(f".{os.getpid()}.partial")
        with tf.io.TFRecordWriter(str(partial), tf.io.TFRecordOptions("GZIP", compression_level=1)) as writer:
            for batch in table.to_batches():
                values = [
                    it.drop_null().cast(narrow.get(it.type, it.type), safe=False) for it in batch.columns
                ]
                counts = [[0, *it.is_valid().to_numpy(False).cumsum()] for it in batch.columns]
                lists = list(map(pa.LargeListArray.from_arrays, counts, values))
                for record in encoder.encode(pa.RecordBatch.from_arrays(lists, batch.schema.names)):
                    writer.write(record)
        partial.replace(path)
    return Data(path, rows)


ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("Headwater component", "component_import", {"statistics": False}),
    Entry("Stock TFX", "stock_import", peer=True, max_rows=100_000),
]

COMPARISONS = [Comparison("Taxi trips from TFRecord", ENTRIES, taxi_records, 2_000_000)]
