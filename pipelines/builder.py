"""Wires ExampleGen, statistics, schema, validation and lineage into a TFX pipeline."""

import json

from ml_metadata.proto import metadata_store_pb2
from tfx.components import ExampleValidator, SchemaGen, StatisticsGen
from tfx.dsl.components.common.resolver import Resolver
from tfx.dsl.input_resolution.strategies.latest_artifact_strategy import LatestArtifactStrategy
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.types import BaseChannel, Channel, standard_artifacts

from headwater.components import (
    AvroExampleGen,
    BigQueryExampleGen,
    ColumnTypes,
    CsvExampleGen,
    EarlierSpanStrategy,
    FileBasedExampleGen,
    ImageExampleGen,
    ImportExampleGen,
    JsonExampleGen,
    LineageLogger,
    ParquetExampleGen,
    PrestoExampleGen,
    filesystem,
)
from headwater.components.example_gen import ExampleGen
from headwater.config import IngestConfig
from headwater.listing import is_spanned
from headwater.pipelines.config import PipelineConfig
from headwater.pipelines.staging import stage

_EXAMPLE_GENS: dict[str | None, type[FileBasedExampleGen]] = {
    component.FORMAT: component
    for component in (
        AvroExampleGen,
        CsvExampleGen,
        ImageExampleGen,
        ImportExampleGen,
        JsonExampleGen,
        ParquetExampleGen,
    )
}


def build_pipeline(
    config: PipelineConfig,
    metadata: metadata_store_pb2.ConnectionConfig | None = None,
    *,
    for_vertex: bool = False,
) -> Pipeline:
    """Returns the pipeline. `metadata` names another ML Metadata store than the config's SQLite file.

    Vertex runs no resolver of ours, so `for_vertex` inherits types from the latest schema instead.
    """
    ingest = config.ingest
    has_spans = ingest.span is not None if ingest.service else is_spanned(ingest)
    resolvers = [_earlier_types(config, for_vertex)] if ingest.inherit and has_spans else []
    example_gen = _example_gen(ingest, resolvers[0].outputs["types"] if resolvers else None)
    examples = example_gen.outputs["examples"]

    statistics_gen = StatisticsGen(examples=examples)
    statistics = statistics_gen.outputs["statistics"]
    # A schema inferred from every split would accept every split, and leave nothing to validate.
    splits = config.ingest.split_names
    reference = "train" if "train" in splits else splits[0]
    schema_gen = SchemaGen(statistics=statistics, exclude_splits=[s for s in splits if s != reference])
    schema = schema_gen.outputs["schema"]
    validator = ExampleValidator(statistics=statistics, schema=schema)
    lineage = LineageLogger(examples, schema=schema, anomalies=validator.outputs["anomalies"])
    # Beam arguments may send StatisticsGen to other machines, which read gs:// but not this one's disk.
    stock_reads_root = config.root_scheme == "gs" and (for_vertex or config.beam_pipeline_args)
    if config.root_scheme and not stock_reads_root:
        filesystem.register(config.root_scheme)
        stage(statistics_gen, schema_gen, validator)
    statistics_gen.with_beam_pipeline_args(config.beam_pipeline_args)

    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=config.root,
        components=[
            *resolvers,
            example_gen,
            ColumnTypes(examples),
            statistics_gen,
            schema_gen,
            validator,
            lineage,
        ],
        enable_cache=config.cache,
        metadata_connection_config=metadata or sqlite_metadata_connection_config(str(config.metadata_path)),
    )


def _example_gen(ingest: IngestConfig, schema: BaseChannel | None) -> ExampleGen:
    options = ingest.dump()
    if "schema" in options:
        options["schema_file"] = options.pop("schema")
    location = options.pop("input")
    if ingest.service == "bigquery":
        return BigQueryExampleGen(project=location.partition("://")[2], schema=schema, **options)
    if ingest.service:
        return PrestoExampleGen(location, schema=schema, **options)
    return _EXAMPLE_GENS.get(ingest.format, FileBasedExampleGen)(location, schema=schema, **options)


def _earlier_types(config: PipelineConfig, for_vertex: bool) -> Resolver:
    return Resolver(
        strategy_class=LatestArtifactStrategy if for_vertex else EarlierSpanStrategy,
        config={} if for_vertex else {"ingest": json.dumps(config.ingest.dump())},
        types=Channel(type=standard_artifacts.Schema),
    ).with_id("EarlierTypes")
