"""Judges a span against the last accepted one, and holds back the steps after it unless it is accepted."""

import hashlib
import json
import uuid
from typing import Any, ClassVar, NamedTuple

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tensorflow_metadata.proto.v0.statistics_pb2 import DatasetFeatureStatisticsList
from tfx import types
from tfx.dsl.components.base import base_component, base_executor, executor_spec
from tfx.types import artifact_utils, standard_artifacts
from tfx.types.component_spec import ChannelParameter, ExecutionParameter

from headwater import storage
from headwater._util.digests import digest
from headwater.components.anomalies import read_anomalies
from headwater.components.compat import UncachedOnClusters
from headwater.components.driver import Key, KeyDriver
from headwater.components.history import Baseline, SpanHistory, Verdict
from headwater.components.job import FILES, HISTORY, HISTORY_ENTRY, SPAN_BY, SPLIT_BY, Artifacts, Inputs
from headwater.components.privacy import keep_private
from headwater.engine.resolve.tfmd import SCHEMA_FILE
from headwater.errors import DataError, UsageError
from headwater.options.validation_rules import SpanStoppedError, ValidationRules

# Why a span is accepted: "checks", "warn" or "user". Empty for a stopped one.
ACCEPTED_BY = "accepted_by"


class SpanVerdict(types.Artifact):
    """How a span fared. Its folder holds the schema and statistics that it would pass on."""

    TYPE_NAME = "headwater.SpanVerdict"


class AcceptedSpan(types.Artifact):
    """Says that a span passed the gate, and why."""

    TYPE_NAME = "headwater.AcceptedSpan"


def _read(folder: str, name: str) -> bytes:
    if (data := storage.read_whole(uri := storage.join(folder, name))) is None:
        raise DataError(f"{uri} is missing, and validation needs it.")
    return data


def _write(folder: str, name: str, data: bytes) -> None:
    storage.write(storage.join(folder, name), data)


def _statistics_files(folder: str, splits: list[str]) -> dict[str, bytes]:
    return {name: _read(folder, f"Split-{name}/FeatureStats.pb") for name in splits}


def _parsed(files: dict[str, bytes]) -> dict[str, Any]:
    return {name: DatasetFeatureStatisticsList.FromString(data) for name, data in files.items()}


def _judged(inputs: Inputs) -> tuple[Any, dict[str, bytes], str]:
    """The statistics, their files, and a fingerprint, so that an acceptance covers only what was seen."""
    statistics = artifact_utils.get_single_instance(list(inputs["statistics"]))
    files = _statistics_files(statistics.uri, json.loads(statistics.split_names))
    return statistics, files, hashlib.sha256(repr((statistics.span, files)).encode()).hexdigest()


def _verdict_key(
    statistics: Any, fingerprint: str, baseline: Baseline | None, properties: dict[str, Any]
) -> str:
    rules, files = [properties["rules"], properties.get("curated_schema")], _files_of(statistics)
    return digest([fingerprint, baseline and baseline.model_dump(), rules, files])


def _files_of(statistics: Any) -> str:
    return str(statistics.get_string_custom_property(FILES))


class Judgement(NamedTuple):
    found: dict[str, Any]  # Each split's Anomalies.
    schema: Any
    against: str  # Says which schema that is.
    accepted_by: str


