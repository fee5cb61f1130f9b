"""CSV to split, gzipped TFRecords: Headwater, stock TFX and the fastest script on TFX's libraries."""

from benchmarks.datasets import FLIGHTS_ROWS, flights, taxi
from benchmarks.harness import Comparison, Entry

ENTRIES = [
    Entry("Headwater function", "function", {"statistics": False}),
    Entry("Headwater command", "command", {"flags": ["--no-statistics"]}),
    Entry("Headwater component", "component", {"statistics": False}),
    Entry("Best script", "script", peer=True),
    Entry("Stock TFX", "stock", peer=True, max_rows=100_000),
]

COMPARISONS = [
    Comparison("Taxi trips", ENTRIES, taxi, 2_000_000),
    Comparison("Flights", ENTRIES, flights, FLIGHTS_ROWS),
]
