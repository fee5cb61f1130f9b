"""Headwater called from Python."""

from pathlib import Path
from typing import Any

import headwater
from benchmarks.contenders._inputs import input_of

PACKAGES = ("pyarrow",)


def run(source: Path, output: Path, **options: Any) -> None:
    uri, own = input_of(source)
    headwater.ingest(uri, str(output), **options | own)
