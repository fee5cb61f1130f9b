"""The command's fixed costs, from process start to exit."""

from benchmarks.datasets import taxi
from benchmarks.harness import Comparison, Entry

TINY = [Entry("headwater ingest", "command"), Entry("The first after an install", "first_command")]

COMPARISONS = [
    Comparison("Showing help", [Entry("headwater --help", "command", {"show_help": True})]),
    Comparison("A tiny input", TINY, taxi, 100),
    Comparison("The floor", [Entry("Importing the libraries", "imports")]),
]
