"""Runs the engine into the Examples artifact that TFX hands out."""

from typing import Any

from tfx import types
from tfx.dsl.components.base import base_executor
from tfx.dsl.io import fileio
from tfx.types import artifact_utils

from headwater.components.arguments import ingest_config
from headwater.components.driver import DATASET_ID
from headwater.errors import DataError
from headwater.resolve import resolve
from headwater.run import write_into


class Executor(base_executor.BaseExecutor):
    """Needs nothing from the driver, because Kubeflow and Vertex never run one."""

    def Do(
        self,
        input_dict: dict[str, list[types.Artifact]],
        output_dict: dict[str, list[types.Artifact]],
        exec_properties: dict[str, Any],
    ) -> None:
        job = resolve(ingest_config(exec_properties))
        expected = exec_properties.get(DATASET_ID)
        if expected and expected != job.id:
            # Going on would file the new data under the old data's cache key.
            raise DataError(
                f"The inputs under {job.config.input} changed while the step was starting "
                f"(dataset {expected} became {job.id}). Run the pipeline again."
            )
        examples = artifact_utils.get_single_instance(output_dict["examples"])
        try:
            dataset = write_into(job, examples.uri)
        except Exception:
            # A failed run removes its folder. TFX then does too, and if it is gone reports that instead.
            fileio.makedirs(examples.uri)
            raise

        # In place: Kubeflow's entry point ignores what an executor returns.
        examples.split_names = artifact_utils.encode_split_names(list(dataset.rows))
        examples.set_string_custom_property("payload_format", "FORMAT_TF_EXAMPLE")
        examples.set_string_custom_property("file_format", "tfrecords_gzip")
        examples.set_string_custom_property("input_fingerprint", dataset.id)
        examples.set_string_custom_property(DATASET_ID, dataset.id)
        for name, number in (("span", dataset.span), ("version", dataset.version)):
            if number is not None:
                # Some of TFX's resolvers read the typed property and some the custom one.
                setattr(examples, name, number)
                examples.set_int_custom_property(name, number)
