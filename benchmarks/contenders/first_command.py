"""The `headwater` command with no kernel in its cache."""

from pathlib import Path

from benchmarks.worker import HEADWATER, run_program

PACKAGES = ("numba",)


def run(source: Path, output: Path) -> int:
    return run_program("env", f"NUMBA_CACHE_DIR={output}-kernels", HEADWATER, "ingest", source, output)
