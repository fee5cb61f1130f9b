"""Runs the engine into the artifacts that TFX hands out."""

import json
import uuid
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from tfx.dsl.components.base import base_beam_executor, base_executor
from tfx.dsl.io import fileio
from tfx.types import artifact_utils

from headwater import storage
from headwater._util.resources import rare_collections
from headwater.components import handover
from headwater.components.arguments import RUN_OUTPUT, ingest_config
from headwater.components.connections import BIGQUERY, beam_project
from headwater.components.driver import handover_key
from headwater.components.example_statistics import publish
from headwater.components.job import (
    DATASET_ID,
    FILES,
    HISTORY_ENTRY,
    SOURCE_ID,
    SPAN_BY,
    SPLIT_BY,
    Artifacts,
    digest_of,
    history_of,
    schema_of,
    with_inherited_types,
)
from headwater.components.privacy import keep_private
from headwater.components.stock_formats import format_properties
from headwater.dataset import Dataset
from headwater.dataset.names import own_output_name
from headwater.engine.resolve.inputs import resolve
from headwater.engine.resolve.job import Request
from headwater.engine.resolve.listing import patterns_of
from headwater.engine.run.launch import write_into
from headwater.errors import DataError
from headwater.options.config import IngestConfig


def _resolve_for_beam(config: IngestConfig, beam_args: list[str], target: str) -> Request:
    """Its workers hash a large input, in a job that needs a folder which they share."""
    told = {"beam_args": beam_args, "output": storage.normalize(target).rpartition("/")[0]}
    job = resolve(config.model_copy(update=told))
    return replace(job, config=job.config.model_copy(update={it: getattr(config, it) for it in told}))


def _span_columns(config: IngestConfig) -> list[str]:
    """The features that name the span: a table's `span_column`, or from a folder such as `day={SPAN}`."""
    if config.span_column:
        columns = [config.span_column]
    else:
        patterns = [] if config.service else patterns_of(config).values()
        folders = (folder.partition("=") for it in patterns for folder in it.text.split("/")[:-1])
        columns = [unquote(key) for key, _, value in folders if "{" in value]
    return [config.rename.get(it, it) for it in columns]


class Executor(base_beam_executor.BaseBeamExecutor):
    """Needs nothing from the driver, because Kubeflow and Vertex never run one."""

    def __init__(self, context: Any = None) -> None:
        # Only a Beam executor is told Beam's arguments, but its constructor would package TFX for workers.
        base_executor.BaseExecutor.__init__(self, context)

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        self.ingest(input_dict, output_dict, exec_properties)

    @rare_collections()
    def ingest(
        self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]
    ) -> tuple[Request, Dataset]:
        examples = artifact_utils.get_single_instance(output_dict["examples"])
        source, job = self._jobs(self._with_options(exec_properties), input_dict, examples.uri)
        config, history = job.config, history_of(exec_properties)
        if output := exec_properties.get(RUN_OUTPUT):
            examples.uri = storage.join(storage.normalize(output), own_output_name(job.span))
        is_in_root = history and history.relative(examples.uri) != storage.normalize(examples.uri)
        try:
            dataset = write_into(job, examples.uri, history.root if history and is_in_root else None)
        except Exception:
            # A failed run removes its folder. TFX then does too, and if it is gone reports that instead.
            fileio.makedirs(examples.uri)
            raise

        keep_private([examples], output_dict)
        # In place: Kubeflow's entry point ignores what an executor returns.
        examples.split_names = artifact_utils.encode_split_names(list(dataset.rows))
        for name, value in format_properties("proto" if config.context_columns else config.payload).items():
            examples.set_string_custom_property(name, value)
        examples.set_string_custom_property("input_fingerprint", dataset.id)
        examples.set_string_custom_property(DATASET_ID, dataset.id)
        examples.set_string_custom_property(SOURCE_ID, dataset.id if job.config.service else source.id)
        if (schema := schema_of(source, input_dict)) is not None:
            examples.set_int_custom_property("schema_artifact_id", schema.id)
        for name, number in (("span", dataset.span), ("version", dataset.version)):
            if number is not None:
                # Some of TFX's resolvers read the typed property and some the custom one.
                setattr(examples, name, number)
                examples.set_int_custom_property(name, number)
        for statistics in output_dict.get("statistics", ()):
            publish(statistics, {it: dataset.statistics(it) for it in dataset.rows}, examples.span)
            if history:
                statistics.set_string_custom_property(FILES, digest_of(job.files))
            for name, columns in ((SPAN_BY, _span_columns(config)), (SPLIT_BY, config.split_by)):
                if columns:
                    statistics.set_string_custom_property(name, json.dumps(columns))
        if history:
            entry = exec_properties.get(HISTORY_ENTRY) or uuid.uuid4().hex
            history.record_ingest(source, dataset.manifest, entry)
        return job, dataset

    def _jobs(self, properties: dict[str, Any], inputs: Artifacts, target: str) -> tuple[Request, Request]:
        """The job before it inherits anything, and as it will run."""
        beam_args = list(getattr(self._context, "beam_pipeline_args", None) or [])
        handed = handover.take(handover_key(properties, properties["options"]))
        config = handed[0].config if handed else ingest_config(properties)
        if config.input == BIGQUERY:
            handed, config = None, ingest_config({**properties, "project": beam_project(beam_args)})
        if handed:
            source, job = handed
        else:
            source = _resolve_for_beam(config, beam_args, target) if beam_args else resolve(config)
            job = with_inherited_types(source, inputs, history_of(properties))
        if (expected := properties.get(DATASET_ID)) and expected != job.id:
            # Going on would file the new data under the old data's cache key.
            raise DataError(
                f"The inputs under {job.config.input} changed while the step was starting "
                f"(dataset {expected} became {job.id}). Run the pipeline again."
            )
        if beam_args:
            job = replace(job, config=job.config.model_copy(update={"beam_args": beam_args}))
        return source, job

    def _with_options(self, properties: dict[str, Any]) -> dict[str, Any]:
        """The driver takes the options out of the cache key, and the compiled node still has them."""
        node = self._context and self._context.pipeline_node
        if not node or "options" not in node.parameters.parameters:
            return properties
        return {**properties, "options": node.parameters.parameters["options"].field_value.string_value}
