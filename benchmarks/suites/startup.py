"""The command's fixed costs, from process start to exit, with the kernels cached."""

from benchmarks.datasets import taxi
from benchmarks.harness import Comparison, Entry

COMPARISONS = [
    Comparison("Showing help", [Entry("headwater --help", "command", {"show_help": True})]),
    Comparison("A tiny input", [Entry("headwater ingest", "command")], taxi, 100),
]
