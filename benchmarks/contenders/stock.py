"""TFX's own CsvExampleGen in a one-step pipeline."""

from collections.abc import Sequence
from pathlib import Path

from tfx.components import CsvExampleGen

from benchmarks.contenders._pipeline import run_alone

PACKAGES = ("tfx",)


def run(source: Path, output: Path, beam_args: Sequence[str] = ("--runner=FnApiRunner",)) -> None:
    # Beam's default runner would first try to download Prism.
    run_alone(CsvExampleGen(input_base=str(source)).with_beam_pipeline_args(list(beam_args)), output)
