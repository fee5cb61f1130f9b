"""Resolves the inputs before TFX looks in its cache, so that the dataset id is part of the key."""

from typing import Any

from tfx.dsl.components.base import base_driver
from tfx.orchestration import data_types_utils
from tfx.orchestration.portable import base_driver as portable_driver
from tfx.proto.orchestration import driver_output_pb2

from headwater.components.arguments import ingest_config
from headwater.resolve import resolve

DATASET_ID = "dataset_id"


class Driver(base_driver.BaseDriver, portable_driver.BaseDriver):
    """Serves both of TFX's driver interfaces."""

    def __init__(self, metadata_handle: Any) -> None:
        base_driver.BaseDriver.__init__(self, metadata_handle)
        portable_driver.BaseDriver.__init__(self, metadata_handle)

    def resolve_exec_properties(
        self, exec_properties: dict[str, Any], pipeline_info: Any, component_info: Any
    ) -> dict[str, Any]:
        """Called by InteractiveContext."""
        return {**exec_properties, **_resolved(exec_properties)}

    def run(self, execution_info: Any) -> Any:
        """Called by LocalDagRunner and BeamDagRunner."""
        output = driver_output_pb2.DriverOutput()
        for name, value in _resolved(execution_info.exec_properties).items():
            data_types_utils.set_metadata_value(output.exec_properties[name], value)
        return output


def _resolved(properties: dict[str, Any]) -> dict[str, str | int]:
    job = resolve(ingest_config(properties))
    resolved: dict[str, str | int] = {DATASET_ID: job.id, "span": job.span}
    if job.version is not None:
        resolved["version"] = job.version
    return resolved
