"""Two Beam worker processes against the threads, and against stock TFX on the same runner."""

from collections.abc import Iterator, Sequence

from benchmarks import report
from benchmarks.datasets import scratch_folder, taxi
from benchmarks.harness import Entry, Result, measure, median_run, run_worker

RUNNER = {
    "beam_args": ["--runner=FnApiRunner", "--direct_running_mode=multi_processing", "--direct_num_workers=2"]
}
_ROWS = 10_000_000

_BEAM = Entry("Headwater on two Beam processes", "function", {"statistics": False, **RUNNER})
_THREADS = Entry("Headwater on threads", "function", {"statistics": False}, peer=True)
_EMPTY = Entry("Beam's empty pipeline", "empty_pipeline", RUNNER)
_STOCK = Entry("Stock TFX on two Beam processes", "stock", RUNNER, peer=True, max_rows=200_000)


def _round(rows: int) -> tuple[Result, Result, Result]:
    with scratch_folder() as scratch:
        return measure(_BEAM, taxi, rows, 1), measure(_THREADS, taxi, rows, 1), run_worker(_EMPTY, scratch)


def lines(repeat: int, max_rows: int, only: Sequence[str]) -> Iterator[str]:
    """The contenders take turns, so that a machine whose speed drifts favours none."""
    rows = min(_ROWS, max_rows)
    results = list(map(median_run, zip(*(_round(rows) for _ in range(repeat)), strict=True)))
    on_beam, threads, empty = results
    if not only or any(it.lower() in _STOCK.name.lower() for it in only):
        results.append(measure(_STOCK, taxi, rows, 1))
    yield report.table("Taxi trips on Beam", results)
    seconds = (on_beam.seconds - empty.seconds) / threads.seconds
    cpu = (on_beam.cpu_seconds - empty.cpu_seconds) / threads.cpu_seconds
    yield f"Less its empty pipeline, Beam takes {seconds:.2f} times as long as the threads."
    yield f"In CPU time it takes {cpu:.2f} times as much.\n"
