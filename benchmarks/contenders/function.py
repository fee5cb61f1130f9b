"""Headwater called from Python."""

from pathlib import Path
from typing import Any

import headwater

PACKAGES = ("pyarrow",)


def run(source: Path, output: Path, **options: Any) -> None:
    headwater.ingest(str(source), str(output), **options)
