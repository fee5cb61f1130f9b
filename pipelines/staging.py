"""Runs TFX's own steps on local copies of their artifacts, since TensorFlow cannot open s3://."""

import copy
from tempfile import TemporaryDirectory
from typing import Any

from tfx.components.example_validator.executor import Executor as ValidatorExecutor
from tfx.components.schema_gen.executor import Executor as SchemaExecutor
from tfx.components.statistics_gen.executor import Executor as StatisticsExecutor
from tfx.dsl.components.base import base_executor, executor_spec

from headwater.components.filesystem import copy_folder


class _Staged(base_executor.BaseExecutor):
    def Do(self, input_dict: dict[str, Any], output_dict: dict[str, Any], exec_properties: Any) -> Any:
        inputs = copy.deepcopy(input_dict)
        outputs = [(it, it.uri) for artifacts in output_dict.values() for it in artifacts]
        with TemporaryDirectory(prefix="headwater-") as folder:
            for number, artifact in enumerate(it for artifacts in inputs.values() for it in artifacts):
                remote, artifact.uri = artifact.uri, f"{folder}/input-{number}"
                copy_folder(remote, artifact.uri)
            try:
                for number, (artifact, _) in enumerate(outputs):
                    artifact.uri = f"{folder}/output-{number}"
                result = super().Do(inputs, output_dict, exec_properties)
                for artifact, remote in outputs:
                    copy_folder(artifact.uri, remote)
            finally:
                for artifact, remote in outputs:
                    artifact.uri = remote
        if result is not None:
            # The runner then publishes the artifacts above, with their own URIs.
            result.ClearField("output_artifacts")
        return result


class StagedStatistics(_Staged, StatisticsExecutor):
    pass


class StagedSchema(_Staged, SchemaExecutor):
    pass


class StagedValidator(_Staged, ValidatorExecutor):
    pass


def stage(statistics_gen: Any, schema_gen: Any, validator: Any) -> None:
    statistics_gen.executor_spec = executor_spec.BeamExecutorSpec(StagedStatistics)
    schema_gen.executor_spec = executor_spec.ExecutorClassSpec(StagedSchema)
    validator.executor_spec = executor_spec.ExecutorClassSpec(StagedValidator)
