"""One large gzipped TFRecord file to split, gzipped TFRecords."""

from benchmarks.formats import taxi_records
from benchmarks.harness import Comparison, Entry

ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("Headwater component", "component", {"name": "ImportExampleGen", "statistics": False}),
    Entry("Headwater function, parsing nothing", "function", {"payload": "proto"}),
    Entry("Best script", "script", peer=True),
    Entry("Stock TFX", "stock_import", peer=True, max_rows=100_000),
]

COMPARISONS = [Comparison("Taxi trips from TFRecord", ENTRIES, taxi_records, 2_000_000)]
