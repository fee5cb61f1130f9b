"""Two Beam worker processes against the threads, and against stock TFX on the same runner."""

from benchmarks.datasets import taxi
from benchmarks.harness import Comparison, Entry

RUNNER = {
    "beam_args": ["--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
}

ENTRIES = [
    Entry("Headwater on two Beam processes", "function", {"statistics": False, **RUNNER}),
    Entry("Headwater on threads", "function", {"statistics": False}, peer=True),
    Entry("Stock TFX on two Beam processes", "stock", RUNNER, peer=True, max_rows=200_000),
]

COMPARISONS = [Comparison("Taxi trips on Beam", ENTRIES, taxi, 10_000_000)]
