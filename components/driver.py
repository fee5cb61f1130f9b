"""Drivers run before TFX looks in its cache, and add to the key what TFX cannot see."""

import uuid
from typing import Any

from ml_metadata.proto import metadata_store_pb2
from tfx.dsl.components.base import base_driver
from tfx.orchestration import data_types_utils
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2

from headwater import storage
from headwater._util.resources import rare_collections
from headwater.components import handover
from headwater.components.arguments import ingest_config
from headwater.components.job import DATASET_ID, HISTORY_ENTRY, Inputs, history_of, with_inherited_types
from headwater.engine.resolve.inputs import resolve
from headwater.engine.run.launch import note_cached
from headwater.errors import HeadwaterError

Key = dict[str, str | int]


class KeyDriver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Serves both of TFX's driver interfaces."""

    def __init__(self, metadata_handle: Any) -> None:
        base_driver.BaseDriver.__init__(self, metadata_handle)
        portable_driver.BaseDriver.__init__(self, metadata_handle)

    @staticmethod
    def cache_key(properties: dict[str, Any], inputs: Inputs, pipeline_root: str) -> Key:
        """The execution properties to add or replace."""
        raise NotImplementedError

    def pre_execution(
        self,
        input_dict: Any,
        output_dict: Any,
        exec_properties: dict[str, Any],
        driver_args: Any,
        pipeline_info: Any,
        component_info: Any,
    ) -> Any:
        """Called by InteractiveContext."""
        inputs = self.resolve_input_artifacts(input_dict, exec_properties, driver_args, pipeline_info)
        key = self.cache_key(exec_properties, inputs, pipeline_info.pipeline_root)
        decision = super().pre_execution(
            input_dict, output_dict, exec_properties | key, driver_args, pipeline_info, component_info
        )
        decision.exec_properties = key | exec_properties
        return decision

    def run(self, execution_info: Any) -> Any:
        """Called by LocalDagRunner and BeamDagRunner."""
        artifact = next(iter(execution_info.output_dict.values()))[0]
        root = artifact.uri.rsplit("/", 3)[0]  # Of ROOT/NODE/CHANNEL/EXECUTION.
        output = driver_output_pb2.DriverOutput()
        for name, value in self.cache_key(
            execution_info.exec_properties, execution_info.input_dict, root
        ).items():
            data_types_utils.set_metadata_value(output.exec_properties[name], value)
        return output


class Driver(KeyDriver):
    """Resolves an ExampleGen's inputs, so that the dataset's id is the key."""

    @staticmethod
    @rare_collections()
    def cache_key(properties: dict[str, Any], inputs: Inputs, pipeline_root: str) -> Key:
        config, history = ingest_config(properties), history_of(properties)
        source = offered[0] if (offered := handover.take(config.dump())) else resolve(config)
        job = with_inherited_types(source, inputs, history)
        key: Key = {"span": job.span}
        if job.version is not None:
            key["version"] = job.version
        if not job.is_id_final:
            # Only the rows tell whether a query's result or a Reader's output has changed.
            key["query_run"] = uuid.uuid4().hex
        else:
            key |= {DATASET_ID: job.id, "options": "{}"}  # The id stands in for them, but not for `workers`.
            note_cached(job, storage.normalize(pipeline_root))
            if history:
                key[HISTORY_ENTRY] = history.repeat_ingest(source, job.id) or uuid.uuid4().hex
        handover.offer(handover_key(properties | key, properties["options"]), source, job)
        return key

    def run(self, execution_info: Any) -> Any:
        wants_schema = "schema" in execution_info.pipeline_node.inputs.inputs
        if wants_schema and not execution_info.input_dict.get("schema"):
            self._refuse_after_failure(execution_info.pipeline_run_id)
        return super().run(execution_info)

    def _refuse_after_failure(self, run_id: str) -> None:
        """TFX goes on after a resolver fails, which would pass for a first run and drop the earlier types."""
        with self._metadata_handle as connection:
            run = connection.store.get_context_by_type_and_name("pipeline_run", run_id)
            states = {it.last_known_state for it in connection.store.get_executions_by_context(run.id)}
        if metadata_store_pb2.Execution.FAILED in states:
            raise HeadwaterError(
                "The schema input is empty because an earlier step failed. See TFX's log, then run again."
            )


def handover_key(properties: dict[str, Any], options: str) -> list[Any]:
    return [properties.get(DATASET_ID), properties.get("query_run"), properties["input_base"], options]
