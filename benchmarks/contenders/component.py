"""One of Headwater's components in a one-step pipeline."""

from pathlib import Path
from typing import Any

from benchmarks.contenders._inputs import input_of
from benchmarks.contenders._pipeline import run_pipeline
from headwater import components

PACKAGES = ("tfx",)


def run(source: Path, output: Path, name: str = "CsvExampleGen", **options: Any) -> None:
    uri, own = input_of(source)
    component = getattr(components, "SqlExampleGen" if "query" in own else name)
    run_pipeline(output, component(uri, **options | own), beam_args=())