def judge(
    splits: dict[str, Any], baseline: Baseline | None, ingested: Any, properties: dict[str, Any]
) -> Judgement:
    """`ingested` is the statistics artifact of any span, which names the columns that are meant to differ."""
    from headwater.components.checks import drop_empty_additions, find_anomalies, schema_for

    rules = ValidationRules.parse(json.loads(properties["rules"]))
    history = SpanHistory.at(properties[HISTORY])
    if curated := properties.get("curated_schema"):
        schema, against = text_format.Parse(curated, schema_pb2.Schema()), "the curated schema"
    elif baseline:
        schema = text_format.Parse(_read(history.absolute(baseline.folder), SCHEMA_FILE), schema_pb2.Schema())
        against = f"the schema of accepted span {baseline.span}"
        drop_empty_additions(splits, schema)
    else:
        schema, against = schema_for(splits), "its own schema, as no span was accepted before"
    before = _statistics_files(history.absolute(baseline.folder), baseline.splits) if baseline else {}
    span_by, split_by = (
        json.loads(ingested.get_string_custom_property(it) or "[]") for it in (SPAN_BY, SPLIT_BY)
    )
    rules = rules.model_copy(update={"exempt": [*rules.exempt, *span_by]})
    found = find_anomalies(splits, _parsed(before), schema, bool(curated), rules, split_by)
    is_clean = not any(
        it.anomaly_info or it.data_missing or it.HasField("dataset_anomaly_info") for it in found.values()
    )
    if not curated:
        schema = schema_for(splits, schema if is_clean else None)
    accepted_by = "checks" if is_clean else "warn" if rules.on_anomalies == "warn" else ""
    return Judgement(found, schema, against, "user" if baseline and baseline.is_itself else accepted_by)


class SpanValidatorSpec(types.ComponentSpec):
    PARAMETERS: ClassVar = {
        HISTORY: ExecutionParameter(type=str),
        "rules": ExecutionParameter(type=str),
        "curated_schema": ExecutionParameter(type=str, optional=True),
    }
    INPUTS: ClassVar = {"statistics": ChannelParameter(type=standard_artifacts.ExampleStatistics)}
    OUTPUTS: ClassVar = {
        "anomalies": ChannelParameter(type=standard_artifacts.ExampleAnomalies),
        "verdict": ChannelParameter(type=SpanVerdict),
    }


class ValidatorDriver(KeyDriver):
    """The entry stands for the baseline, which is no artifact of this run."""

    @staticmethod
    def cache_key(properties: dict[str, Any], inputs: Inputs, pipeline_root: str) -> Key:
        history = SpanHistory.at(properties[HISTORY])
        statistics, _, fingerprint = _judged(inputs)
        key = _verdict_key(
            statistics, fingerprint, history.baseline_for(statistics.span, fingerprint), properties
        )
        return {HISTORY_ENTRY: history.repeat_verdict(key) or uuid.uuid4().hex}


