"""What each effort of gzip costs in time, and saves in size."""

from benchmarks.datasets import FLIGHTS_ROWS, flights, taxi
from benchmarks.harness import Comparison, Entry

ENTRIES = [Entry(f"compression {level}", "function", {"compression": level}) for level in (1, 2, 6, 9)]

COMPARISONS = [
    Comparison("Taxi trips by compression", ENTRIES, taxi, 400_000),
    Comparison("Flights by compression", ENTRIES, flights, FLIGHTS_ROWS),
]
