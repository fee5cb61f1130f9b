"""The component, and the order of its executor's work."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from tfx.components.transform import component as stock_component
from tfx.components.transform import executor as stock_executor
from tfx.components.transform import executor_utils
from tfx.dsl.components.base import executor_spec
from tfx.dsl.io import fileio
from tfx.types import artifact_utils

from headwater import storage
from headwater._util.resources import rare_collections
from headwater.components.job import Artifacts
from headwater.components.privacy import keep_private
from headwater.components.staging import is_on_s3, staged
from headwater.components.stock_executor import StandInExecutor
from headwater.components.stored_examples import StoredExamples, read_schema
from headwater.components.transform.analysis import Analysis
from headwater.components.transform.graph import SavedGraph
from headwater.components.transform.materialize import materialize
from headwater.components.transform.raw_features import RawFeatures
from headwater.components.transform.statistics import Statistics
from headwater.components.transform.user_code import UserCode, user_code
from headwater.engine.run.options import names_a_runner
from headwater.errors import UsageError


class Executor(StandInExecutor):
    NAME, STOCK = "Transform", stock_executor.Executor

    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        keep_private(input_dict.get("examples", ()), output_dict)
        if not input_dict.get("examples"):
            raise UsageError("Transform was given no examples. Check the resolver that feeds it.")
        if names_a_runner(self.beam_args) and is_on_s3(output_dict["transform_graph"][0]):
            raise UsageError(
                "On a Beam runner, Transform's workers share its graph through TensorFlow, which cannot "
                "reach s3://. Give this step no runner, or keep the root on gs:// or a shared disk."
            )
        executor_utils.MatchNumberOfTransformedExamplesArtifacts(input_dict, output_dict)
        if reason := next(
            filter(None, (StoredExamples(it).why_unreadable() for it in input_dict["examples"])), None
        ):
            self.run_stock(reason, input_dict, output_dict, exec_properties)
            return
        schema = read_schema(input_dict["schema"])
        opened_by_tensorflow = [
            *output_dict["transform_graph"],
            *output_dict.get("updated_analyzer_cache", ()),
        ]
        try:
            with (
                rare_collections(),
                staged(input_dict.get("analyzer_cache", ()), opened_by_tensorflow),
                _scratch_in(output_dict) as scratch,
                user_code(exec_properties, schema, has_workers=bool(self.beam_args)) as code,
            ):
                self._run(input_dict, output_dict, exec_properties, schema, code, scratch)
        finally:
            # After a failure TFX removes each output's folder, and reports one that is gone instead.
            for artifact in chain(*output_dict.values()):
                fileio.makedirs(artifact.uri)

    def _run(
        self,
        inputs: Artifacts,
        outputs: Artifacts,
        properties: dict[str, Any],
        schema: Any,
        code: UserCode,
        scratch: str,
    ) -> None:
        examples = list(map(StoredExamples, inputs["examples"]))
        config = executor_utils.ResolveSplitsConfig(properties.get("splits_config"), inputs["examples"])
        analyzed = [(it, split) for it in examples for split in dict.fromkeys(config.analyze)]
        # Stock's default comes from a set, whose order changes from run to run.
        splits = (
            list(dict.fromkeys(config.transform)) if properties.get("splits_config") else examples[0].splits
        )
        files = [file for it in examples for split in splits for file in it.files(split)]
        beam_args = [*self.beam_args, *code.beam_args]
        folder = artifact_utils.get_single_uri(outputs["transform_graph"])

        analysis = Analysis(code.preprocessing_fn, schema, properties, beam_args)
        analysis.run(
            analyzed, folder, scratch, _uri(inputs, "analyzer_cache"), _uri(outputs, "updated_analyzer_cache")
        )
        targets, statistics = outputs.get("transformed_examples", []), None
        if not targets and properties.get("disable_statistics"):
            return
        graph = SavedGraph(folder, schema, analysis.graph_inputs())
        if not properties.get("disable_statistics"):
            statistics = Statistics(outputs, graph, code.update_options, beam_args, scratch)
            statistics.write_before(analyzed, RawFeatures(schema, {*analysis.inputs, *graph.inputs}))
        in_passing = statistics.in_passing if statistics else None
        for source, target in zip(examples, targets, strict=False):
            materialize(source, splits, graph, target, in_passing, bool(statistics), beam_args)
        if statistics:
            statistics.write_after(files, were_written=bool(targets))


@contextmanager
def _scratch_in(outputs: Artifacts) -> Iterator[str]:
    """Inside an output, which Beam's workers can reach."""
    folder = storage.join(
        storage.normalize(artifact_utils.get_single_uri(outputs["transform_graph"])), ".temp_path"
    )
    try:
        yield folder
    finally:
        storage.store_for(folder).remove_folder(folder)


def _uri(artifacts: Artifacts, key: str) -> str | None:
    """A resolver has no cache to give on the first run."""
    return artifact_utils.get_single_uri(artifacts[key]) if artifacts.get(key) else None


class Transform(stock_component.Transform):
    """Takes the arguments of TFX's Transform, and has its outputs.

    It runs on this machine's cores, or on Beam if the pipeline's arguments name a runner. The transformed
    examples are a Headwater dataset. For payloads other than Example, TFX's own executor runs.

    Args:
        examples: Any Examples artifact, or several from a resolver.
        schema: The schema that says how each feature becomes a tensor.
        module_file: A Python file that defines `preprocessing_fn`, and may define `stats_options_updater_fn`.
        preprocessing_fn: The function's import path, in place of `module_file`.
        splits_config: The splits to analyze and to transform. By default `train`, and all.
        analyzer_cache: An earlier run's `updated_analyzer_cache`. Its splits are not analyzed again.
        materialize: Whether to write the transformed examples.
        disable_analyzer_cache: Write no cache.
        force_tf_compat_v1: Trace and save the graph in TensorFlow 1's manner.
        custom_config: Passed to the functions that have a parameter of this name.
        disable_statistics: Leave out the statistics, schemas and anomalies from before and after.
        stats_options_updater_fn: The import path of a function that changes the options of the statistics.

    Raises:
        ValueError: If both or neither of `module_file` and `preprocessing_fn` are given.
    """

    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(Executor)
