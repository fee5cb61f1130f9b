"""TFX's StatisticsGen on the Headwater engine."""

import json
from typing import Any

import tensorflow_data_validation as tfdv
from tfx.components.statistics_gen import component as stock_component
from tfx.components.statistics_gen import executor as stock_executor
from tfx.dsl.components.base import executor_spec
from tfx.types import artifact_utils

from headwater import storage
from headwater.components.example_statistics import publish, statistics_of
from headwater.components.job import Artifacts
from headwater.components.privacy import keep_private
from headwater.components.stats_options import engine_options, why_only_tfdv
from headwater.components.stock_executor import StandInExecutor
from headwater.components.stored_examples import StoredExamples, read_schema
from headwater.errors import UsageError


class Executor(StandInExecutor):
    NAME, STOCK = "StatisticsGen", stock_executor.Executor

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        keep_private(input_dict.get("examples", ()), output_dict)
        examples = StoredExamples(artifact_utils.get_single_instance(input_dict["examples"]))
        options = _options(input_dict, exec_properties)
        if reason := examples.why_unreadable() or why_only_tfdv(options) or _why_not(exec_properties):
            self.run_stock(reason, input_dict, output_dict, exec_properties)
            return
        excluded = json.loads(exec_properties.get("exclude_splits") or "[]") or ()
        if not (splits := [it for it in examples.splits if it not in excluded]):
            raise UsageError(f"exclude_splits leaves no split of {examples.uri}.")
        output = artifact_utils.get_single_instance(output_dict["statistics"])
        scratch = storage.join(storage.normalize(output.uri), ".work")
        by_split = {
            it: statistics_of([(examples, it)], engine_options(options), self.beam_args, scratch)
            for it in splits
        }
        publish(output, by_split, examples.span)


def _options(inputs: Artifacts, properties: dict[str, Any]) -> tfdv.StatsOptions:
    text = properties.get("stats_options_json")
    options = tfdv.StatsOptions.from_json(text) if text else tfdv.StatsOptions()
    if inputs.get("schema"):
        if options.schema:
            raise UsageError("StatisticsGen has a schema as an input and another in stats_options. Give one.")
        options.schema = read_schema(inputs["schema"])
    return options


def _why_not(properties: dict[str, Any]) -> str | None:
    """Stock's executor knows two properties that its constructor does not set."""
    names = ("sample_rate_by_split", "sharded_stats_output")
    return next((f"{it} is set" for it in names if properties.get(it) not in (None, False, "", "null")), None)


class StatisticsGen(stock_component.StatisticsGen):
    """Takes the arguments of TFX's StatisticsGen, and has its output.

    A Headwater dataset's stored statistics are published without reading a record. Other Examples take one
    pass.

    Args:
        examples: Any Examples artifact.
        schema: A schema, whose categorical integers are then ranked as text is.
        stats_options: TFDV's options. For any but `schema`, `feature_allowlist`, `weight_feature` and a
            `slicing_config` by feature values, TFX's own executor runs.
        exclude_splits: The splits to leave out.

    Raises:
        ValueError: If `stats_options` holds functions or generators, which TFX cannot store.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
