"""The `headwater` command. Unlike the other contenders, its time includes starting Python and imports."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.contenders._inputs import input_of
from benchmarks.worker import HEADWATER, run_program

PACKAGES = ("pyarrow",)


def run(source: Path, output: Path, flags: Sequence[str] = (), show_help: bool = False) -> int:
    if show_help:
        return run_program(HEADWATER, "--help")
    uri, own = input_of(source)
    return run_program(
        HEADWATER, "ingest", uri, output, *(f"--{name}={it}" for name, it in own.items()), *flags
    )
