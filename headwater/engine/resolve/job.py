"""What a run is asked for, and the job that this becomes once its inputs are pinned."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

from headwater._util.digests import digest
from headwater.dataset.manifest import (
    FORMAT_VERSION,
    RULES_VERSION,
    HashedColumns,
    Inheritance,
    Kind,
    Manifest,
    QueryRecord,
    SnapshotRecord,
)
from headwater.dataset.series import series_of
from headwater.dataset.split_history import hashing_options
from headwater.engine.resolve.labelling import number_labels
from headwater.engine.resolve.listing import is_spanned
from headwater.errors import UsageError
from headwater.options.config import IngestConfig
from headwater.sources import formats, plugins
from headwater.sources.base import InputFile, Source
from headwater.sources.labelled import label_of
from headwater.sources.queries.base import Query
from headwater.sources.registry import FORMATS
from headwater.storage import Entry


@dataclass(frozen=True)
class Request:
    """All that is known of a dataset apart from its rows."""

    config: IngestConfig
    spans: tuple[int, ...]
    version: int | None
    _: KW_ONLY
    schema_kinds: Mapping[str, Kind] = field(default_factory=dict)
    inherited: Inheritance | None = None

    @property
    def span(self) -> int:
        return self.spans[-1]

    @property
    def series(self) -> str:
        """What the spans of one input have in common."""
        return series_of(self.config)

    @property
    def is_spanned(self) -> bool:
        config = self.config
        return (
            config.span is not None
            if config.is_known_by_rows or config.is_python_data
            else is_spanned(config)
        )

    @property
    def files(self) -> Sequence[InputFile]:
        """The user's files that the dataset is made of."""
        return ()

    @property
    def is_id_final(self) -> bool:
        """Whether `id` will be the dataset's. Only the rows tell that of a query or of a user's Reader."""
        return False

    @cached_property
    def id(self) -> str:
        return digest(self._identity())

    def _identity(self) -> dict[str, Any]:
        inherited = []
        if kept := self.inherited:
            before = [it and (it.names, it.even_if_absent) for it in map(self.hashed_columns, self.spans)]
            inherited = [kept.kinds, kept.time_types, kept.split_history and kept.split_history.types, before]
        return {
            "format_version": FORMAT_VERSION,
            "rules_version": RULES_VERSION,
            "settings": {**self.config.identity(), "schema": self.schema_kinds},
            "inherited": inherited,
            "spans": self.spans,
        }

    @cached_property
    def earlier_columns(self) -> list[HashedColumns]:
        """The columns with which the spans of the series were split before, under these options."""
        history = self.inherited and self.inherited.split_history
        return history.columns if history and history.options == hashing_options(self.config.dump()) else []

    def hashed_columns(self, span: int) -> HashedColumns | None:
        return next((it for it in self.earlier_columns if span in it.spans), None)


@dataclass(frozen=True)
class QueryRequest(Request):
    """Running its queries makes a job of it."""

    queries: tuple[Query, ...]


@dataclass(frozen=True)
class Job(Request):
    format: str
    inputs: Sequence[InputFile]
    skipped: tuple[str, ...] = ()
    _: KW_ONLY
    queries_run: tuple[QueryRecord, ...] = ()  # Those whose results are the inputs.
    snapshot: SnapshotRecord | None = None  # Of the table whose files are the inputs.
    media_tables: tuple[Entry, ...] = ()  # The tables that list the inputs.
    input_spans: Mapping[str, int] = field(default_factory=dict)  # By URI, in a window.

    @property
    def files(self) -> Sequence[InputFile]:
        return () if self.config.is_known_by_rows else self.inputs

    @property
    def is_id_final(self) -> bool:
        return not self.config.is_known_by_rows and self.format in FORMATS

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The names of the classes, in the order of their numbers."""
        earlier = self.config.labels or (self.inherited.labels if self.inherited else [])
        return number_labels(set(filter(None, map(label_of, self.inputs))), earlier)

    def source(self) -> Source:
        return formats.create(self.format, self.config)

    def prepared_source(self) -> Source:
        (source := self.source()).prepare(self)
        if self.config.payload == "proto" and not formats.traits(self.format).holds_records:
            raise UsageError(
                "The payload proto is for imported TFRecords, whose records are kept as they are."
            )
        return source

    @property
    def is_whole(self) -> bool:
        """False for a segment, of which too little is known to refuse it."""
        return True

    @property
    def shuffle_seed(self) -> int:
        return self.config.seed

    def span_of(self, file: InputFile) -> int:
        return self.input_spans.get(file.uri, self.span)

    def _identity(self) -> dict[str, Any]:
        facts = super()._identity()
        facts["settings"]["format"] = plugins.lasting_name(self.format)
        facts["inputs"] = [(file.uri, file.split, file.size, file.fingerprint) for file in self.inputs]
        if formats.traits(self.format).has_classes:
            facts[self.format] = [self.labels, [(it.path, label_of(it)) for it in self.inputs]]
        return facts

    def id_of(self, written: Manifest, row_digests: Mapping[str, int]) -> str:
        """The dataset's id."""
        if self.is_id_final:
            return self.id
        if not self.config.is_known_by_rows:
            # Without what was inherited, since a second run inherits from the first.
            features = [it.model_dump(mode="json", exclude={"origin"}) for it in written.features]
            return digest(
                [replace(self, inherited=None).id, [it.checksum for it in written.shards], features]
            )
        history = written.split_history
        splits = history and [history.types, [it.names for it in history.columns if self.span in it.spans]]
        return digest(
            [FORMAT_VERSION, RULES_VERSION, self.config.identity(), self.spans, row_digests, splits]
        )