class ValidatorExecutor(base_executor.BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        keep_private(input_dict["statistics"], output_dict)
        history = SpanHistory.at(exec_properties[HISTORY])
        statistics, files, fingerprint = _judged(input_dict)
        baseline = history.baseline_for(statistics.span, fingerprint)
        found, schema, against, accepted_by = judge(_parsed(files), baseline, statistics, exec_properties)

        anomalies = artifact_utils.get_single_instance(output_dict["anomalies"])
        anomalies.split_names, anomalies.span = statistics.split_names, statistics.span
        for name, it in found.items():
            _write(anomalies.uri, f"Split-{name}/SchemaDiff.pb", it.SerializeToString())

        verdict = artifact_utils.get_single_instance(output_dict["verdict"])
        for name, data in files.items():
            _write(verdict.uri, f"Split-{name}/FeatureStats.pb", data)
        _write(verdict.uri, SCHEMA_FILE, text_format.MessageToBytes(schema))
        verdict.set_string_custom_property(ACCEPTED_BY, accepted_by)
        verdict.set_string_custom_property("against", against)
        verdict.set_string_custom_property("anomalies_uri", anomalies.uri)
        verdict.set_string_custom_property("splits", statistics.split_names)
        verdict.set_int_custom_property("span", statistics.span)
        record = Verdict(
            span=statistics.span,
            fingerprint=fingerprint,
            folder=history.relative(verdict.uri),
            splits=list(files),
            accepted_by=accepted_by,
            baseline=baseline,
            files=_files_of(statistics),
            entry=exec_properties.get(HISTORY_ENTRY) or uuid.uuid4().hex,
        )
        history.record_verdict(record, _verdict_key(statistics, fingerprint, baseline, exec_properties))


class SpanValidator(UncachedOnClusters):
    """Checks a span with TFDV, and publishes `anomalies` and a `verdict`.

    It succeeds either way: `SpanGate` does the stopping.

    Args:
        statistics: An ExampleGen's statistics.
        history: Where the baseline is found, and the verdict is recorded.
        rules: Thresholds and exemptions.
        schema_file: A curated schema, in place of the baseline's. It is read now.

    Raises:
        HeadwaterError: The curated schema cannot be read.
    """

    SPEC_CLASS = SpanValidatorSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(ValidatorExecutor)
    DRIVER_CLASS = ValidatorDriver

    def __init__(
        self,
        statistics: types.BaseChannel,
        history: SpanHistory,
        rules: ValidationRules | None = None,
        schema_file: str | None = None,
    ) -> None:
        spec = SpanValidatorSpec(
            statistics=statistics,
            history=history.folder,
            rules=json.dumps(rules.dump() if rules else {}),
            # The text and not the path, so that an edit is no cache hit.
            curated_schema=_curated(schema_file) if schema_file else None,
            anomalies=types.Channel(type=standard_artifacts.ExampleAnomalies),
            verdict=types.Channel(type=SpanVerdict),
        )
        super().__init__(spec=spec)


def _curated(location: str) -> str:
    if not (text := storage.read_whole(uri := storage.normalize(location))):
        raise UsageError(f"There is no schema at {uri}. Name a schema.pbtxt file.")
    try:
        text_format.Parse(text, schema_pb2.Schema())
    except (text_format.ParseError, UnicodeDecodeError) as error:
        raise UsageError(f"Cannot read the curated schema {uri}: {error}") from None
    return text.decode()


class SpanGateSpec(types.ComponentSpec):
    PARAMETERS: ClassVar[dict[str, Any]] = {}
    INPUTS: ClassVar = {"verdict": ChannelParameter(type=SpanVerdict)}
    OUTPUTS: ClassVar = {
        "accepted": ChannelParameter(type=AcceptedSpan),
        "schema": ChannelParameter(type=standard_artifacts.Schema),
    }


class GateExecutor(base_executor.BaseExecutor):
    def Do(self, input_dict: Artifacts, output_dict: Artifacts, exec_properties: dict[str, Any]) -> None:
        verdict = artifact_utils.get_single_instance(input_dict["verdict"])
        span = verdict.get_int_custom_property("span")
        if not (accepted_by := verdict.get_string_custom_property(ACCEPTED_BY)):
            # On a cluster, this is all that says why.
            uri, splits = map(verdict.get_string_custom_property, ("anomalies_uri", "splits"))
            found = read_anomalies(uri, json.loads(splits), values=False)
            raise SpanStoppedError(
                f"Span {span} has anomalies. Mend the data, or accept it: "
                f"headwater pipeline accept CONFIG --span {span}"
                + "".join(f"\n  {', '.join(filter(None, where))}: {what}" for *where, what in found)
            )
        keep_private([verdict], output_dict)
        schema = _read(verdict.uri, SCHEMA_FILE)
        for key in ("schema", "accepted"):  # In a bucket, an artifact without a file is never a cache hit.
            _write(artifact_utils.get_single_uri(output_dict[key]), SCHEMA_FILE, schema)
        accepted = artifact_utils.get_single_instance(output_dict["accepted"])
        accepted.set_string_custom_property(ACCEPTED_BY, accepted_by)
        accepted.set_int_custom_property("span", span)


class SpanGate(base_component.BaseComponent):
    """Stops the pipeline unless the span is accepted. Otherwise publishes `accepted` and the span's `schema`.

    Args:
        verdict: The output of `SpanValidator`.

    Raises:
        HeadwaterError: The span has anomalies. This is raised as the step runs.
    """

    SPEC_CLASS = SpanGateSpec
    EXECUTOR_SPEC = executor_spec.ExecutorClassSpec(GateExecutor)

    def __init__(self, verdict: types.BaseChannel) -> None:
        accepted, schema = types.Channel(type=AcceptedSpan), types.Channel(type=standard_artifacts.Schema)
        super().__init__(spec=SpanGateSpec(verdict=verdict, accepted=accepted, schema=schema))
