"""TFX's own CsvExampleGen, then its StatisticsGen."""

from pathlib import Path

from tfx import v1 as tfx

PACKAGES = ("tfx", "tensorflow-data-validation")


def run(source: Path, output: Path) -> None:
    example_gen = tfx.components.CsvExampleGen(input_base=str(source))
    pipeline = tfx.dsl.Pipeline(
        "benchmark",
        str(output),
        tfx.orchestration.metadata.sqlite_metadata_connection_config(str(output / "metadata.sqlite")),
        [example_gen, tfx.components.StatisticsGen(example_gen.outputs["examples"])],
        beam_pipeline_args=["--runner=FnApiRunner"],  # The default would first try to download Prism.
    )
    tfx.orchestration.LocalDagRunner().run(pipeline)
