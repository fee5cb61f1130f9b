"""Time and peak memory at ten times the rows, files and columns, within one budget."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

from benchmarks import shapes
from benchmarks.datasets import Data, taxi
from benchmarks.harness import Entry, measure
from benchmarks.report import markdown, markdown_line

MEMORY = "512MB"
_ROWS, _WIDE_ROWS, _COLUMNS, _FILES = 300_000, 30_000, 100, 2000
_HEADER = [
    "Ten times the",
    "Seconds, 1x",
    "Seconds, 10x",
    "Ratio",
    "CPU ratio",
    "Peak MB, 1x",
    "Peak MB, 10x",
]

Sized = tuple[Callable[[int], Data], int]


def _longer(dataset: Callable[[int], Data], rows: int) -> list[Sized]:
    return [(dataset, rows), (dataset, 10 * rows)]


CASES: list[tuple[str, list[Sized], Mapping[str, object]]] = [
    (f"Rows, from {_ROWS:,}", _longer(taxi, _ROWS), {}),
    (f"Files, from {_FILES:,}", _longer(shapes.tiny_files, _FILES * shapes.ROWS_PER_TINY_FILE), {}),
    (
        f"Columns, from {_COLUMNS}",
        [(partial(shapes.wide_csv, columns=it), _WIDE_ROWS) for it in (_COLUMNS, 10 * _COLUMNS)],
        {},
    ),
    ("Rows, all the same", _longer(shapes.same_rows, _ROWS), {"allow_empty": True}),
    ("Rows, 95% with one split key", _longer(shapes.skewed_key, _ROWS), {"split_by": ["user"]}),
]


def lines(repeat: int, max_rows: int, only: Sequence[str]) -> Iterator[str]:
    yield markdown(f"Scaling with a budget of {MEMORY}", _HEADER, []).rstrip()
    for name, sizes, options in CASES:
        if only and not any(word.lower() in name.lower() for word in only):
            continue
        entry = Entry(name, "function", {"statistics": False, "memory": MEMORY, **options})
        shrink = min(1, max_rows / sizes[1][1])
        one, ten = (measure(entry, dataset, max(1, int(rows * shrink)), repeat) for dataset, rows in sizes)
        times = (one.seconds, ten.seconds, ten.seconds / one.seconds, ten.cpu_seconds / one.cpu_seconds)
        peaks = (f"{it.peak_bytes / 1e6:,.0f}" for it in (one, ten))
        yield markdown_line([name, *(f"{it:.2f}" for it in times), *peaks])
    yield ""
