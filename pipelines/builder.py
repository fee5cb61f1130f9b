"""Wires ExampleGen, validation, lineage and training into a TFX pipeline."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.dsl.components.base.base_node import BaseNode
from tfx.orchestration.metadata import sqlite_metadata_connection_config
from tfx.orchestration.pipeline import Pipeline
from tfx.types import BaseChannel

from headwater.components import (
    AvroExampleGen,
    BigQueryExampleGen,
    CsvExampleGen,
    FileBasedExampleGen,
    ImageExampleGen,
    ImportExampleGen,
    JsonExampleGen,
    LineageLogger,
    ParquetExampleGen,
    PrestoExampleGen,
    SpanGate,
    SpanHistory,
    SpanValidator,
    SqlExampleGen,
    filesystem,
)
from headwater.components.base_example_gen import ExampleGen
from headwater.components.window import SpanWindow
from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.options.validation_rules import ValidationRules
from headwater.pipelines.config import PipelineConfig
from headwater.pipelines.training import training_steps
from headwater.pipelines.upgrade import upgraded_history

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


@dataclass(frozen=True)
class AcceptedData:
    """The channels that steps of your own can read.

    Attributes:
        examples: The dataset.
        statistics: Its statistics.
        schema: The accepted span's schema.
        model: The trained model, or None without training.
    """

    examples: BaseChannel
    statistics: BaseChannel
    schema: BaseChannel
    model: BaseChannel | None


Extension = Callable[[AcceptedData], Sequence[BaseNode]]


def build_pipeline(
    config: PipelineConfig,
    metadata: metadata_store_pb2.ConnectionConfig | None = None,
    *,
    extend: Extension | None = None,
) -> Pipeline:
    """Returns the TFX pipeline of a config, without running it.

    Args:
        config: The pipeline's config.
        metadata: Another ML Metadata store than the config's SQLite file.
        extend: A function that takes `AcceptedData` and returns further components. They run only on an
            accepted span.

    Raises:
        UsageError: The config asks for training under an s3:// root, or its module file is missing.
    """
    if config.training and config.root_scheme == "s3":
        raise UsageError("Trainer cannot open s3://. Use a local or gs:// root to train, or Kubeflow.")
    # Beam arguments may send steps to other machines, which read gs:// through TensorFlow.
    if config.root_scheme == "gs" and not config.beam_pipeline_args:
        filesystem.register("gs")
    connection = metadata or sqlite_metadata_connection_config(str(config.metadata_path))
    return Pipeline(
        pipeline_name=config.name,
        pipeline_root=config.store_root,
        components=steps_of(config, upgraded_history(config, metadata), extend),
        beam_pipeline_args=config.beam_pipeline_args,
        enable_cache=config.cache,
        metadata_connection_config=connection,
    )


def steps_of(
    config: PipelineConfig,
    history: SpanHistory,
    extend: Extension | None,
    *,
    on_cluster: bool = False,
    ingest_beam_args: Sequence[str] = (),
    trainer_job: dict[str, Any] | None = None,
) -> list[BaseNode]:
    """`ingest_beam_args` are for the ingest step alone, and `trainer_job` has Trainer start a Vertex job."""
    ingest = config.ingest
    example_gen = _example_gen(ingest, history)
    if beam_args := [*ingest.beam_args, *ingest_beam_args]:
        example_gen.with_beam_pipeline_args(beam_args)
    examples = example_gen.outputs["examples"]

    statistics = example_gen.outputs["statistics"]
    rules = ValidationRules.parse(config.validation.model_dump(exclude={"schema_file"}))
    validator = SpanValidator(statistics, history, rules, config.validation.schema_file)
    lineage = LineageLogger(examples, anomalies=validator.outputs["anomalies"], samples=config.report_samples)
    gate = SpanGate(validator.outputs["verdict"])
    gate.add_upstream_node(lineage)  # A closed gate ends the run.

    schema, model, gated = gate.outputs["schema"], None, []
    if config.training and config.training.window:
        gated.append(window := SpanWindow(example_gen, validator, schema, config.training.window))
        if beam_args:
            window.with_beam_pipeline_args(beam_args)
        examples, statistics, schema = (window.outputs[it] for it in ("examples", "statistics", "schema"))
    if config.training:
        gated += training_steps(config.training, examples, schema, package=on_cluster, job=trainer_job)
        model = gated[-1].outputs["model"]
        gated.append(
            LineageLogger(examples, schema=schema, model=model, samples=config.report_samples).with_id(
                "ModelLineage"
            )
        )
    if extend:
        gated += extend(AcceptedData(examples, statistics, schema, model))
    for step in gated:
        step.add_upstream_node(gate)
    return [example_gen, validator, lineage, gate, *gated]


def _example_gen(ingest: IngestConfig, history: SpanHistory) -> ExampleGen:
    options: dict[str, Any] = ingest.dump() | {"history": history}
    location = options.pop("input")
    if ingest.service == "bigquery":
        return BigQueryExampleGen(project=location.partition("://")[2], **options)
    if ingest.service in ("presto", "trino"):
        return PrestoExampleGen(location, **options)
    if ingest.service:
        return SqlExampleGen(location, **options)
    return _EXAMPLE_GENS.get(ingest.format, FileBasedExampleGen)(location, **options)
