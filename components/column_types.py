"""Publishes what a dataset passes on to the next, as an artifact."""

from typing import Any, ClassVar

from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter
from tfx.utils import io_utils

import headwater
from headwater import storage
from headwater.components.job import INHERITANCE_TAG, Artifacts
from headwater.engine.resolve.inheritance import legacy_of
from headwater.engine.resolve.tfmd import SCHEMA_FILE, kinds_by_type

_FEATURE_TYPES = {kind: number for number, kind in kinds_by_type().items()}


class ColumnTypesSpec(types.ComponentSpec):
    PARAMETERS: ClassVar[dict[str, Any]] = {}
    INPUTS: ClassVar = {"examples": ChannelParameter(type=standard_artifacts.Examples)}
    OUTPUTS: ClassVar = {"types": ChannelParameter(type=standard_artifacts.Schema)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        dataset = headwater.open(artifact_utils.get_single_uri(input_dict["examples"]))
        passes_on, schema = legacy_of(dataset.manifest).passed_on, schema_pb2.Schema()
        for name, kind in passes_on.kinds.items():
            schema.feature.add(name=name, type=_FEATURE_TYPES[kind])
        schema.annotation.tag.append(INHERITANCE_TAG)
        schema.annotation.comment.append(passes_on.model_dump_json())
        output = artifact_utils.get_single_instance(output_dict["types"])
        io_utils.write_pbtxt_file(storage.join(output.uri, SCHEMA_FILE), schema)
        output.set_string_custom_property("dataset_uri", dataset.uri)
        output.set_int_custom_property("span", dataset.span)


class ColumnTypes(base_component.BaseComponent):
    """Publishes the types that a dataset passes on, as a Schema artifact on the channel `types`.

    Unlike SchemaGen's schema, it covers every split and leaves out columns that never had a value.

    Args:
        examples: The output of a Headwater ExampleGen.
    """

    SPEC_CLASS = ColumnTypesSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(self, examples: types.BaseChannel) -> None:
        channel = types.Channel(type=standard_artifacts.Schema)
        super().__init__(spec=ColumnTypesSpec(examples=examples, types=channel))
