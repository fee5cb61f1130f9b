"""Parquet to split, gzipped TFRecords: Headwater, stock TFX and the fastest script on TFX's libraries."""

import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.datasets import Data, taxi
from benchmarks.harness import Comparison, Entry


def taxi_parquet(rows: int) -> Data:
    """The taxi trips as pyarrow saves them by default, with Snappy and dictionaries."""
    source = taxi(rows).path
    path = source.with_suffix(".parquet")
    if not path.exists():
        convert = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
        partial = source.with_suffix(".parquet-partial")
        pq.write_table(pyarrow.csv.read_csv(source, convert_options=convert), partial, row_group_size=1 << 20)
        partial.replace(path)
    return Data(path, rows)


ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("Best script", "parquet_script", peer=True),
    Entry("Stock TFX", "parquet_stock", peer=True, max_rows=50_000),
]

COMPARISONS = [Comparison("Taxi trips in Parquet", ENTRIES, taxi_parquet, 2_000_000)]
