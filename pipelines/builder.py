"""Wires ExampleGen, statistics, schema, validation and lineage into a TFX pipeline."""

from ml_metadata.proto import metadata_store_pb2
from tfx.components import ExampleValidator, SchemaGen, StatisticsGen
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline

from headwater.components import CsvExampleGen, FileExampleGen, LineageLogger, ParquetExampleGen
from headwater.pipelines.config import PipelineConfig

_EXAMPLE_GENS: dict[str | None, type[FileExampleGen]] = {
    component.FORMAT: component for component in (CsvExampleGen, ParquetExampleGen)
}


def build_pipeline(
    config: PipelineConfig, metadata: metadata_store_pb2.ConnectionConfig | None = None
) -> Pipeline:
    """Returns the pipeline. `metadata` names another ML Metadata store than the config's SQLite file."""
    options = config.ingest.model_dump(mode="json", exclude_defaults=True, exclude={"input"})
    example_gen = _EXAMPLE_GENS.get(config.ingest.format, FileExampleGen)(config.ingest.input, **options)
    examples = example_gen.outputs["examples"]

    statistics_gen = StatisticsGen(examples=examples).with_beam_pipeline_args(config.beam_pipeline_args)
    statistics = statistics_gen.outputs["statistics"]
    # A schema inferred from every split would accept every split, and leave nothing to validate.
    splits = config.ingest.split_names
    reference = "train" if "train" in splits else splits[0]
    schema_gen = SchemaGen(statistics=statistics, exclude_splits=[s for s in splits if s != reference])
    schema = schema_gen.outputs["schema"]
    validator = ExampleValidator(statistics=statistics, schema=schema)
    lineage = LineageLogger(examples, schema=schema, anomalies=validator.outputs["anomalies"])

    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=str(config.root.absolute()),
        components=[example_gen, statistics_gen, schema_gen, validator, lineage],
        enable_cache=config.cache,
        metadata_connection_config=metadata or sqlite_metadata_connection_config(str(config.metadata_path)),
    )
