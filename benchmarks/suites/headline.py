"""CSV to split, gzipped TFRecords: Headwater, stock TFX and the fastest script on TFX's libraries."""

from benchmarks.datasets import FLIGHTS_ROWS, flights, taxi
from benchmarks.harness import Comparison, Entry

ENTRIES = [
    Entry("Headwater function", "function"),
    Entry("Headwater command", "command"),
    Entry("Headwater component", "component"),
    Entry("Headwater without statistics", "function", {"statistics": False}),
    Entry("Best script", "script", peer=True),
    Entry("Stock TFX", "stock", peer=True, max_rows=FLIGHTS_ROWS),
]

COMPARISONS = [
    Comparison("Taxi trips", ENTRIES, taxi, 2_000_000),
    Comparison("Flights", ENTRIES, flights, FLIGHTS_ROWS),
]
