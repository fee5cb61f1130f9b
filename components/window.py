"""The step that turns an accepted span into the window that ends with it."""

import json
from itertools import groupby
from typing import Any, ClassVar

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.dsl.components.base import base_beam_component, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter

import headwater
from headwater import storage
from headwater._util.digests import digest
from headwater._util.resources import rare_collections
from headwater.components.arguments import RUN_SPAN, ingest_config
from headwater.components.base_example_gen import ExampleGen, FileBasedExampleGenSpec
from headwater.components.compat import UncachedOnClusters
from headwater.components.driver import Key, KeyDriver
from headwater.components.executor import Executor
from headwater.components.history import SpanHistory
from headwater.components.job import HISTORY, Artifacts, Inputs, digest_of, history_of
from headwater.components.validation import SpanValidator, SpanValidatorSpec, judge
from headwater.dataset import Dataset
from headwater.dataset.manifest import segment_statistics_path
from headwater.engine.resolve.inputs import resolve
from headwater.engine.resolve.job import Job
from headwater.engine.resolve.tfmd import SCHEMA_FILE
from headwater.engine.segments.stored import read_statistics
from headwater.engine.statistics.protos import to_proto
from headwater.engine.statistics.summary import SplitSummary
from headwater.errors import DataError


class SpanWindowSpec(types.ComponentSpec):
    PARAMETERS: ClassVar = FileBasedExampleGenSpec.PARAMETERS | SpanValidatorSpec.PARAMETERS
    INPUTS: ClassVar = {
        "newest": ChannelParameter(type=standard_artifacts.Examples),
        "accepted_schema": ChannelParameter(type=standard_artifacts.Schema),
    }
    OUTPUTS: ClassVar = {
        "examples": ChannelParameter(type=standard_artifacts.Examples),
        "statistics": ChannelParameter(type=standard_artifacts.ExampleStatistics),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }


class WindowDriver(KeyDriver):
    @staticmethod
    @rare_collections()
    def cache_key(properties: dict[str, Any], inputs: Inputs, pipeline_root: str) -> Key:
        """An older span may have changed, or been stopped, which the step's inputs do not show."""
        span = artifact_utils.get_single_instance(list(inputs["newest"])).span
        job, history = resolve(ingest_config(properties | {RUN_SPAN: str(span)})), history_of(properties)
        return {"window_key": digest([job.id, history and list(filter(history.is_stopped, job.spans))])}


def _check_older(span: int, files: str, window: Dataset, ingested: Any, properties: dict[str, Any]) -> None:
    """Files are often rewritten, or come late, so a changed span stops nothing if it still passes."""
    history = SpanHistory.at(properties[HISTORY])
    if history.is_stopped(span):
        raise DataError(
            f"The window holds span {span}, which validation stopped. Mend it and run the pipeline with "
            f"--span {span}, or accept it with `headwater pipeline accept --span {span}`."
        )
    if not (verdict := history.last_verdict(span)) or verdict.files in ("", files):
        return
    splits = _statistics_of(span, window)
    if not splits or not judge(splits, verdict.as_baseline(), ingested, properties).accepted_by:
        why = ", and now has anomalies" if splits else ""
        raise DataError(
            f"The window holds span {span}, which has changed since it was validated{why}. "
            f"Run the pipeline with --span {span}, and then again."
        )


def _statistics_of(span: int, window: Dataset) -> dict[str, Any] | None:
    """By split. None in a long window, where a segment may hold several spans."""
    segment = next((it for it in window.manifest.segments if it.spans == [span]), None)
    uri = segment and storage.join(window.uri, segment_statistics_path(segment.id))
    if (
        not uri
        or not (entry := storage.store_for(uri).stat(uri))
        or not (summaries := read_statistics(entry))
    ):
        return None
    kinds = {it.name: it.kind for it in window.manifest.features}
    return {it: to_proto(kinds, summaries.get(at, SplitSummary())) for at, it in enumerate(window.rows)}


class WindowExecutor(Executor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        from headwater.components.checks import schema_for

        newest = headwater.open(artifact_utils.get_single_instance(input_dict["newest"]).uri)
        job, window = self.ingest({}, output_dict, exec_properties | {RUN_SPAN: str(newest.span)})
        assert isinstance(job, Job)
        files = dict.fromkeys(job.spans, digest_of([]))  # A table's `where` may skip all of a span's files.
        files |= {
            span: digest_of(it) for span, it in groupby(sorted(job.files, key=job.span_of), job.span_of)
        }
        if files[newest.span] != digest_of(newest.manifest.inputs):
            raise DataError(f"Span {newest.span} changed after it was validated. Run the pipeline again.")
        for span in job.spans[:-1]:
            _check_older(span, files[span], window, output_dict["statistics"][0], exec_properties)
        # Older spans may lack a column that the newest has.
        accepted = storage.normalize(artifact_utils.get_single_instance(input_dict["accepted_schema"]).uri)
        schema = text_format.Parse(
            storage.read_whole(storage.join(accepted, SCHEMA_FILE)) or b"", schema_pb2.Schema()
        )
        schema = schema_for({it: window.statistics(it) for it in window.rows}, schema)
        folder = storage.normalize(artifact_utils.get_single_instance(output_dict["schema"]).uri)
        storage.write(storage.join(folder, SCHEMA_FILE), text_format.MessageToBytes(schema))


class SpanWindow(UncachedOnClusters, base_beam_component.BaseBeamComponent):
    """Reads `window` spans as `daily` reads one, ending with that one. `schema` is the accepted span's."""

    SPEC_CLASS = SpanWindowSpec
    EXECUTOR_SPEC = executor_spec.BeamExecutorSpec(WindowExecutor)
    DRIVER_CLASS = WindowDriver

    def __init__(
        self, daily: ExampleGen, validator: SpanValidator, schema: types.BaseChannel, window: int | str
    ) -> None:
        given = daily.exec_properties | validator.exec_properties
        properties = {name: it for name, it in given.items() if name in SpanWindowSpec.PARAMETERS}
        options = json.loads(properties["options"]) | {"window": window}
        outputs = {name: types.Channel(type=it.type) for name, it in SpanWindowSpec.OUTPUTS.items()}
        inputs = {"newest": daily.outputs["examples"], "accepted_schema": schema}
        super().__init__(
            spec=SpanWindowSpec(**properties | {"options": json.dumps(options)}, **inputs, **outputs)
        )
