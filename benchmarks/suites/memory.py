"""Peak memory on an input whose records are ten times the budget."""

from benchmarks.datasets import taxi
from benchmarks.harness import Comparison, Entry

ENTRIES = [Entry("Headwater function", "function", {"statistics": False, "memory": "512MB"})]

COMPARISONS = [Comparison("Taxi trips with a 512 MB budget", ENTRIES, taxi, 10_000_000)]
