"""The job that an ExampleGen's properties and inputs call for."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2
from tfx import types
from tfx.types import artifact_utils

from headwater import storage
from headwater._util.digests import digest
from headwater.components.history import SpanHistory
from headwater.dataset.manifest import Inheritance, Input
from headwater.engine.resolve.job import Request
from headwater.engine.resolve.tfmd import SCHEMA_FILE, read_kinds
from headwater.sources.base import InputFile

DATASET_ID = "dataset_id"
# The id that the dataset would have without inherited types.
SOURCE_ID = "source_id"
# Execution properties: a SpanHistory's folder, and the token that ties a cached step to its record there.
HISTORY, HISTORY_ENTRY = "history", "history_entry"
# Properties of a statistics artifact: JSON lists of the columns that tell spans apart, and splits.
SPAN_BY, SPLIT_BY = "span_by", "split_by"
# A property of statistics: a digest of the input files that they describe.
FILES = "input_files"
# Tags a schema whose comment is all that a dataset passes on, which is more than its features hold.
INHERITANCE_TAG = "headwater.Inheritance"

Artifacts = dict[str, list[types.Artifact]]
Inputs = Mapping[str, Sequence[types.Artifact]]


def digest_of(files: Iterable[InputFile | Input]) -> str:
    return digest(sorted((it.uri, it.fingerprint) for it in files))


def history_of(properties: Mapping[str, Any]) -> SpanHistory | None:
    return SpanHistory.at(folder) if (folder := properties.get(HISTORY)) else None


def schema_of(job: Request, inputs: Inputs) -> Any:
    """The Schema artifact to inherit from, or None. A resolver has none to give on the first run."""
    schemas = inputs.get("schema")
    return artifact_utils.get_single_instance(list(schemas)) if schemas and job.config.inherit else None


def with_inherited_types(job: Request, inputs: Inputs, history: SpanHistory | None) -> Request:
    if history:
        return history.inheriting(job)
    schema = schema_of(job, inputs)
    inherited = schema and inheritance_in(schema)
    if inherited and job.config.resplit:
        inherited = inherited.model_copy(update={"split_history": None})
    return replace(job, inherited=inherited) if inherited else job


def inheritance_in(schema: types.Artifact) -> Inheritance | None:
    text = storage.read_whole(storage.join(storage.normalize(schema.uri), SCHEMA_FILE)) or b""
    if INHERITANCE_TAG.encode() in text:
        return Inheritance.model_validate_json(
            text_format.Parse(text, schema_pb2.Schema()).annotation.comment[0]
        )
    # ColumnTypes of 0.1.0 kept these two as properties.
    source = schema.get_string_custom_property("dataset_uri") or schema.uri
    labels = json.loads(schema.get_string_custom_property("labels") or "[]")
    kinds = read_kinds(schema.uri)
    return Inheritance(source=source, kinds=dict(kinds), labels=labels) if kinds or labels else None
