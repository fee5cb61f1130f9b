"""A Python that only imports the libraries which every ingest needs."""

import sys
from pathlib import Path

from benchmarks.worker import run_program

PACKAGES = ("numba", "pyarrow", "pydantic")


def run(source: Path, output: Path) -> int:
    program = "import click, numba, os, pyarrow; from pydantic import BaseModel; os._exit(0)"
    return run_program(sys.executable, "-c", program)
