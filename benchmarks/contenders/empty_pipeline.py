"""A Beam pipeline that only starts its workers."""

from collections.abc import Sequence
from pathlib import Path

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

PACKAGES = ("apache-beam",)


def run(source: Path, output: Path, beam_args: Sequence[str]) -> None:
    with beam.Pipeline(options=PipelineOptions(list(beam_args))) as pipeline:
        _ = pipeline | beam.Create([0, 1]) | beam.Map(abs)
