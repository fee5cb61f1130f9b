"""manifest.json, the stored truth about a dataset. docs/reference/stored-formats.md describes it."""

import json
import re
from dataclasses import dataclass
from datetime import datetime
from json.encoder import encode_basestring_ascii as _quoted
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from headwater.dataset.spans import StoredSpans
from headwater.errors import DataError, refuse_later_format

FORMAT_VERSION = 1
# Of the rules that turn an input into records. Raise it whenever some input would give other records,
# splits or order, so that one id means one content. tests/engine/test_golden.py checks that.
RULES_VERSION = 2
FILE_NAME = "manifest.json"
SEGMENT_INDEX = "segments/index"
TRANSFORMED = "transformed"  # The format of a dataset that Transform made of the Examples at its `input`.
_TIME_TYPE = re.compile(r"\b(timestamp|date|time|duration)(?:\d|\[|$)")


def statistics_path(split: str) -> str:
    return f"statistics/Split-{split}/FeatureStats.pb"


def segment_statistics_path(segment: str) -> str:
    return f"segments/segment-{segment}.statistics"


Kind = Literal["int64", "float", "bytes"]
TimeType = Literal["date", "timestamp", "time", "duration"]  # A date counts days, the others microseconds.
ValueType = Kind | TimeType | Literal["bool"]  # How a column is read. All but float and bytes give int64.


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class Feature(_Record):
    name: str
    kind: Kind | None
    source_type: str
    origin: Literal["inferred", "declared", "inherited"] = "inferred"
    depth: int = 0
    blank: bool = False
    rounded: int = 0
    worst_error: float = 0.0
    time_type: TimeType | None = None
    missing: int | None = None  # Rows without a value. None where the release did not count them.
    null_markers: int = 0  # Cells such as NA that were read as missing.


@dataclass(slots=True)  # Cheaper than a model, and there may be a million.
class Input:
    uri: str
    size: int
    fingerprint: str
    split: str | None
    rows: int
    dvc: str | None = None

    def to_json(self) -> str:
        """Three times as fast as making a dict for `json.dumps`."""
        split = "null" if self.split is None else _quoted(self.split)
        return (
            f'{{"uri": {_quoted(self.uri)}, "size": {self.size}, "fingerprint": {_quoted(self.fingerprint)}, '
            f'"split": {split}, "rows": {self.rows}, "dvc": {_quoted(self.dvc) if self.dvc else "null"}}}'
        )


class QueryRecord(_Record):
    split: str | None
    text: str
    parameters: dict[str, Any]
    ids: list[str]
    tables: list[str]


class SnapshotRecord(_Record):
    """The state of a Delta Lake or Iceberg table that was read."""

    format: str
    table: str
    id: str  # Text, since Iceberg's are too large for many readers of JSON. Empty before the first commit.
    time: datetime | None


class Shard(_Record):
    path: str
    split: str
    rows: int
    size: int
    checksum: str
    # Each gzip member's rows, stored bytes and inflated bytes. Empty for Parquet, and before release 0.2.0.
    members: list[tuple[int, int, int]] = []
    segment: str | None = None  # Its id, in an incremental dataset.


class Segment(_Record):
    id: str
    key: str  # A digest of its files and the options. The id adds how its columns were read.
    spans: list[int]
    files: int
    rows: int
    converted: str | None  # Why the run that wrote the dataset could not reuse it.


class HashedColumns(_Record):
    """The columns that some spans had when their rows were first split."""

    spans: StoredSpans
    names: list[str]
    even_if_absent: bool = False  # Under rules version 1, a row was hashed with columns that it lacked.


class SplitHistory(_Record):
    """How the rows of a series were hashed so far, so that each stays in its split."""

    types: dict[str, list[ValueType | None]]  # Every type that a column has had, the earliest first.
    options: str  # A digest of the options under which `columns` holds.
    columns: list[HashedColumns]


class Inheritance(_Record):
    source: str  # A dataset's id, or where a schema came from.
    kinds: dict[str, Kind]
    labels: list[str] = []
    time_types: dict[str, TimeType] | None = None  # None where the source cannot tell times from integers.
    split_history: SplitHistory | None = None


class Legacy(_Record):
    """All that a later run needs to know of a dataset."""

    id: str
    span: int
    content: str | None  # A digest of its inputs. None for a query.
    received: Inheritance | None
    passed_on: Inheritance


class Manifest(_Record):
    format_version: int = FORMAT_VERSION
    rules_version: int = 1
    id: str
    created: datetime
    started: datetime | None = None  # When the run began, which orders it among others.
    series: str
    span: int
    version: int | None
    spans: list[int]
    inherited: Inheritance | None
    split_history: SplitHistory | None = None
    config: dict[str, Any]
    rows: dict[str, int]
    features: list[Feature]
    inputs: list[Input]
    queries: list[QueryRecord] = []
    snapshot: SnapshotRecord | None = None
    shards: list[Shard]
    segments: list[Segment] = []
    skipped: list[str]
    bare_rows: int
    rows_read: int = 0
    rows_set_aside: int = 0
    rows_left_out: dict[str, int] = {}  # As filtered, sampled_out or repeated.
    labels: list[str] = []
    statistics: bool
    notes: list[str]
    software: dict[str, str]

    def time_types(self) -> dict[str, TimeType]:
        """What each feature of times counts. Under rules version 1 only its source's type told."""
        if self.rules_version > 1:
            return {it.name: it.time_type for it in self.features if it.time_type}
        found: dict[str, TimeType] = {}
        for it in self.features:
            is_text = "string" in it.source_type or it.source_type == "text"
            told = self.config.get("types", {}).get(it.name, "") if is_text else it.source_type
            if it.kind == "int64" and (names := _TIME_TYPE.findall(told)):
                found[it.name] = names[-1]
        return found

    def to_bytes(self) -> bytes:
        entries = len(self.inputs) + len(self.features) + sum(len(it.members) for it in self.shards)
        if entries < 1000:
            return json.dumps(self.model_dump(mode="json"), indent=1).encode() + b"\n"
        # Indenting is slow, and no one reads so much.
        others = json.dumps(self.model_dump(mode="json", exclude={"inputs"}))
        return f'{others[:-1]}, "inputs": [{", ".join(map(Input.to_json, self.inputs))}]}}\n'.encode()

    @classmethod
    def from_bytes(cls, data: bytes, uri: str) -> "Manifest":
        try:
            stored = json.loads(data)
            refuse_later_format(uri, stored["format_version"], FORMAT_VERSION)
            return cls.model_validate(stored)
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{uri} is damaged, or is not a Headwater manifest.") from error
