"""Records in ML Metadata that a person accepts a stopped span."""

from ml_metadata.proto import metadata_store_pb2 as pb
from tfx.orchestration.metadata import Metadata, sqlite_metadata_connection_config

from headwater.components.validation import ACCEPTED_BY, AcceptedSpan, SpanVerdict
from headwater.errors import UsageError
from headwater.pipelines.config import PipelineConfig


def accept_span(config: PipelineConfig, span: int | None = None) -> int:
    """Makes `span`, or else the span validated last, a baseline as it was last seen. Returns its number."""
    with Metadata(sqlite_metadata_connection_config(str(config.metadata_path))) as connection:
        store = connection.store
        context = store.get_context_by_type_and_name("pipeline", config.name)
        artifacts = store.get_artifacts_by_context(context.id) if context else []
        verdicts = {
            it.id: it
            for it in artifacts
            if it.type == SpanVerdict.TYPE_NAME
            and it.state == pb.Artifact.LIVE
            and span in (None, it.custom_properties["span"].int_value)
        }
        if not verdicts:
            which = "a span" if span is None else f"span {span}"
            raise UsageError(f"The pipeline {config.name} has not validated {which}. Run it first.")
        # By event, since a cached run puts out an old artifact again.
        events = [it for it in store.get_events_by_artifact_ids(list(verdicts)) if it.type == pb.Event.OUTPUT]
        verdict = verdicts[max(events, key=lambda it: it.execution_id).artifact_id]
        span = int(verdict.custom_properties["span"].int_value)
        if verdict.custom_properties[ACCEPTED_BY].string_value:
            raise UsageError(f"Span {span} was not stopped in its last run. Name a stopped span with --span.")

        accepted = pb.Artifact(
            type_id=store.put_artifact_type(AcceptedSpan().artifact_type, can_omit_fields=True),
            uri=verdict.uri,
            state=pb.Artifact.LIVE,
            custom_properties={**verdict.custom_properties, ACCEPTED_BY: pb.Value(string_value="user")},
        )
        execution = pb.Execution(
            type_id=store.put_execution_type(pb.ExecutionType(name="headwater.Accept")),
            last_known_state=pb.Execution.COMPLETE,
        )
        links = [
            (artifact, pb.Event(type=kind, path={"steps": [{"key": key}, {"index": 0}]}))
            for artifact, kind, key in (
                (verdict, pb.Event.INPUT, "verdict"),
                (accepted, pb.Event.OUTPUT, "accepted"),
            )
        ]
        store.put_execution(execution, links, [context])
    return span
