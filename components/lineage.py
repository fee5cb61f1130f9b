"""Records in ML Metadata which inputs a dataset was made from."""

import json
from dataclasses import asdict
from typing import Any, ClassVar

from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

import headwater
from headwater import storage
from headwater.components.anomalies import read_anomalies
from headwater.components.job import Artifacts
from headwater.components.privacy import keep_private
from headwater.dataset import tags_and_pins
from headwater.storage import documents
from headwater.tools.inspection.lineage_records import RECORD_NAME
from headwater.tools.reporting import render

# Of each list among the properties; the file holds them whole. MySQL's text has room for 64 KB, and Vertex
# takes 200 KB for all of an artifact's properties.
MAX_PROPERTY_BYTES = 48_000


class DatasetLineage(types.Artifact):
    """A dataset's id and inputs. `inputs`, `queries` and `rows` hold JSON.

    All properties are custom ones, since Vertex takes no typed property on a type that is not TFX's.
    """

    TYPE_NAME = "headwater.DatasetLineage"


class LineageLoggerSpec(types.ComponentSpec):
    PARAMETERS: ClassVar = {"samples": ExecutionParameter(type=int)}
    INPUTS: ClassVar = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "schema": ChannelParameter(type=standard_artifacts.Schema, optional=True),
        "anomalies": ChannelParameter(type=standard_artifacts.ExampleAnomalies, optional=True),
        "model": ChannelParameter(type=standard_artifacts.Model, optional=True),
    }
    OUTPUTS: ClassVar = {"lineage": ChannelParameter(type=DatasetLineage)}


class Executor(base_executor.BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        keep_private(input_dict.get("examples", ()), output_dict)
        dataset = headwater.open(artifact_utils.get_single_uri(input_dict["examples"]))
        inputs = list(map(asdict, dataset.manifest.inputs))
        queries = [it.model_dump(mode="json") for it in dataset.manifest.queries]
        facts = {
            "dataset_id": dataset.id,
            "dataset_uri": dataset.uri,
            "span": dataset.span,
            "version": dataset.version,
            "input_count": len(inputs),
            "input_bytes": sum(item.size for item in dataset.manifest.inputs),
        }
        lineage = artifact_utils.get_single_instance(output_dict["lineage"])
        folder = storage.normalize(lineage.uri)
        models = [storage.normalize(model.uri) for model in input_dict.get("model", [])]
        for uri in models:
            tags_and_pins.add_if_writable(dataset.uri, tags_and_pins.Mark("model", uri))
        sources = {"rows": dataset.rows, "inputs": inputs, "queries": queries}
        documents.write(storage.join(folder, RECORD_NAME), {**facts, **sources, "models": models})
        samples = bool(exec_properties.get("samples"))
        anomalies = [
            it
            for each in input_dict.get("anomalies", [])
            for it in read_anomalies(each.uri, dataset.rows, values=samples)
        ]
        page = render(dataset, anomalies=anomalies, models=models, samples=samples)
        storage.write(storage.join(folder, "report.html"), page.encode())

        for name, value in facts.items():
            if isinstance(value, str):
                lineage.set_string_custom_property(name, value)
            elif value is not None:
                lineage.set_int_custom_property(name, value)
        for model in input_dict.get("model", []):
            lineage.set_string_custom_property("model_uri", model.uri)
        lineage.set_string_custom_property("rows", json.dumps(dataset.rows))
        lineage.set_string_custom_property("queries", _first_that_fit(queries))
        lineage.set_string_custom_property("inputs", _first_that_fit(inputs))


def _first_that_fit(items: list[dict[str, Any]]) -> str:
    """A JSON list, in ASCII."""
    texts, size = [], 0
    for text in map(json.dumps, items):
        if (size := size + len(text) + 2) > MAX_PROPERTY_BYTES:
            break
        texts.append(text)
    return f"[{', '.join(texts)}]"


class LineageLogger(base_component.BaseComponent):
    """Publishes a `DatasetLineage` artifact, on the channel `lineage`, that holds the report too.

    Args:
        examples: The output of a Headwater ExampleGen.
        schema: A schema to link to the record in ML Metadata's graph.
        anomalies: A validation result to link likewise.
        model: A model trained on the examples. The custom property `model_uri` names it too,
            and gc spares the dataset from then on.
        samples: Whether the report shows sample rows and other values of cells.
    """

    SPEC_CLASS = LineageLoggerSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(Executor)

    def __init__(
        self,
        examples: types.BaseChannel,
        schema: types.BaseChannel | None = None,
        anomalies: types.BaseChannel | None = None,
        model: types.BaseChannel | None = None,
        samples: bool = False,
    ) -> None:
        lineage = types.Channel(type=DatasetLineage)
        super().__init__(
            spec=LineageLoggerSpec(
                examples=examples,
                schema=schema,
                anomalies=anomalies,
                model=model,
                samples=int(samples),
                lineage=lineage,
            )
        )
